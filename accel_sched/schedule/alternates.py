"""Which alternates a server may have.

The conductor claims an alternate long after we judged it, and without asking us. So an alternate
whose region can change in between is sealed: its allocation request gets a key that placement
refuses. Only a conductor with our seam takes the seal off, and it then checks the region afresh.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from accel_sched.request import fit
from accel_sched.request.fit import Fit, Severity
from accel_sched.rules.base import Option
from accel_sched.rules.one_rack import OneRack
from accel_sched.schedule import weights
from accel_sched.schedule.confirmation import Confirmer
from accel_sched.schedule.state import RequestState

SEAL = "accel_sched"


class Alternates:
    def __init__(
        self,
        state: RequestState,
        confirmer: Confirmer,
        most: int,
        seal: Callable[[], object] | None,
    ) -> None:
        """``seal`` gives what the conductor will need. It is None if the conductor has no seam."""
        self._state = state
        self._confirmer = confirmer
        self._most = most
        self._seal = seal

    def of(self, options: Sequence[Option]) -> list[Option]:
        state = self._state
        if any(isinstance(rule, OneRack) for rule in state.rules):
            options = _ranked_again(state, options)
        if not state.asks_for_regions:
            return list(options)
        if self._seal:
            seal = {SEAL: self._seal()}
            return [
                one._replace(candidate=one.candidate | seal) if _needs_check(one) else one
                for one in options
            ]
        lasting = [option for option in options if all(map(_stays_safe, option.fits))]
        return self._confirmed(lasting)

    def _confirmed(self, options: Collection[Option]) -> list[Option]:
        """Nova takes the first few from a server's own cell, so Cyborg is asked about no others."""
        state, found = self._state, []
        room = {state.facts(host).cell: self._most for host in state.placed}
        for option in options:
            cell = state.facts(option.host.uuid).cell
            if not any(one.group.cyborg_binds and _depends_on_contents(one) for one in option.fits):
                found.append(option)
            elif room.get(cell) and option.host.uuid not in state.placed and self._is_sound(option):
                room[cell] -= 1
                found.append(option)
        return found

    def _is_sound(self, option: Option) -> bool:
        confirmed = (
            fit.of_region(group, self._confirmer.confirm(device.provider, judged.region))
            for group, device, _, judged in option.shares
            if judged and group.cyborg_binds and _depends_on_contents(judged)
        )
        return all(one.severity < Severity.UNSAFE for one in confirmed)


def _ranked_again(state: RequestState, options: Sequence[Option]) -> list[Option]:
    """A lone server's alternates were ranked before it had a rack to stay in."""
    count = weights.count_host_rules(state) if weights.rules_decide(state) else 0

    def order(option: Option) -> tuple[object, ...]:
        host = option.host.uuid
        return state.facts(host).fails_builds, (state.standing(host).costs or ())[:count]

    allowed = (option for option in options if state.standing(option.host.uuid).costs is not None)
    return sorted(allowed, key=order)


def _needs_check(option: Option) -> bool:
    """A conductor with the seam refuses an unsafe region of Cyborg's at the bind, which is late."""
    nested = (one for one in option.fits if not one.region.flat)
    return any(one.group.cyborg_binds or not _stays_safe(one) for one in nested)


def _depends_on_contents(judged: Fit) -> bool:
    """The server needs something of the region, or may load something into it."""
    group, region = judged.group, judged.region
    may_load = group.may_load_any_image and region.seems_loadable
    return bool(group.function or may_load) and not region.flat


def _stays_safe(judged: Fit) -> bool:
    """Say whether it is safe whatever other servers do to the region before it is claimed."""
    group, region = judged.group, judged.region
    can_change = region.programmable or (group.cyborg_binds and region.suits_cyborg)
    if not (_depends_on_contents(judged) and can_change):
        return True
    brings_its_own = group.cyborg_programs or region.programmable
    if region.shared and (brings_its_own or group.may_load_any_image):
        return False
    # The only slot can be claimed only while the region is idle, and then any load is safe.
    return brings_its_own or not (group.function and group.function.required)
