"""Pinned servers get the CPUs and devices of one NUMA node, and leave whole nodes whole."""

from __future__ import annotations

from nova_tests.gpus.base import GpuTestCase, Mode
from nova_tests.gpus.machines import Machine


class PinnedTestCase(GpuTestCase):
    def setUp(self) -> None:
        super().setUp()
        self.flags(cpu_dedicated_set=f"0-{Machine.cpus - 1}", group="compute")

    def pinned(self, gpus: int, nics: int = 0) -> str:
        return self.flavor(gpus, nics, {"hw:cpu_policy": "dedicated"})

    def start_whole_and_split_hosts(self) -> None:
        """Both have four GPUs free. Only one has them on one node, and Nova prefers that host."""
        self.start_hosts(Machine("whole", ram_gib=320), Machine("split"))
        self.boot(self.pinned(gpus=4), host="whole")
        # Nova puts a server on the emptier node, unless the scheduler chooses its devices.
        pair = self.pinned(gpus=2)
        nodes = [self.numa_nodes_of(self.boot(pair, host="split")) for _ in range(2)]
        self.assertCountEqual([{0}, {1}], nodes)


class BothModes(PinnedTestCase):
    def test_a_server_gets_its_gpus_nics_and_cpus_from_one_node(self) -> None:
        self.start_hosts(Machine("gpu1", nics=4), Machine("gpu2", nics=4))
        flavor = self.pinned(gpus=4, nics=4)

        first, second = self.boot(flavor), self.boot(flavor)

        for server in first, second:
            self.assert_holds(server, self.host_of(first), gpus=4, nics=4)
        nodes = [sorted(self.numa_nodes_of(server)) for server in (first, second)]
        self.assertEqual([[0], [1]], sorted(nodes))


class Tracker(BothModes):
    def test_a_small_server_spares_the_host_with_a_whole_node(self) -> None:
        self.start_whole_and_split_hosts()
        self.assert_holds(self.boot(self.pinned(gpus=1)), "split", gpus=1)
        self.assert_holds(self.boot(self.pinned(gpus=4)), "whole", gpus=4)


class InPlacement(BothModes):
    MODE = Mode.PLACEMENT

    def test_a_server_gets_every_nic_that_it_asks_for(self) -> None:
        """Nova's filter passes functions on both nodes, and nova-compute drops the far ones."""
        self.start_hosts(Machine("gpu1", nics=4))
        for gpus, nics in (1, 1), (2, 3), (2, 3):
            server = self.boot(self.pinned(gpus, nics))
            self.assert_holds(server, "gpu1", gpus, nics)
            self.assertEqual(1, len(self.numa_nodes_of(server)))

    def test_four_small_servers_leave_a_node_for_four_gpus(self) -> None:
        self.start_hosts(Machine("gpu1"))
        small = self.pinned(gpus=1)

        nodes = {node for _ in range(4) for node in self.numa_nodes_of(self.boot(small))}
        self.assertEqual(1, len(nodes))

        large = self.boot(self.pinned(gpus=4))
        self.assert_holds(large, "gpu1", gpus=4)
        self.assertEqual({0, 1} - nodes, self.numa_nodes_of(large))


class StockTracker(PinnedTestCase):
    IS_CONTROL = True

    def test_a_small_server_breaks_the_last_whole_node(self) -> None:
        self.start_whole_and_split_hosts()
        self.assert_holds(self.boot(self.pinned(gpus=1)), "whole", gpus=1)
        self.assert_boot_is_refused(self.pinned(gpus=4))


del BothModes  # Only its subclasses are to run.
