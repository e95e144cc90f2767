"""What the conductor decides: whether a server may have its regions, and which images they get."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from accel_sched.engine.claims import Claims
from accel_sched.engine.ports import Result
from accel_sched.errors import Error, ServiceError
from accel_sched.fpga import fit
from accel_sched.fpga.confirmation import Confirmer
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.marking import Marker, Stake, stakes_of
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.profiles import BITSTREAM_ID, FUNCTION_ID
from accel_sched.fpga.regions import Fault
from accel_sched.fpga.request import RegionGroup, RegionRequest
from accel_sched.model.candidates import Allocations, Candidate
from accel_sched.model.groups import Group, Profile
from accel_sched.model.options import Severity
from accel_sched.model.providers import Provider

# These are the providers of each request group, by its suffix.
Mappings = Mapping[str, Sequence[str]]


class Unsafe(Error):
    """The server would not get its function there, or would disturb another."""


class _AlternatesClaim(Claims):
    """A rescheduled server holds nothing else, so no provider's tree has to be known."""

    def __init__(
        self, placement: RegionPlacement, attempt: Callable[[], object], warn: Callable[[str], None]
    ) -> None:
        super().__init__(placement, lambda _: "", warn)
        self._attempt = attempt

    def attempt(self, server: str, host: str, candidate: Candidate) -> object:
        return self._attempt()


class Binding:
    """One server's regions, judged as the scheduler judges them. Calls may raise ServiceError."""

    def __init__(
        self,
        server: str,
        request: RegionRequest,
        regions: Mapping[str, Provider],
        placement: RegionPlacement,
        confirmer: Confirmer,
        warn: Callable[[str], None],
    ) -> None:
        """``regions`` has each group's provider, by suffix, as placement has just shown it."""
        self._server = server
        self.function_of = request.function_of
        self.providers = {provider.uuid: provider for provider in regions.values()}
        groups = [group for group in request.groups if group.suffix in regions]
        # A group that names no function takes whatever its server's other group has there.
        spoken_for = {regions[group.suffix].uuid for group in groups if group.function}
        self._groups = [g for g in groups if g.function or regions[g.suffix].uuid not in spoken_for]
        self._slots = confirmer.vocabulary.classes.slots_in
        self._regions = regions
        self._placement = placement
        self._confirmer = confirmer
        self._marker = Marker(placement, confirmer, warn)
        self._warn = warn

    def claim(self, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        """Claim an alternate, if it is still safe. ``attempt`` is Nova's own claim."""
        wanted = {uuid: share["resources"] for uuid, share in candidate["allocations"].items()}
        stakes = self._stakes(self._judge(held={}), wanted)
        claims = _AlternatesClaim(self._placement, attempt, self._warn)
        claim, marker = (self._server, "", candidate), self._marker
        result = claims.claim(*claim) if marker.before_claim(stakes) else Result.OUTRUN
        if result is Result.WON and not marker.after_claim(stakes):
            result = Result.OUTRUN
        if result is not Result.WON:
            claims.abandon()
            marker.undo(set(marker.written))
        return result is Result.WON

    def settle(self) -> list[Stake]:
        """Check and mark the regions that the server holds, and return each group's part."""
        held = self._placement.allocations(self._server)
        if any(provider.uuid not in held for provider in self._regions.values()):
            raise Unsafe("it no longer holds its region; it may have been deleted")
        parts = self._judge(held)
        if not self._marker.after_claim(self._stakes(parts, held)):
            raise Unsafe("another server has taken its region")
        return parts

    def _stakes(self, parts: Sequence[Stake], amounts: Allocations) -> list[Stake]:
        return [s._replace(slots=self._slots(amounts[s.provider])) for s in stakes_of(parts)]

    def _judge(self, held: Allocations) -> list[Stake]:
        parts = []
        for group in self._groups:
            if group.may_load_any_image and not group.is_port:
                raise ServiceError("its device profile could not be read from Cyborg")
            provider = self._regions[group.suffix]
            # A drain since the claim takes no slot from this server, so nothing counts as reserved.
            whole = {name: own._replace(reserved=0) for name, own in provider.inventories.items()}
            slots = self._slots({name: own.capacity for name, own in whole.items()})
            others = self._slots(provider.used) - self._slots(held.get(provider.uuid, {}))
            region = self._confirmer.shown(provider.traits, slots, others)
            if group.cyborg_binds:
                region = self._confirmer.confirm(provider.uuid, region)
            if region.fault is Fault.UNANSWERED:
                raise ServiceError(f"Cyborg could not be asked about region {provider.name}")
            judged = fit.of_region(group, region)
            if judged.severity == Severity.UNSAFE:
                raise Unsafe(f"region {provider.name} is unsafe: {max(judged.obstacles).reason}")
            parts.append(Stake(provider.uuid, judged, self._slots(dict(group.amounts))))
        return parts


def needs_copy(group: RegionGroup) -> bool:
    """Say whether a bind with its own profile could leave it without a required function."""
    is_required = group.function is not None and group.function.required
    return (group.on_demand and is_required) or (group.may_load_any_image and not group.is_port)


def will_program(judged: Fit) -> bool:
    """Say whether a bind that began now would program the region."""
    record = judged.region.record
    is_skipped = record is not None and record.image == judged.image
    return judged.by_function_id or (bool(judged.image) and not is_skipped)


def needs_report(judged: Fit) -> bool:
    """Say whether the server requires a function that the agent may have yet to read back.

    That goes for an earlier server's load too, since a server can join one that failed quietly.
    """
    function, record = judged.group.function, judged.region.record
    if not (function and function.required and judged.group.cyborg_binds):
        return False
    if will_program(judged):
        return True
    return bool(record and record.image and record.marks == judged.marks and record.read is None)


def profile_for(profile: Profile, parts: Sequence[Stake]) -> Profile:
    """Return the device profile with the image that each of its groups is to be bound with."""
    groups = [dict(group) for group in profile]
    loaded = {part.provider for part in parts if part.fit.image and not part.fit.group.on_demand}
    for provider, judged, _ in parts:
        index = Group(judged.group.suffix).profile_index
        if judged.group.on_demand and index is not None and not judged.by_function_id:
            groups[index].pop(FUNCTION_ID, None)
            # Two binds that program one region at once would spoil each other.
            if judged.image and not (provider in loaded and will_program(judged)):
                groups[index][BITSTREAM_ID] = judged.image
                loaded.add(provider)
    return tuple(groups)
