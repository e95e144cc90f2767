"""What the fits of a candidate add up to, and the order of candidates."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched.policy.obstacles import Obstacle, Severity


class Verdict(NamedTuple):
    """It names no provider, so candidates that are as good as each other share one."""

    warm: int = 0
    unconfirmed: int = 0
    memory: int = 0
    # The id of the function that each of its regions would lose.
    overwrites: tuple[str, ...] = ()
    obstacles: tuple[Obstacle, ...] = ()

    @property
    def unsafe(self) -> bool:
        return bool(self.obstacles) and self.obstacles_of(Severity.UNSAFE) > 0

    def obstacles_of(self, severity: Severity) -> int:
        return sum(obstacle.severity is severity for obstacle in self.obstacles)


class Rank(NamedTuple):
    """Compared field by field; the least is the best."""

    # The worst severity above UNMET, or 0.
    danger: int = 0
    minus_warm: int = 0
    unmet: int = 0
    unconfirmed: int = 0
    memory: int = 0
    loss: float = 0.0


def rank(verdict: Verdict, loss: float) -> Rank:
    danger = max((o.severity for o in verdict.obstacles if o.severity > Severity.UNMET), default=0)
    unmet = verdict.obstacles_of(Severity.UNMET)
    return Rank(danger, -verdict.warm, unmet, verdict.unconfirmed, verdict.memory, loss)
