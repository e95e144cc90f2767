"""Asking Cyborg about regions, so that no row promises what the scheduler would then refuse."""

from __future__ import annotations

import functools
from collections.abc import Callable

from accel_sched.clients.cyborg import Cyborg, CyborgRequest, Deployable
from accel_sched.clients.records import Records
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.fleet.regions import Record, Region
from accel_sched.request.fit import Fit
from accel_sched.rules.base import Option
from accel_sched.schedule.confirmation import Confirmer
from accel_sched.schedule.state import RequestState

_UNASKED = (
    "Cyborg could not be asked about the regions: {}. This goes by their marks, so the scheduler "
    "may refuse a region that is offered here, or take one whose mark and function trait disagree."
)


class CyborgLists:
    """The scheduler asks about one region at a time. A command reads Cyborg's whole lists."""

    def __init__(self, client: Cyborg) -> None:
        self.client = client

    @functools.cached_property
    def both(self) -> tuple[list[CyborgRequest], dict[str, Deployable]]:
        return self.client.requests(), self.client.deployables()


class Confirmation:
    def __init__(
        self, state: RequestState, placement: SchedulingPlacement, cyborg: CyborgLists
    ) -> None:
        self.notes: list[str] = []
        self._state = state
        self._cyborg = cyborg
        self._records = Records(placement, cyborg.client, state.vocabulary)
        self._confirmer = Confirmer(
            placement,
            self._read_record,
            state.vocabulary,
            state.request.function_of,
            lambda cause: self.notes.append(_UNASKED.format(cause.rstrip("."))),
            state.reads_marks,
            # With the lists at hand, every region can have its question.
            regions_wanted=len(state.fleet.regions()),
        )

    def demote_runners_up(self) -> None:
        """Correct each region that the scheduler would find worse if it came to it.

        It never learns that a runner-up is better than it looks, so that must not count here.
        """
        self._correct(_is_worse)

    def correct_all(self) -> None:
        """As servers fill the cloud, the scheduler comes to every region that has room."""
        self._correct(lambda confirmed, shown: confirmed != shown._replace(region=confirmed.region))

    def check(self, best: Option | None) -> bool:
        """Take the scheduler's own step, and return whether the decision must be made again."""
        return self._confirmer.check(self._state, best)

    def _correct(self, counts: Callable[[Fit, Fit], bool]) -> None:
        state = self._state
        groups = [group for group in state.groups if group.cyborg_binds]
        regions = state.fleet.unloaded_regions() if groups else {}
        for provider, shown in regions.items():
            if shown.has_room:
                confirmed = self._confirmer.confirm(provider, shown)
                if any(counts(state.fit(g, confirmed), state.fit(g, shown)) for g in groups):
                    state.correct(provider, shown, confirmed)

    def _read_record(self, provider: str, region: Region) -> Record | None:
        requests, deployables = self._cyborg.both
        if provider not in deployables:
            return None
        return self._records.of(provider, region, deployables[provider], requests)


def _is_worse(confirmed: Fit, shown: Fit) -> bool:
    return confirmed.severity > shown.severity or (shown.warm and not confirmed.warm)
