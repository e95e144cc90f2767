"""Plain servers keep off GPU hosts and small GPU servers pack, wherever Nova keeps its devices."""

from __future__ import annotations

from nova_tests.gpus.base import GpuTestCase, Mode
from nova_tests.gpus.machines import Machine

GPU_HOSTS = [Machine("gpu1"), Machine("gpu2"), Machine("gpu3")]
# It is the smallest host, so Nova's own weighers put it last.
PLAIN_HOST = Machine("plain", gpus=0, cpus=8, ram_gib=96)


class Tracker(GpuTestCase):
    def test_plain_and_small_servers_leave_two_hosts_whole(self) -> None:
        self.start_hosts(*GPU_HOSTS, PLAIN_HOST)
        plain, small, large = self.flavor(gpus=0), self.flavor(gpus=1), self.flavor(gpus=8)

        for _ in range(3):
            self.assert_holds(self.boot(plain), "plain", gpus=0)
        first = self.boot(small)
        for server in first, self.boot(small), self.boot(small):
            self.assert_holds(server, self.host_of(first), gpus=1)
        self.assertEqual([0, 5, 8, 8], sorted(self.free_gpus().values()))

        whole = self.boot(large)
        self.assert_holds(whole, self.host_of(whole), gpus=8)


class Halfway(Tracker):
    MODE = Mode.HALFWAY


class InPlacement(Tracker):
    MODE = Mode.PLACEMENT


class HalfwayOnSomeHosts(Tracker):
    MODE = Mode.HALFWAY

    def setUp(self) -> None:
        super().setUp()
        self.keep_out_of_placement("gpu2", "gpu3")

    def test_a_gpu_that_placement_shows_too_counts_once(self) -> None:
        """Were its GPUs counted twice, the reporting host would seem to have the most free."""
        self.start_hosts(*GPU_HOSTS[:2])
        self.boot(self.flavor(gpus=5), host="gpu1")
        self.boot(self.flavor(gpus=4), host="gpu2")
        small = self.flavor(gpus=1)
        self.assert_holds(self.boot(small), "gpu1", gpus=1)

        # Nor does a host win merely because it reports.
        self.boot(self.flavor(gpus=3), host="gpu2")
        self.assert_holds(self.boot(small), "gpu2", gpus=1)


class StockTracker(GpuTestCase):
    IS_CONTROL = True

    def test_three_plain_servers_leave_no_room_for_eight_gpus(self) -> None:
        self.start_hosts(*GPU_HOSTS, PLAIN_HOST)
        plain = self.flavor(gpus=0)
        hosts = {self.host_of(self.boot(plain)) for _ in range(3)}
        self.assertEqual({"gpu1", "gpu2", "gpu3"}, hosts)
        self.assert_boot_is_refused(self.flavor(gpus=8))

    def test_three_small_servers_leave_no_room_for_eight_gpus(self) -> None:
        self.start_hosts(*GPU_HOSTS)
        small = self.flavor(gpus=1)
        for _ in range(3):
            self.boot(small)
        self.assertEqual({"gpu1": 7, "gpu2": 7, "gpu3": 7}, self.free_gpus())
        self.assert_boot_is_refused(self.flavor(gpus=8))
