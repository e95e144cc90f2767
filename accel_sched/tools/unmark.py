"""Taking marks off regions."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from accel_sched.clients.rest import HttpError
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.errors import BadInput, ServiceError
from accel_sched.fleet.hostlist import natural_order
from accel_sched.fleet.marks import marks_in
from accel_sched.fleet.providers import Provider
from accel_sched.text import nearest, printable

# Each boot on a region changes its generation.
ATTEMPTS = 10


def select(providers: Sequence[Provider], names: Collection[str]) -> list[Provider]:
    """The marked ones that these regions, cards and hosts stand for; with no names, all."""
    uuids = {provider.name: provider.uuid for provider in providers}
    for name in names:
        if name not in uuids:
            fix = "".join(f"; did you mean {close}?" for close in nearest(name, uuids, 1))
            raise BadInput(printable(f"placement has no provider named {name}{fix}"))
    named = {uuids[name] for name in names}
    chosen = (p for p in providers if not names or named & {p.uuid, p.parent, p.root})
    marked = (provider for provider in chosen if marks_in(provider.traits))
    return sorted(marked, key=lambda provider: natural_order(provider.name))


def remove(placement: SchedulingPlacement, provider: Provider) -> None:
    try:
        for _ in range(ATTEMPTS):
            if placement.set_marks(provider.uuid, *placement.traits_of(provider.uuid), marks=()):
                return
    except HttpError as error:
        if error.status == 404:  # It has been deleted, and its marks with it.
            return
        raise
    raise ServiceError(printable(f"{provider.name} keeps changing; run this again"))


def delete_traits(placement: SchedulingPlacement, expect_none_left: bool) -> None:
    placement.delete_unused_marks(most=None)
    if expect_none_left and (left := marks_in(placement.traits())):
        raise ServiceError(
            f"placement still has traits of marks: {len(left)}. Either these credentials may not "
            "delete traits, or a scheduler or a keeper is still marking regions"
        )
