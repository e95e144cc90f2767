"""Reading a host from placement's summaries of its provider tree."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Sequence

import os_resource_classes as orc

from accel_sched.fleet import regions
from accel_sched.fleet.candidates import Summaries, Summary
from accel_sched.fleet.classes import Role, is_memory
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.regions import FunctionOfMark
from accel_sched.fleet.vocabulary import Vocabulary

_KNOWN_INVENTORIES = 16

# For each device of a provider: whether it is an accelerator, and its fields after the first.
_Parsed = list[tuple[bool, tuple[object, ...]]]


class HostReader:
    """Most providers are in one of a few states, so each state is parsed once."""

    def __init__(self, vocabulary: Vocabulary, function_of: FunctionOfMark | None) -> None:
        """Without ``function_of``, marks are not read."""
        self._vocabulary = vocabulary
        self._function_of = function_of
        self._is_flat_device = functools.cache(vocabulary.classes.is_accelerator)
        # For each list of traits, this has the inventories seen with it, and what they came to.
        self._known: dict[tuple[object, ...], list[tuple[Summary, _Parsed]]] = {}
        # A compute node has a hundred traits, so hosts that have the same ones share one set.
        self._host_traits: dict[frozenset[str], frozenset[str]] = {}

    def read(self, summaries: Summaries, root: str, children: Sequence[str]) -> Host:
        accelerators: list[Device] = []
        companions: list[Device] = []
        resources = summaries[root]["resources"]
        is_flat = any(map(self._is_flat_device, resources))
        has_cards = False
        for uuid in (root, *children) if is_flat else children:
            summary = summaries[uuid]
            for is_accelerator, fields in self._parse(summary, uuid == root):
                # This runs for every device of every boot, and Device() takes three times as long.
                device = tuple.__new__(Device, (uuid, *fields))
                (accelerators if is_accelerator else companions).append(device)
                has_cards |= summary["parent_provider_uuid"] != root
        if has_cards:
            self._add_cards(summaries, accelerators, companions)
        traits = frozenset(summaries[root]["traits"] if accelerators else ())
        return Host(
            root,
            free_amount(resources.get(orc.MEMORY_MB)),
            free_amount(resources.get(orc.VCPU)),
            tuple(accelerators),
            tuple(companions),
            free_pinned_cpus=free_amount(resources[orc.PCPU]) if orc.PCPU in resources else None,
            traits=self._host_traits.setdefault(traits, traits),
        )

    def forget(self) -> None:
        """Parse each state afresh, because the role of some class has changed."""
        self._known.clear()

    def _parse(self, summary: Summary, flat: bool) -> _Parsed:
        resources = summary["resources"]
        known = self._known.setdefault((flat, *summary["traits"]), [])
        for other, parsed in known:
            if other == resources:
                return parsed
        parsed = _parse_provider(summary, flat, self._vocabulary, self._function_of)
        known[:] = [(resources, parsed), *known[:_KNOWN_INVENTORIES]]
        return parsed

    def _add_cards(self, summaries: Summaries, *device_lists: list[Device]) -> None:
        """Give each device the number, the links and the memory of the card above it."""
        providers = dict.fromkeys(device.provider for some in device_lists for device in some)
        sizes = collections.Counter(summaries[uuid]["parent_provider_uuid"] for uuid in providers)
        cards: dict[str, tuple[int | None, frozenset[str], tuple[int, ...]]] = {}
        for position, (card, size) in enumerate(sizes.items()):
            if above := list(lineage(summaries, card))[:-1]:
                memory = tuple(filter(None, (_memory(summaries[uuid]) for uuid in above)))
                links = self._vocabulary.links_in(*summaries[card]["traits"])
                cards[card] = position if size > 1 else None, links, memory
        for devices in device_lists:
            for index, device in enumerate(devices):
                if found := cards.get(summaries[device.provider]["parent_provider_uuid"]):
                    number, links, memory = found
                    links, memory = device.links | links, device.memory + memory
                    devices[index] = device._replace(card=number, links=links, memory=memory)


def lineage(summaries: Summaries, uuid: str | None) -> Iterator[str]:
    """Yield the provider, and then each one above it up to the compute node."""
    while uuid is not None and uuid in summaries:
        yield uuid
        uuid = summaries[uuid]["parent_provider_uuid"]


def free_amount(resource: Summary | None) -> int:
    """Nothing is free of a class that is missing, or that was drained below its use."""
    return max(resource["capacity"] - resource["used"], 0) if resource else 0


def _memory(summary: Summary) -> int:
    return sum(one["capacity"] for name, one in summary["resources"].items() if is_memory(name))


def _parse_provider(
    summary: Summary, flat: bool, vocabulary: Vocabulary, function_of: FunctionOfMark | None
) -> _Parsed:
    classes, resources, traits = vocabulary.classes, summary["resources"], summary["traits"]
    roles = {name: role for name in resources if (role := classes.role(name, not flat, traits))}
    memory = _memory(summary)
    if flat:  # The flat model reports the sum over the host's devices.
        memory //= max(sum(resources[name]["capacity"] for name in roles), 1)
    region = None
    if fpgas := [resources[name] for name in classes.fpgas.intersection(resources)]:
        slots, used = sum(one["capacity"] for one in fpgas), sum(one["used"] for one in fpgas)
        region = regions.from_traits(traits, vocabulary, flat, function_of)
        region = region._replace(slots=slots, used=used)
    parsed: _Parsed = []
    for name, role in roles.items():
        device = Device(
            provider="",
            resource_class=name,
            free=free_amount(resources[name]),
            total=resources[name]["capacity"],
            links=vocabulary.links_in(*traits),
            memory=(memory,) if memory else (),
            flat=flat,
            region=region if name in classes.fpgas else None,
            traits=vocabulary.model_traits_in(*traits),
        )
        parsed.append((role is Role.ACCELERATOR, device[1:]))
    return parsed
