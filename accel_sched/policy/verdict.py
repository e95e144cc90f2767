"""What the fits of a candidate add up to."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_sched.model.identifiers import overlap
from accel_sched.model.providers import Candidate, Fleet, amounts_in
from accel_sched.model.vocabulary import is_memory
from accel_sched.policy.fit import Fit, Obstacle, Severity


class Verdict(NamedTuple):
    """It names no provider, so candidates that are as good as each other share one."""

    warm: int
    memory: int
    overwrites: tuple[str, ...]
    obstacles: tuple[Obstacle, ...]

    @property
    def unsafe(self) -> bool:
        return bool(self.obstacles) and self.obstacles_of(Severity.UNSAFE) > 0

    def obstacles_of(self, severity: Severity) -> int:
        return sum(obstacle.severity is severity for obstacle in self.obstacles)


class Rank(NamedTuple):
    """Compared field by field; the least is the best."""

    unsafe: bool
    risky: bool
    minus_warm: int
    unmet: int
    memory: int
    loss: float


def judge(fits: Sequence[Fit], obstacles: tuple[Obstacle, ...] = ()) -> Verdict:
    warm = memory = 0
    # By provider, because groups that share a region overwrite it once.
    overwrites: dict[str, str | None] = {}
    for fit in fits:
        warm += fit.warm
        memory += fit.memory
        obstacles += fit.obstacles
        overwrites[fit.provider] = fit.overwrites or overwrites.get(fit.provider)
    return Verdict(warm, memory, tuple(sorted(filter(None, overwrites.values()))), obstacles)


def rank(verdict: Verdict, loss: float) -> Rank:
    risky, unmet = verdict.obstacles_of(Severity.RISKY), verdict.obstacles_of(Severity.UNMET)
    return Rank(verdict.unsafe, risky > 0, -verdict.warm, unmet, verdict.memory, loss)


def clashes(fits: Sequence[Fit], fleet: Fleet) -> Iterator[Obstacle]:
    """Two functions on one region."""
    for one, other in itertools.combinations(fits, 2):
        first, second = one.want.function, other.want.function
        if (
            one.provider == other.provider
            and first
            and second
            and first.functions
            and second.functions
            and not (one.warm and other.warm)
            and not overlap(first.functions, second.functions)
            and fleet.root(one.provider) != one.provider
        ):
            severity = Severity.UNSAFE if first.required and second.required else Severity.RISKY
            yield Obstacle(severity, f"{first.label} and {second.label} would share one region")


def foreign_memory(accelerator: str, candidate: Candidate, fleet: Fleet) -> Iterator[Obstacle]:
    """Memory claimed from a card that the accelerator is not on."""
    own = set(fleet.lineage(accelerator))
    if any(is_memory(name) and uuid not in own for uuid, name, _ in amounts_in(candidate)):
        yield Obstacle(Severity.UNSAFE, "the memory would come from another card")
