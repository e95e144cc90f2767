"""The keys that make aggregates into pools."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Sequence

from accel_sched.clients.compute import Aggregate
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.commands.shared.projects import Totals
from accel_sched.model.pools import PREFIX, BadKey, Fault, Pool, read_pool

# A prefix that is this much like ours is taken for a slip.
_LIKENESS = 0.8
_REPLACE = "Take it out with openstack aggregate unset, and set the right one."
_FIXES = {
    Fault.NO_SUCH_KEY: _REPLACE,
    Fault.NO_PROJECT: f"{_REPLACE} openstack project show gives a project's id.",
    Fault.NO_NUMBER: "Give it a number with openstack aggregate set.",
    Fault.REPEATED: "Take one of them out with openstack aggregate unset.",
}


def findings(
    aggregates: Sequence[Aggregate], read_totals: Callable[[], Sequence[Totals]] | None
) -> Iterator[Finding]:
    """Without ``read_totals``, the pools' sizes cannot be known."""
    pools, bad_keys = [], []
    for aggregate in aggregates:
        pool, own = read_pool(aggregate)
        pools += [pool] if pool else []
        bad_keys += [*own, *_with_misspelt_prefix(aggregate, {bad.key for bad in own})]
    found = [Finding(ERROR, str(bad), _FIXES[bad.fault]) for bad in bad_keys]
    found += [finding for pool in pools for finding in _against_limits(pool)]
    if promising := [pool for pool in pools if any(pool.guarantees.values())]:
        found += _against_sizes(promising, read_totals)
    names = ", ".join(sorted(pool.name for pool in pools))
    yield from found or [Finding(OK, f"The pools are {names}." if pools else "There is no pool.")]


def _with_misspelt_prefix(aggregate: Aggregate, reported: set[str]) -> Iterator[BadKey]:
    """The scheduler passes over these, as it does any other key of the site's."""
    for key, value in aggregate.metadata.items():
        prefix = key.strip().lower()[: len(PREFIX)]
        is_like = difflib.SequenceMatcher(None, prefix, PREFIX).ratio() >= _LIKENESS
        if is_like and prefix != PREFIX and key not in reported:
            yield BadKey(aggregate.name, key, value, Fault.NO_SUCH_KEY)


def _against_limits(pool: Pool) -> Iterator[Finding]:
    for project, promised in sorted(pool.guarantees.items()):
        if (limit := pool.limit_of(project)) is not None and limit < promised:
            yield Finding(
                WARNING,
                f"The pool {pool.name} keeps {promised} accelerators for project {project}, whose "
                f"limit there is {limit}.",
                f"Raise that with {PREFIX}limit:{project}.",
            )


def _against_sizes(
    pools: Sequence[Pool], read_totals: Callable[[], Sequence[Totals]] | None
) -> Iterator[Finding]:
    if not read_totals:
        cause = "The guarantees are not checked against the pools' sizes."
        yield Finding(WARNING, cause, "Give a configuration that has [api_database] connection.")
        return
    totals = {own.pool: own for own in read_totals()}
    for pool in pools:
        promised, own = sum(pool.guarantees.values()), totals[pool.name]
        if promised > own.installed:
            yield Finding(
                ERROR,
                f"The guarantees of the pool {pool.name} add up to {promised}, and it has "
                f"{own.installed} accelerators.",
                "Lower them, or add hosts to the aggregate.",
            )
        elif own.shortfall:
            yield Finding(
                WARNING,
                f"The pool {pool.name} is {own.shortfall} short of its guarantees now.",
                "accel-sched status --projects shows who holds its accelerators.",
            )
