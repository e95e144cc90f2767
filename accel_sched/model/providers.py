"""Placement's reply: provider trees, and the candidates drawn from them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from accel_sched.model import regions
from accel_sched.model.regions import FunctionOfMark, Region
from accel_sched.model.vocabulary import Vocabulary, is_memory

# Both stay in placement's own JSON form, since Nova hands candidates back to placement.
Candidate = dict[str, Any]
Summaries = Mapping[str, Mapping[str, Any]]
# Amounts by resource class, for each provider's uuid.
Allocations = Mapping[str, Mapping[str, int]]


class Reply(NamedTuple):
    candidates: list[Candidate]
    summaries: Summaries


class Fleet:
    """The providers of a request's replies. It notes usage as it changes, and writes to none."""

    def __init__(self, summaries: Summaries, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.summaries: dict[str, Mapping[str, Any]] = {}
        # For each host that has any, the provider and class of each accelerator.
        self.accelerators: dict[str, list[tuple[str, str]]] = {}
        self.accelerator_classes: set[str] = set()
        self._used: dict[tuple[str, str], int] = {}
        self.update(summaries)

    def update(self, summaries: Summaries) -> None:
        """Take in a later reply, which has whole trees and already counts our own claims."""
        self.summaries.update(summaries)
        self._used = {key: used for key, used in self._used.items() if key[0] not in summaries}
        is_accelerator = functools.cache(self.vocabulary.is_accelerator)
        found: dict[str, list[tuple[str, str]]] = {}
        for uuid, summary in summaries.items():
            root = summary["root_provider_uuid"]
            for name in summary["resources"]:
                if is_accelerator(name, uuid != root):
                    found.setdefault(root, []).append((uuid, name))
                    self.accelerator_classes.add(name)
        self.accelerators.update(found)

    def read_regions(self, function_of: FunctionOfMark | None = None) -> dict[str, Region]:
        """Without ``function_of``, marks are not read."""

        @functools.cache  # Most regions are in one of a few states.
        def read(flat: bool, slots: int, used: int, *traits: str) -> Region:
            idle = regions.from_traits(traits, self.vocabulary, flat, function_of)
            return idle._replace(slots=slots, used=used)

        fpga_classes = self.vocabulary.fpga_classes
        found: dict[str, Region] = {}
        for host, accelerators in self.accelerators.items():
            for uuid, name in accelerators:
                if name in fpga_classes:
                    summary = self.summaries[uuid]
                    slots, used = summary["resources"][name]["capacity"], self.used(uuid, name)
                    if other_class := found.get(uuid):
                        slots, used = slots + other_class.slots, used + other_class.used
                    found[uuid] = read(uuid == host, slots, used, *summary["traits"])
        return found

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
            own = [name for provider, name in self.accelerators.get(root, ()) if provider == root]
            devices = sum(self.capacity(root, name) for name in own)
            sizes = [self._memory(root) // max(devices, 1)]
        return [size for size in sizes if size]

    def capacity(self, uuid: str, resource_class: str) -> int:
        capacity: int = self.summaries[uuid]["resources"][resource_class]["capacity"]
        return capacity

    def used(self, uuid: str, resource_class: str) -> int:
        reported: int = self.summaries[uuid]["resources"][resource_class]["used"]
        return self._used.get((uuid, resource_class), reported) if self._used else reported

    def free(self, uuid: str, resource_class: str) -> int:
        """Zero for a class that the provider lacks, or has drained below its use."""
        resource = self.summaries[uuid]["resources"].get(resource_class)
        return max(resource["capacity"] - self.used(uuid, resource_class), 0) if resource else 0

    def take(self, candidate: Candidate) -> None:
        for uuid, name, amount in amounts_in(candidate):
            self._used[uuid, name] = self.used(uuid, name) + amount

    def has_room_for(self, candidate: Candidate) -> bool:
        return all(amount <= self.free(uuid, name) for uuid, name, amount in amounts_in(candidate))

    def _memory(self, uuid: str) -> int:
        resources = self.summaries[uuid]["resources"]
        return sum(r["capacity"] for name, r in resources.items() if is_memory(name))


def amounts_in(candidate: Candidate) -> Iterator[tuple[str, str, int]]:
    """Provider, resource class and amount."""
    for uuid, allocation in candidate["allocations"].items():
        for name, amount in allocation["resources"].items():
            yield uuid, name, amount


def identity(candidate: Candidate) -> Hashable:
    """Equal for the same candidate in two replies."""
    mappings = frozenset(
        (suffix, *sorted(uuids)) for suffix, uuids in candidate["mappings"].items()
    )
    return frozenset(amounts_in(candidate)), mappings


def by_host(reply: Reply) -> dict[str, list[Candidate]]:
    """Shared storage is the root of a tree too, so it is listed like a host, as Nova lists it."""
    found: dict[str, list[Candidate]] = {}
    for candidate in reply.candidates:
        for uuid in candidate["allocations"]:
            if reply.summaries[uuid]["parent_provider_uuid"] is None:
                found.setdefault(uuid, []).append(candidate)
    return found
