"""Making one host's candidates from its folded offer.

The rules choose among them, so it is enough here that the best is one of the likely few.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.folding import Offer
from accel_sched.engine.needs import (
    Alternative,
    Need,
    Rating,
    by_fewest_links,
    by_fewest_nodes,
    by_nearest,
    confined,
    nodes_of,
    on_nodes,
    order_of_choosing,
    sort_key,
    within_reach,
)
from accel_sched.engine.offers import Offers
from accel_sched.model import links, numa
from accel_sched.model.candidates import Candidate, amounts_in, candidate_of
from accel_sched.model.hosts import Device, Host
from accel_sched.model.request import GroupRequest
from accel_sched.model.rule import Context

# This many of a host's NUMA nodes, link groups and cards are tried, the most promising first.
COMPACT_PARTS = 4
# Where accelerator groups differ, this many assignments are judged, which is all on most hosts.
EXHAUSTIVE = 36
# These bound the search on a host with hundreds of devices, or with no way to serve the request.
MAX_DEAD_ENDS = 500
MAX_PICKS = 20_000

# Amounts by provider and class.
Taken = collections.Counter[tuple[str, str]]
# Each request group's suffix with its provider.
_Assignment = tuple[tuple[str, str], ...]


class Combiner:
    """Deals one host's devices among the request's groups."""

    def __init__(
        self,
        context: Context,
        fleet: Fleet,
        offers: Offers,
        host: str,
        offer: Offer,
        rate: Callable[[Host, GroupRequest, Device], Rating],
    ) -> None:
        """``rate`` gives the rules' verdict on one device by itself."""
        self._context, self._request = context, context.request
        self._fleet, self._offers = fleet, offers
        self._host = fleet.hosts[host]
        self._rate = rate
        self._isolates = offer.fold.isolates
        self._amounts = {s: pool.amounts for pool in offer.fold.pools for s in pool.suffixes}
        needs = [
            self._need(suffixes, providers)
            for pool, providers in zip(offer.fold.pools, offer.providers)
            for suffixes in self._split(pool.suffixes)
        ]
        if companions := [need for need in needs if not need.is_accelerator]:
            needs = [by_nearest(need, companions) for need in needs]
        # A group with a warm region chooses first, and companions follow their accelerators.
        self._needs = sorted(needs, key=order_of_choosing)
        self._dead_ends = 0

    def likely(self, base: Candidate, earlier: Taken) -> Iterator[Candidate]:
        """``earlier`` is what other servers will have taken by then."""
        found = self._singles(earlier) if len(self._amounts) == 1 else self._sets(base, earlier)
        seen = set()
        for assignment in found:  # Counting a host's room takes only the first of these each time.
            if assignment not in seen:
                seen.add(assignment)
                yield self._candidate(base, assignment)

    def every(self, base: Candidate) -> Iterator[Candidate]:
        """Yield all in the end, with random ones between, since neighbours differ too little."""
        chance, seen = random.Random(self._host.uuid), set()
        for in_turn in self._assignments(self._needs, base, Taken()):
            shuffled = [
                need._replace(choices=chance.sample(need.choices, len(need.choices)))
                for need in self._needs
            ]
            for assignment in (in_turn, *self._first(shuffled, base, Taken())):
                if assignment not in seen:
                    seen.add(assignment)
                    yield self._candidate(base, assignment)

    def _split(self, suffixes: Iterable[str]) -> Iterable[list[str]]:
        alike: dict[Hashable, list[str]] = collections.defaultdict(list)
        for suffix in suffixes:
            group = self._context.group(suffix)
            keys = group and dataclasses.replace(group, suffix="")
            # Each PCI alias may have a NUMA policy, which placement does not see.
            alike[keys, self._request.pci_request(suffix)].append(suffix)
        return alike.values()

    def _need(self, suffixes: list[str], providers: set[str]) -> Need:
        amounts, group = self._amounts[suffixes[0]], self._context.group(suffixes[0])
        fixed = self._fixed(suffixes[0], providers) or self._matching(suffixes, providers)
        name, choices, ratings = min(amounts), [], {}
        for provider in sorted(fixed or providers, key=self._request.tie_break):
            device = self._fleet.device(provider, name) or Device(provider, name)
            if not group:
                choices.append(Alternative((), (-device.free / max(device.total, 1),), device))
            elif len(self._amounts) == 1:  # Each will be judged as a whole option.
                choices.append(Alternative((), (), device))
            else:
                if device.likeness not in ratings:
                    ratings[device.likeness] = self._rate(self._host, group, device)
                choices.append(Alternative(*ratings[device.likeness], device))
        choices.sort(key=lambda choice: choice[:2])
        return Need(suffixes, amounts, bool(group), choices, fixed)

    def _fixed(self, suffix: str, providers: set[str]) -> Mapping[str, int]:
        """Nova may know a reason to pass over a seating, so each refusal moves on to the next."""
        if not (self._request.compute_repicks and (request := self._request.pci_request(suffix))):
            return {}
        ways = self._fleet.tracker.picks_of_move(self._context, self._host)
        refusals = len(self._offers.rejected.get(self._host.uuid, ()))
        picks = ways[refusals] if refusals < len(ways) else ()
        own = collections.Counter(device.provider for id_, device in picks if id_ == request.id)
        return own if own.keys() <= providers else {}

    def _matching(self, suffixes: Sequence[str], providers: set[str]) -> Mapping[str, int]:
        """Return the free functions of the providers that an alias matches in the PCI tracker.

        Placement knows only an alias's class and traits. If too few match, every provider stays a
        choice, so that Nova's filter or a rule says why the host will not do.
        """
        if not (request := self._request.pci_request(suffixes[0])):
            return {}
        matching = {
            device.provider: device.free
            for device in self._host.devices
            if device.free and request.id in device.serves and device.provider in providers
        }
        usable = len(matching) if self._isolates else sum(matching.values())
        return matching if usable >= len(suffixes) else {}

    def _singles(self, earlier: Taken) -> Iterator[_Assignment]:
        """Yield one device of each kind. If Nova's filters refuse it, its like come up later."""
        [need], kinds = self._needs, set()
        for choice in need.choices:
            device = choice.device
            if device.likeness not in kinds and self._free_slots(need, device.provider, earlier):
                kinds.add(device.likeness)
                yield ((need.suffixes[0], device.provider),)

    def _sets(self, base: Candidate, earlier: Taken) -> Iterator[_Assignment]:
        safe = [
            need._replace(choices=[choice for choice in need.choices if not choice.is_refused])
            for need in self._needs
        ]
        for needs in (safe, self._needs):  # An unsafe one is made only to be refused with a reason.
            fewest_choices_first = sorted(needs, key=lambda need: len(need.choices))
            best = self._first(needs, base, earlier)
            if best := best or self._first(fewest_choices_first, base, earlier):
                for scopes in self._on_one_node(needs), self._seated(needs):
                    feasible = (scope for scope in scopes if self._first(scope, base, earlier))
                    for scope in itertools.islice(feasible, COMPACT_PARTS):
                        yield from self._compact(scope, base, earlier)
                yield from self._compact(needs, base, earlier)
                yield from best
                if sum(need.is_accelerator for need in needs) > 1:
                    # The need that chooses first may take what a later one needs more.
                    for first in range(1, len(needs)):
                        yield from self._first([*needs[first:], *needs[:first]], base, earlier)
                    yield from itertools.islice(self._assignments(needs, base, earlier), EXHAUSTIVE)
                return

    def _compact(
        self, needs: Sequence[Need], base: Candidate, earlier: Taken
    ) -> Iterator[_Assignment]:
        in_parts = (self._first(part, base, earlier) for part in self._parts(needs))
        yield from itertools.islice(itertools.chain.from_iterable(in_parts), COMPACT_PARTS)
        yield from self._first(list(map(by_fewest_links, needs)), base, earlier)
        if len(nodes_of(needs)) > 1:
            yield from self._first(list(map(by_fewest_nodes, needs)), base, earlier)

    def _on_one_node(self, needs: Sequence[Need]) -> Iterator[list[Need]]:
        """Yield the needs with the accelerators of each NUMA node in turn, the tightest first."""
        nodes = nodes_of(needs)
        if len(nodes) > 1:
            for node in sorted(nodes, key=nodes.__getitem__):
                yield [on_nodes(need, {node}) if need.is_accelerator else need for need in needs]

    def _seated(self, needs: Sequence[Need]) -> Iterator[list[Need]]:
        """Yield the needs as their PCI NUMA policies confine them, for each seating in turn."""
        cells, offered = self._context.shape.cells, nodes_of(needs)
        nodes = sorted(self._host.nodes, key=lambda node: offered[node.id])
        requests = [self._request.pci_request(need.suffixes[0]) for need in needs]
        if cells:
            for seating in numa.seatings(nodes, cells):
                yield [
                    within_reach(need, request.numa_policy, seating, nodes) if request else need
                    for need, request in zip(needs, requests)
                ]

    def _parts(self, needs: Sequence[Need]) -> list[list[Need]]:
        """Return the needs confined to each link group, each card and their overlaps in turn."""
        parts: dict[tuple[str | None, Hashable], set[str]] = collections.defaultdict(set)
        is_together = any(asked.is_about_devices for asked in self._request.accelerators.together)
        for need in needs:
            for device in (choice.device for choice in need.choices if need.is_accelerator):
                # Slices of one device share a card only if the flavor asks for that.
                card = device.card_id if is_together else device.card
                for key in itertools.product((None, *sorted(device.links)), (None, card)):
                    parts[key].add(device.provider)
        parts.pop((None, None), None)
        sizes = links.group_sizes(self._host.accelerators)
        # The devices were met in their order of merit, which so settles a tie between parts.
        smallest_first = sorted(parts, key=lambda key: (sizes[key[0] or ""], len(parts[key])))
        narrowed = [[confined(need, parts[key]) for need in needs] for key in smallest_first]
        return sorted(narrowed, key=sort_key)

    def _first(self, needs: Sequence[Need], base: Candidate, earlier: Taken) -> list[_Assignment]:
        return list(itertools.islice(self._assignments(needs, base, earlier), 1))

    def _assignments(
        self, needs: Sequence[Need], base: Candidate, earlier: Taken
    ) -> Iterator[_Assignment]:
        self._dead_ends = 0
        others = {uuid for suffix, some in base["mappings"].items() if suffix for uuid in some}
        return self._extend((), needs, others, earlier)

    def _extend(
        self, chosen: _Assignment, needs: Sequence[Need], others: set[str], earlier: Taken
    ) -> Iterator[_Assignment]:
        """Search depth first, so that the first assignment gives each need its best providers."""
        if not needs:
            yield tuple(sorted(chosen))
            return
        need, seen = needs[0], set()
        slots = self._slots(need, chosen, others, earlier)
        if len(slots) < len(need.suffixes):
            self._dead_ends += 1
        picks = itertools.islice(itertools.combinations(slots, len(need.suffixes)), MAX_PICKS)
        for providers in (tuple(sorted(pick)) for pick in picks):
            if self._dead_ends > MAX_DEAD_ENDS:
                return
            if providers not in seen:
                seen.add(providers)
                longer = (*chosen, *zip(need.suffixes, providers))
                yield from self._extend(longer, needs[1:], others, earlier)

    def _slots(
        self, need: Need, chosen: _Assignment, others: set[str], earlier: Taken
    ) -> list[str]:
        """List each provider once for each of the need's groups that it can still serve."""
        own: Taken = collections.Counter()
        for suffix, provider in chosen:
            for name, amount in self._amounts[suffix].items():
                own[provider, name] += amount
        in_use = others | {provider for suffix, provider in chosen if suffix}
        isolated = self._isolates and need.suffixes[0]
        taken, slots = earlier + own, []
        on_card: collections.Counter[int | str] = collections.Counter()
        for position, (suitability, _, device) in enumerate(need.choices):
            provider = device.provider
            if isolated and provider in in_use:
                continue
            most = 1 if isolated else len(need.suffixes)
            for nth in range(min(most, self._free_slots(need, provider, taken))):
                totals = {n: own[provider, n] + (nth + 1) * a for n, a in need.amounts.items()}
                if totals != need.amounts and not self._offers.may_stack(provider, totals):
                    break
                # One region can serve a whole need, but slices and NICs are spread.
                if device.region:
                    order: tuple[object, ...] = provider in in_use and any(suitability), suitability
                else:
                    is_slice = need.is_accelerator and device.is_slice
                    sharers = on_card[device.card_id] if is_slice else nth
                    order = suitability, sharers + 1 if provider in in_use else sharers
                on_card[device.card_id] += 1
                slots.append((order, position))
        devices = [need.choices[position].device for _, position in sorted(slots)]
        if not need.is_accelerator:
            nearest = links.pair_off(self._accelerators_of(chosen), devices, len(need.suffixes))
            others_last = sorted(range(len(devices)), key=lambda index: index not in nearest)
            devices = [devices[index] for index in others_last]
        return [device.provider for device in devices]

    def _free_slots(self, need: Need, provider: str, taken: Taken) -> int:
        free = self._fleet.free
        slots = [(free(provider, n) - taken[provider, n]) // a for n, a in need.amounts.items()]
        return max(min(*slots, need.fixed.get(provider, len(need.suffixes))), 0)

    def _accelerators_of(self, chosen: _Assignment) -> list[Device]:
        devices = self._host.accelerators
        return [device for _, uuid in chosen for device in devices if device.provider == uuid]

    def _candidate(self, base: Candidate, assignment: _Assignment) -> Candidate:
        amounts, mappings = list(amounts_in(base)), dict(base["mappings"])
        for suffix, provider in assignment:
            mappings[suffix] = list(dict.fromkeys([*mappings.get(suffix, ()), provider]))
            amounts += [(provider, name, amount) for name, amount in self._amounts[suffix].items()]
        return candidate_of(amounts, mappings)
