"""The engine's decisions as the rows and the text of ``explain``."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.engine import deciding
from accel_sched.engine.blockers import Blocker
from accel_sched.model.causes import Cause
from accel_sched.model.decision import FILTERED, MALFORMED, Choice, Decision
from accel_sched.text import printable

COLUMNS = ("Server", "Rank", "Host", "Weight", "Devices", "Verdict", "Reason", "Code")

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
    # A refused host has the code of what stops the server there.
    code: str = ""

    @classmethod
    def of_cause(cls, server: int, cause: Cause) -> Row:
        """This row is about the whole request, and so has no host."""
        return cls(server, None, "", None, "", "no valid host", cause.reason, cause.code)


def of(decisions: Iterable[Decision], name_of: Callable[[str], str]) -> Iterator[Row]:
    """The first server has every option. A later server has its best, or all if it has no place."""
    for number, made in enumerate(decisions, 1):
        choices = [made.choice] if made.choice else []
        choices += made.runners_up if number == 1 or not made.choice else ()
        weights = sorted(
            {choice.weight for choice in choices if choice.weight is not None}, reverse=True
        )
        ranks = {weight: rank for rank, weight in enumerate(weights, 1)}
        malformed = made.cause == MALFORMED
        # Candidates that differ in nothing that we judge make one row.
        yield from dict.fromkeys(
            _row(number, choice, ranks, malformed, name_of) for choice in choices
        )


def with_blockers(listed: Sequence[Row], blockers: Mapping[str, Blocker]) -> list[Row]:
    """Give the first server's refused hosts their codes, and add those that have no row yet."""
    first = [row for row in listed if row.server == 1]
    first = [r._replace(code=blockers[r.host].code) if r.host in blockers else r for r in first]
    shown = {row.host for row in first}
    left_out = [
        Row(1, None, host, None, "", "refused", printable(blocker.of_one), blocker.code)
        for host, blocker in blockers.items()
        if host not in shown
    ]
    return [*first, *left_out, *listed[len(first) :]]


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
    choices = [choice for choice in choices if choice.host]  # The notes have the cause.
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
