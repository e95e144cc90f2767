"""Making one claim, learning whether it went through, and releasing what must not stay."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Collection

from accel_sched.errors import ServiceError
from accel_sched.fleet.candidates import Allocations, Candidate, amounts_in
from accel_sched.schedule.marking import Marker, Stake
from accel_sched.schedule.services import PlacementCalls


class Result(enum.Enum):
    WON = enum.auto()
    # Placement's 409 does not say which provider was full, or whether any was.
    REFUSED = enum.auto()
    # A server of another image has the region.
    OUTRUN = enum.auto()
    # The server has let go, because it could not stay beside a racer that placement had admitted.
    GAVE_WAY = enum.auto()
    # Placement cannot be asked what the server holds.
    UNKNOWN = enum.auto()


class Claims:
    def __init__(
        self,
        placement: PlacementCalls,
        root_of: Callable[[str], str],
        marker: Marker | None,
        warn: Callable[[str], None],
    ) -> None:
        """``warn`` is told of a claim that a server may still hold and should not."""
        self._placement = placement
        self._root_of = root_of
        self._marker = marker
        self._warn = warn
        # Each server may hold these claims and must not. Nova would add the next one to them.
        self._strays: dict[str, list[tuple[str, Candidate]]] = {}

    def claim(
        self,
        server: str,
        host: str,
        candidate: Candidate,
        stakes: Collection[Stake],
        attempt: Callable[[], object],
        may_stay: Callable[[], bool] = lambda: True,
    ) -> Result:
        """``attempt`` is Nova's own claim. If that raises, call ``abandon``."""
        marker = self._marker
        earlier = set(marker.written if marker else ())
        if marker and not marker.before_claim(stakes):
            result = Result.OUTRUN
        else:
            try:
                won = attempt()
            except Exception:
                # A proxy's error page does not say whether the claim committed.
                self._strays.setdefault(server, []).append((host, candidate))
                raise
            result = Result.WON if won else self._look(server, candidate)
            if result is Result.WON and not may_stay():
                result = Result.GAVE_WAY
            if result is Result.WON and marker and not marker.after_claim(stakes):
                result = Result.OUTRUN
            if result not in (Result.WON, Result.REFUSED):
                self._strays.setdefault(server, []).append((host, candidate))
        if result not in (Result.REFUSED, Result.UNKNOWN):
            self._release(server, keep=candidate["allocations"] if result is Result.WON else ())
        if marker and result is not Result.WON:
            marker.undo(marker.written.keys() - earlier)
        return result

    def abandon(self) -> bool:
        """The request has failed. Release the claims that Nova does not know of, and unmark.

        Return whether all of those claims are gone.
        """
        for server in list(self._strays):
            self._release(server, keep=())
        if self._marker:
            self._marker.undo(set(self._marker.written))
        return not self._strays

    def _look(self, server: str, candidate: Candidate) -> Result:
        """Nova takes a 500 or a lost connection for a failure, even if the claim committed."""
        try:
            held = self._placement.allocations(server)
        except ServiceError:
            return Result.UNKNOWN
        has_all = all(held.get(uuid, {}).get(name) for uuid, name, _ in amounts_in(candidate))
        return Result.WON if has_all else Result.REFUSED

    def _release(self, server: str, keep: Collection[str]) -> None:
        if strays := self._strays.get(server):
            reduce = functools.partial(without, strays, keep, self._root_of)
            try:
                self._placement.reduce_allocations(server, reduce)
                del self._strays[server]
            except ServiceError as error:
                self._warn(f"server {server}: {error}")


def without(
    strays: list[tuple[str, Candidate]],
    keep: Collection[str],
    root_of: Callable[[str], str],
    held: Allocations,
) -> Allocations:
    """Return what a server is to hold once these claims, each with its host, are released.

    A server that is being evacuated holds its old host too. Shared storage may belong to both, and
    stays if what is left has no other provider of its classes.
    """
    claimed = {
        uuid: host for host, stray in strays for uuid in stray["allocations"] if uuid not in keep
    }
    left = {uuid: amounts for uuid, amounts in held.items() if uuid not in claimed}
    classes = {name for amounts in left.values() for name in amounts}
    shared = [uuid for uuid in held.keys() & claimed if root_of(uuid) != claimed[uuid]]
    return {**left, **{u: held[u] for u in shared if left and not classes.issuperset(held[u])}}
