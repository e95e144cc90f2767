"""Step 1, Read: the hosts, made of placement's summaries and of what Nova knows."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping

import os_resource_classes as orc

from accel_sched.engine.ports import Regions, Tracker
from accel_sched.model.candidates import Candidate, Summaries, Summary, amounts_in, free_of
from accel_sched.model.classes import Role, is_memory
from accel_sched.model.hosts import Device, Host, HostFacts
from accel_sched.model.pool_use import Room
from accel_sched.model.pools import Pool
from accel_sched.model.vocabulary import DeviceVocabulary

_NO_FACTS = HostFacts()
# Providers with the same traits are compared with this many inventories that were parsed before.
_KNOWN_INVENTORIES = 16

# For each device of a provider: whether it is an accelerator, and its fields after the first.
_Parsed = list[tuple[bool, tuple[object, ...]]]


class Fleet:
    """Every host that placement has shown to one request.

    It never changes the summaries that it is given, which Nova may be reading too.
    """

    def __init__(self, vocabulary: DeviceVocabulary, tracker: Tracker, regions: Regions) -> None:
        self.vocabulary = vocabulary
        self.tracker = tracker
        self.regions = regions
        self.summaries: dict[str, Summary] = {}
        self.facts: dict[str, HostFacts] = {}
        self.hosts: dict[str, Host] = {}
        self.accelerator_classes: set[str] = set()
        self.companion_classes: set[str] = set()
        # These are the pools of the hosts, as a set that keeps its order, and what each has left.
        self.pools: dict[Pool, None] = {}
        self.rooms: Mapping[Pool, Room] = {}
        # The hosts that have changed since the rules last looked.
        self.changed: set[str] = set()
        # These hosts have new summaries, which the next ``read`` will take in.
        self.unread: set[str] = set()
        self._children: dict[str, list[str]] = {}
        self._devices = _DeviceReader(vocabulary, regions)
        # A compute node has a hundred traits, so hosts that have the same ones share one set.
        self._host_traits: dict[frozenset[str], frozenset[str]] = {}

    def update(self, summaries: Summaries) -> None:
        """Take in a reply, which has whole trees and already counts our own claims."""
        self.summaries.update(summaries)
        children: dict[str, list[str]] = {}
        for uuid, summary in summaries.items():
            root = summary["root_provider_uuid"]
            if uuid == root:
                children.setdefault(root, [])
            elif root in summaries:
                children.setdefault(root, []).append(uuid)
        self._children.update(children)
        self.unread.update(children)

    def read(self, facts: Mapping[str, HostFacts] = {}, again: Iterable[str] = ()) -> None:
        """Make a new Host of each tree that has new summaries or facts, or that is named."""
        self.facts.update(facts)
        self.unread.update(facts, again)
        self.pools.update({pool: None for known in facts.values() for pool in known.pools})
        if reports := [known.report for known in facts.values() if known.report.pools]:
            self.tracker.learn(reports, self.summaries)
            is_accelerator = self.vocabulary.classes.is_accelerator
            if not all(is_accelerator(name, nested=True) for name in self.accelerator_classes):
                # The tracker has shown some class to be a companion, and so it is on every host.
                self._devices = _DeviceReader(self.vocabulary, self.regions)
                self.accelerator_classes.clear()
                self.unread.update(self.hosts)
        for root in sorted(self.unread):
            host = self.hosts[root] = self._host(root)
            self.accelerator_classes.update([device.resource_class for device in host.accelerators])
            self.companion_classes.update([device.resource_class for device in host.companions])
        self.changed |= self.unread
        self.unread = set()

    def set_used(self, provider: str, used: Mapping[str, int]) -> None:
        """Replace the provider's use of these classes. The next ``read`` will take that in."""
        summary = self.summaries[provider]
        resources = {
            name: {**resource, "used": used.get(name, resource["used"])}
            for name, resource in summary["resources"].items()
        }
        if resources != summary["resources"]:
            self.summaries[provider] = {**summary, "resources": resources}
            self.unread.add(self.root(provider))

    def accelerators(self) -> Iterator[Device]:
        return (device for host in self.hosts.values() for device in host.accelerators)

    def device(self, provider: str, resource_class: str) -> Device | None:
        """Return None for an inventory that is no device, such as a licence."""
        return self._devices.indexed(self.hosts[self.root(provider)]).get(
            (provider, resource_class)
        )

    def root(self, provider: str) -> str:
        root: str = self.summaries[provider]["root_provider_uuid"]
        return root

    def tree(self, root: str) -> list[str]:
        return [root, *self._children[root]]

    def lineage(self, provider: str) -> Iterator[str]:
        return _lineage(self.summaries, provider)

    def used(self, provider: str, resource_class: str) -> int:
        return int(self.summaries[provider]["resources"][resource_class]["used"])

    def free(self, provider: str, resource_class: str) -> int:
        return free_of(self.summaries[provider]["resources"].get(resource_class))

    def has_room_for(self, candidate: Candidate) -> bool:
        return all(amount <= self.free(uuid, name) for uuid, name, amount in amounts_in(candidate))

    def _host(self, root: str) -> Host:
        summary, facts = self.summaries[root], self.facts.get(root, _NO_FACTS)
        resources, traits = summary["resources"], frozenset(summary["traits"])
        accelerators, companions = self._devices.read(self.summaries, self.tree(root))
        host = Host(
            root,
            free_of(resources.get(orc.MEMORY_MB)),
            free_of(resources.get(orc.VCPU)),
            self.regions.as_known(accelerators),
            companions,
            facts.report.nodes,
            False,
            free_of(resources[orc.PCPU]) if orc.PCPU in resources else None,
            self._host_traits.setdefault(traits, traits),
            facts.multipliers,
            facts.name or root,
            *facts[3:],
        )
        return self.tracker.merge(host, facts.report, self.summaries)


