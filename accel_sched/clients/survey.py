"""Reading every device in placement, with calls that do not grow with the other providers.

One query for candidates sums up the whole tree of every provider that has some of a class free.
No query finds an inventory that has nothing free, so a tree that is full in every respect has to
be asked by itself, unless its name shows what it is.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import os_resource_classes as orc

from accel_sched.clients.concurrency import CONCURRENT_REQUESTS, fan_out
from accel_sched.clients.placement import PlacementClient
from accel_sched.model.classes import ResourceClasses
from accel_sched.model.ownership import is_ironic_node, is_network_segment
from accel_sched.model.providers import Provider
from accel_sched.model.vocabulary import DeviceVocabulary

# A tree with no memory left usually has some of one of these.
_OTHER_CLASSES = (orc.VCPU, orc.DISK_GB, orc.PCPU, orc.NET_BW_EGR_KILOBIT_PER_SEC)
# Asking this many providers one by one is quicker than another summary of the whole fleet.
_FEW_PROVIDERS = CONCURRENT_REQUESTS


class Surveyor(PlacementClient):
    """A client that can survey. The keeper and the exporter do so often, so it remembers."""

    # These are the classes of providers that were asked one by one, by uuid and generation.
    # Every change of inventory moves the generation on.
    _known: Mapping[tuple[str, int], frozenset[str]] = {}

    def survey(self, vocabulary: DeviceVocabulary) -> list[Provider]:
        """Return every provider with its capacity, use and traits, in as few calls as can be.

        A tree that has neither an accelerator nor free memory may come back only as it is listed.
        Only the capacity of each inventory is exact, so do not write these back.
        """
        classes = vocabulary.classes
        questions: list[Callable[[], Any]] = [self.providers, self.host_summaries]
        listed, summaries = fan_out(lambda ask: ask(), questions, "list")
        current = set(map(_version, listed))
        self._known = {key: names for key, names in self._known.items() if key in current}

        parents = {provider.parent for provider in listed}
        unseen = [p for p in listed if not (p.uuid in summaries or is_network_segment(p))]
        nodes = {p.uuid: p for p in unseen if is_ironic_node(p) and p.uuid not in parents}
        others = [p for p in unseen if p.uuid not in nodes]

        summaries |= self._summaries_by_other_classes(others)
        missed = [p for p in others if p.uuid not in summaries]
        roots = self._roots_with_accelerators(missed, classes) | self._roots_cut_off(missed)
        if nodes and self._may_be_accelerators(set(nodes), classes):
            roots |= self._roots_with_accelerators(list(nodes.values()), classes)

        chosen = [p for p in unseen if p.root in roots and p.uuid not in summaries]
        read = fan_out(lambda listed: self.read(listed, usages=True), chosen, "provider")
        found: dict[str, Provider | None] = {
            p.uuid: p.with_summary(summaries[p.uuid]) if p.uuid in summaries else p for p in listed
        }
        # A provider that has been deleted since it was listed is read as None.
        found.update((asked.uuid, provider) for asked, provider in zip(chosen, read))
        return list(filter(None, found.values()))

    def _summaries_by_other_classes(self, providers: Sequence[Provider]) -> dict[str, Any]:
        """Find the trees that have no memory left, until it is quicker to ask them one by one."""
        new = {provider.uuid for provider in providers if _version(provider) not in self._known}
        summaries: dict[str, Any] = {}
        for name in _OTHER_CLASSES:
            if len(new - summaries.keys()) <= _FEW_PROVIDERS:
                break
            summaries |= self.host_summaries(name)
        return summaries

    def _roots_with_accelerators(
        self, providers: Sequence[Provider], classes: ResourceClasses
    ) -> set[str]:
        new = [provider for provider in providers if _version(provider) not in self._known]
        answers = fan_out(self.classes_of, new, "provider")
        self._known = {**self._known, **dict(zip(map(_version, new), answers))}
        return {
            provider.root
            for provider in providers
            for name in self._known[_version(provider)]
            if classes.is_accelerator(name, nested=provider.parent is not None)
        }

    def _roots_cut_off(self, missed: Sequence[Provider]) -> set[str]:
        """Placement's max_allocation_candidates can cut a summary short, but not this list."""
        free = self.providers_with_free(orc.MEMORY_MB) if missed else []
        return {provider.root for provider in free} & {provider.root for provider in missed}

    def _may_be_accelerators(self, nodes: set[str], classes: ResourceClasses) -> bool:
        """Say whether these Ironic nodes are worth a call each.

        No query finds a node that is in use, so it takes the site's list or a free node to tell.
        """
        custom = sorted(filter(orc.is_custom, self.resource_classes()))
        return any(map(classes.may_be_listed_bare_metal, custom)) or any(
            provider.uuid in nodes
            for name in filter(classes.is_accelerator, custom)
            for provider in self.providers_with_free(name)
        )


def _version(provider: Provider) -> tuple[str, int]:
    return provider.uuid, provider.generation
