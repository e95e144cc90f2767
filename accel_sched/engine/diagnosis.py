"""The one cause of a refusal. The scheduler, explain, capacity and check all ask here.

Either no host is large enough, or no host has the devices free. Otherwise some hosts have them, and
the cause is what stops the server on the one that comes nearest to taking it.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from accel_sched.engine import phrases
from accel_sched.engine.blockers import Blocker, Blockers, Verdict, verdicts_of
from accel_sched.engine.cycle import Cycle
from accel_sched.engine.supply import Cloud, Need
from accel_sched.model import causes
from accel_sched.model.causes import Cause
from accel_sched.model.hosts import Report
from accel_sched.model.request import PciRequest

# A host that is stopped at a later one of these stages is nearer to taking the server. Our own
# rules come after them all.
_STAGES = (
    (causes.NO_SUCH_HOST,),
    (causes.DEVICES_IN_USE,),
    (causes.NAMED_HOST, causes.ZONE, causes.PROJECT, causes.AGGREGATE, causes.TRAITS),
    (causes.HOSTS_DOWN, causes.RAM, causes.CPUS, causes.DISK, causes.RESOURCES, causes.PLACEMENT),
    (causes.FILTER, causes.SERVER_GROUP, causes.NUMA),
)
_STAGE_OF = {code: stage for stage, codes in enumerate(_STAGES) for code in codes}
_TOO_FEW = "with too few"
_MAX_CLAUSES = 4

# A kind of PCI device is its resource class and its device_type.
_Kind = tuple[str, str]


def cause_in_flavor(cycle: Cycle, has_accelerator: bool = False) -> Cause | None:
    """An error in the flavor's keys is the cause whatever the hosts have, so this reads none.

    While no host is on offer, the cycle may not know that the server ``has_accelerator``.
    """
    error = cycle.flavor_error
    if not (error and (cycle.refuses_flavor or has_accelerator)):
        return None
    return Cause(causes.FLAVOR, f"error in {error}", phrases.error_for_tenant(error.key))


class Diagnosis:
    """Why a cycle has no host for its next server. Its methods may raise ServiceError."""

    def __init__(
        self, cycle: Cycle, cloud: Cloud, verdicts: Mapping[str, Verdict] | None = None
    ) -> None:
        """By default ``verdicts`` has what the cycle now makes of each host on offer."""
        if verdicts is None:
            verdicts = verdicts_of(cycle)
        self._cycle, self._cloud = cycle, cloud
        self._context = context = cycle.ranking.context
        self._roles = context.roles
        self._blockers = Blockers(cycle, cloud, verdicts)
        self._supply = self._blockers.supply
        self._could_build = functools.cache(
            functools.partial(cycle.fleet.tracker.could_build, context)
        )
        self._stocked: dict[Need, Need] = {}
        # The cause is told in terms of this accelerator. A plain server has none.
        self._main = self._find_main_need()

    def cause(self) -> Cause:
        if cause := cause_in_flavor(self._cycle, has_accelerator=bool(self._main)):
            return cause
        if self._cloud.is_whole and not any(map(self._could_hold, self._supply.hosts)):
            return self._cause(causes.NO_SUCH_HOST, self._why_no_host_could())
        return self._of_devices(self._main) if self._main else self._of_hosts()

    def by_host(self, hosts: Iterable[str]) -> list[tuple[str, Blocker]]:
        """Return what stops the server on each of these hosts, the nearest miss first."""
        found = [(host, self._on_host(host)) for host in hosts]
        return sorted(found, key=lambda item: -_stage(item[1]))

    def _on_host(self, host: str) -> Blocker:
        main = self._main
        for need in self._short_when_idle(host):
            stock = self._supply.installed(need, host)
            detail = phrases.shortage(need, stock.units if stock else 0, self._roles, " in all")
            return Blocker(causes.NO_SUCH_HOST, "", detail)
        if main and (stock := self._blockers.left(main, host)) and stock.usable < main.amount:
            detail = phrases.shortage(main, stock.units, self._roles)
            return Blocker(causes.DEVICES_IN_USE, "", detail)
        return self._blockers.first(host)

    def _find_main_need(self) -> Need | None:
        """Return an accelerator that every host lacks, or else the first."""
        context, hosts = self._context, self._supply.hosts
        # Until a host shows otherwise, a custom class is taken for an accelerator.
        groups = (
            context.groups if self._cycle.offers.by_host else context.request.accelerators.groups
        )
        classes = {name for group in groups for name in group.classes}
        devices = [need for need in self._blockers.devices if not self._is_of_node_itself(need)]
        accelerators = [need for need in devices if need.resource_class in classes]
        if not accelerators:
            return None
        needs = list(map(self._as_stocked, accelerators))
        lacking = (need for need in needs if all(self._blockers.lacks(need, h) for h in hosts))
        return next(lacking, needs[0])

    def _is_of_node_itself(self, need: Need) -> bool:
        """On a compute node itself, a custom class is a licence or bare metal."""
        name, tree = need.resource_class, self._supply.tree
        if need.tracked or need.alias or self._roles.is_accelerator(name):
            return False
        nodes = (tree(host).get(host) for host in self._supply.hosts)
        return any(name in node["resources"] for node in nodes if node)

    def _as_stocked(self, need: Need) -> Need:
        """Traits name a model. If no device has them, they are the cause, and not the hardware."""
        if need.traits and need not in self._stocked:
            stocks = (self._supply.installed(need, host) for host in self._supply.hosts)
            is_model = any(stock.units for stock in stocks if stock)
            self._stocked[need] = need if is_model else need._replace(traits=())
        return self._stocked.get(need, need)

    def _could_hold(self, host: str) -> bool:
        """Give a host the benefit of any doubt."""
        return not any(self._short_when_idle(host)) and self._has_layout(host)

    def _short_when_idle(self, host: str) -> Iterator[Need]:
        # A host without the tracker's devices is ruled out before placement is asked about it.
        yield from (need for need in self._blockers.devices if self._is_too_small(need, host))
        yield from (n for n in self._blockers.needs_on(host) if self._is_too_small(n, host))

    def _is_too_small(self, need: Need, host: str) -> bool:
        stock = self._supply.installed(self._as_stocked(need), host)
        return stock is not None and stock.usable < need.amount

    def _has_layout(self, host: str) -> bool:
        """Say whether the host's PCI devices and NUMA nodes would suit the server."""
        idle = self._cloud.nodes[host].idle
        is_known = idle and (idle.pools or not self._context.request.pci_requests)
        return not (idle and is_known) or self._could_build(idle)

    def _why_no_host_could(self) -> str:
        """Narrow the hosts need by need, and name the need that leaves none."""
        hosts, roles, having = self._supply.hosts, self._roles, ""
        if not hosts:
            return "Nova has no compute node"
        if unmatched := self._alias_of_no_device():
            return unmatched
        # Hosts differ only in which kind of CPU they are asked for, so each goes by its own.
        for place, first in enumerate(self._blockers.needs):
            own = {host: self._blockers.needs_on(host)[place] for host in hosts}
            large = [host for host in hosts if not self._is_too_small(own[host], host)]
            asked = phrases.amount(first, first.amount, roles)
            if not large:
                stocks = (self._supply.installed(self._as_stocked(own[h]), h) for h in hosts)
                return self._lacking(first, max(stock.units for stock in stocks if stock), having)
            hosts = large
            if not having and first in self._blockers.devices:
                having = f" with {asked}"
        if not self._context.shape.cells:
            return f"no host{having} has enough devices that match the alias, even when idle"
        return f"no host{having} has NUMA nodes that could hold the server, even when idle"

    def _lacking(self, need: Need, most: int, having: str) -> str:
        if not most and need in self._blockers.devices:
            return f"no host{having} has any {phrases.noun(need, 1, self._roles)}"
        said = f"no host{having} has {phrases.amount(need, need.amount, self._roles)}"
        if layout := phrases.layout(need, most):
            return f"{said}{layout}, even when idle"
        return f"{said}, even when idle; the most is {phrases.amount(need, most, self._roles)}"

    def _alias_of_no_device(self) -> str | None:
        """An alias with the wrong device_type is a common slip, so say what the hosts have."""
        reports = collections.Counter(node.idle for node in self._cloud.nodes.values() if node.idle)
        request = self._context.request
        for pci in request.pci_requests:
            if self._matches_nothing(pci, reports) and (kinds := _count_kinds(reports)):
                have = _listed(kinds, request.accelerators.classes)
                return f"no PCI device matches the alias {pci.alias}; there are {have}"
        return None

    def _alias_of_no_free_device(self, main: Need) -> str | None:
        """Devices of the alias's class may be free, and yet be of another device_type."""
        reports = collections.Counter(node.report for node in self._cloud.nodes.values())
        for pci in self._context.request.pci_requests:
            if pci.alias == main.alias and self._matches_nothing(pci, reports):
                kinds = _count_kinds(reports)
                if own := {kind: n for kind, n in kinds.items() if kind[0] == main.resource_class}:
                    have = _listed(own, ())
                    return f"no free PCI device matches the alias {pci.alias}; there are {have}"
        return None

    def _matches_nothing(self, pci: PciRequest, reports: Iterable[Report]) -> bool:
        count = self._cycle.fleet.tracker.count_devices
        return bool(pci.alias) and not any(count(pci.id, report) for report in reports)

    def _of_devices(self, main: Need) -> Cause:
        if unmatched := self._alias_of_no_free_device(main):
            return self._cause(causes.DEVICES_IN_USE, unmatched)
        blockers = self._blockers
        # The free devices are counted by the words for their hosts.
        free: collections.Counter[str] = collections.Counter()
        stopped: list[Blocker] = []
        for host in self._supply.hosts:
            if not ((stock := blockers.left(main, host)) and stock.units):
                continue
            if stock.usable >= main.amount:
                stopped.append(blocker := blockers.first(host))
                free[blocker.of_hosts] += stock.units
            else:
                out = blockers.out_of_service(host)
                free[out.of_hosts if out else _TOO_FEW] += stock.units
        if not stopped:
            is_scattered = free[_TOO_FEW] >= main.amount
            code = causes.DEVICES_SCATTERED if is_scattered else causes.DEVICES_IN_USE
            return self._cause(code, self._where_free(main, +free, _TOO_FEW))
        nearest = _nearest(stopped, free)
        reason = self._where_free(main, free, nearest.of_hosts)
        return self._cause(nearest.code, reason, nearest)

    def _where_free(self, main: Need, free: collections.Counter[str], first: str) -> str:
        if not free:
            return f"no {phrases.noun(main, 1, self._roles)} is free"
        parts: list[str] = []
        for hosts in _first_and_commonest(free, first):
            count = free[hosts]
            subject = f"{count:,} more" if parts else phrases.amount(main, count, self._roles)
            said = f"{subject} {'is' if count == 1 else 'are'} free"
            if hosts != _TOO_FEW:
                parts.append(f"{said} on hosts {hosts}")
            elif len(free) > 1:
                parts.append(f"{said} on hosts with fewer than {main.amount}")
            else:
                has_layout = main.largest > 1 or main.is_isolated
                layout = phrases.layout(main, count) if has_layout else ""
                parts.append(f"{said}, but no host has {main.amount}{layout}")
        return "; ".join(parts)

    def _of_hosts(self) -> Cause:
        """A plain server has no device to go by, so count the hosts that are large enough."""
        hosts = [host for host in self._supply.hosts if not any(self._short_when_idle(host))]
        stopped = list(map(self._blockers.first, hosts))
        if not stopped:
            return self._cause(causes.HOSTS_DOWN, "no host that could be read is large enough")
        counts = collections.Counter(blocker.of_hosts for blocker in stopped)
        nearest = _nearest(stopped, counts)
        listed = _first_and_commonest(counts, nearest.of_hosts)
        detail = "; ".join(f"hosts {which}: {counts[which]:,}" for which in listed)
        return self._cause(nearest.code, f"no host has room ({detail})", nearest)

    def _cause(self, code: str, reason: str, nearest: Blocker | None = None) -> Cause:
        request, placed = self._context.request, len(self._cycle.ranking.placed)
        functions = {g.function.label for g in request.accelerators.groups if g.function}
        main = self._main
        for_tenant = phrases.for_tenant(code, main, self._roles, functions) if main else ""
        for_tenant = (nearest and nearest.for_tenant) or for_tenant
        if 0 < placed < len(request.servers):
            reason = f"after {placed:,} of the {len(request.servers):,} servers, {reason}"
            for_tenant = for_tenant and f"Not all of the servers fit. {for_tenant}"
        return Cause(code, reason, for_tenant, nearest.filter if nearest else None)


