"""What the scheduler adds for a request that has an FPGA or a device profile."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import nova.conf

from accel_sched.fpga import alternates
from accel_sched.fpga.confirmation import NO_RECORD, Confirmer
from accel_sched.fpga.marking import NO_MARK, Marker
from accel_sched.fpga.scheduling import RequestRegions
from accel_sched.model.groups import Group
from accel_sched.model.hosts import Host
from accel_sched.model.options import Option
from accel_sched.nova import request_spec
from accel_sched.nova.placement import RequestPlacement
from accel_sched.nova.runtime import Runtime

CONF = nova.conf.CONF


class FpgaRequest:
    """One request as the catalog resolves it, with its regions."""

    def __init__(
        self,
        runtime: Runtime,
        placement: RequestPlacement,
        spec: Any,
        servers: Sequence[str],
        groups: Sequence[Group],
    ) -> None:
        options, vocabulary = runtime.options, runtime.vocabulary
        boot = request_spec.boot(spec, servers)
        if not options.mark_regions:  # Only marks keep servers apart during a load.
            boot = boot._replace(on_demand=False)
        self.request = runtime.catalog.resolve(request_spec.extra_specs(spec), groups, boot)
        self.request.demand = functools.cache(runtime.demand.share)
        self._confirmer = Confirmer(
            placement,
            runtime.read_record,
            vocabulary,
            self.request.function_of,
            runtime.warner(NO_RECORD),
            options.mark_regions,
            # A region is asked about again after its claim, if another server has changed it.
            len(self.request.groups) * (2 * len(servers) + CONF.scheduler.max_attempts),
        )
        marker = None
        if options.mark_regions and not options.shadow:
            marker = Marker(placement, self._confirmer, runtime.warner(NO_MARK))
        self.regions = RequestRegions(
            self.request,
            vocabulary,
            options.mark_regions,
            self._confirmer,
            marker,
            runtime.stored_traits,
        )
        self._seal = request_spec.seal(request_spec.groups(spec), boot) if boot.on_demand else None
        self._runtime, self._placement, self._servers = runtime, placement, servers

    def alternates(self, options: Sequence[Option], placed: Sequence[Host]) -> list[Option]:
        if self._seal:
            return alternates.sealed(options, self._seal)
        return alternates.lasting(options, placed, self._confirmer, CONF.scheduler.max_attempts - 1)

    def finish(self, succeeded: bool) -> None:
        if succeeded:
            asked = [group.function.functions for group in self.request.groups if group.function]
            ids = sorted({function.id for functions in asked for function in functions})
            for function_id in ids * len(self._servers):
                self._runtime.demand.record(function_id)
        self._placement.sweep_if_due()
