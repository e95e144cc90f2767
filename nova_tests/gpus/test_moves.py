"""Resizes and evacuations pack too, and leave the trackers and placement in agreement."""

from __future__ import annotations

from nova_tests.gpus.base import GpuTestCase, Mode
from nova_tests.gpus.machines import Machine


class MoveTestCase(GpuTestCase):
    def setUp(self) -> None:
        super().setUp()
        self.start_hosts(Machine("source"), Machine("half"), Machine("empty"))
        self.server = self.boot(self.flavor(gpus=1), host="source")
        self.boot(self.flavor(gpus=4), host="half")


class Tracker(MoveTestCase):
    def test_a_resize_takes_the_host_that_is_in_use(self) -> None:
        self.resize(self.server, self.flavor(gpus=2))
        self.assertEqual({"source": 7, "half": 2, "empty": 8}, self.free_gpus())

        self.confirm_resize(self.server)
        self.assert_holds(self.server, "half", gpus=2)
        self.assertEqual({"source": 8, "half": 2, "empty": 8}, self.free_gpus())
        self.assert_unused("source")

    def test_a_resize_stays_on_its_host_where_that_packs_best(self) -> None:
        self.flags(allow_resize_to_same_host=True)
        neighbour = self.boot(self.flavor(gpus=5), host="source")

        self.resize(self.server, self.flavor(gpus=2))
        self.assertEqual({"source": 0, "half": 4, "empty": 8}, self.free_gpus())

        self.confirm_resize(self.server)
        self.assert_holds(self.server, "source", gpus=2)
        self.assert_holds(neighbour, "source", gpus=5)
        self.assertEqual({"source": 1, "half": 4, "empty": 8}, self.free_gpus())

    def test_an_evacuation_takes_the_host_that_is_in_use(self) -> None:
        self.fail_host("source")
        self.evacuate(self.server)
        self.assertEqual("half", self.host_of(self.server))

        # Nova releases what the server had on the failed host only when that host is back.
        self.restart_compute_service("source")
        self.assert_holds(self.server, "half", gpus=1)
        self.assertEqual({"source": 8, "half": 3, "empty": 8}, self.free_gpus())
        self.assert_unused("source")

    def assert_unused(self, host: str) -> None:
        for provider in self._get_all_rps_in_a_tree(self.compute_rp_uuids[host]):
            usages = self._get_provider_usages(provider["uuid"])
            self.assertEqual({0}, set(usages.values()), provider["name"])


class InPlacement(Tracker):
    MODE = Mode.PLACEMENT


class StockTracker(MoveTestCase):
    IS_CONTROL = True

    def test_a_resize_breaks_the_empty_host(self) -> None:
        self.resize(self.server, self.flavor(gpus=2))
        self.confirm_resize(self.server)
        self.assert_holds(self.server, "empty", gpus=2)
