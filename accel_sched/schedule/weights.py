"""From the rules' costs, which only compare, to weights, which Nova adds to its own."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Mapping, Sequence

from accel_sched.rules.base import FUNCTION, PACKING, SCARCITY, Rule
from accel_sched.rules.packing import Packing
from accel_sched.rules.warmth import Warmth
from accel_sched.schedule.state import RequestState

Costs = tuple[float, ...]


def of_hosts(state: RequestState, costs: Mapping[str, Costs]) -> dict[str, dict[str, float]]:
    """Return each weigher's weights, before its multiplier.

    The host that the rules put first loses nothing by any later weigher. So it leads every other
    host by at least the lead of the first rule that tells them apart.
    """
    if not (costs and state.rules):
        return {FUNCTION: {}, PACKING: {}, SCARCITY: {}}
    function, packing, scarcity = (_span(state, name) for name in (FUNCTION, PACKING, SCARCITY))
    # A host that fails builds would take first place from the others, and still not win.
    healthy = {host for host in costs if not state.facts(host).fails_builds} or set(costs)
    top = min(costs[host][function] for host in healthy)
    by_direction: dict[int, dict[str, Costs]] = {}
    for host, own in costs.items():
        if own[function] == top:  # Hosts that spread are not compared with hosts that pack.
            direction = state.facts(host).multipliers.packing_direction
            by_direction.setdefault(direction, {})[host] = own[packing]
    by_packing: dict[str, float] = {}
    # The rules before packing, such as the rack, do not depend on the direction.
    shared = next((i for i, r in enumerate(state.rules[packing]) if isinstance(r, Packing)), None)
    leading = (own for some in by_direction.values() for h, own in some.items() if h in healthy)
    first = min(leading)
    for direction, some in by_direction.items():
        rivals = [own for host, own in some.items() if host in healthy]
        if rivals and first[:shared] < min(rivals)[:shared]:
            rivals.append(first)
        losses = _losses(state.rules[packing], list(some.values()), rivals)
        # The costs are reversed already, and the negative multiplier would undo that.
        by_packing |= {host: losses[own] * (direction or 1) for host, own in some.items()}
    best = min(costs[h][scarcity] for h, loss in by_packing.items() if not loss and h in healthy)
    rarities = {costs[host][scarcity] for host in healthy}
    distinct = list({own[scarcity] for own in costs.values()})
    by_rarity = _losses(state.rules[scarcity], distinct, [one for one in rarities if one >= best])
    heights = _heights(state.rules[function], [own[function] for own in costs.values()])
    return {
        FUNCTION: {host: heights[own[function]] for host, own in costs.items()},
        PACKING: by_packing,
        SCARCITY: {host: by_rarity[own[scarcity]] for host, own in costs.items()},
    }


def totals(state: RequestState, costs: Mapping[str, Costs]) -> dict[str, float]:
    """Return what our weighers together add to each host, as Nova would sum it."""
    weights = of_hosts(state, costs).items()
    return {
        host: sum(
            getattr(state.facts(host).multipliers, weigher) * by_host.get(host, 0.0)
            for weigher, by_host in weights
        )
        for host in costs
    }


def count_host_rules(state: RequestState) -> int:
    """Count the rules that rank hosts. They come before those that only pick devices."""
    return sum(rule.weigher is not None for rule in state.rules)


def count_decisive_rules(state: RequestState) -> int:
    """Count the rules, from the first, that Nova's own weighers cannot overturn."""
    if not state.groups:  # A plain server gets every host that Nova would have seen.
        return 0
    others, least, function_varies = state.competition
    absolute = sum(rule.absolute for rule in state.rules)
    for index, rule in enumerate(state.rules[absolute:], absolute):
        if rule.weigher is None or rule.lead * getattr(least, rule.weigher) <= others:
            return index
        # Where aggregates scale the function weigher, only a warm host's lead over 0 is certain.
        is_certain = index == absolute and isinstance(rule, Warmth) and len(state.groups) == 1
        if rule.weigher == FUNCTION and function_varies and not is_certain:
            return index
    return len(state.rules)


def rules_decide(state: RequestState) -> bool:
    """Say whether the rules pick the host, so that Nova's weighers only settle their ties."""
    return bool(state.groups) and count_decisive_rules(state) >= count_host_rules(state)


def _span(state: RequestState, weigher: str) -> slice:
    """The rules of one weigher stand together in the order."""
    indexes = [index for index, rule in enumerate(state.rules) if rule.weigher == weigher]
    return slice(indexes[0], indexes[-1] + 1) if indexes else slice(0, 0)


def _gap(rules: Sequence[Rule], better: Costs, worse: Costs) -> float:
    return next(rule.gap(a, b) for rule, a, b in zip(rules, better, worse) if a != b)


def _heights(rules: Sequence[Rule], costs: Sequence[Costs]) -> dict[Costs, float]:
    """Each rank stands one gap above the next, so the gaps add up.

    The best of the coldest hosts stands at 0, so that no multiplier of its own can lift a cold host
    over a warm one.
    """
    best_first = sorted(set(costs))
    gaps = (_gap(rules, better, worse) for better, worse in zip(best_first, best_first[1:]))
    depths = dict(zip(best_first, itertools.accumulate(gaps, initial=0.0)))
    warmth = [index for index, rule in enumerate(rules) if isinstance(rule, Warmth)]
    origin = max(best_first, key=lambda own: [own[index] for index in warmth])
    return {own: depths[origin] - depth for own, depth in depths.items()}


def _losses(
    rules: Sequence[Rule], costs: Sequence[Costs], rivals: Sequence[Costs]
) -> dict[Costs, float]:
    """The best of the rivals loses nothing, the second loses one lead, and none loses over 1.

    The order counts for more than the costs, because Nova's weighers would drown a small gap.
    """
    ladder = sorted(set(rivals))
    kept = 1 - min((rule.lead for rule in rules), default=0)
    return {
        own: -max(1 - kept**place, _gap(rules, ladder[0], own))
        if (place := bisect.bisect_left(ladder, own))
        else 0.0
        for own in set(costs)
    }
