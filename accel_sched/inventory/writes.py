"""Writing to placement while the scheduler and other people do."""

import random
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from accel_sched.clients.placement import Inventory
from accel_sched.clients.rest import HttpError, Service
from accel_sched.errors import ServiceError
from accel_sched.inventory import ownership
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


def register_names(placement: Service, parts: Iterable[Part]) -> None:
    """Placement accepts only the custom traits and classes that it has been told of."""
    traits: set[str] = set()
    classes: set[str] = set()
    for part in parts:
        traits |= part.traits | ownership.bookkeeping(part.traits)
        classes.update(part.totals)
    traits.difference_update(placement.get("/traits")["traits"])
    classes -= {known["name"] for known in placement.get("/resource_classes")["resource_classes"]}
    for name in sorted(traits):
        placement.request("PUT", f"/traits/{name}")
    for name in sorted(classes):
        placement.request("PUT", f"/resource_classes/{name}")


def write(placement: Service, change: Change) -> None:
    """Inventory goes last, since it is what lets the scheduler choose the provider."""
    before, after = change.before, change.after
    place, generation = before.place, before.generation
    path = f"/resource_providers/{place.uuid}"
    if change.action is Action.REMOVE:
        placement.request("DELETE", path)
    if change.action is Action.CREATE:
        body = {"uuid": place.uuid, "name": place.name, "parent_provider_uuid": place.parent}
        generation = placement.request("POST", "/resource_providers", body)["generation"]
    if after.traits != before.traits:
        traits = {"resource_provider_generation": generation, "traits": sorted(after.traits)}
        reply = placement.request("PUT", f"{path}/traits", traits)
        generation = reply["resource_provider_generation"]
    if after.inventories != before.inventories:
        set_inventories(placement, place.uuid, generation, after.inventories)


def set_inventories(
    placement: Service, uuid: str, generation: int, inventories: Mapping[str, Inventory]
) -> None:
    body = {
        "resource_provider_generation": generation,
        "inventories": {name: inventory._asdict() for name, inventory in inventories.items()},
    }
    placement.request("PUT", f"/resource_providers/{uuid}/inventories", body)
