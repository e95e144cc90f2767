"""What a rule is, and what it judges."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from accel_sched.fleet.candidates import Candidate
from accel_sched.fleet.hosts import Device, Host
from accel_sched.request.accelerators import GroupRequest
from accel_sched.request.fit import Fit, Obstacle, Severity
from accel_sched.request.pci import Build

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# Nova sees the rules through these weighers. Each has an option <name>_weight_multiplier.
FUNCTION, SCARCITY, PACKING = "function", "scarcity", "packing"


class Share(NamedTuple):
    """What one request group gets of one accelerator."""

    group: GroupRequest
    device: Device
    amount: int
    # Only an FPGA region has a fit.
    fit: Fit | None = None


class Option(NamedTuple):
    """A host and the devices that a server would get there."""

    host: Host
    shares: tuple[Share, ...]
    # A companion is listed once for each group that it serves.
    companions: tuple[Device, ...]
    candidate: Candidate
    build: Build = Build()

    @property
    def fits(self) -> list[Fit]:
        return [share.fit for share in self.shares if share.fit]


class Score(NamedTuple):
    # The lowest cost is the best.
    cost: float = 0
    # The log, ``explain`` and ``why`` show the reason, after the severity if there is one.
    reason: str = ""
    severity: Severity | None = None


NO_COST = Score()


class Rule:
    """A rule keeps no state. Hosts that are alike are judged once, so it must not go by uuids."""

    # The weigher that shows the score to Nova. With None, it only picks devices within a host.
    weigher: ClassVar[str | None] = FUNCTION
    # The least that the best host leads the next by, in units of that weigher's multiplier.
    lead: ClassVar[float] = 0.5
    # No weigher of Nova's may outweigh an absolute rule.
    absolute: ClassVar[bool] = False
    # The score is the same for every option of a host.
    judges_host: ClassVar[bool] = False
    # Placing a server on one host can raise the cost on another.
    looks_at_other_hosts: ClassVar[bool] = False
    # Any change to one host can change the cost of every other, either way.
    looks_at_whole_fleet: ClassVar[bool] = False
    # After a lost race, costs this near count as equal, so that the racers spread out.
    slack: ClassVar[float] = 0

    def applies(self, state: RequestState) -> bool:
        """A rule that has nothing to say about a request is left out, and costs it no time."""
        return bool(state.groups)

    def refuses(self, state: RequestState, option: Option) -> Obstacle | None:
        return None

    def score(self, state: RequestState, option: Option) -> Score:
        return NO_COST

    def gap(self, better: float, worse: float) -> float:
        """Return how far ahead the better cost is, in units of the weigher's multiplier."""
        return self.lead


class ObstacleRule(Rule):
    """A rule that refuses an option with an unsafe obstacle, and counts the lesser ones."""

    def obstacles(self, state: RequestState, option: Option) -> Iterable[Obstacle]:
        raise NotImplementedError

    def refuses(self, state: RequestState, option: Option) -> Obstacle | None:
        found = self.obstacles(state, option)
        return next((one for one in found if one.severity is Severity.UNSAFE), None)

    def score(self, state: RequestState, option: Option) -> Score:
        found = [one for one in self.obstacles(state, option) if one.severity < Severity.UNSAFE]
        if not found:
            return NO_COST
        reasons = dict.fromkeys(one.reason for one in found)
        return Score(len(found), ", and ".join(reasons), max(one.severity for one in found))
