"""The live cloud's running servers and past requests as a trace, from Nova's own databases."""

from __future__ import annotations

import collections
import datetime
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from accel_sched.commands.report.trace import GPUS, Trace
from accel_sched.commands.shared import flavors, query
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import SchedulerView
from accel_sched.errors import BadInput
from accel_sched.model import decision
from accel_sched.model.classes import pci_class
from accel_sched.model.decision import Choice, Decision
from accel_sched.model.groups import alias_counts
from accel_sched.pci.tracker import alias_class
from accel_sched.records.record import Accelerators, Record, RecordedRequest
from accel_sched.simulation.regions.workload import MAX_SERVERS

if TYPE_CHECKING:
    from accel_sched.nova.databases import PastServer

_ARCHIVED = "Servers that nova-manage db archive_deleted_rows has taken are not in the trace."


class LiveTrace:
    """It has each request of the last days, and first the servers that ran at their start."""

    def __init__(self, view: SchedulerView, census: Census, days: float) -> None:
        self._view, self._census = view, census
        self._catalog = view.catalog()
        self._since = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=days)
        self._servers = view.databases.servers_since(self._since)
        self._asked: dict[frozenset[tuple[str, str]], tuple[Accelerators, ...]] = {}

    def as_csv(self) -> tuple[str, list[str]]:
        """Return the file's text, and remarks on what it has, leaves out and assumes."""
        trace, requests = Trace(GPUS, MAX_SERVERS), collections.defaultdict(list)
        for server in self._servers:
            requests[server.reservation, server.has_run, server.flavor["flavorid"]].append(server)
        for servers in requests.values():
            for record in self._records(servers):
                trace.add(record)
        text, remarks = trace.as_csv(lambda since: {s.id: s.ended for s in self._servers})
        recent = [server for server in self._servers if server.created >= self._since]
        said = (
            f"Servers that ran on {self._since:%Y-%m-%d}: {len(self._servers) - len(recent):,}. "
            f"Servers asked for since: {len(recent):,}, of which the cloud refused "
            f"{sum(server.was_refused for server in recent):,}."
        )
        return text, [said, *remarks, _ARCHIVED]

    def _records(self, servers: Sequence[PastServer]) -> Iterator[Record]:
        """Describe one request's servers as the decision log would have."""
        first, flavor = servers[0], flavors.from_fields(servers[0].flavor)
        request = RecordedRequest(
            time=first.created,
            seconds=0,
            id=first.id,
            global_id=None,
            project=first.project,
            flavor=flavor.name,
            vcpus=flavor.vcpus,
            ram=flavor.ram_mebibytes,
            is_move=False,
            servers=len(servers),
            accelerators=self._accelerators(flavor),
            is_bare_metal=flavor.is_bare_metal,
        )
        for server in servers:
            cause = decision.NO_CANDIDATES if server.was_refused else decision.ERROR
            choice = Choice("", "") if server.has_run else None
            yield Record(request, Decision(server.id, choice, None if choice else cause))

    def _accelerators(self, flavor: Flavor) -> tuple[Accelerators, ...]:
        key = frozenset(flavor.specs.items())
        if key not in self._asked:
            fpgas = self._catalog.vocabulary.classes.fpgas
            self._asked[key] = tuple(
                Accelerators(tuple(classes), amount, 1, not fpgas.isdisjoint(classes), None)
                for some, amount in self._devices(flavor)
                if (classes := sorted(filter(self._is_accelerator, some)))
            )
        return self._asked[key]

    def _devices(self, flavor: Flavor) -> Iterator[tuple[set[str], int]]:
        """Yield the classes that would each do for a device, as the fleet's file names them."""
        aliases, site_class = self._view.deployment.aliases, self._census.fleet.tracker.site_class
        for group in query.request_groups(
            flavor.specs, self._catalog.profile_of(flavor.specs) or ()
        ):
            yield from (({name}, amount) for name, amount in group.resources.items())
        for name, amount in alias_counts(flavor.specs):
            if not (lines := aliases.verdict.by_name.get(name)):
                raise BadInput(
                    f"servers of flavor {flavor.name!r} have the PCI alias {name!r}, which "
                    "[pci] alias lacks; give a --config-file that has it"
                )
            products = (pci_class(line.get("vendor_id"), line.get("product_id")) for line in lines)
            classes = map(alias_class, lines) if aliases.in_placement else map(site_class, products)
            yield set(classes), amount

    def _is_accelerator(self, name: str) -> bool:
        is_known = self._catalog.vocabulary.classes.is_known_accelerator(name)
        return is_known or name in self._census.accelerator_classes
