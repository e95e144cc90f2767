"""Writing marks, and settling the races for them.

One rule makes it safe: no worker replaces a mark on a region that has turned busy behind its back,
which the provider's generation enforces. So a server that holds a slot, and then reads its own mark
there, is safe from every server that was judged safe.

A shared region is marked before the claim too, or two workers that claimed it together would each
see the other, and both leave.
"""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from accel_sched.errors import ServiceError
from accel_sched.fpga import fit
from accel_sched.fpga.confirmation import Confirmer
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.marks import Mark, marks_in
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.regions import Region
from accel_sched.model.options import Severity

# Every claim and trait on a provider moves its generation on.
MAX_TRIES = 8
# A worker that has marked an idle region has this many seconds to claim it before others do. Both
# then know which of them loads the region, though neither can see which claim came first.
HEAD_START = 2.0
_LOOKS_IN_HEAD_START = 10

NO_MARK = (
    "Placement did not take a region's mark: {}. A load may be repeated, and no shared region is "
    "overwritten without its mark. Check the roles of the user in [placement]."
)


class Stake(NamedTuple):
    """A server's part in one region."""

    provider: str
    fit: Fit
    slots: int


def stakes_of(parts: Iterable[Stake]) -> list[Stake]:
    """Join a server's parts by region. Where groups share one, the group that loads decides."""
    found: dict[str, Stake] = {}
    for part in sorted(parts, key=lambda part: (part.fit.changes_marks, part.fit.loads)):
        earlier = found.get(part.provider)
        if earlier or _may_race(part.fit):
            found[part.provider] = part._replace(
                slots=part.slots + (earlier.slots if earlier else 0)
            )
    return list(found.values())


def _may_race(judged: Fit) -> bool:
    """A region's only slot needs no second look, unless this server or Cyborg may load it."""
    group, region = judged.group, judged.region
    may_change = region.shared or judged.loads or judged.changes_marks
    return not region.flat and (group.cyborg_binds or (bool(group.function) and may_change))


def _loads_once(judged: Fit) -> bool:
    """The conductor loads the region for the first of the servers that come with one image."""
    return judged.loads and judged.group.waits_for_loads


def _is_as_planned(judged: Fit, shown: Region) -> bool:
    """Say whether the region has our mark, and still has any function that we rely on."""
    if shown.fault or shown.marks != judged.marks:
        return False
    # A server that has come since is harmless only if a mark says that it has our image.
    is_safe_company = not shown.busy or bool(shown.marks and not judged.by_function_id)
    return is_safe_company and (judged.loads or shown.published == judged.region.published)


class Marker:
    """Writes the marks of one request, and takes them back if its claims fail."""

    def __init__(
        self, placement: RegionPlacement, confirmer: Confirmer, warn: Callable[[str], None]
    ) -> None:
        """``warn`` is told why placement would not take a mark."""
        self._placement = placement
        self._confirmer = confirmer
        self._slots = confirmer.vocabulary.classes.slots_in
        self._warn = warn
        # Each region that we marked has the marks it had before, and those that we wrote.
        self.written: dict[str, tuple[frozenset[Mark], frozenset[Mark]]] = {}
        # These regions seemed idle, and another server turned out to be first with our image.
        self.joined: set[str] = set()
        self._marked_at: dict[str, float] = {}
        # Slots held by this request's earlier servers do not count as other servers'.
        self._earlier: collections.Counter[str] = collections.Counter()

    def before_claim(self, stakes: Collection[Stake]) -> bool:
        """Return False if another server has come first."""
        idle = (stake for stake in stakes if stake.fit.region.shared and not stake.fit.region.busy)
        for stake in (stake for stake in idle if stake.fit.changes_marks or _loads_once(stake.fit)):
            if not self._settle(stake._replace(slots=0)):
                return False
            if _loads_once(stake.fit) and stake.provider not in self.written:
                self._let_marker_claim(stake.provider)
        return True

    def after_claim(self, stakes: Collection[Stake]) -> bool:
        """Return False if the server must not stay.

        Placement's reply may be seconds old, and a claim does not check the generation.
        """
        now = time.monotonic()
        first = {uuid for uuid, then in self._marked_at.items() if now - then < HEAD_START}
        self._marked_at.clear()
        self.joined.clear()
        may_stay = all(map(self._settle, stakes))
        self.joined -= first
        if may_stay:
            self._earlier.update({stake.provider: stake.slots for stake in stakes})
        return may_stay

    def undo(self, providers: Collection[str]) -> None:
        """No load will follow, so give these regions their old marks, unless others came since."""
        for provider in self.written.keys() & providers:
            before, ours = self.written.pop(provider)
            self._marked_at.pop(provider, None)
            try:
                generation, traits = self._placement.traits_of(provider)
                if marks_in(traits) == ours and not self._slots(self._placement.usages(provider)):
                    self._placement.set_marks(provider, generation, traits, before)
            except ServiceError as error:
                self._warn(str(error))

    def _let_marker_claim(self, provider: str) -> None:
        """Another request wrote our mark. It may be about to claim, or be long gone."""
        with contextlib.suppress(ServiceError):
            for _ in range(_LOOKS_IN_HEAD_START):
                if self._slots(self._placement.usages(provider)):
                    return
                time.sleep(HEAD_START / _LOOKS_IN_HEAD_START)

    def _settle(self, stake: Stake) -> bool:
        try:
            for _ in range(MAX_TRIES):
                if (may_stay := self._try(stake)) is not None:
                    return may_stay
            self._warn(f"provider {stake.provider} changed {MAX_TRIES} times in a row")
        except ServiceError as error:
            self._warn(str(error))
        # Without our mark, the old one or the old trait would draw servers under the load.
        region = stake.fit.region
        attracts = region.shared and bool(region.marks or region.published)
        return not (attracts and stake.fit.changes_marks and not stake.fit.warm)

    def _try(self, stake: Stake) -> bool | None:
        """Return None if the provider changed under us."""
        provider, judged, own_slots = stake
        generation, traits = self._placement.traits_of(provider)
        used = self._slots(self._placement.usages(provider))
        if used > judged.region.slots:
            return False  # Placement on MySQL can grant a slot twice in a race.
        others = used - own_slots - self._earlier[provider]
        shown = self._confirmer.shown(traits, judged.region.slots, others)
        if others and not judged.region.busy and shown.marks == judged.marks:
            self.joined.add(provider)
        if _is_as_planned(judged, shown):
            return True
        region = self._confirmer.confirm(provider, shown) if judged.group.cyborg_binds else shown
        now = fit.of_region(judged.group, region)
        if now.severity > max(judged.severity, Severity.SUSPECT):
            return False
        if now.marks != shown.marks:
            writing_at = time.monotonic()
            if not self._placement.set_marks(provider, generation, traits, now.marks):
                return None
            if not (own_slots or others):
                self._marked_at[provider] = writing_at
            self.written[provider] = self.written.get(provider, (shown.marks,))[0], now.marks
        return True
