"""Whether the scheduler would see the fleet's accelerators, and get its candidates in time."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator, Sequence

import nova.conf
import os_traits

from accel_sched.catalog.direct import DirectCatalog
from accel_sched.engine import folding
from accel_sched.errors import Error
from accel_sched.model.providers import Fleet
from accel_sched.tools import shapes
from accel_sched.tools.findings import OK, WARNING, Finding
from accel_sched.tools.flavors import Flavor
from accel_sched.tools.pci import Aliases

CONF = nova.conf.CONF

# Where the flavors cannot be read, one is taken to ask for this many devices.
_ASSUMED_DEVICES = 4
_FOLD = "Set [accel_sched] fold_groups = true"


def size(fleet: Fleet) -> Iterator[Finding]:
    # The summaries cover each host's whole tree, so they count the busy ones too.
    regions = len(fleet.read_regions())
    others = len({uuid for some in fleet.accelerators.values() for uuid, _ in some}) - regions
    limit = CONF.scheduler.max_placement_results
    counted = f"FPGA regions in placement: {regions}; max_placement_results is {limit}"
    if others:
        yield Finding(OK, f"Accelerators in placement that are no FPGA regions: {others}.")
    elif not regions:
        fix = "Is their class in fpga_resource_classes, or [pci] report_in_placement off?"
        yield Finding(WARNING, "Placement has no FPGA regions, and no other accelerators.", fix)
    if regions > limit and not CONF.accel_sched.warm_first:
        fix = "Set [accel_sched] warm_first = true"
        yield Finding(WARNING, f"{counted}, so warm ones can be cut off.", fix)
    elif regions:
        yield Finding(OK, counted + (", and warm_first looks past it." if regions > limit else "."))
    traits = (trait for summary in fleet.summaries.values() for trait in summary["traits"])
    if os_traits.COMPUTE_MANAGED_PCI_DEVICE in traits and not _aliases().in_placement:
        yield Finding(
            WARNING,
            "Placement has PCI devices, but the plugin does not see the aliases that ask for them.",
            "Set [filter_scheduler] pci_in_placement = true for nova-api and nova-conductor too.",
        )


def fold_groups(
    fleet: Fleet, flavors: Callable[[], Sequence[Flavor]], profiles: Callable[[], DirectCatalog]
) -> Iterator[Finding]:
    """It is advised once the permutations for one flavor would not fit in placement's reply."""
    limit = CONF.scheduler.max_placement_results
    if CONF.accel_sched.fold_groups:
        yield Finding(OK, "fold_groups is on.")
        return
    widths = _widths(fleet)
    demands: list[tuple[str, str, int]] = []
    if any(sum(map(math.factorial, some)) > limit for some in widths.values()):
        demands = _demands(fleet, flavors, profiles)
    most, asker, name, count = max(
        (
            (sum(math.perm(width, count) for width in widths.get(name, ())), asker, name, count)
            for asker, name, count in demands
        ),
        default=(0, "", "", 0),
    )
    if most > limit:
        cause = (
            f"{asker} asks for {count} of {name}, which idle hosts offer in {most:,} permutations. "
            f"Placement is slow to list them, and keeps {limit:,}."
        )
        yield Finding(WARNING, cause, _FOLD)
    else:
        yield Finding(OK, "fold_groups is off, and nothing shows a need for it.")


def _widths(fleet: Fleet) -> dict[str, list[int]]:
    """By class, the number of providers on each host that has several."""
    widths: dict[str, list[int]] = collections.defaultdict(list)
    for devices in fleet.accelerators.values():
        for name, width in collections.Counter(name for _, name in devices).items():
            widths[name] += [width] if width > 1 else []
    return widths


def _demands(
    fleet: Fleet, flavors: Callable[[], Sequence[Flavor]], profiles: Callable[[], DirectCatalog]
) -> list[tuple[str, str, int]]:
    """Who asks for several identical devices that can be folded: of what class, and how many."""
    demands = []
    try:
        catalog = profiles()
        queries = [(one, shapes.query_of(one, catalog, _aliases())) for one in flavors()]
        for flavor, asked in queries:
            if asked:
                groups = catalog.resolve(flavor.specs, asked.groups).groups
                fold = folding.find(asked.candidate_query(), groups)
                for one in fold.sets if fold else ():
                    demands.append((f"Flavor {flavor.name}", min(one.amounts), len(one.suffixes)))
        if all(asked for _, asked in queries):
            return demands
        unread = "Some flavors' PCI aliases are not in these files"
    except Error as failure:
        unread = f"Flavors cannot be read ({str(failure).rstrip('.')})"
    others = fleet.accelerator_classes - fleet.vocabulary.fpga_classes
    return demands + [(f"{unread}. Suppose that one", name, _ASSUMED_DEVICES) for name in others]


def _aliases() -> Aliases:
    return Aliases(CONF.pci.alias, CONF.filter_scheduler.pci_in_placement)
