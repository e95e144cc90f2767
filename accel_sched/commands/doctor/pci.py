"""Whether Nova accepts the PCI aliases, and runs the filters that their servers need."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import nova.conf
from nova.scheduler.filters.numa_topology_filter import NUMATopologyFilter
from nova.scheduler.filters.pci_passthrough_filter import PciPassthroughFilter
from oslo_config import cfg

from accel_sched.commands.doctor import loading
from accel_sched.commands.shared.alias_lines import NEWER_NOVA
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.model import numa
from accel_sched.model.groups import ALIAS_KEY

CONF = nova.conf.CONF

# Each of these keys gives a server NUMA nodes of its own.
_NUMA_KEY = re.compile(
    "hw:cpu_policy=(dedicated|mixed)|hw:(numa_nodes|mem_page_size|pmem)=.+"
    "|resources([1-9][0-9]*)?:PCPU=0*[1-9][0-9]*"
)


def uses_tracker(known_flavors: Sequence[Flavor]) -> bool:
    try:
        return _has_aliases(known_flavors) and not CONF.filter_scheduler.pci_in_placement
    except cfg.Error:  # The aliases check reads the options again, and reports a bad value.
        return False


def findings(site: Aliases, known_flavors: Sequence[Flavor]) -> Iterator[Finding]:
    if not _has_aliases(known_flavors):
        yield Finding(OK, "No PCI alias is seen, in these files or in a flavor.")
        return
    yield from _lines(site)
    missing = {}
    if not loading.is_enabled(PciPassthroughFilter):
        missing[PciPassthroughFilter.__name__] = _without_pci_filter(site)
    if not loading.is_enabled(NUMATopologyFilter) and (sign := _numa_sign(site, known_flavors)):
        loss = (
            "a server with NUMA nodes can be sent to a host whose free devices are far from its "
            f"free CPUs, and fail there ({sign})"
        )
        missing[NUMATopologyFilter.__name__] = WARNING, loss
    names = ",".join([*CONF.filter_scheduler.enabled_filters, *missing])
    for name, (level, loss) in missing.items():
        fix = f"Set [filter_scheduler] enabled_filters = {names}"
        yield Finding(level, f"enabled_filters lacks {name}, so {loss}.", fix)


def _has_aliases(known_flavors: Sequence[Flavor]) -> bool:
    """The scheduler's files need not have the aliases, so flavors count as a sign too."""
    return bool(CONF.pci.alias) or any(ALIAS_KEY in flavor.specs for flavor in known_flavors)


def _lines(site: Aliases) -> Iterator[Finding]:
    verdict = site.verdict
    for fault in verdict.refused:
        cause = f"Nova refuses every alias because of the line {fault}."
        yield Finding(ERROR, cause, _sentence(fault.fix))
    for fault in verdict.outdated:
        if site.in_placement:
            cause = f"This Nova starts, but boots no server with the line {fault}."
            yield Finding(ERROR, cause, _sentence(fault.fix))
        else:
            yield Finding(WARNING, f"{NEWER_NOVA} refuses the line {fault}.", _sentence(fault.fix))
    if not site.lines:
        cause = "Flavors ask for PCI aliases, and these files have none to check."
        yield Finding(OK, cause, "To check them, give nova-api's --config-file too.")
    elif not (verdict.refused or verdict.outdated):
        yield Finding(OK, f"Nova accepts [pci] alias: {', '.join(sorted(verdict.by_name))}.")
        if not site.in_placement:
            for fault in site.faults_in_placement:
                cause = f"Leave pci_in_placement off while there is the line {fault}."
                yield Finding(OK, cause, f"Before you turn it on, {fault.fix}.")


def _without_pci_filter(site: Aliases) -> tuple[str, str]:
    """Return the level of the finding, and what is lost."""
    if site.in_placement:
        return WARNING, "the devices that placement offers are not held to an alias's device_type"
    return ERROR, "a server with an alias can be sent to a host without its devices, and fail there"


def _numa_sign(site: Aliases, known_flavors: Sequence[Flavor]) -> str | None:
    """A NUMA policy binds only a server with NUMA nodes, which an image can ask for too."""
    signs = [
        f"flavor {flavor.name} has an alias and NUMA nodes"
        for flavor in known_flavors
        if ALIAS_KEY in flavor.specs
        if any(_NUMA_KEY.fullmatch(f"{key}={value}") for key, value in flavor.specs.items())
    ]
    signs += [
        f"alias {name} has the numa_policy {policy}"
        for name, lines in site.verdict.by_name.items()
        if (policy := lines[0].get("numa_policy")) in (numa.REQUIRED, numa.SOCKET)
    ]
    return next(iter(signs), None)


def _sentence(fix: str) -> str:
    return f"{fix[0].upper()}{fix[1:]}."
