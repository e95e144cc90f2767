"""From the rules' costs, which only compare, to weights, which Nova adds to its own."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from accel_sched.engine.ports import Weights
from accel_sched.model.hosts import Host, Multipliers
from accel_sched.model.rule import FUNCTION, PACKING, SCARCITY, Rule, Tier

Costs = tuple[float, ...]
_Rules = Sequence[tuple[Tier, Rule]]


class Competition(NamedTuple):
    """What our weighers are up against, on whichever hosts Nova has not loaded yet."""

    # Nova's other weighers can set two healthy hosts at most this far apart.
    others_range: float = math.inf
    # No aggregate makes our own multipliers smaller than these. Packing's sign is dropped.
    least_multipliers: Multipliers = Multipliers()
    function_varies: bool = False

    @classmethod
    def of(cls, others: float, ours: Collection[Multipliers]) -> Competition:
        """``ours`` has the defaults, and the multipliers of each aggregate."""
        functions, scarcities, packings = zip(*ours)
        has_one_direction = len({multipliers.packing_direction for multipliers in ours}) == 1
        packing = min(map(abs, packings)) if has_one_direction else 0
        least = Multipliers(min(functions), min(scarcities), packing)
        # A negative scarcity multiplier works against the rules before it.
        return cls(others + max(-least.scarcity, 0), least, len(set(functions)) > 1)


class Scale:
    """How the rules of one request weigh against each other, and against Nova's weighers.

    Each count is of rules from the first onwards, and so it is also an index into a host's costs.
    """

    def __init__(self, rules: _Rules, competition: Competition, groups: int) -> None:
        """``groups`` is the number of the request's accelerator groups."""
        self._rules = rules
        self.absolute = self.through(Tier.SAFETY)
        # These rules rank hosts. The rest only pick devices.
        self.host_rules = self.through(Tier.SCARCITY)
        # Nova's own weighers cannot overturn these rules.
        self.decisive = self._count_decisive(competition, groups)
        # Nova's weighers then only settle ties. They always choose among a plain server's hosts.
        self.rules_decide = bool(groups) and self.decisive >= self.host_rules

    def through(self, last: Tier) -> int:
        """Count the rules of this tier and of all before it."""
        return sum(tier.value <= last.value for tier, _ in self._rules)

    def is_near(self, costs: Costs, best: Costs, lost_claims: int) -> bool:
        """Say whether a server that has lost races may as well take these costs as the best."""
        ranking = zip(self._rules[: self.host_rules], costs, best)
        return all(cost <= least + rule.slack * lost_claims for (_, rule), cost, least in ranking)

    def weights(self, judged: Collection[tuple[Host, Costs]]) -> Weights:
        """Return each weigher's weights, before its multiplier.

        The host that the rules put first loses nothing by any later weigher. So it leads every
        other host by at least the lead of the first rule that tells them apart.
        """
        if not (judged and self._rules):
            return {FUNCTION: {}, PACKING: {}, SCARCITY: {}}
        function, packing, scarcity = map(self._span, (FUNCTION, PACKING, SCARCITY))
        costs = {host.uuid: own for host, own in judged}
        # A host that fails builds would take first place from the others, and still not win.
        healthy = {host.uuid for host, _ in judged if not host.fails_builds} or set(costs)
        top = min(costs[host][function] for host in healthy)
        leading = [(host, own[packing]) for host, own in judged if own[function] == top]
        by_packing = self._by_packing(leading, healthy)

        best = min(
            costs[h][scarcity] for h, loss in by_packing.items() if not loss and h in healthy
        )
        rivals = [costs[host][scarcity] for host in healthy if costs[host][scarcity] >= best]
        rarities = {own[scarcity] for own in costs.values()}
        by_rarity = _losses(self._rules[scarcity], rarities, rivals)
        heights = _heights(self._rules[function], {own[function] for own in costs.values()})
        return {
            FUNCTION: {host: heights[own[function]] for host, own in costs.items()},
            PACKING: by_packing,
            SCARCITY: {host: by_rarity[own[scarcity]] for host, own in costs.items()},
        }

    def _by_packing(
        self, judged: Collection[tuple[Host, Costs]], healthy: Collection[str]
    ) -> dict[str, float]:
        """Hosts that spread are not compared with hosts that pack, except on their locality."""
        rules = self._rules[self._span(PACKING)]
        shared = sum(tier is Tier.LOCALITY for tier, _ in rules)
        first = min(own for host, own in judged if host.uuid in healthy)
        by_direction: dict[int, dict[str, Costs]] = {}
        for host, own in judged:
            by_direction.setdefault(host.multipliers.packing_direction, {})[host.uuid] = own
        weights: dict[str, float] = {}
        for direction, some in by_direction.items():
            rivals = [own for host, own in some.items() if host in healthy]
            if rivals and first[:shared] < min(rivals)[:shared]:
                rivals.append(first)
            losses = _losses(rules, set(some.values()), rivals)
            # The costs are reversed already, and the negative multiplier would undo that.
            weights |= {host: losses[own] * (direction or 1) for host, own in some.items()}
        return weights

    def _span(self, weigher: str) -> slice:
        places = [place for place, (tier, _) in enumerate(self._rules) if tier.weigher == weigher]
        return slice(places[0], places[-1] + 1) if places else slice(0, 0)

    def _count_decisive(self, competition: Competition, groups: int) -> int:
        others, least, function_varies = competition
        for place, (tier, _) in enumerate(self._rules[self.absolute :], self.absolute):
            if tier.weigher is None or tier.lead * getattr(least, tier.weigher) <= others:
                return place
            # Where aggregates scale the function weigher, only a ready host's lead is certain.
            is_certain = place == self.absolute and tier is Tier.READINESS and groups == 1
            if tier.weigher == FUNCTION and function_varies and not is_certain:
                return place
        return len(self._rules)


