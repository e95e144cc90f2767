"""Placement's reply: provider trees, and the candidates drawn from them."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from accel_sched.model.identifiers import Ident
from accel_sched.model.vocabulary import CYBORG_FPGA, PROGRAMMABLE, Vocabulary, is_memory

# Both stay in placement's own JSON form, since Nova hands candidates back to placement.
Candidate = dict[str, Any]
Summaries = Mapping[str, Mapping[str, Any]]


class Region(NamedTuple):
    """The state of a provider with FPGA inventory."""

    functions: frozenset[Ident]
    types: frozenset[Ident]
    programmable: bool
    # The compute node itself, standing for all of its devices.
    flat: bool
    slots: int
    used: int

    @property
    def busy(self) -> bool:
        return self.used > 0

    @property
    def has_room(self) -> bool:
        return self.used < self.slots


class Fleet:
    """The providers of one reply. It notes usage as it changes, and never writes to the reply."""

    def __init__(self, summaries: Summaries, vocabulary: Vocabulary) -> None:
        self.summaries = summaries
        self.vocabulary = vocabulary
        self._used: dict[tuple[str, str], int] = {}

    def read_regions(self) -> dict[str, Region]:
        fpga_classes = self.vocabulary.fpga_classes
        # Most regions are in one of a few states, so read each state once.
        read = functools.cache(self._region)
        regions = {}
        for uuid, summary in self.summaries.items():
            resources = summary["resources"]
            if fpga_classes.isdisjoint(resources):
                continue
            slots = used = 0
            for name, resource in resources.items():
                if name in fpga_classes:
                    slots += resource["capacity"]
                    used += resource["used"]
            flat = summary["parent_provider_uuid"] is None
            regions[uuid] = read(CYBORG_FPGA in resources, flat, slots, used, *summary["traits"])
        return regions

    def root(self, uuid: str) -> str:
        return str(self.summaries[uuid]["root_provider_uuid"])

    def lineage(self, uuid: str) -> Iterator[str]:
        """The provider, then each one above it, up to the compute node."""
        current: str | None = uuid
        while current is not None:
            yield current
            current = self.summaries[current]["parent_provider_uuid"]

    def memory_sizes(self, uuid: str) -> list[int]:
        """The MiB of an accelerator and of the cards above it, where they report any."""
        *below_root, root = self.lineage(uuid)
        if below_root:
            sizes = [self._memory(provider) for provider in below_root]
        else:  # The flat model reports the sum over the host's devices.
            resources = self.summaries[root]["resources"]
            is_accelerator = self.vocabulary.is_accelerator
            devices = sum(r["capacity"] for name, r in resources.items() if is_accelerator(name))
            sizes = [self._memory(root) // max(devices, 1)]
        return [size for size in sizes if size]

    def used(self, uuid: str, resource_class: str) -> int:
        reported: int = self.summaries[uuid]["resources"][resource_class]["used"]
        return self._used.get((uuid, resource_class), reported)

    def set_used(self, uuid: str, resource_class: str, amount: int) -> None:
        self._used[uuid, resource_class] = amount

    def take(self, candidate: Candidate) -> None:
        for uuid, name, amount in amounts_in(candidate):
            self.set_used(uuid, name, self.used(uuid, name) + amount)

    def has_room_for(self, candidate: Candidate) -> bool:
        return all(
            self.used(uuid, name) + amount <= self.summaries[uuid]["resources"][name]["capacity"]
            for uuid, name, amount in amounts_in(candidate)
        )

    def _region(self, cyborgs: bool, flat: bool, slots: int, used: int, *traits: str) -> Region:
        types = self.vocabulary.region_types_in(traits)
        programmable = PROGRAMMABLE in traits or (cyborgs and bool(types))
        return Region(self.vocabulary.functions_in(traits), types, programmable, flat, slots, used)

    def _memory(self, uuid: str) -> int:
        resources = self.summaries[uuid]["resources"]
        return sum(r["capacity"] for name, r in resources.items() if is_memory(name))


def amounts_in(candidate: Candidate) -> Iterator[tuple[str, str, int]]:
    """Provider, resource class and amount."""
    for uuid, allocation in candidate["allocations"].items():
        for name, amount in allocation["resources"].items():
            yield uuid, name, amount