class _DeviceReader:
    """Reads the devices of provider trees. Providers that are alike are parsed once."""

    def __init__(self, vocabulary: DeviceVocabulary, regions: Regions) -> None:
        self._vocabulary = vocabulary
        self._regions = regions
        self._is_flat_device = functools.cache(vocabulary.classes.is_accelerator)
        # For each list of traits, this has the inventories seen with it, and what they came to.
        self._known: dict[tuple[object, ...], list[tuple[Summary, _Parsed]]] = {}
        self._index: tuple[Host | None, dict[tuple[str, str], Device]] = None, {}

    def read(
        self, summaries: Summaries, tree: list[str]
    ) -> tuple[tuple[Device, ...], tuple[Device, ...]]:
        """Return the accelerators and the companions of a tree, whose root comes first."""
        accelerators: list[Device] = []
        companions: list[Device] = []
        root, has_cards = tree[0], False
        is_flat = any(map(self._is_flat_device, summaries[root]["resources"]))
        for uuid in tree if is_flat else tree[1:]:
            summary = summaries[uuid]
            for is_accelerator, fields in self._parse_once(summary, uuid == root):
                # This runs for every device of every boot, and Device() takes three times as long.
                device = tuple.__new__(Device, (uuid, *fields))
                (accelerators if is_accelerator else companions).append(device)
                has_cards |= summary["parent_provider_uuid"] != root
        if has_cards:
            self._add_cards(summaries, accelerators, companions)
        return tuple(accelerators), tuple(companions)

    def indexed(self, host: Host) -> Mapping[tuple[str, str], Device]:
        """Return the host's devices by their keys. Hosts are judged in turn, so one is kept."""
        if self._index[0] is not host:
            self._index = host, {device[:2]: device for device in host.devices}
        return self._index[1]

    def _parse_once(self, summary: Summary, flat: bool) -> _Parsed:
        resources = summary["resources"]
        known = self._known.setdefault((flat, *summary["traits"]), [])
        for other, parsed in known:
            if other == resources:
                return parsed
        parsed = self._parse(summary, flat)
        known[:] = [(resources, parsed), *known[:_KNOWN_INVENTORIES]]
        return parsed

    def _parse(self, summary: Summary, flat: bool) -> _Parsed:
        vocabulary, resources, traits = self._vocabulary, summary["resources"], summary["traits"]
        classes = vocabulary.classes
        roles = {name: role for name in resources if (role := classes.role(name, not flat, traits))}
        memory = _memory(summary)
        if flat:  # The flat model reports the sum over the host's devices.
            memory //= max(sum(resources[name]["capacity"] for name in roles), 1)
        parsed: _Parsed = []
        for name, role in roles.items():
            device = Device(
                provider="",
                resource_class=name,
                free=free_of(resources[name]),
                total=resources[name]["capacity"],
                links=vocabulary.links_in(*traits),
                memory=(memory,) if memory else (),
                flat=flat,
                region=self._regions.read(summary, flat) if name in classes.fpgas else None,
                traits=vocabulary.model_traits_in(*traits),
            )
            parsed.append((role is Role.ACCELERATOR, device[1:]))
        return parsed

    def _add_cards(self, summaries: Summaries, *device_lists: list[Device]) -> None:
        """Give each device the number, the links and the memory of the card above it."""
        providers = dict.fromkeys(device.provider for some in device_lists for device in some)
        sizes = collections.Counter(summaries[uuid]["parent_provider_uuid"] for uuid in providers)
        cards: dict[str, tuple[int | None, frozenset[str], tuple[int, ...]]] = {}
        for position, (card, size) in enumerate(sizes.items()):
            if above := list(_lineage(summaries, card))[:-1]:
                memory = tuple(filter(None, (_memory(summaries[uuid]) for uuid in above)))
                links = self._vocabulary.links_in(*summaries[card]["traits"])
                cards[card] = position if size > 1 else None, links, memory
        for devices in device_lists:
            for index, device in enumerate(devices):
                if found := cards.get(summaries[device.provider]["parent_provider_uuid"]):
                    number, links, memory = found
                    links, memory = device.links | links, device.memory + memory
                    devices[index] = device._replace(card=number, links=links, memory=memory)


def _lineage(summaries: Summaries, uuid: str | None) -> Iterator[str]:
    """Yield the provider, and then each one above it up to the compute node."""
    while uuid is not None and uuid in summaries:
        yield uuid
        uuid = summaries[uuid]["parent_provider_uuid"]


def _memory(summary: Summary) -> int:
    return sum(own["capacity"] for name, own in summary["resources"].items() if is_memory(name))
