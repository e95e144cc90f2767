"""The engine's decisions as the rows and the text of ``explain``."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from accel_sched.engine import deciding
from accel_sched.model.decision import FILTERED, MALFORMED, Choice, Decision

COLUMNS = ("Server", "Rank", "Host", "Weight", "Devices", "Verdict", "Reason")

# What the text shows of a large fleet. Every other format has all the rows.
_MAX_HOSTS = 10
_MAX_CANDIDATES = 8


class Row(NamedTuple):
    server: int
    # Hosts that weigh the same share a rank, and a refused host has neither.
    rank: int | None
    host: str
    weight: float | None
    devices: str
    verdict: str
    reason: str


def of(decisions: Iterable[Decision], name_of: Callable[[str], str]) -> Iterator[Row]:
    """The first server has every option. A later server has its best, or all if it has no place."""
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
        name_of(choice.host),  # A host that Nova does not know has only its uuid.
        choice.weight,
        ", ".join(name_of(device.provider) for device in choice.devices),
        "refused" if malformed or choice.verdict in ("unsafe", FILTERED) else choice.verdict,
        deciding.reason_for(choice, name_of) + ("; the flavor has an error" if malformed else ""),
    )


def as_text(choices: Sequence[Row]) -> Iterator[str]:
    several = len({choice.server for choice in choices}) > 1
    for server, own in itertools.groupby(choices, lambda choice: choice.server):
        if several:
            yield f"Server {server}"
        hosts = [list(some) for _, some in itertools.groupby(own, lambda choice: choice.host)]
        for is_ranked, kind in ((True, "hosts"), (False, "refused hosts")):
            some = [of_host for of_host in hosts if bool(of_host[0].rank) == is_ranked]
            for of_host in some[:_MAX_HOSTS]:
                yield from _host_lines(of_host)
            yield from _more(len(some) - _MAX_HOSTS, kind, "")
        yield ""


def _host_lines(of_host: Sequence[Row]) -> Iterator[str]:
    best = of_host[0]
    yield f"{best.rank}. {best.host} (weight {best.weight:g})" if best.rank else f"-- {best.host}"
    yield from (f"   {row.verdict:<9}  {row.reason}" for row in of_host[:_MAX_CANDIDATES])
    yield from _more(len(of_host) - _MAX_CANDIDATES, "candidates", "   ")


def _more(count: int, kind: str, indent: str) -> list[str]:
    return [f"{indent}... more {kind}: {count}; -f table shows all"] if count > 0 else []
