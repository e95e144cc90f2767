"""Making one host's candidates from its folded offer.

The rules choose among them, so it is enough here that the best is one of the likely few.
"""

from __future__ import annotations

import collections
import dataclasses
import itertools
import random
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.fleet.candidates import Candidate, amounts_in, candidate_of
from accel_sched.fleet.hosts import Device
from accel_sched.schedule.folding import Offer

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# Devices that are alike to us may differ to Nova's NUMA filter, so two of each kind are likely.
TWINS = 2
# This many of a host's link groups and cards are tried, the most promising first.
COMPACT_PARTS = 4
# Where accelerator groups differ, this many assignments are judged, which is all on most hosts.
EXHAUSTIVE = 36
# These bound the search on a host with hundreds of devices, or with no way to serve the request.
MAX_DEAD_ENDS = 500
MAX_PICKS = 20_000

# Each PCI alias has a request id, and may have a NUMA policy that placement does not see.
_PCI_SUFFIX = re.compile("([0-9a-f-]{36})-[0-9]+")

# Amounts by provider and class.
Taken = collections.Counter[tuple[str, str]]
# Each request group's suffix with its provider.
_Assignment = tuple[tuple[str, str], ...]


class _Choice(NamedTuple):
    # The rules' verdict on this device alone. Its first part says how it suits the group.
    suitability: tuple[float, ...]
    other_costs: tuple[float, ...]
    device: Device

    @property
    def is_refused(self) -> bool:
        return any(self.suitability[:1])


class _Need(NamedTuple):
    """Groups that are alike to placement, to Nova's filters and to us."""

    suffixes: Sequence[str]
    amounts: Mapping[str, int]
    is_accelerator: bool
    # The best come first.
    choices: Sequence[_Choice]


