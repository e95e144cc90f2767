"""The filter, for a site that wants the refusals and no ranking."""

from typing import Any

from nova.scheduler import filters

from accel_sched.nova.extension import Extension


class AcceleratorFilter(Extension, filters.BaseHostFilter):
    """Refuse unsafe devices, and accelerator requests whose keys are malformed.

    Loading any of our classes opens the seam, which refuses those before Nova filters. So this has
    nothing left to do, and naming it beside the weighers changes nothing.
    """

    accel_sched_role = "filter"

    def host_passes(self, host_state: Any, spec_obj: Any) -> bool:
        return True
