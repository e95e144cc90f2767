"""The fleet's accelerators as a tree, and its functions as counts of copies."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.model.amounts import format_mebibytes
from accel_sched.model.hostlist import natural_order
from accel_sched.model.providers import Fleet
from accel_sched.model.regions import Region
from accel_sched.model.resource_provider import Provider
from accel_sched.model.vocabulary import MEMORY_PREFIX, Vocabulary, is_memory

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
    def __init__(
        self, providers: Sequence[Provider], vocabulary: Vocabulary, names: Mapping[str, str]
    ) -> None:
        """``names``: of functions, by id."""
        self._vocabulary = vocabulary
        self._names = names
        self._regions = Fleet({p.uuid: p.summary() for p in providers}, vocabulary).read_regions()
        self._providers = {provider.uuid: provider for provider in providers}
        shown: set[Provider] = set()
        for uuid in filter(self._hardware, self._providers):
            provider = self._providers.get(uuid)
            while provider and provider not in shown:
                shown.add(provider)
                provider = self._providers.get(provider.parent or "")
        self._children: dict[str | None, list[Provider]] = collections.defaultdict(list)
        for provider in sorted(shown, key=lambda provider: natural_order(provider.name)):
            self._children[provider.parent].append(provider)

    def device_rows(self) -> Iterator[tuple[str | int, ...]]:
        """One for each class of accelerator or memory on each provider."""
        for provider, _ in self._walk():
            parent = self._providers[provider.parent].name if provider.parent else ""
            where = self._providers[provider.root].name, parent, provider.name
            for name, (used, capacity) in self._hardware(provider.uuid).items():
                ids = (
                    self._function_ids(provider.uuid)
                    if name in self._vocabulary.fpga_classes
                    else []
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
        lines = [
            ("  " * depth + provider.name, self._state(provider))
            for provider, depth in self._walk()
        ]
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

    def _walk(self, parent: str | None = None, depth: int = 0) -> Iterator[tuple[Provider, int]]:
        for provider in self._children[parent]:
            yield provider, depth
            yield from self._walk(provider.uuid, depth + 1)

    def _state(self, provider: Provider) -> str:
        parts = []
        if provider.uuid in self._regions:
            labels = [self._names.get(found, found) for found in self._function_ids(provider.uuid)]
            parts.append(" and ".join(labels) or _BLANK)
        hardware = self._hardware(provider.uuid)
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
        provider = self._providers[uuid]
        return {
            name: (provider.used.get(name, 0), inventory.capacity)
            for name, inventory in sorted(provider.inventories.items())
            if self._vocabulary.is_accelerator(name) or is_memory(name)
        }

    def _function_ids(self, uuid: str) -> list[str]:
        return sorted({function.id for function in self._regions[uuid].functions})