class Combiner:
    def __init__(self, state: RequestState, host: str, offer: Offer) -> None:
        self._state = state
        self._host = host
        self._isolates = offer.fold.isolates
        self._amounts = {s: pool.amounts for pool in offer.fold.pools for s in pool.suffixes}
        needs = (
            self._need(suffixes, providers)
            for pool, providers in zip(offer.fold.pools, offer.providers)
            for suffixes in self._split(pool.suffixes)
        )
        # A group with a warm region chooses first, and companions follow their accelerators.
        self._needs = sorted(needs, key=_order_of_choosing)
        self._dead_ends = 0

    def likely(self, base: Candidate, earlier: Taken) -> Iterator[Candidate]:
        """``earlier`` is what other servers will have taken by then."""
        found = self._singles(earlier) if len(self._amounts) == 1 else self._sets(base, earlier)
        return (self._candidate(base, one) for one in dict.fromkeys(found))

    def every(self, base: Candidate) -> Iterator[Candidate]:
        """Yield all in the end, with random ones between, since neighbours differ too little."""
        chance, seen = random.Random(self._host), set()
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
            group, alias = self._state.group(suffix), _PCI_SUFFIX.fullmatch(suffix)
            keys = group and dataclasses.replace(group, suffix="")
            alike[keys, alias and alias[1]].append(suffix)
        return alike.values()

    def _need(self, suffixes: list[str], providers: Iterable[str]) -> _Need:
        state, amounts = self._state, self._amounts[suffixes[0]]
        group, name = state.group(suffixes[0]), min(amounts)
        choices, known = [], {}
        for provider in sorted(providers, key=state.tie_break):
            device = state.fleet.device(provider, name) or Device(provider, name)
            if not group:
                choices.append(_Choice((), (-device.free / max(device.total, 1),), device))
            elif len(self._amounts) == 1:  # Each will be judged as a whole option.
                choices.append(_Choice((), (), device))
            else:
                if device.likeness not in known:
                    known[device.likeness] = state.judge_device(self._host, group, device)
                choices.append(_Choice(*known[device.likeness], device))
        return _Need(suffixes, amounts, bool(group), sorted(choices, key=lambda one: one[:2]))

    def _singles(self, earlier: Taken) -> Iterator[_Assignment]:
        [need] = self._needs
        twins: collections.Counter[Hashable] = collections.Counter()
        for choice in need.choices:
            device = choice.device
            if twins[device.likeness] < TWINS and self._free_slots(need, device.provider, earlier):
                twins[device.likeness] += 1
                yield ((need.suffixes[0], device.provider),)

    def _sets(self, base: Candidate, earlier: Taken) -> Iterator[_Assignment]:
        safe = [
            need._replace(choices=[one for one in need.choices if not one.is_refused])
            for need in self._needs
        ]
        for needs in (safe, self._needs):  # An unsafe one is made only to be refused with a reason.
            fewest_choices_first = sorted(needs, key=lambda need: len(need.choices))
            best = self._first(needs, base, earlier)
            if best := best or self._first(fewest_choices_first, base, earlier):
                compact = (self._first(part, base, earlier) for part in self._parts(needs))
                yield from itertools.islice(itertools.chain.from_iterable(compact), COMPACT_PARTS)
                yield from self._first(list(map(_by_fewest_links, needs)), base, earlier)
                yield from best
                if sum(need.is_accelerator for need in needs) > 1:
                    # The need that chooses first may take what a later one needs more.
                    for first in range(1, len(needs)):
                        yield from self._first([*needs[first:], *needs[:first]], base, earlier)
                    yield from itertools.islice(self._assignments(needs, base, earlier), EXHAUSTIVE)
                return

    def _parts(self, needs: Sequence[_Need]) -> list[list[_Need]]:
        """Return the needs confined to each link group, each card and their overlaps in turn."""
        parts: dict[Hashable, set[str]] = collections.defaultdict(set)
        for need in needs:
            for device in (choice.device for choice in need.choices if need.is_accelerator):
                # Slices of one device share a card only if the flavor asks for that.
                card = device.card_id if self._state.request.together else device.card
                for key in itertools.product((None, *device.links), (None, card)):
                    parts[key].add(device.provider)
        parts.pop((None, None), None)
        confined = [
            [_confined(need, providers) for need in needs]
            for providers in sorted(parts.values(), key=len)
        ]
        return sorted(confined, key=_promise)

    def _first(self, needs: Sequence[_Need], base: Candidate, earlier: Taken) -> list[_Assignment]:
        return list(itertools.islice(self._assignments(needs, base, earlier), 1))

    def _assignments(
        self, needs: Sequence[_Need], base: Candidate, earlier: Taken
    ) -> Iterator[_Assignment]:
        self._dead_ends = 0
        others = {uuid for suffix, some in base["mappings"].items() if suffix for uuid in some}
        return self._extend((), needs, others, earlier)

    def _extend(
        self, chosen: _Assignment, needs: Sequence[_Need], others: set[str], earlier: Taken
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
        self, need: _Need, chosen: _Assignment, others: set[str], earlier: Taken
    ) -> list[str]:
        """List each provider once for each of the need's groups that it can still serve."""
        own: Taken = collections.Counter()
        for suffix, provider in chosen:
            own.update({(provider, name): n for name, n in self._amounts[suffix].items()})
        in_use = others | {provider for suffix, provider in chosen if suffix}
        links = frozenset() if need.is_accelerator else self._links_of(chosen)
        isolated = self._isolates and need.suffixes[0]
        taken, slots = earlier + own, []
        on_card: collections.Counter[int | str] = collections.Counter()
        for position, (suitability, _, device) in enumerate(need.choices):
            provider = device.provider
            most = (0 if provider in in_use else 1) if isolated else len(need.suffixes)
            for nth in range(min(most, self._free_slots(need, provider, taken))):
                totals = {n: own[provider, n] + (nth + 1) * a for n, a in need.amounts.items()}
                if totals != need.amounts and not self._state.may_stack(provider, totals):
                    break
                # One region can serve a whole need, but slices and NICs are spread.
                if device.region:
                    order: tuple[object, ...] = provider in in_use and any(suitability), suitability
                else:
                    is_slice = need.is_accelerator and device.is_slice
                    sharers = on_card[device.card_id] if is_slice else nth
                    order = suitability, sharers + 1 if provider in in_use else sharers
                on_card[device.card_id] += 1
                slots.append((links.isdisjoint(device.links), order, position, provider))
        return [slot[-1] for slot in sorted(slots)]

    def _free_slots(self, need: _Need, provider: str, taken: Taken) -> int:
        free = self._state.fleet.free
        slots = [(free(provider, n) - taken[provider, n]) // a for n, a in need.amounts.items()]
        return max(min(slots), 0)

    def _links_of(self, chosen: _Assignment) -> frozenset[str]:
        providers = {provider for _, provider in chosen}
        devices = self._state.fleet.hosts[self._host].accelerators
        return frozenset().union(*(one.links for one in devices if one.provider in providers))

    def _candidate(self, base: Candidate, assignment: _Assignment) -> Candidate:
        amounts, mappings = list(amounts_in(base)), dict(base["mappings"])
        for suffix, provider in assignment:
            mappings[suffix] = list(dict.fromkeys([*mappings.get(suffix, ()), provider]))
            amounts += [(provider, name, amount) for name, amount in self._amounts[suffix].items()]
        return candidate_of(amounts, mappings)


def _order_of_choosing(need: _Need) -> tuple[object, ...]:
    best = [choice.suitability for choice in need.choices[:1]]
    return not need.is_accelerator, best, len(need.choices)


def _confined(need: _Need, providers: set[str]) -> _Need:
    if not need.is_accelerator:
        return need
    return need._replace(choices=[one for one in need.choices if one.device.provider in providers])


def _promise(needs: Sequence[_Need]) -> tuple[object, ...]:
    """Sort parts by their worst device's suitability, then by the companions that lack a link."""
    firsts = [
        one for need in needs if need.is_accelerator for one in need.choices[: len(need.suffixes)]
    ]
    links = [choice.device.links for choice in firsts] or [frozenset()]
    common = links[0].intersection(*links[1:])
    lacking = sum(
        max(
            len(need.suffixes)
            - sum(c.device.free for c in need.choices if c.device.links & common),
            0,
        )
        for need in needs
        if not need.is_accelerator
    )
    return sorted((choice.suitability for choice in firsts), reverse=True), lacking


def _by_fewest_links(need: _Need) -> _Need:
    """Put first the largest link groups, and for the remainder the smallest that holds it."""
    groups: dict[str, list[_Choice]] = collections.defaultdict(list)
    for choice in need.choices:
        groups[choice.device.link_group].append(choice)
    if len(groups) == len(need.choices):
        return need
    left = sorted(groups.values(), key=len)
    first: list[_Choice] = []
    while left and len(first) < len(need.suffixes):
        missing = len(need.suffixes) - len(first)
        first += left.pop(next((i for i, one in enumerate(left) if len(one) >= missing), -1))
    return need._replace(choices=[*first, *itertools.chain.from_iterable(left)])
