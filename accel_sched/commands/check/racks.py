"""Flavors that are to stay in one rack, or the like, where nothing says what a rack is."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from accel_sched.commands.check.hardware import Hardware
from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.check.spelling import Proofread
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.errors import ServiceError
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.keys import CARD, LINK, Problem, Together
from accel_sched.model.locations import Topology
from accel_sched.request import extra_specs
from accel_sched.request.extra_specs import OTHERS, TOGETHER
from accel_sched.text import nearest

if TYPE_CHECKING:
    from accel_sched.commands.shared.deployment import Deployment

_UNIT = re.compile(rf"[:=,]\s*{TOGETHER}\s*:\s*([a-z0-9_:.-]+)\s*=")


def unknown_keys(specs: Mapping[str, str], vocabulary: Vocabulary) -> set[str]:
    """Return what others:together names that could be a topology key, and is not listed as one."""
    ours = (f"{key}={value}" for key, value in specs.items() if extra_specs.split_key(key, ()))
    named = {unit for text in ours for unit in _UNIT.findall(text.lower())}
    return named - extra_specs.together_units(vocabulary).keys()


def keys_to_assume(flavors: Iterable[Flavor], deployment: Deployment) -> list[str]:
    """Without the site's configuration, any key that these flavors name may be right."""
    if deployment.config_files:
        return []
    vocabulary = deployment.vocabulary
    meant = (Proofread(flavor.specs, vocabulary).specs for flavor in flavors)
    return sorted({key for specs in meant for key in unknown_keys(specs, vocabulary)})


def assumptions(together: Iterable[Together], assumed: Collection[str]) -> Iterator[Finding]:
    for asked in (asked for asked in together if asked.unit in assumed):
        cause = f"no configuration is named, so {asked.unit!r} may or may not be in topology_keys"
        close = nearest(asked.unit, (LINK, CARD), 1)
        fix = "".join(f"write {OTHERS}:{TOGETHER}:{unit}, or " for unit in close)
        fix += "give this command the scheduler's --config-file"
        yield Finding(WARNING, cause, fix, "bad-together", asked.key, asked.value)


class Racks:
    """Nova is asked for its aggregates once, and only if some flavor names one of ``keys``."""

    def __init__(
        self, read: Callable[[], Aggregates], keys: Sequence[str], notes: set[str]
    ) -> None:
        self._read = read
        self._keys = keys
        self._notes = notes

    def findings(self, flavor: ReadFlavor, hardware: Hardware) -> Iterator[Finding]:
        for asked in flavor.request.together:
            if asked.unit not in self._keys or self._topology is None:
                continue
            hosts, level = _hosts_that_serve(flavor, hardware), self._keys.index(asked.unit)
            if hosts and not any(self._topology.locate(host)[level] for host in hosts):
                loss = "every server is refused" if asked.required else "it does nothing"
                cause = f"no aggregate sets {asked.unit} on a host for this flavor, so {loss}"
                fix = f"put its hosts in aggregates with the property {asked.unit}=NAME"
                problem = Problem("no-aggregate", asked.key, asked.value, cause, fix)
                yield Finding.of(ERROR if asked.required else WARNING, problem)

    @functools.cached_property
    def _topology(self) -> Topology | None:
        try:
            return self._read().topology_of_nodes(self._keys, str)
        except ServiceError as error:
            self._notes.add(f"Whether aggregates set topology_keys was not checked: {error}")
            return None


def _hosts_that_serve(flavor: ReadFlavor, hardware: Hardware) -> set[str]:
    """Any host may have the devices that only Nova's PCI tracker knows."""
    hosts = set(hardware.fleet.hosts)
    for group, asked in flavor.accelerators():
        if not asked.classes.isdisjoint(hardware.by_class):
            hosts &= {provider.root for provider in hardware.serving(group, asked)}
    return hosts