def _count_kinds(hosts_by_report: Mapping[Report, int]) -> collections.Counter[_Kind]:
    kinds = collections.Counter[_Kind]()
    for report, hosts in hosts_by_report.items():
        for pool in report.pools:
            kinds[pool.resource_class, dict(pool.tags)["dev_type"]] += hosts * pool.free
    return +kinds


def _listed(kinds: Mapping[_Kind, int], first: Container[str]) -> str:
    """List the commonest kinds of device, after those of the ``first`` classes."""
    nearest = sorted(kinds, key=lambda kind: (kind[0] not in first, -kinds[kind], kind))[:3]
    return ", ".join(f"{kinds[kind]:,} {kind[0]} of device_type {kind[1]}" for kind in nearest)


def _stage(blocker: Blocker) -> int:
    return _STAGE_OF.get(blocker.code, len(_STAGES))


def _nearest(stopped: Iterable[Blocker], counts: collections.Counter[str]) -> Blocker:
    """Within a stage, take what holds back the most."""
    return min(stopped, key=lambda own: (-_stage(own), -counts[own.of_hosts], own.of_hosts))


def _first_and_commonest(counts: collections.Counter[str], first: str) -> Sequence[str]:
    return sorted(counts, key=lambda words: (words != first, -counts[words], words))[:_MAX_CLAUSES]
