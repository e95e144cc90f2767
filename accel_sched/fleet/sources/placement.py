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
from accel_sched.fleet.regions import FunctionOfMark, Region
from accel_sched.fleet.vocabulary import Vocabulary

CPU_CLASSES = (orc.VCPU, orc.PCPU)

# The fields of a Device that follow its provider.
_Fields = tuple[object, ...]


class HostReader:
    """Most providers are in one of a few states, so each state is parsed once."""

    def __init__(self, vocabulary: Vocabulary, function_of: FunctionOfMark | None) -> None:
        """Without ``function_of``, marks are not read."""
        # The cache must not refer back to the reader, or only a garbage collection would free it.
        self._parse = functools.cache(functools.partial(_parse_provider, vocabulary, function_of))
        self._is_flat_device = functools.cache(vocabulary.classes.is_accelerator)
        self._links_in = vocabulary.links_in

    def read(self, summaries: Summaries, root: str, children: Sequence[str]) -> Host:
        accelerators: list[Device] = []
        companions: list[Device] = []
        resources = summaries[root]["resources"]
        is_flat = any(map(self._is_flat_device, resources))
        has_cards = False
        for uuid in (root, *children) if is_flat else children:
            summary = summaries[uuid]
            usage = [(name, r["capacity"], r["used"]) for name, r in summary["resources"].items()]
            for role, fields in self._parse(uuid == root, tuple(usage), *summary["traits"]):
                devices = accelerators if role is Role.ACCELERATOR else companions
                devices.append(Device._make((uuid, *fields)))
                has_cards |= summary["parent_provider_uuid"] not in (root, None)
        if has_cards:
            self._add_cards(summaries, accelerators, companions)
        ram = free_amount(resources.get(orc.MEMORY_MB))
        cpus = free_amount(resources.get(orc.VCPU)) + free_amount(resources.get(orc.PCPU))
        return Host(root, ram, cpus, tuple(accelerators), tuple(companions))

    def _add_cards(self, summaries: Summaries, *device_lists: list[Device]) -> None:
        """Give each device the number, the links and the memory of the card above it."""
        providers = dict.fromkeys(device.provider for some in device_lists for device in some)
        sizes = collections.Counter(summaries[uuid]["parent_provider_uuid"] for uuid in providers)
        cards: dict[str, tuple[int | None, frozenset[str], tuple[int, ...]]] = {}
        for number, (card, size) in enumerate(sizes.items()):
            if above := list(lineage(summaries, card))[:-1]:
                memory = tuple(filter(None, (_memory(summaries[uuid]) for uuid in above)))
                links = self._links_in(*summaries[card]["traits"])
                cards[card] = number if size > 1 else None, links, memory
        for devices in device_lists:
            for index, device in enumerate(devices):
                if found := cards.get(summaries[device.provider]["parent_provider_uuid"]):
                    devices[index] = device._replace(
                        card=found[0],
                        links=device.links | found[1],
                        memory=device.memory + found[2],
                    )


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
    vocabulary: Vocabulary,
    function_of: FunctionOfMark | None,
    flat: bool,
    usage: Sequence[tuple[str, int, int]],
    *traits: str,
) -> list[tuple[Role, _Fields]]:
    classes = vocabulary.classes
    roles = {name: classes.role(name, not flat, traits) for name, _, _ in usage}
    memory = sum(total for name, total, _ in usage if is_memory(name))
    if flat:  # The flat model reports the sum over the host's devices.
        memory //= max(sum(total for name, total, _ in usage if roles[name]), 1)
    region: Region | None = None
    if slots := [(total, used) for name, total, used in usage if name in classes.fpgas]:
        totals, uses = zip(*slots)
        region = regions.from_traits(traits, vocabulary, flat, function_of)
        region = region._replace(slots=sum(totals), used=sum(uses))
    common = Device("", "", links=vocabulary.links_in(*traits), flat=flat)
    common = common._replace(memory=(memory,) if memory else ())
    found = []
    for name, total, used in usage:
        if role := roles[name]:
            device = common._replace(resource_class=name, free=max(total - used, 0), total=total)
            found.append((role, device._replace(region=region if name in classes.fpgas else None)))
    return [(role, device[1:]) for role, device in found]
