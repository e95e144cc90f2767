"""Step 4, Claim: making a claim, learning if it went through, and releasing what must not stay."""

from __future__ import annotations

import abc
import functools
from collections.abc import Callable, Collection

from accel_sched.engine.ports import Claimant, PlacementClaims, Result
from accel_sched.errors import ServiceError
from accel_sched.model.candidates import Allocations, Candidate, amounts_in


class Claims(Claimant, abc.ABC):
    """The real claims of one request."""

    def __init__(
        self, placement: PlacementClaims, root_of: Callable[[str], str], warn: Callable[[str], None]
    ) -> None:
        """``warn`` is told of a claim that a server may still hold and should not."""
        self._placement = placement
        self._root_of = root_of
        self._warn = warn
        # Each server may hold these claims and must not. Nova would add the next one to them.
        self._strays: dict[str, list[tuple[str, Candidate]]] = {}

    @abc.abstractmethod
    def attempt(self, server: str, host: str, candidate: Candidate) -> object:
        """Make Nova's own claim. If that raises, call ``abandon``."""

    def claim(self, server: str, host: str, candidate: Candidate) -> Result:
        # The claim is a stray until it is settled, as even a proxy's error page may hide a commit.
        strays = self._strays.setdefault(server, [])
        strays.append((host, candidate))
        has_won = self.attempt(server, host, candidate)
        result = Result.WON if has_won else self._look(server, candidate)
        if result is Result.REFUSED:
            strays.pop()
        return result

    def settle(self, server: str, host: str, candidate: Candidate, result: Result) -> None:
        if result is Result.WON:
            self._strays[server].pop()
        if result not in (Result.REFUSED, Result.UNKNOWN):
            self._release(server, keep=candidate["allocations"] if result is Result.WON else ())

    def abandon(self) -> bool:
        """Release a failed request's claims that Nova does not know of. Say if all are gone."""
        for server in self._strays:
            self._release(server, keep=())
        return not any(self._strays.values())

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
                strays.clear()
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
