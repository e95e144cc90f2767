"""One server in the conductor: checking its regions, and binding them with the right images."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import nova.conf
from oslo_log import log

from accel_sched import background
from accel_sched.errors import ServiceError
from accel_sched.fpga import binding
from accel_sched.fpga.binding import Binding, Mappings, Unsafe
from accel_sched.fpga.boot import Boot
from accel_sched.fpga.confirmation import NO_RECORD, Confirmer, ReadRecord
from accel_sched.fpga.marking import NO_MARK, Stake
from accel_sched.fpga.marks import marks_in
from accel_sched.fpga.own_profiles import OwnProfiles
from accel_sched.fpga.regions import Record, Region
from accel_sched.model.candidates import Candidate
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.model.providers import Provider
from accel_sched.nova.load_watch import LoadWatch
from accel_sched.nova.runtime import Runtime
from accel_sched.text import printable

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

# Seconds before the second look at a load.
POLL_INTERVAL = 0.5
# A worker has 64 threads by default, and the computes' calls to the database need some of them.
MAX_WAITING = 32

# This is Nova's own bind, with this device profile in place of the flavor's. It gives the requests.
BindWith = Callable[["str | None"], list[str]]


class ConductorRuntime(Runtime):
    def __init__(self) -> None:
        super().__init__(is_patient=True)
        self.profiles = OwnProfiles(self.cyborg)
        self._waiting = threading.BoundedSemaphore(MAX_WAITING)

    def serves(self, groups: Iterable[Group]) -> bool:
        """Shadow mode changes nothing, and without marks servers cannot be kept off a load."""
        fpgas = self.catalog.vocabulary.classes.fpgas
        is_on = self.options.mark_regions and not self.options.shadow
        return is_on and any(not fpgas.isdisjoint(group.resources) for group in groups)

    @contextlib.contextmanager
    def waiting_thread(self) -> Iterator[bool]:
        """Say whether one more thread may wait for its turn at a shared region."""
        may_wait = self._waiting.acquire(blocking=False)
        if not may_wait:
            cause = f"Over {MAX_WAITING} servers wait for shared regions"
            self.warn("waiting", f"{cause}, so a load may be repeated.")
        try:
            yield may_wait
        finally:
            if may_wait:
                self._waiting.release()

    def sweep_if_due(self) -> None:
        """Copies fall out of use only as other images are loaded, so that is when to look."""
        if self.sweeps.is_due("profiles"):
            background.start(self.profiles.delete_unused)


@functools.cache
def shared() -> ConductorRuntime:
    return ConductorRuntime()


class ServerBinding:
    """One server's way through the conductor: the claim of an alternate, and the bind."""

    def __init__(
        self, uuid: str, specs: Mapping[str, str], groups: Sequence[Group], boot: Boot
    ) -> None:
        self._runtime = shared()
        self._uuid = uuid
        self._specs = specs
        self._groups = groups
        self._boot = boot
        # Whether Nova's own bind could leave it without a function that it requires.
        self.needs_copy = True

    def claim(self, candidate: Candidate, attempt: Callable[[], object]) -> bool:
        regions = self._look(candidate["mappings"], self._runtime.read_record)
        return regions.claim(candidate, attempt)

    def bind(self, mappings: Mappings, bind_with: BindWith) -> LoadWatch:
        """Return what the server has yet to wait for, or raise an Error if the build must fail."""
        regions, parts = self._settle(mappings)
        loading = (part for part in parts if binding.will_program(part.fit))
        if not (shared := {part.provider for part in loading if part.fit.region.shared}):
            return self._bind(regions, parts, bind_with)
        # A second bind during a load would program the region again, under the first server.
        with self._runtime.waiting_thread() as may_wait, contextlib.ExitStack() as turns:
            if not may_wait:
                return self._bind(regions, parts, bind_with)
            for provider in sorted(shared):
                turns.enter_context(self._runtime.profiles.turn(provider, CONF.arq_binding_timeout))
            watch = self._bind(*self._settle(mappings), bind_with)
            watch.wait_until_bound()
        return watch._replace(requests=())

    def _look(self, mappings: Mappings, read_record: ReadRecord) -> Binding:
        runtime, catalog = self._runtime, self._runtime.catalog
        request = catalog.resolve(self._specs, self._groups, self._boot)
        if any(group.may_load_any_image for group in request.groups):  # One error is no outage.
            request = catalog.resolve(self._specs, self._groups, self._boot)
        self.needs_copy = any(map(binding.needs_copy, request.groups))
        regions = self._regions(mappings)
        marks = (mark for region in regions.values() for mark in marks_in(region.traits))
        # The scheduler may have chosen an image that this worker's catalog has yet to list.
        if new := {mark.image for mark in marks if mark.image and not request.function_of(mark)}:
            request = catalog.resolve(self._specs, self._groups, self._boot, new)
        confirmer = Confirmer(
            runtime.placement,
            read_record,
            catalog.vocabulary,
            request.function_of,
            runtime.warner(NO_RECORD),
            regions_wanted=2 * len(regions),
        )
        warn = runtime.warner(NO_MARK)
        return Binding(self._uuid, request, regions, runtime.placement, confirmer, warn)

    def _settle(self, mappings: Mappings) -> tuple[Binding, list[Stake]]:
        def read_record(provider: str, region: Region) -> Record | None:
            """The recent change is our own claim and mark, and no sign of a load gone astray."""
            record = self._runtime.read_record(provider, region)
            return record and record._replace(is_recent=False)

        regions = self._look(mappings, read_record)
        return regions, regions.settle()

    def _regions(self, mappings: Mappings) -> dict[str, Provider]:
        """Return each group's region. A flat host has nothing to check or to mark."""
        placement, fpgas = self._runtime.placement, self._runtime.catalog.vocabulary.classes.fpgas
        read = functools.cache(lambda uuid: placement.read(placement.provider(uuid), usages=True))
        return {
            group.suffix: provider
            for group in self._groups
            if not fpgas.isdisjoint(group.resources)
            for provider in map(read, mappings.get(group.suffix, ()))
            if provider and provider.parent and not fpgas.isdisjoint(provider.inventories)
        }

    def _bind(self, regions: Binding, parts: Sequence[Stake], bind_with: BindWith) -> LoadWatch:
        requests = self._bind_with_images(parts, bind_with)
        is_loading = any(binding.will_program(part.fit) for part in parts)
        if is_loading:
            self._runtime.sweep_if_due()
        unread = [
            (regions.providers[part.provider], part.fit)
            for part in parts
            if binding.needs_report(part.fit)
        ]
        loads = requests if is_loading else ()
        return LoadWatch(
            self._runtime, self._uuid, loads, unread, regions.function_of, POLL_INTERVAL
        )

    def _bind_with_images(self, parts: Sequence[Stake], bind_with: BindWith) -> list[str]:
        for provider, fit, _ in parts:
            if fit.group.function and binding.will_program(fit):
                for function in fit.group.function.functions:
                    with contextlib.suppress(ServiceError):  # Cyborg will then try it itself.
                        self._runtime.placement.create_function_trait(function.id)
                what = printable(fit.group.function.label)
                LOG.info(
                    "Server %s loads %s (image %s) into %s.", self._uuid, what, fit.image, provider
                )
        if not any(part.fit.group.on_demand for part in parts):
            return bind_with(None)
        own = self._runtime.catalog.profile(self._specs[DEVICE_PROFILE_KEY], deadline=0)
        if own is None:
            raise Unsafe("its device profile has been deleted")
        profile = binding.profile_for(own, parts)
        if profile == own:
            return bind_with(None)
        name, _ = self._runtime.profiles.copy(profile)
        try:
            return bind_with(name)
        except Exception:
            # Another conductor may have swept the copy away before Nova could use it.
            _, is_new = self._runtime.profiles.copy(profile)
            if not is_new:
                raise
        return bind_with(name)