def totals(hosts: Collection[Host], weights: Weights) -> dict[str, float]:
    """Return what our weighers together add to each host, as Nova would sum it."""
    return {
        host.uuid: sum(
            getattr(host.multipliers, weigher) * by_host.get(host.uuid, 0.0)
            for weigher, by_host in weights.items()
        )
        for host in hosts
    }


def _gap(rules: _Rules, better: Costs, worse: Costs) -> float:
    differing = (item for item in zip(rules, better, worse) if item[1] != item[2])
    (tier, rule), low, high = next(differing)
    return tier.lead * rule.gap(low, high)


def _heights(rules: _Rules, costs: Collection[Costs]) -> Mapping[Costs, float]:
    """Each rank stands one gap above the next, so the gaps add up.

    The best of the least ready hosts stands at 0, so that no multiplier of its own can lift it over
    a host that is ready.
    """
    best_first = sorted(costs)
    gaps = (_gap(rules, better, worse) for better, worse in zip(best_first, best_first[1:]))
    depths = dict(zip(best_first, itertools.accumulate(gaps, initial=0.0)))
    readiness = [place for place, (tier, _) in enumerate(rules) if tier is Tier.READINESS]
    origin = max(best_first, key=lambda own: [own[place] for place in readiness])
    return {own: depths[origin] - depth for own, depth in depths.items()}


def _losses(rules: _Rules, costs: set[Costs], rivals: Sequence[Costs]) -> Mapping[Costs, float]:
    """The best of the rivals loses nothing, the second loses one lead, and none loses over 1.

    The order counts for more than the costs, because Nova's weighers would drown a small gap.
    """
    ladder = sorted(set(rivals))
    kept = 1 - min((tier.lead for tier, _ in rules), default=0)
    places = {own: bisect.bisect_left(ladder, own) for own in costs}
    return {
        own: -max(1 - kept**place, _gap(rules, ladder[0], own)) if place else 0.0
        for own, place in places.items()
    }
