"""Whether the sorted hosts will do, and what to ask for if not."""

from __future__ import annotations

from accel_sched.engine.context import Context
from accel_sched.engine.hosts import Host
from accel_sched.engine.ranking import Ranking
from accel_sched.engine.search import Search
from accel_sched.engine.shortlist import Ranked
from accel_sched.policy.obstacles import Severity

_CUT_OFF = (
    "Placement's reply stopped at [scheduler] max_placement_results and held no warm region. "
    "Set [accel_sched] warm_first = true to find those past the limit."
)


class Rounds:
    def __init__(self, context: Context, ranking: Ranking, search: Search) -> None:
        self._context = context
        self._ranking = ranking
        self._plan = ranking.plan
        self._search = search
        self._profile_may_be_stale = context.has_device_profile
        self._has_raced = False
        self._has_asked_again = False

    def begin(self, hosts: list[Host]) -> None:
        for host in hosts:
            self._ranking.offer(host, self._search.candidates_of(host.uuid))
        names_function = any(g.function and g.function.functions for g in self._plan.groups)
        may_miss = names_function and self._search.cut_off and not self._context.settings.warm_first
        if may_miss and not any(map(self._is_warm, hosts)):
            self._context.warn(_CUT_OFF, _CUT_OFF)

    def offer(self, host: Host) -> None:
        unspent = filter(self._plan.fleet.has_room_for, self._search.candidates_of(host.uuid))
        self._ranking.offer(host, list(unspent))

    def offer_all(self) -> list[Host]:
        known = self._ranking.hosts
        new = [uuid for uuid in self._search.hosts() if uuid not in known]
        hosts = [*known.values(), *(self._context.load_hosts(new) if new else ())]
        for host in hosts:
            self.offer(host)
        return [host for host in hosts if host.allocation_candidates]

    def refresh(self, host: Host) -> None:
        self._search.ask_about(host.uuid)
        self.offer(host)

    def note_race(self) -> None:
        self._has_raced = True

    def learn_more(self, ordered: list[Host], only_for_alternates: bool) -> bool:
        """Returns whether to offer and sort all the hosts again. Every step is bounded."""
        search = self._search
        if search.only_warm and not self._has_enough_warm(ordered):
            search.ask_for_cold()
            return True
        if only_for_alternates:
            return False
        best = self._ranking.best(ordered[0]) if ordered else None
        if self._profile_may_be_stale and not (best and self._is_idle_and_marked(best)):
            self._profile_may_be_stale = False
            if self._profile_has_changed():
                return True
        if best and best.rank.danger < Severity.UNSAFE:
            return best.rank.danger == Severity.RISKY and search.look_past_the_cut()
        if self._has_raced and not self._has_asked_again:  # The first reply is old by now.
            self._has_asked_again = True
            search.ask_again()
            return True
        met_unsafe = bool(best or self._ranking.refused)
        return (
            (met_unsafe and search.look_past_the_cut())
            or (search.folded and search.combine_more(self._emptied()))
            or search.complete()
        )

    def _has_enough_warm(self, ordered: list[Host]) -> bool:
        """For this server and its alternates."""
        warm = sum(self._is_warm(host) for host in ordered if not host.failed_builds)
        return warm >= self._context.settings.hosts_needed

    def _is_warm(self, host: Host) -> bool:
        best = self._ranking.best(host)
        return bool(best and best.rank.minus_warm and not (best.rank.danger or best.rank.unmet))

    def _is_idle_and_marked(self, best: Ranked) -> bool:
        """Otherwise the profile decides a mark, or what happens under other servers."""
        return not any(
            fit.region and not fit.region.flat and (fit.region.busy or fit.changes_marks)
            for _, fit in self._plan.fits(best.candidate)
        )

    def _profile_has_changed(self) -> bool:
        """Profiles are deleted and made again under one name."""
        fresh = self._context.resolve(True)
        if fresh.groups == self._plan.request.groups:
            return False
        self._plan.change_request(fresh)
        self._ranking.refused.clear()
        self._search.ask_for_cold()
        return True

    def _emptied(self) -> list[str]:
        fleet = self._plan.fleet
        emptied = [
            uuid for uuid, host in self._ranking.hosts.items() if not host.allocation_candidates
        ]
        return sorted(
            emptied, key=lambda u: sum(fleet.free(*d) for d in fleet.accelerators.get(u, ()))
        )
