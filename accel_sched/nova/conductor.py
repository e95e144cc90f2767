"""One server in the conductor: checking its regions, and seeing its load through."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import nova.conf
from oslo_log import log

from accel_sched.catalog import background
from accel_sched.clients.cyborg import BIND_STARTED, BOUND
from accel_sched.clients.own_profiles import OwnProfiles
from accel_sched.errors import NoSuchService, ServiceError
from accel_sched.fleet.candidates import Candidate
from accel_sched.fleet.marks import marks_in
from accel_sched.fleet.providers import Provider
from accel_sched.fleet.regions import Record, Region
from accel_sched.nova.runtime import Runtime
from accel_sched.request.boot import Boot
from accel_sched.request.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.schedule import binding
from accel_sched.schedule.binding import Binding, Mappings, Unsafe
from accel_sched.schedule.confirmation import NO_RECORD, Confirmer
from accel_sched.schedule.marking import NO_MARK, Stake
from accel_sched.schedule.services import ReadRecord
from accel_sched.text import printable

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

# Seconds between looks at a bind.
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
        """Say whether one more thread may wait for a load."""
        may_wait = self._waiting.acquire(blocking=False)
        if not may_wait:
            self.warn(
                "waiting", f"Over {MAX_WAITING} loads are under way, so some are not watched."
            )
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


class Server:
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

    def bind(self, mappings: Mappings, bind_with: BindWith, must_wait: bool) -> list[str]:
        """Return the accelerator requests, or raise an Error if the build must fail."""
        parts = self._settle(mappings)
        if not any(binding.will_program(part.fit) for part in parts):
            return self._bind(parts, bind_with)
        with self._runtime.waiting_thread() as may_wait, contextlib.ExitStack() as turns:
            loading = [part for part in parts if binding.will_program(part.fit)]
            # A second bind during a load would program the region again, under the first server.
            if may_wait and (shared := {p.provider for p in loading if p.fit.region.shared}):
                for provider in sorted(shared):
                    turns.enter_context(
                        self._runtime.profiles.turn(provider, CONF.arq_binding_timeout)
                    )
                parts = self._settle(mappings)
            requests = self._bind(parts, bind_with)
            if may_wait or must_wait:
                self._wait_until_bound(requests)
        self._runtime.sweep_if_due()
        return requests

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

    def _settle(self, mappings: Mappings) -> list[Stake]:
        def read_record(provider: str, region: Region) -> Record | None:
            """The recent change is our own claim and mark, and no sign of a load gone astray."""
            record = self._runtime.read_record(provider, region)
            return record and record._replace(is_recent=False)

        return self._look(mappings, read_record).settle()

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

    def _bind(self, parts: Sequence[Stake], bind_with: BindWith) -> list[str]:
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

    def _wait_until_bound(self, requests: Sequence[str]) -> None:
        """nova-compute takes a bind that failed before it looked for a success, with no device."""
        deadline = time.monotonic() + CONF.arq_binding_timeout
        for uuid in requests:
            while (state := self._state_of(uuid)) == BIND_STARTED and time.monotonic() < deadline:
                time.sleep(POLL_INTERVAL)
            if state != BOUND:
                raise Unsafe(f"its accelerator request {uuid} is {state}; see Cyborg's logs")

    def _state_of(self, uuid: str) -> str:
        try:
            request = self._runtime.cyborg.request(uuid)
        except ServiceError as error:
            if isinstance(error, NoSuchService) or getattr(error, "status", None) in (401, 403):
                raise
            return BIND_STARTED  # Cyborg may answer again before the time is up.
        return request.state if request else "deleted"
