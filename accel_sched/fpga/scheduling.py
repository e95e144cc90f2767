"""Where FPGAs join the engine: its Regions, for a request that asks for one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol, cast

from accel_sched.fpga import describing, fit, regions
from accel_sched.fpga.confirmation import Confirmer, may_mislead
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.fleet import RegionReader
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marking import Marker, Stake, stakes_of
from accel_sched.fpga.regions import Region
from accel_sched.fpga.request import FunctionRequest, Loading, RegionGroup, RegionRequest
from accel_sched.fpga.rules import LOSS
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.decision import DeviceChoice
from accel_sched.model.hosts import Device, Host
from accel_sched.model.keys import Problem
from accel_sched.model.options import Option, Share
from accel_sched.model.request import GroupRequest
from accel_sched.model.rule import Context


class TraitIndex(Protocol):
    def of_warm_regions(self, function: FunctionRequest) -> list[str]:
        """Return the stored traits of which a warm region has at least one."""

    def some_region_holds(self, functions: frozenset[Ident]) -> bool: ...


class RequestRegions(RegionReader):
    """The regions as one request knows them, with Cyborg's word and its own loads."""

    def __init__(
        self,
        request: RegionRequest,
        vocabulary: Vocabulary,
        reads_marks: bool,
        confirmer: Confirmer | None = None,
        marker: Marker | None = None,
        traits: TraitIndex | None = None,
    ) -> None:
        """A request may go without Cyborg's word, without marking, and without the trait index."""
        super().__init__(vocabulary, request.function_of if reads_marks else None)
        self.confirmer = confirmer
        self._request = request
        self._bound = [group for group in request.groups if group.cyborg_binds]
        self._marker = marker
        self._traits = traits
        self._fits: dict[tuple[str, Region], Fit] = {}
        # These regions are about to be loaded, which their traits may not show yet.
        self._loading: dict[str, Region] = {}
        # Cyborg's word holds for as long as placement shows the region the same.
        self._corrected: dict[tuple[str, Region], Region] = {}
        self._marked_earlier: set[str] = set()

    def as_known(self, devices: tuple[Device, ...]) -> tuple[Device, ...]:
        return tuple(map(self._as_known, devices)) if self._loading or self._corrected else devices

    def fit(self, group: GroupRequest, region: Region) -> Fit:
        key = group.suffix, region
        if (known := self._fits.get(key)) is None:
            known = self._fits[key] = fit.of_region(cast(RegionGroup, group), region)
        return known

    def narrow(self, context: Context) -> Sequence[str]:
        functions = {group.function for group in context.groups}
        function = functions.pop() if len(functions) == 1 else None
        if not (self._traits and function) or function.loading is Loading.PREPROGRAMMED:
            return ()
        return self._traits.of_warm_regions(function)

    def problems(self, hosts: Iterable[Host]) -> Sequence[Problem]:
        shown = (device.region for host in hosts for device in host.accelerators if device.region)
        if self._traits:
            return self._request.all_problems(shown, self._traits.some_region_holds)
        return self._request.all_problems(shown)

    def confirm(self, hosts: Mapping[str, Host], best: Option | None) -> Collection[str]:
        if not (self._bound and self.confirmer):
            return ()
        changed: set[str] = set()
        if best:
            chosen = {s.device.provider for s in best.shares if s.fit and s.fit.group.cyborg_binds}
            changed = self.correct([best.host], lambda device: device.provider in chosen)
            if not changed:
                return ()
        if not self.confirmer.has_questions_left:  # The rest need no call, so all are settled now.
            return changed | self.correct(hosts.values(), lambda device: True)
        return changed or self.correct(hosts.values(), lambda d: may_mislead(d.region, self._bound))

    def correct(
        self,
        hosts: Iterable[Host],
        is_asked: Callable[[Device], bool],
        counts: Callable[[Fit, Fit], bool] = lambda confirmed, shown: True,
    ) -> set[str]:
        """Ask Cyborg about some regions, and return the hosts where one is not as it seemed.

        ``counts`` says whether such a difference is to be believed.
        """
        if not (self._bound and self.confirmer):
            return set()
        changed = set()
        devices = ((host, device) for host in hosts for device in host.accelerators)
        for host, device in devices:
            provider, shown = device.provider, device.region
            if shown and not (device.flat or provider in self._loading) and is_asked(device):
                confirmed = self.confirmer.confirm(provider, shown)
                fits = ((self.fit(g, confirmed), self.fit(g, shown)) for g in self._bound)
                if any(new._replace(region=shown) != old and counts(new, old) for new, old in fits):
                    self._corrected[provider, shown] = confirmed
                    changed.add(host.uuid)
        return changed

    def reserve(self, option: Option) -> bool:
        if not self._marker:
            return True
        self._marked_earlier = set(self._marker.written)
        return self._marker.before_claim(_stakes(option))

    def verify(self, option: Option) -> bool:
        return not self._marker or self._marker.after_claim(_stakes(option))

    def unreserve(self) -> None:
        if self._marker:
            self._marker.undo(self._marker.written.keys() - self._marked_earlier)

    def abandon(self) -> None:
        """The request has failed, so take back the marks of all its servers."""
        self._marked_earlier = set()
        self.unreserve()

    def take(self, option: Option) -> None:
        for share in option.shares:
            if share.fit:
                self._loading[share.device.provider] = self._once_loaded(share.fit)

    def describe(self, context: Context, share: Share) -> DeviceChoice:
        described = describing.describe(share, self._request, LOSS.findings(context))
        # Where a racer with the same image came first, the conductor will load it once.
        has_joined = self._marker and share.device.provider in self._marker.joined
        if has_joined and share.fit.group.waits_for_loads:
            return dataclasses.replace(described, programs=False)
        return described

    def _as_known(self, device: Device) -> Device:
        if not device.region:
            return device
        if loaded := self._loading.get(device.provider):
            return device._replace(region=loaded._replace(used=device.region.used))
        corrected = self._corrected.get((device.provider, device.region))
        return device._replace(region=corrected) if corrected else device

    def _once_loaded(self, taken: Fit) -> Region:
        region, function = taken.region, taken.group.function
        if region.flat and taken.loads and function:
            return region._replace(published=region.published | function.functions)
        if taken.loads:  # The load settles what was in doubt.
            region = region._replace(fault=None, skipped=None)
        if taken.changes_marks:
            return regions.with_marks(region, taken.marks, self._request.function_of)
        return region


def _stakes(option: Option) -> list[Stake]:
    return stakes_of(Stake(s.device.provider, s.fit, s.amount) for s in option.shares if s.fit)
