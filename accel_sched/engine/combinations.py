"""Making one host's candidates from a folded reply, the likeliest winners first.

The ranking chooses among them. It is enough here that the best is one of the few.
"""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.engine.folding import Base, Fold, candidate_of
from accel_sched.model import topology
from accel_sched.model.providers import Candidate, amounts_in
from accel_sched.model.request import GroupRequest
from accel_sched.policy.plan import Plan
from accel_sched.policy.verdict import Rank

# A provider once for each group that it can serve, the best providers first.
Slots = list[str]
# For each folded set, the provider of each of its groups.
Combination = tuple[tuple[str, ...], ...]


def candidates(plan: Plan, fold: Fold, bases: Sequence[Base], most: int) -> list[Candidate]:
    """At least one for each base that has room, and a safe one if there is any."""
    share = max(most // max(len(bases), 1), 1)
    return [one for base in bases for one in _Combiner(plan, fold, base).best(share)]


def _ranks(plan: Plan, group: GroupRequest, providers: Iterable[str]) -> dict[str, Rank]:
    if not group.memory and group.classes.isdisjoint(plan.fleet.vocabulary.fpga_classes):
        return dict.fromkeys(providers, Rank())  # One GPU is as good as another.
    return {uuid: plan.rank_of_fit(plan.fit(group, uuid)) for uuid in providers}


class _Combiner:
    def __init__(self, plan: Plan, fold: Fold, base: Base) -> None:
        self._plan = plan
        self._fleet = plan.fleet
        self._fold = fold
        self._rest = base.rest
        self._counts = [len(one.suffixes) for one in fold.sets]
        by_suffix = {group.suffix: group for group in plan.request.groups}
        self._ranks = [
            _ranks(plan, by_suffix[one.suffixes[0]], uuids)
            for one, uuids in zip(fold.sets, base.providers)
        ]
        self._slots = [self._slots_of(index) for index in range(len(fold.sets))]

    def best(self, most: int) -> list[Candidate]:
        if not (self._fleet.has_room_for(self._rest) and self._first(self._slots)):
            return []
        if [len(slots) for slots in self._slots] == self._counts:  # It takes all that there is.
            return [self._candidate(tuple(map(tuple, self._slots)))]
        compact = sorted(filter(None, map(self._first, self._pools())), key=self._worst_ranks)
        loose = [self._fewest_links(), self._first(self._slots)]
        # The two loose ones must not be crowded out by a host's many pools.
        likely = [*compact[:2], *filter(None, loose), *compact[2:]]
        found = list(itertools.islice(self._safe(likely), most))
        if not found:  # For the filter to refuse with a reason, or the weighers to rank last.
            return [self._candidate(likely[0])]
        more = itertools.islice(self._varied(most), 4 * most)
        return found + list(itertools.islice(self._safe(more, likely), most - len(found)))

    def _slots_of(self, index: int) -> Slots:
        ranks = self._ranks[index]
        [name, *_] = self._fold.sets[index].amounts
        providers = list(ranks)
        random.shuffle(providers)  # So that parallel workers spread out.
        providers.sort(key=lambda uuid: (ranks[uuid], self._fleet.free(uuid, name)))
        return [
            uuid for uuid in providers for _ in range(self._fold.room(self._fleet, index, uuid))
        ]

    def _pools(self) -> list[list[Slots]]:
        """The slots of each link group, of each card, and of their overlaps; the smallest first."""
        pools: dict[tuple[str, str], list[Slots]] = {}
        for index, slots in enumerate(self._slots):
            for uuid in slots:
                links = ("", *topology.links_of(self._fleet, uuid))
                for key in itertools.product(links, ("", topology.card_of(self._fleet, uuid))):
                    pools.setdefault(key, [[] for _ in self._slots])[index].append(uuid)
        del pools["", ""]
        return sorted(pools.values(), key=lambda pool: sum(map(len, pool)))

    def _fewest_links(self) -> Combination | None:
        """The largest link groups, and for the remainder the smallest that holds it."""
        ordered = []
        for slots, count in zip(self._slots, self._counts):
            groups: dict[str, Slots] = collections.defaultdict(list)
            for uuid in slots:
                groups[topology.link_group_of(self._fleet, uuid)].append(uuid)
            smallest_first = sorted(groups.values(), key=len)
            taken: Slots = []
            while len(smallest_first[-1]) < count - len(taken):
                taken += smallest_first.pop()
            taken += next(group for group in smallest_first if len(group) >= count - len(taken))
            ordered.append(taken)
        return self._first(ordered)

    def _varied(self, most: int) -> Iterator[Combination]:
        """For Nova's PCI and NUMA filters, which know what we do not. All, if there are few."""
        each = [
            list(itertools.islice(itertools.combinations(slots, count), 4 * most + 1))
            for slots, count in zip(self._slots, self._counts)
        ]
        every = list(itertools.islice(itertools.product(*each), 4 * most + 1))
        if len(every) <= 4 * most:
            yield from (tuple(tuple(sorted(some)) for some in combination) for combination in every)
            return
        while True:
            pairs = zip(self._slots, self._counts)
            yield tuple(tuple(sorted(random.sample(slots, count))) for slots, count in pairs)

    def _first(self, pool: Sequence[Slots]) -> Combination | None:
        if any(len(slots) < count for slots, count in zip(pool, self._counts)):
            return None
        return tuple(tuple(sorted(slots[:count])) for slots, count in zip(pool, self._counts))

    def _worst_ranks(self, combination: Combination) -> list[object]:
        pairs = zip(self._ranks, combination)
        return [*sorted((ranks[uuid] for ranks, some in pairs for uuid in some), reverse=True)]

    def _safe(
        self, combinations: Iterable[Combination], known: Iterable[Combination] = ()
    ) -> Iterator[Candidate]:
        seen = set(known)
        for combination in combinations:
            if combination not in seen:
                seen.add(combination)
                candidate = self._candidate(combination)
                if not self._plan.verdict(candidate).unsafe:
                    yield candidate

    def _candidate(self, combination: Combination) -> Candidate:
        amounts, mappings = list(amounts_in(self._rest)), dict(self._rest["mappings"])
        for one, providers in zip(self._fold.sets, combination):
            for suffix, uuid in zip(one.suffixes, providers):
                mappings[suffix] = [uuid]
                amounts += [(uuid, name, amount) for name, amount in one.amounts.items()]
        return candidate_of(amounts, mappings)
