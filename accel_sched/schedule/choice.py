"""The decision for one server. The scheduler, shadow mode and the commands all decide here."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_sched.schedule import decision, reasons, weights
from accel_sched.schedule.decision import Decision, Refusal, Removal
from accel_sched.schedule.options import Judged
from accel_sched.schedule.state import RequestState

RUNNERS_UP = 3
MAX_REFUSALS = 5


class _Ranked(NamedTuple):
    host: str
    best: Judged
    weight: float | None


def choose(state: RequestState, list_every_option: bool = False) -> Decision:
    """Decide from what the state holds. This asks no service, and changes nothing that is known."""
    ranking = [] if state.refuses_flavor else _rank(state)
    if list_every_option:
        listed = _every_option(state, ranking)
    else:
        listed = itertools.islice(_leading_options(state, ranking), 1 + RUNNERS_UP)
    choices = [reasons.describe(state, one.option, weight) for one, weight in listed]
    if list_every_option:
        choices += reasons.describe_removed_hosts(state)
    refusals = _refusals(state)
    return Decision(
        server=state.server,
        choice=choices.pop(0) if ranking else None,
        cause=None if ranking else _cause(state, bool(refusals)),
        runners_up=tuple(choices),
        refusals=refusals,
        filters=() if ranking else removals(state),
        asked=reasons.describe_request(state, is_refused=not ranking),
        problems=tuple(map(str, [*state.problems, *state.request.overruled])),
        lost_claims=state.lost_claims,
        ranking=tuple([one.best.option for one in ranking]),
    )


def removals(state: RequestState) -> tuple[Removal, ...]:
    counts = {name: len(hosts - state.removed_earlier) for name, hosts in state.removed_by.items()}
    return tuple(Removal(name, count) for name, count in counts.items() if count)


def is_nearly_as_good(state: RequestState, host: str, best_host: str) -> bool:
    """After a lost race, say whether a server may as well take this host as the best one."""
    costs, best_costs = _costs(state, host), _costs(state, best_host)
    breaks_a_host = state.fleet.hosts[host].is_whole and not state.fleet.hosts[best_host].is_whole
    is_near = all(
        cost <= best + rule.slack * state.lost_claims
        for rule, cost, best in zip(state.rules, costs, best_costs)
        if rule.weigher
    )
    return is_near and not (breaks_a_host or state.facts(host).fails_builds)


def _costs(state: RequestState, host: str) -> Sequence[float]:
    return state.passed[host].costs if host in state.passed else state.standing(host).costs or ()


def _rank(state: RequestState) -> list[_Ranked]:
    if state.nova_order is None:
        ranking = _rank_without_nova(state)
    else:
        order, passed = state.nova_order.items(), state.passed
        ranking = [_Ranked(host, passed[host], weight) for host, weight in order if host in passed]
    if absolute := sum(rule.absolute for rule in state.rules):
        ranking.sort(key=lambda one: one.best.costs[:absolute])
    if state.lost_claims and ranking and weights.rules_decide(state):
        # Whoever else lost that race has the same second choice, so draw one that is as good.
        first = ranking[0]
        near = (one for one in ranking[1:] if is_nearly_as_good(state, one.host, first.host))
        lots = {state.tie_break(f"{state.lost_claims}{one.host}"): one for one in (first, *near)}
        ranking.insert(0, ranking.pop(ranking.index(lots[min(lots)])))
    return ranking


def _rank_without_nova(state: RequestState) -> list[_Ranked]:
    hosts = sorted(state.offers.keys() - state.outdated, key=state.tie_break)
    bests = {
        host: state.options(host)[0] for host in hosts if state.standing(host).costs is not None
    }
    totals = weights.totals(state, {host: best.costs for host, best in bests.items()})
    in_order = sorted(bests, key=lambda host: -totals[host])
    return [_Ranked(host, bests[host], totals[host]) for host in in_order]


def _leading_options(
    state: RequestState, ranking: Sequence[_Ranked]
) -> Iterator[tuple[Judged, float | None]]:
    """Yield each host's best, and then the first host's other options."""
    yield from ((one.best, one.weight) for one in ranking)
    if ranking and state.groups:
        host, best, weight = ranking[0]
        yield from (
            (one, weight) for one in state.options(host) if not (one is best or one.refusal)
        )


def _every_option(
    state: RequestState, ranking: Sequence[_Ranked]
) -> Iterator[tuple[Judged, float | None]]:
    weight_of = {one.host: one.weight for one in ranking}
    unranked = (state.offers.keys() - weight_of).difference(*state.removed_by.values())
    for host in [*weight_of, *sorted(unranked - state.rejected_hosts, key=state.tie_break)]:
        yield from ((one, weight_of.get(host)) for one in state.options(host))


def _refusals(state: RequestState) -> tuple[Refusal, ...]:
    if state.refuses_flavor or not state.groups:
        return ()
    counts = collections.Counter(
        why for host in state.offers for why in state.standing(host).refusals
    )
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:MAX_REFUSALS]
    return tuple(Refusal(why.code, why.reason, hosts) for why, hosts in commonest)


def _cause(state: RequestState, has_refusals: bool) -> str:
    if not state.placement_answered:
        return decision.NO_REPLY
    if state.refuses_flavor and state.offers:
        return decision.MALFORMED
    if state.placed:
        return decision.TOO_FEW
    if state.lost_claims:
        return decision.CLAIMS_LOST
    if state.rejected_hosts or state.rejected_candidates:
        return decision.FILTERED
    return decision.UNSAFE if has_refusals else decision.NO_CANDIDATES
