"""A job's servers share a rack, and a server that requires its rack never leaves it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from nova_tests.gpus.base import GpuTestCase, Mode
from nova_tests.gpus.machines import Machine

REQUIRED = {"others:together:rack": "required"}


def host(name: str, ram_gib: int = 128) -> Machine:
    """The first letter of the name is the rack."""
    return Machine(name, gpus=4, ram_gib=ram_gib, rack=name[0])


# Nova's own weighers prefer the hosts with more memory, and each rack has one of those.
TWO_RACKS = [host("a1", 160), host("a2"), host("b1", 160), host("b2"), host("b3")]


class RackTestCase(GpuTestCase):
    def options(self) -> Mapping[str, Any]:
        return {"topology_keys": "rack"}

    def racks_of(self, *servers: str) -> list[str]:
        return sorted(self.host_of(server)[0] for server in servers)

    def start_server_in_rack_a(self) -> str:
        """Rack b always has room for the server, on a host where it would pack better."""
        self.start_hosts(host("a1"), host("a2"), host("b1"))
        self.boot(self.flavor(gpus=1), host="b1")
        return self.boot(self.flavor(gpus=1, specs=REQUIRED), host="a1")


class BothModes(RackTestCase):
    def test_a_batch_takes_the_smallest_rack_that_holds_it(self) -> None:
        self.start_hosts(*TWO_RACKS)
        required = self.flavor(gpus=4, specs=REQUIRED)
        self.assert_boot_is_refused(required, count=4)

        self.assertEqual(["a"] * 2, self.racks_of(*self.boot_batch(self.flavor(gpus=4), 2)))
        servers = self.boot_batch(required, 3)
        self.assertEqual(["b"] * 3, self.racks_of(*servers))
        for server in servers:
            self.assert_holds(server, self.host_of(server), gpus=4)

    def test_a_resize_to_another_host_stays_in_the_rack_or_is_refused(self) -> None:
        self.flags(allow_resize_to_same_host=False)
        server = self.start_server_in_rack_a()

        self.resize(server, self.flavor(gpus=2, specs=REQUIRED))
        self.confirm_resize(server)
        self.assert_holds(server, "a2", gpus=2)

        self.boot(self.flavor(gpus=4), host="a1")
        smaller = self.flavor(gpus=1, specs=REQUIRED)
        self.assert_move_is_refused(server, {"resize": {"flavorRef": smaller}})


class Tracker(BothModes):
    def test_a_later_member_of_a_group_joins_its_rack(self) -> None:
        self.start_hosts(*TWO_RACKS)
        group, flavor = self.server_group("anti-affinity"), self.flavor(gpus=4)
        members = [self.boot(flavor, group=group) for _ in range(3)]
        self.assertEqual(["b"] * 3, self.racks_of(*members))

        # The group's rack is full now, so only a member that can do without it gets a host.
        self.assert_boot_is_refused(self.flavor(gpus=4, specs=REQUIRED), group=group)
        self.assertEqual(["a"], self.racks_of(self.boot(flavor, group=group)))

    def test_a_resize_that_may_keep_its_host_stays_in_the_rack_or_is_refused(self) -> None:
        self.flags(allow_resize_to_same_host=True)
        server = self.start_server_in_rack_a()
        self.boot(self.flavor(gpus=4), host="a2")

        self.resize(server, self.flavor(gpus=2, specs=REQUIRED))
        self.confirm_resize(server)
        self.assert_holds(server, "a1", gpus=2)

        # A host holds both sizes during a resize, and five GPUs are more than it has.
        larger = self.flavor(gpus=3, specs=REQUIRED)
        self.assert_move_is_refused(server, {"resize": {"flavorRef": larger}})

    def test_an_evacuation_stays_in_the_rack_or_is_refused(self) -> None:
        server = self.start_server_in_rack_a()

        self.fail_host("a1")
        self.evacuate(server)
        self.assertEqual("a2", self.host_of(server))

        self.fail_host("a2")
        self.assert_move_is_refused(server, {"evacuate": {}})


class InPlacement(BothModes):
    MODE = Mode.PLACEMENT


class StockTracker(RackTestCase):
    IS_CONTROL = True

    def test_a_batch_is_split_across_racks(self) -> None:
        self.start_hosts(*TWO_RACKS)
        self.assertEqual(["a", "b"], self.racks_of(*self.boot_batch(self.flavor(gpus=4), 2)))


del BothModes  # Only its subclasses are to run.
