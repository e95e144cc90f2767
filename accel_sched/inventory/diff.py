"""Changes, as the operator reads them."""

import collections
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.inventory.changes import Action, Change
from accel_sched.model import ownership
from accel_sched.model.providers import Provider, is_drained
from accel_sched.text import printable

_DONE = {Action.CREATE: "created", Action.UPDATE: "updated", Action.REMOVE: "removed"}
# How many a one-line message names.
_NAMED = 3


def lines(change: Change) -> Iterator[str]:
    reason = f": {change.reason}" if change.reason else ""
    yield printable(f"{change.action.value} {change.before.name}{reason}")
    before, after = _facts(change.before), _facts(change.after)
    yield from (f"  - {fact}" for fact in before if fact not in after)
    yield from (f"  + {fact}" for fact in after if fact not in before)
    if change.action is Action.UPDATE and before == after:
        yield "  (only the traits that record what apply owns)"


def summary(changes: Iterable[Change], dry_run: bool) -> str:
    counts = collections.Counter(change.action for change in changes)
    said = [
        f"{counts[action]} {f'to {action.value}' if dry_run else done}"
        for action, done in _DONE.items()
        if counts[action]
    ]
    if not said:
        return "Nothing changed." if counts[Action.BLOCKED] else "Nothing to change."
    return f"Providers: {', '.join(said)}.{' Nothing was written.' if dry_run else ''}"


def blocked(changes: Sequence[Change]) -> str:
    first, *others = changes
    more = f" (and {len(others)} more)" if others else ""
    cause = f"{first.before.name} is blocked: {first.reason}{more}"
    return printable(f"placement cannot match the file yet; {cause}")


def unlisted(hosts: Sequence[str]) -> str:
    more = f" and {len(hosts) - _NAMED} more" if hosts[_NAMED:] else ""
    names = printable(", ".join(hosts[:_NAMED])) + more
    return f"not in the file, so not pruned: {names}; to empty a host, give it 'devices: []'"


def _facts(provider: Provider) -> list[str]:
    inventories = [
        f"{name}={inventory.total}{' (drained)' if is_drained(inventory) else ''}"
        for name, inventory in sorted(provider.inventories.items())
    ]
    return inventories + sorted(t for t in provider.traits if not ownership.is_bookkeeping(t))
