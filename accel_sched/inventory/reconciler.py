"""Making placement match an inventory file, one host at a time."""

import collections
from collections.abc import Iterator, Sequence

from accel_sched.clients import placement as trees
from accel_sched.clients.placement import Place
from accel_sched.clients.rest import Service
from accel_sched.errors import BadInput
from accel_sched.inventory import changes, ownership, writes
from accel_sched.inventory.changes import Action, Change
from accel_sched.inventory.hardware import Hosts
from accel_sched.model.text import nearest, printable
from accel_sched.model.vocabulary import Vocabulary, is_memory


class Reconciler:
    """Its methods that take a host may run concurrently."""

    def __init__(
        self, placement: Service, hosts: Hosts, vocabulary: Vocabulary, prune: bool
    ) -> None:
        self._placement = placement
        self._hosts = hosts
        self._vocabulary = vocabulary
        self._prune = prune
        places = trees.list_places(placement)
        self._roots = {place.name: place for place in places if place.parent is None}
        self._by_name = {place.name.lower(): place for place in places}
        self._names = {place.uuid: place.name for place in places}
        self._by_root: dict[str, list[Place]] = collections.defaultdict(list)
        for place in places:
            self._by_root[place.root].append(place)

    def unlisted_hosts(self) -> list[str]:
        """Those that have providers of ours, but are not in the file."""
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
            for place, _ in changes.locate(self._roots[host], parts).values():
                taken = self._by_name.get(place.name.lower(), place)
                if taken.uuid != place.uuid:
                    cause = f"provider {taken.uuid} has the name {taken.name} already"
                    raise _refusal(host, f"{cause}; choose another name, or remove that provider")
                # Under another name it no longer passes for ours, so drain would skip it.
                if (name := self._names.get(place.uuid, place.name)) != place.name:
                    raise _refusal(host, f"{place.name} was renamed to {name}; rename it back")

    def plan(self, host: str) -> list[Change]:
        root = self._roots[host]
        node = trees.read_provider(self._placement, root) if self._hosts[host] else None
        for name in node.inventories if node else ():
            if self._vocabulary.is_accelerator(name) or is_memory(name):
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
                first = outcome.setdefault(change.before.place.uuid, change)
                if Action.BLOCKED in (first.action, change.action):
                    outcome[change.before.place.uuid] = change
                writes.write(self._placement, change)

        writes.retrying(attempt, printable(host))
        return list(outcome.values())

    def _replan(self, host: str) -> list[Change]:
        return self._plan(host, trees.list_places(self._placement, in_tree=self._roots[host].uuid))

    def _plan(self, host: str, places: Sequence[Place]) -> list[Change]:
        wanted = changes.locate(self._roots[host], self._hosts[host])
        totals = {uuid: dict(part.totals) for uuid, (_, part) in wanted.items()}
        providers = {found.place.uuid: found for found in self._read_ours(places, totals)}
        # One that was removed since it was listed must not block the removal of its device.
        places = [p for p in places if p.uuid in providers or not ownership.is_our_provider(p)]
        return changes.plan(changes.Tree(wanted, providers, places), self._prune, self._vocabulary)

    def _read_ours(
        self, places: Sequence[Place], totals: dict[str, dict[str, int]]
    ) -> Iterator[trees.Provider]:
        for place in places:
            if not ownership.is_our_provider(place):
                continue
            found = trees.read_provider(self._placement, place)
            # Usage costs a request, and matters only where something may be taken away.
            if found and totals.get(place.uuid) != _totals(found):
                found = trees.read_provider(self._placement, place, usages=True)
            if found:
                yield found


def _totals(provider: trees.Provider) -> dict[str, int]:
    return {name: inventory.total for name, inventory in changes.our_inventories(provider).items()}


def _refusal(host: str, cause: str) -> BadInput:
    return BadInput(printable(f"host {host}: {cause}"))
