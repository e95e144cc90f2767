"""Requests that all choose before any claims, and that are all answered before any host hears."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

from nova import objects
from nova.compute import manager, resource_tracker
from nova.scheduler.client import query, report

from nova_tests.gpus import machines
from nova_tests.gpus.base import IMAGE, PATIENCE_SECONDS, GpuTestCase, Mode
from nova_tests.gpus.machines import Machine

# A host begins on a server with one of these.
_FIRST_STEPS = (
    (resource_tracker.ResourceTracker, "instance_claim"),
    (resource_tracker.ResourceTracker, "rebuild_claim"),
    (resource_tracker.ResourceTracker, "resize_claim"),
    (manager.ComputeManager, "check_can_live_migrate_destination"),
)


class OverlapTestCase(GpuTestCase):
    def start_fleet(self) -> None:
        """Two used hosts have one and two GPUs free."""
        names = "source", "one", "two", "whole"
        self.start_hosts(*(Machine(name, gpus=4, cpus=16) for name in names))
        self.boot(self.flavor(gpus=3), host="one")
        self.boot(self.flavor(gpus=2), host="two")

    def overlap(self, requests: int) -> list[str]:
        """Make the next requests overlap. Return a list that gets a name for each try on a host."""
        have_chosen = threading.Barrier(requests, timeout=PATIENCE_SECONDS)
        are_answered = threading.Event()
        claims, answers, tries = [], [], []

        def claim(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            claims.append(args)
            if len(claims) <= requests:
                have_chosen.wait()
            return real(*args, **kwargs)

        def select(real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            try:
                return real(*args, **kwargs)
            finally:
                answers.append(args)
                if len(answers) == requests:
                    are_answered.set()

        def begin(real: Callable[..., Any], on_host: Any, *args: Any, **kwargs: Any) -> Any:
            tries.append(on_host.host)
            are_answered.wait(PATIENCE_SECONDS)
            return real(on_host, *args, **kwargs)

        self._around(report.SchedulerReportClient, "claim_resources", claim)
        self._around(query.SchedulerQueryClient, "select_destinations", select)
        for owner, name in _FIRST_STEPS:
            self._around(owner, name, begin)
        return tries

    def _around(self, owner: type, name: str, hook: Callable[..., Any]) -> None:
        real = getattr(owner, name)

        @functools.wraps(real)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            return hook(real, *args, **kwargs)

        self._patch(f"{owner.__module__}.{owner.__name__}.{name}", hooked)

    def act_at_once(self, servers: list[str], action: Mapping[str, Any]) -> list[str]:
        """Return the hosts that were tried."""
        tries = self.overlap(len(servers))
        for server in servers:
            self.api.post_server_action(server, action)
        for server in servers:
            self._settled(server)
        return sorted(tries)

    def three_on_source(self, gpus: int = 1) -> list[str]:
        self.start_fleet()
        return [self.boot(self.flavor(gpus), host="source") for _ in range(3)]

    def assert_fill_the_holes(self, servers: list[str], tries: list[str]) -> None:
        self.assertEqual(["one", "two", "two"], sorted(tries))
        self.assertEqual(["one", "two", "two"], sorted(map(self.host_of, servers)))
        self.assertEqual([1, 1, 1], [len(self.devices_of(server)) for server in servers])


class Tracker(OverlapTestCase):
    def test_boots(self) -> None:
        self.start_fleet()
        asked = self._build_server(image_uuid=IMAGE, flavor_id=self.flavor(1), networks="none")
        tries = self.overlap(3)
        servers = [self.api.post_server({"server": asked})["id"] for _ in range(3)]
        self.assertEqual({"ACTIVE"}, {self._settled(server)["status"] for server in servers})
        self.assert_fill_the_holes(servers, tries)

    def test_evacuations(self) -> None:
        servers = self.three_on_source()
        self.fail_host("source")
        self.assert_fill_the_holes(servers, self.act_at_once(servers, {"evacuate": {}}))

    def test_unshelves(self) -> None:
        servers = self.three_on_source()
        for server in servers:
            self.api.post_server_action(server, {"shelve": None})
            self._wait_for(lambda s=server: not self.allocations_of(s))  # type: ignore[misc]
            self._settled(server)
        self.fail_host("source")
        self.assert_fill_the_holes(servers, self.act_at_once(servers, {"unshelve": None}))

    def test_resizes_from_a_flavor_without_gpus(self) -> None:
        servers = self.three_on_source(gpus=0)
        tries = self.act_at_once(servers, {"resize": {"flavorRef": self.flavor(gpus=1)}})
        self.assert_fill_the_holes(servers, tries)

    def test_live_migrations(self) -> None:
        if not hasattr(objects.InstancePCIRequest, "is_live_migratable"):
            self.skipTest("This Nova cannot move a PCI device live.")
        tagged = [line[:-1] + ', "live_migratable": "yes"}' for line in machines.DEVICE_SPECS]
        aliases = [line[:-1] + ', "live_migratable": "yes"}' for line in machines.ALIASES]
        self.flags(device_spec=tagged, alias=aliases, group="pci")
        self._patch("nova.virt.libvirt.driver.LibvirtDriver._check_pci_whitelist", lambda _: None)
        # The fake libvirt cannot copy a guest, so each migration stops once it has its host.
        sent: list[str] = []
        self._patch(
            "nova.compute.rpcapi.ComputeAPI.live_migration",
            lambda *args, dest, **kwargs: sent.append(dest),
        )
        servers = self.three_on_source()
        tries = self.overlap(3)
        for server in servers:
            move = {"host": None, "block_migration": "auto"}
            self.api.post_server_action(server, {"os-migrateLive": move})
        self._wait_for(lambda: len(sent) == 3)
        self.assertEqual([["one", "two", "two"]] * 2, [sorted(tries), sorted(sent)])
        self.assertEqual("whole", self.host_of(self.boot(self.flavor(gpus=2))))


class Halfway(OverlapTestCase):
    MODE = Mode.HALFWAY
    test_boots = Tracker.test_boots


class StockTracker(OverlapTestCase):
    IS_CONTROL = True

    def test_evacuations_that_choose_one_host_fail_there(self) -> None:
        self.start_hosts(
            *(Machine(name, gpus=4 if name == "source" else 1) for name in ("source", "a", "b"))
        )
        servers = [self.boot(self.flavor(gpus=1), host="source") for _ in range(2)]
        self.fail_host("source")
        self.assertEqual(1, len(set(self.act_at_once(servers, {"evacuate": {}}))))
        self.assertIn("source", map(self.host_of, servers))
