"""What the servers of a cloud's flavors would ask of placement."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import os_resource_classes as orc

from accel_sched.catalog.direct import DirectCatalog
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.sources.placement import CPU_CLASSES
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.tools import query
from accel_sched.tools.flavors import Flavor
from accel_sched.tools.pci import Aliases
from accel_sched.tools.query import Query


class Shapes(NamedTuple):
    # Of the flavors that ask for accelerators.
    known: set[Shape]
    # The names of those whose PCI alias could not be read.
    unread: list[str]


def of_flavors(flavors: Iterable[Flavor], catalog: DirectCatalog, aliases: Aliases) -> Shapes:
    shapes = Shapes(set(), [])
    for flavor in flavors:
        asked = query_of(flavor, catalog, aliases)
        if asked is None:
            shapes.unread.append(flavor.name)
        elif (shape := _shape(asked.groups, catalog.vocabulary)).devices:
            shapes.known.add(shape)
    return shapes


def query_of(flavor: Flavor, catalog: DirectCatalog, aliases: Aliases) -> Query | None:
    """None if its PCI alias cannot be read. A profile that Cyborg lacks adds no devices."""
    name, pci = flavor.specs.get(DEVICE_PROFILE_KEY), aliases.read(flavor.specs)
    profile = catalog.profile(name) if name else None
    return None if pci.is_unknown else query.of_flavor(flavor, profile or (), pci.groups)


def _shape(groups: Sequence[Group], vocabulary: Vocabulary) -> Shape:
    amounts = sorted(item for group in groups for item in group.resources.items())
    return Shape(
        sum(amount for name, amount in amounts if name == orc.MEMORY_MB),
        sum(amount for name, amount in amounts if name in CPU_CLASSES),
        tuple(item for item in amounts if vocabulary.classes.is_accelerator(item[0], nested=True)),
    )
