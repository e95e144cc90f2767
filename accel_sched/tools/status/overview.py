"""The fleet's accelerators as a tree, and its functions as counts of copies."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from accel_sched.clients.placement import Place
from accel_sched.inventory.hostlist import natural_order
from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.providers import Fleet, Region
from accel_sched.model.vocabulary import MEMORY_PREFIX, Vocabulary, is_memory
from accel_sched.tools.survey import Survey

DEVICE_COLUMNS = (
    "Host",
    "Parent",
    "Provider",
    "Resource Class",
    "Used",
    "Capacity",
    "Function",
    "Function Name",
)
FUNCTION_COLUMNS = ("Function", "Function Name", "Idle", "Busy", "Free Slots")

_BLANK = "(blank)"


class Copies(NamedTuple):
    # Empty for the regions that hold none.
    function: str
    name: str
    idle: int
    busy: int
    free_slots: int


class Overview:
    def __init__(self, survey: Survey, vocabulary: Vocabulary, names: Mapping[str, str]) -> None:
        """``names``: of functions, by id."""
        self._summaries = survey.summaries
        self._vocabulary = vocabulary
        self._names = names
        self._regions = Fleet(survey.summaries, vocabulary).read_regions()
        self._places = {place.uuid: place for place in survey.places}
        shown: set[Place] = set()
        for uuid in filter(self._hardware, self._places):
            place = self._places.get(uuid)
            while place and place not in shown:
                shown.add(place)
                place = self._places.get(place.parent or "")
        self._children: dict[str | None, list[Place]] = collections.defaultdict(list)
        for place in sorted(shown, key=lambda place: natural_order(place.name)):
            self._children[place.parent].append(place)

    def device_rows(self) -> Iterator[tuple[str | int, ...]]:
        """One for each class of accelerator or memory on each provider."""
        for place, _ in self._walk():
            parent = self._places[place.parent].name if place.parent else ""
            where = self._places[place.root].name, parent, place.name
            for name, (used, capacity) in self._hardware(place.uuid).items():
                ids = (
                    self._function_ids(place.uuid) if name in self._vocabulary.fpga_classes else []
                )
                names = [self._names[function] for function in ids if function in self._names]
                yield *where, name, used, capacity, ", ".join(ids), ", ".join(names)

    def copies(self) -> list[Copies]:
        holders: dict[str, list[Region]] = collections.defaultdict(list)
        for uuid, region in self._regions.items():
            for function in self._function_ids(uuid) or [""]:
                holders[function].append(region)
        counted = [
            Copies(
                function,
                self._names.get(function, ""),
                idle=sum(region.has_room and not region.busy for region in regions),
                busy=sum(region.busy for region in regions),
                free_slots=sum(max(region.slots - region.used, 0) for region in regions),
            )
            for function, regions in holders.items()
        ]
        return sorted(counted, key=lambda c: (not c.function, not c.name, c.name, c.function))

    def tree_lines(self) -> Iterator[str]:
        lines = [("  " * depth + place.name, self._state(place)) for place, depth in self._walk()]
        width = max((len(name) for name, state in lines if state), default=0)
        yield from (f"{name:<{width}}  {state}".rstrip() for name, state in lines)

    def function_lines(self) -> Iterator[str]:
        copies = self.copies()
        labels = [f"{c.name} ({c.function})" if c.name else c.function or _BLANK for c in copies]
        if not copies:
            return
        width = max(map(len, ["Function", *labels]))
        yield f"{'Function':<{width}}  Idle  Busy  Free slots"
        for label, counts in zip(labels, copies):
            yield f"{label:<{width}}  {counts.idle:4}  {counts.busy:4}  {counts.free_slots:10}"

    def _walk(self, parent: str | None = None, depth: int = 0) -> Iterator[tuple[Place, int]]:
        for place in self._children[parent]:
            yield place, depth
            yield from self._walk(place.uuid, depth + 1)

    def _state(self, place: Place) -> str:
        parts = []
        if place.uuid in self._regions:
            labels = [self._names.get(found, found) for found in self._function_ids(place.uuid)]
            parts.append(" and ".join(labels) or _BLANK)
        hardware = self._hardware(place.uuid)
        fpga_classes = self._vocabulary.fpga_classes.intersection(hardware)
        for name, (used, capacity) in hardware.items():
            kind = "" if fpga_classes == {name} else f" {name}"
            if not capacity:
                parts.append(f"{kind} drained".lstrip() + f" with {used} used" * bool(used))
            elif is_memory(name):
                amounts = f"{format_mebibytes(used)} of {format_mebibytes(capacity)}"
                parts.append(f"{amounts} {name.removeprefix(MEMORY_PREFIX)} used")
            else:
                parts.append(f"{used} of {capacity}{kind} used")
        return ", ".join(parts)

    def _hardware(self, uuid: str) -> dict[str, tuple[int, int]]:
        """The use and capacity of each class of accelerator or accelerator memory."""
        return {
            name: (resource["used"], resource["capacity"])
            for name, resource in sorted(self._summaries[uuid]["resources"].items())
            if self._vocabulary.is_accelerator(name) or is_memory(name)
        }

    def _function_ids(self, uuid: str) -> list[str]:
        return sorted({function.id for function in self._regions[uuid].functions})
