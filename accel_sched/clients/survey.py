"""Reading every device in placement, with calls that do not grow with the other providers.

One query for candidates sums up the whole tree of every provider that has some of a class free.
No query finds an inventory that has nothing free, so a tree that is full in every respect has to
be asked by itself, unless its name shows what it is.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import os_resource_classes as orc

from accel_sched.clients.rest import CONCURRENT_REQUESTS, fan_out
from accel_sched.fleet.classes import ResourceClasses
from accel_sched.fleet.providers import Provider

if TYPE_CHECKING:
    from accel_sched.clients.placement import PlacementClient

# A tree with no memory left usually has some of one of these.
_OTHER_CLASSES = (orc.VCPU, orc.DISK_GB, orc.PCPU, orc.NET_BW_EGR_KILOBIT_PER_SEC)
# Asking this many providers one by one is quicker than another summary of the whole fleet.
_FEW_PROVIDERS = CONCURRENT_REQUESTS


class Surveyor:
    """The keeper and the exporter survey again and again, so this remembers what it can."""

    def __init__(self, placement: PlacementClient) -> None:
        self._placement = placement
        # These are the classes of providers that were asked one by one, by uuid and generation.
        # Every change of inventory moves the generation on.
        self._known: dict[tuple[str, int], frozenset[str]] = {}

    def survey(self, classes: ResourceClasses) -> list[Provider]:
        placement = self._placement
        questions: list[Callable[[], Any]] = [placement.providers, placement.host_summaries]
        listed, summaries = fan_out(lambda ask: ask(), questions, "list")
        current = set(map(_version, listed))
        self._known = {key: names for key, names in self._known.items() if key in current}

        parents = {provider.parent for provider in listed}
        missed = [p for p in listed if p.uuid not in summaries]
        bare_metal = [p for p in missed if _is_ironic_node(p) and p.uuid not in parents]
        set_aside = {p.uuid for p in (*bare_metal, *filter(_is_network_segment, missed))}
        missed = [p for p in missed if p.uuid not in set_aside]
        for name in _OTHER_CLASSES:
            if sum(_version(p) not in self._known for p in missed) <= _FEW_PROVIDERS:
                break
            summaries |= placement.host_summaries(name)
            missed = [p for p in missed if p.uuid not in summaries]

        found = {p.uuid: p.with_summary(summaries[p.uuid]) for p in listed if p.uuid in summaries}
        read = self._read(missed, self._with_devices(missed, classes) | self._with_memory(missed))
        if bare_metal and self._has_unseen_class(classes, [*found.values(), *read.values()]):
            read |= self._read(bare_metal, self._with_devices(bare_metal, classes))
        providers = {provider.uuid: provider for provider in listed} | found | read
        return list(filter(None, providers.values()))

    def _with_devices(self, providers: Sequence[Provider], classes: ResourceClasses) -> set[str]:
        """Return the roots of the trees in which one of these providers is a device."""
        new = [provider for provider in providers if _version(provider) not in self._known]
        answers = fan_out(self._placement.classes_of, new, "provider")
        self._known.update(zip(map(_version, new), answers))
        return {
            provider.root
            for provider in providers
            for name in self._known[_version(provider)]
            if classes.role(name, nested=provider.parent is not None)
        }

    def _with_memory(self, missed: Collection[Provider]) -> set[str]:
        """Placement's max_allocation_candidates can cut a summary short, but not this list."""
        free = self._placement.providers_with_free(orc.MEMORY_MB) if missed else []
        return {provider.root for provider in free}

    def _has_unseen_class(self, classes: ResourceClasses, seen: Iterable[Provider | None]) -> bool:
        """Say whether a class of accelerator exists that may be the class of an Ironic node."""
        in_use = {name for provider in filter(None, seen) for name in provider.inventories}
        unseen = self._placement.resource_classes() - in_use
        return any(orc.is_custom(name) and classes.is_accelerator(name) for name in unseen)

    def _read(
        self, providers: Iterable[Provider], roots: Collection[str]
    ) -> dict[str, Provider | None]:
        """Read the providers of these trees in full. A deleted one comes back as None."""
        chosen = [provider for provider in providers if provider.root in roots]
        read = fan_out(lambda one: self._placement.read(one, usages=True), chosen, "provider")
        return {listed.uuid: provider for listed, provider in zip(chosen, read)}


def _version(provider: Provider) -> tuple[str, int]:
    return provider.uuid, provider.generation


def _is_ironic_node(provider: Provider) -> bool:
    """Nova takes both the name and the uuid from the node, and reports only the node's class."""
    return provider.parent is None and provider.name == provider.uuid


def _is_network_segment(provider: Provider) -> bool:
    """Neutron makes one for the addresses of each segment of a routed network."""
    return provider.name == f"Neutron segment id {provider.uuid}"
