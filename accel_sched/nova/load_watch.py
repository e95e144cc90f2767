"""Seeing a server's loads through: Cyborg's binds, and then its agent's report of each card.

Cyborg binds even if its driver has failed, so only the report shows that a function is there.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import nova.conf

from accel_sched.clients.cyborg import BIND_STARTED, BOUND
from accel_sched.errors import NoSuchService, ServiceError
from accel_sched.fpga import records, regions
from accel_sched.fpga.binding import Unsafe, will_program
from accel_sched.fpga.fit import Fit
from accel_sched.fpga.regions import FunctionOfMark, Region
from accel_sched.model.providers import Provider
from accel_sched.nova.runtime import Runtime

CONF = nova.conf.CONF

# The pause between looks doubles up to this many times the first, to spare Cyborg in a burst.
MAX_BACKOFF = 8


class LoadWatch(NamedTuple):
    """What one server waits for before it may start."""

    runtime: Runtime
    server: str
    # Its accelerator requests, if any of them programs a region.
    requests: Sequence[str]
    # The regions that the agent must have read, each with the server's fit there.
    unread: Sequence[tuple[Provider, Fit]]
    function_of: FunctionOfMark
    # The first pause between looks, in seconds.
    pause: float

    @property
    def is_needed(self) -> bool:
        return bool(self.requests or self.unread)

    def wait(self) -> None:
        """Raise Unsafe if the server would start without its device or its function."""
        self.wait_until_bound()
        for provider, fit in self.unread:
            self._wait_until_read(provider, fit)
        if self.is_needed:
            self._check_server_lives()

    def wait_until_bound(self) -> None:
        """nova-compute takes a bind that failed before it looked for a success, with no device."""
        pause = self._pauses_for(CONF.arq_binding_timeout)
        for uuid in self.requests:
            state = self._state_of(uuid)
            while state == BIND_STARTED and pause():
                state = self._state_of(uuid)
            if state != BOUND:
                raise Unsafe(f"its accelerator request {uuid} is {state}; see Cyborg's logs")

    def _state_of(self, uuid: str) -> str:
        try:
            request = self.runtime.cyborg.request(uuid)
        except ServiceError as error:
            if _is_lasting(error):
                raise
            return BIND_STARTED  # Cyborg may answer again before the time is up.
        return request.state if request else "deleted"

    def _wait_until_read(self, provider: Provider, fit: Fit) -> None:
        """Once the time is up, the scheduler too finds the region in doubt, and refuses it."""
        pause = self._pauses_for(records.AGENT_REPORTS_WITHIN)
        vocabulary, before = self.runtime.catalog.vocabulary, fit.region.record
        has_answered = before is not None
        while True:
            now, cause = time.time(), records.NOT_READ_BACK
            try:
                deployable = self.runtime.cyborg.deployable(provider.name)
                has_answered, loaded = True, self._loaded(provider, fit)
                if not deployable or records.reads_back(loaded, deployable, vocabulary):
                    return
                # Cyborg's record keeps its old time if the same image is loaded again.
                is_reload = will_program(fit) and (not before or before.image == deployable.image)
                is_over = records.has_reported(deployable, now) and not is_reload
            except ServiceError as error:
                # A Cyborg whose records we cannot read at all must not hold up every boot.
                if _is_lasting(error) or not has_answered:
                    raise
                is_over, cause = False, f"it could not be read back: {error}"
            if is_over or not pause():
                raise Unsafe(f"region {provider.name} may lack its function: {cause}")
            self._check_server_lives()

    def _check_server_lives(self) -> None:
        """Nova frees the slot of a server that is deleted now, and leaves its requests bound."""
        with contextlib.suppress(ServiceError):
            if not self.runtime.placement.allocations(self.server):
                raise Unsafe("it was deleted while it waited for its load")

    def _loaded(self, provider: Provider, fit: Fit) -> Region:
        """Return the region as the load should leave it."""
        region = regions.with_marks(fit.region, fit.marks, self.function_of)
        if region.marked:
            return region
        # The catalog lacks the image, but Cyborg has published its function as a trait.
        _, traits = self.runtime.placement.traits_of(provider.uuid)
        return region._replace(published=self.runtime.catalog.vocabulary.functions_in(traits))

    def _pauses_for(self, seconds: float) -> Callable[[], bool]:
        """Return a function that sleeps before the next look, or says that the time is up."""
        deadline, backoff = time.monotonic() + seconds, 1

        def pause() -> bool:
            nonlocal backoff
            if time.monotonic() >= deadline:
                return False
            time.sleep(self.pause * backoff)
            backoff = min(2 * backoff, MAX_BACKOFF)
            return True

        return pause


def _is_lasting(error: ServiceError) -> bool:
    return isinstance(error, NoSuchService) or getattr(error, "status", None) in (401, 403)
