"""The optional filter."""

from collections.abc import Iterable
from typing import Any

from nova.scheduler import filters

from accel_sched.nova.plugin import Extension
from accel_sched.nova.ranking import Host
from accel_sched.nova.request import Request


class AcceleratorFilter(Extension, filters.BaseHostFilter):
    """Refuse unsafe candidates, and accelerator requests whose keys are malformed.

    Without it, unsafe candidates only rank last.
    """

    refuses = True

    def filter_all(self, filter_obj_list: Iterable[Host], spec_obj: Any) -> list[Host]:
        hosts = list(filter_obj_list)
        request = Request.of(spec_obj)
        admitted = request.guarded(request.admitted, hosts) if request else None
        return hosts if admitted is None else admitted

    def host_passes(self, host_state: Host, spec_obj: Any) -> bool:
        return bool(self.filter_all([host_state], spec_obj))
