"""Which alternates a server may have.

The conductor claims an alternate long after we judged it, and without asking us. So an alternate
whose region can change in between is sealed: its allocation request gets a key that placement
refuses. Only a conductor with our seam takes the seal off, and it then checks the region afresh.
"""

from __future__ import annotations

from collections.abc import Sequence

from accel_sched.fpga import fit
from accel_sched.fpga.confirmation import Confirmer
from accel_sched.fpga.fit import Fit
from accel_sched.model.hosts import Host
from accel_sched.model.options import Option, Severity

SEAL = "accel_sched"


def sealed(options: Sequence[Option], seal: object) -> list[Option]:
    """Return the alternates for a conductor with our seam. ``seal`` is what that will need."""
    return [
        option._replace(candidate=option.candidate | {SEAL: seal})
        if _needs_check(option)
        else option
        for option in options
    ]


def lasting(
    options: Sequence[Option], placed: Sequence[Host], confirmer: Confirmer, most: int
) -> list[Option]:
    """Return the alternates that stay safe, for a conductor that will not check them.

    Nova takes the first few from a server's own cell, so Cyborg is asked about no others.
    """
    found, taken = [], {host.uuid for host in placed}
    room = {host.cell: most for host in placed}
    for option in options:
        host, fits = option.host, option.fits
        if not all(map(_stays_safe, fits)):
            continue
        if not any(judged.group.cyborg_binds and _depends_on_contents(judged) for judged in fits):
            found.append(option)
        elif room.get(host.cell) and host.uuid not in taken and _is_sound(option, confirmer):
            room[host.cell] -= 1
            found.append(option)
    return found


def _is_sound(option: Option, confirmer: Confirmer) -> bool:
    confirmed = (
        fit.of_region(judged.group, confirmer.confirm(device.provider, judged.region))
        for _, device, _, judged in option.shares
        if judged and judged.group.cyborg_binds and _depends_on_contents(judged)
    )
    return all(judged.severity < Severity.UNSAFE for judged in confirmed)


def _needs_check(option: Option) -> bool:
    """A conductor with the seam refuses an unsafe region of Cyborg's at the bind, which is late."""
    nested = (judged for judged in option.fits if not judged.region.flat)
    return any(judged.group.cyborg_binds or not _stays_safe(judged) for judged in nested)


def _depends_on_contents(judged: Fit) -> bool:
    """The server needs something of the region, or may load something into it."""
    group, region = judged.group, judged.region
    may_load = group.may_load_any_image and region.seems_loadable
    return bool(group.function or may_load) and not region.flat


def _stays_safe(judged: Fit) -> bool:
    """Say whether it is safe whatever other servers do to the region before it is claimed."""
    group, region = judged.group, judged.region
    can_change = region.programmable or (group.cyborg_binds and region.suits_cyborg)
    if not (_depends_on_contents(judged) and can_change):
        return True
    brings_its_own = group.cyborg_programs or region.programmable
    if region.shared and (brings_its_own or group.may_load_any_image):
        return False
    # The only slot can be claimed only while the region is idle, and then any load is safe.
    return brings_its_own or not (group.function and group.function.required)
