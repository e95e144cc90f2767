"""The engine's decisions as the rows of ``explain``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from accel_sched.schedule import wording
from accel_sched.schedule.decision import MALFORMED, Choice, Decision

COLUMNS = ("Server", "Rank", "Host", "Weight", "Devices", "Verdict", "Reason")


class Row(NamedTuple):
    server: int
    # The host's. Hosts that weigh the same share a rank, and a refused host has neither.
    rank: int | None
    host: str
    weight: float | None
    devices: str
    verdict: str
    reason: str


def of(decisions: Iterable[Decision], name_of: Callable[[str], str]) -> Iterator[Row]:
    """All of the first server's. Of each later one the best, or all if it has no place."""
    for number, made in enumerate(decisions, 1):
        choices = [made.choice] if made.choice else []
        choices += made.runners_up if number == 1 or not made.choice else ()
        weights = sorted({one.weight for one in choices if one.weight is not None}, reverse=True)
        ranks = {weight: rank for rank, weight in enumerate(weights, 1)}
        malformed = made.cause == MALFORMED
        # Candidates that differ in nothing that we judge make one row.
        yield from dict.fromkeys(_row(number, one, ranks, malformed, name_of) for one in choices)


def _row(
    server: int,
    choice: Choice,
    ranks: dict[float, int],
    malformed: bool,
    name_of: Callable[[str], str],
) -> Row:
    return Row(
        server,
        None if choice.weight is None else ranks[choice.weight],
        choice.host,
        choice.weight,
        ", ".join(name_of(device.provider) for device in choice.devices),
        "refused" if malformed or choice.verdict == "unsafe" else choice.verdict,
        wording.reason(choice, name_of) + ("; the flavor has an error" if malformed else ""),
    )
