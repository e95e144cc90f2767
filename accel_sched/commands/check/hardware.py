"""The cloud's devices as they would be with no server on them, and whose they are."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

import os_traits

from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.regions import Region
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import ownership
from accel_sched.model.groups import Group
from accel_sched.model.ownership import is_novas_pci
from accel_sched.model.providers import Provider
from accel_sched.model.request import GroupRequest


class Hardware:
    def __init__(
        self, providers: Sequence[Provider], vocabulary: Vocabulary, library: Library | None
    ) -> None:
        """Without ``library``, marks are not read."""
        summaries = {provider.uuid: provider.summary() for provider in providers}
        self.fleet = read_fleet(summaries, vocabulary, library.function_of if library else None)
        self._providers = {provider.uuid: provider for provider in providers}
        self._regions = regions_in(self.fleet.hosts.values())
        # The providers of each class of device, whether it is an accelerator or a companion.
        self.by_class: dict[str, list[Provider]] = collections.defaultdict(list)
        for host in self.fleet.hosts.values():
            for device in (*host.accelerators, *host.companions):
                self.by_class[device.resource_class].append(self._providers[device.provider])

    def serving(self, group: Group, asked: GroupRequest) -> list[Provider]:
        """The providers that have the group's devices and traits."""
        # A custom class of the compute node itself, such as a licence, is no device.
        classes = {name for name in asked.classes if name in self.by_class}
        return [
            provider
            for provider in self.by_class.get(min(classes, default=""), ())
            if classes.issubset(provider.inventories) and self._has_traits(provider, group)
        ]

    def idle_regions(self, providers: Iterable[Provider]) -> set[Region]:
        """Return the distinct regions. A running load counts as done, and a failed one as blank."""
        kinds = {self._regions[p.uuid] for p in providers if p.uuid in self._regions}
        idle = (region._replace(published=region.functions, used=0, fault=None) for region in kinds)
        # The mark stays where it is true, because it tells one image of a function from another.
        return {region if region.shows_mark else with_no_mark(region) for region in idle}

    def _has_traits(self, provider: Provider, group: Group) -> bool:
        traits = provider.traits
        if not group.suffix and provider.root in self._providers:
            traits |= self._providers[provider.root].traits
        return group.required_traits <= traits and group.forbidden_traits.isdisjoint(traits)


def with_no_mark(region: Region) -> Region:
    return region._replace(marks=frozenset(), marked=frozenset())


def may_be_cyborgs(provider: Provider) -> bool:
    is_novas = provider.parent is None or os_traits.OWNER_NOVA in provider.traits
    return not (is_novas or is_novas_pci(provider) or ownership.is_our_provider(provider))
