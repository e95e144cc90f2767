"""The optional filter."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from nova.scheduler import filters

from accel_sched.engine.hosts import Host
from accel_sched.nova import guard, request
from accel_sched.nova.extension import Extension


class AcceleratorFilter(Extension, filters.BaseHostFilter):
    """Refuse unsafe candidates, and accelerator requests whose keys are malformed.

    Without it, unsafe candidates only rank last.
    """

    accel_sched_role = request.FILTER

    @guard.guarded(lambda self, filter_obj_list, spec_obj: list(filter_obj_list))
    def filter_all(self, filter_obj_list: Iterable[Host], spec_obj: Any) -> list[Host]:
        scheduling, hosts = guard.scheduling(), list(filter_obj_list)
        return scheduling.admit(hosts) if scheduling else hosts

    def host_passes(self, host_state: Host, spec_obj: Any) -> bool:
        return bool(self.filter_all([host_state], spec_obj))
