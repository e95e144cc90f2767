"""Making placement match an inventory file, one host at a time."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.clients.placement import PlacementClient, retrying
from accel_sched.drains import drain_notes
from accel_sched.errors import BadInput
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.inventory import changes
from accel_sched.inventory.changes import Action, Change
from accel_sched.inventory.hardware import Hosts, Part
from accel_sched.model import ownership
from accel_sched.model.classes import is_memory
from accel_sched.model.providers import Provider
from accel_sched.text import nearest, printable


class Reconciler:
    """Its methods that take a host may run concurrently."""

    def __init__(
        self, placement: PlacementClient, hosts: Hosts, vocabulary: Vocabulary, prune: bool
    ) -> None:
        self._placement = placement
        self._hosts = hosts
        self._vocabulary = vocabulary
        self._prune = prune
        listed = placement.providers()
        self._roots = {provider.name: provider for provider in listed if provider.parent is None}
        self._by_name = {provider.name.lower(): provider for provider in listed}
        self._names = {provider.uuid: provider.name for provider in listed}
        self._by_root: dict[str, list[Provider]] = collections.defaultdict(list)
        for provider in listed:
            self._by_root[provider.root].append(provider)

    def unlisted_hosts(self) -> list[str]:
        """Return the hosts that have providers of ours, but are not in the file."""
        return [
            name
            for name, root in self._roots.items()
            if name not in self._hosts
            and any(map(ownership.is_our_provider, self._by_root[root.uuid]))
        ]

    def check_names(self) -> None:
        """Refuse hosts that placement does not know, and names that people took or changed."""
        unknown = [host for host in self._hosts if host not in self._roots]
        if unknown:
            close = nearest(unknown[0], self._roots.keys() - self._hosts.keys(), 1)
            close = [n for n in self._roots if n.startswith(f"{unknown[0]}.")] or close
            fix = f"did you mean {close[0]}?" if close else "see openstack hypervisor list"
            more = f" (and {len(unknown) - 1} more)" if unknown[1:] else ""
            raise _refusal(unknown[0], f"placement has no compute node of this name{more}; {fix}")
        for host, parts in self._hosts.items():
            for provider, _ in changes.locate(self._roots[host], parts).values():
                taken = self._by_name.get(provider.name.lower(), provider)
                if taken.uuid != provider.uuid:
                    cause = f"provider {taken.uuid} has the name {taken.name} already"
                    raise _refusal(host, f"{cause}; choose another name, or remove that provider")
                # Under another name it no longer passes for ours, so drain would skip it.
                if (name := self._names.get(provider.uuid, provider.name)) != provider.name:
                    raise _refusal(host, f"{provider.name} was renamed to {name}; rename it back")

    def plan(self, host: str) -> list[Change]:
        root = self._roots[host]
        node = self._placement.read(root) if self._hosts[host] else None
        inventories = node.inventories if node else {}
        for name in inventories:
            if self._vocabulary.classes.is_accelerator(name) or is_memory(name):
                raise _refusal(
                    host,
                    f"the compute node still has flat inventory of {name}; drain it and take it "
                    "out of provider.yaml first, or the hardware would be counted twice",
                )
        return self._plan(host, self._by_root[root.uuid])

    def apply(self, host: str, planned: Sequence[Change]) -> list[Change]:
        """Write the plan; after a conflict, plan the rest again. Returns what came of it."""
        outcome: dict[str, Change] = {}

        def attempt(number: int) -> None:
            for change in self._replan(host) if number else planned:
                # A provider that a conflict left half made still counts as created.
                first = outcome.setdefault(change.before.uuid, change)
                if Action.BLOCKED in (first.action, change.action):
                    outcome[change.before.uuid] = change
                if changes.takes_over_a_drain(change):
                    self._hand_on_drain_note(change.after)
                _write(self._placement, change)

        retrying(attempt, printable(host))
        return list(outcome.values())

    def _hand_on_drain_note(self, heir: Provider) -> None:
        """What starts drained with the rest of its device is undrained with it too."""
        device = heir.uuid if heir.parent == heir.root else heir.parent
        family = (p for p in self._by_root[heir.root] if device in (p.uuid, p.parent))
        if levels := [level for p in family for level in drain_notes.read(self._placement, p)]:
            drain_notes.write(self._placement, heir, min(max(levels), drain_notes.level_of(heir)))

    def _replan(self, host: str) -> list[Change]:
        return self._plan(host, self._placement.providers(in_tree=self._roots[host].uuid))

    def _plan(self, host: str, listed: Sequence[Provider]) -> list[Change]:
        described = changes.locate(self._roots[host], self._hosts[host])
        totals = {uuid: dict(part.totals) for uuid, (_, part) in described.items()}
        providers = {found.uuid: found for found in self._read_ours(listed, totals)}
        # A region that was removed since it was listed must not block the removal of its device.
        listed = [p for p in listed if p.uuid in providers or not ownership.is_our_provider(p)]
        return changes.plan(
            changes.Tree(described, providers, listed), self._prune, self._vocabulary
        )

    def _read_ours(
        self, listed: Sequence[Provider], totals: dict[str, dict[str, int]]
    ) -> Iterator[Provider]:
        for provider in listed:
            if not ownership.is_our_provider(provider):
                continue
            found = self._placement.read(provider)
            # Usage costs a request, and matters only where something may be taken away.
            if found and totals.get(provider.uuid) != _totals(found):
                found = self._placement.read(provider, usages=True)
            if found:
                yield found


def _totals(provider: Provider) -> dict[str, int]:
    return {
        name: inventory.total for name, inventory in ownership.our_inventories(provider).items()
    }


def _refusal(host: str, cause: str) -> BadInput:
    return BadInput(printable(f"host {host}: {cause}"))


def register_names(placement: PlacementClient, parts: Iterable[Part]) -> None:
    """Placement accepts only the custom traits and classes that it has been told of."""
    traits: set[str] = set()
    classes: set[str] = set()
    for part in parts:
        traits |= part.traits | ownership.bookkeeping(part.traits)
        classes.update(part.totals)
    for name in sorted(traits - placement.traits()):
        placement.create_trait(name)
    for name in sorted(classes - placement.resource_classes()):
        placement.create_resource_class(name)


def _write(placement: PlacementClient, change: Change) -> None:
    """Inventory goes last, since it is what lets the scheduler choose the provider."""
    before, after = change.before, change.after
    generation = before.generation
    if change.action is Action.REMOVE:
        placement.delete_provider(before.uuid)
    if change.action is Action.CREATE:
        generation = placement.create_provider(before)
    if after.traits != before.traits:
        generation = placement.set_traits(before.uuid, generation, after.traits)
    if after.inventories != before.inventories:
        placement.set_inventories(before.uuid, generation, after.inventories)
