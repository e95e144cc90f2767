"""Writing to placement while the scheduler and other people do."""

import random
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from accel_sched.clients.placement import Placement
from accel_sched.clients.rest import HttpError
from accel_sched.errors import ServiceError
from accel_sched.fleet import ownership
from accel_sched.inventory.changes import Action, Change
from accel_sched.inventory.hardware import Part

T = TypeVar("T")

ATTEMPTS = 10
# Seconds. The longest pause grows by this much with each attempt.
_PAUSE = 0.05
# Every 409 and 404 here means that the tree is no longer as it was read.
_OUT_OF_DATE = (404, 409)


def retrying(attempt: Callable[[int], T], subject: str) -> T:
    """Call ``attempt(0)``, ``attempt(1)``... until one meets no conflict."""
    for number in range(ATTEMPTS):
        time.sleep(random.uniform(0, _PAUSE * number))
        try:
            return attempt(number)
        except HttpError as error:
            if error.status not in _OUT_OF_DATE:
                raise
            last = error
    raise ServiceError(f"gave up on {subject} after {ATTEMPTS} attempts; run this again: {last}")


def register_names(placement: Placement, parts: Iterable[Part]) -> None:
    """Placement accepts only the custom traits and classes that it has been told of."""
    traits: set[str] = set()
    classes: set[str] = set()
    for part in parts:
        traits |= part.traits | ownership.bookkeeping(part.traits)
        classes.update(part.totals)
    for name in sorted(traits - placement.traits()):
        placement.create_trait(name)
    for name in sorted(classes - placement.resource_classes()):
        placement.create_resource_class(name)


def write(placement: Placement, change: Change) -> None:
    """Inventory goes last, since it is what lets the scheduler choose the provider."""
    before, after = change.before, change.after
    generation = before.generation
    if change.action is Action.REMOVE:
        placement.delete_provider(before.uuid)
    if change.action is Action.CREATE:
        generation = placement.create_provider(before)
    if after.traits != before.traits:
        generation = placement.set_traits(before.uuid, generation, after.traits)
    if after.inventories != before.inventories:
        placement.set_inventories(before.uuid, generation, after.inventories)
