"""The base of the classes that Nova loads."""

from __future__ import annotations

from accel_sched.nova import hooks, runtime, seam


class Extension:
    """A weigher or the filter. Loading any one of them checks the options and opens the seam."""

    # What the seam knows it by: "filter", or a field of Multipliers.
    accel_sched_role: str

    def __init__(self) -> None:
        self.runtime = runtime.shared()
        hooks.install(seam.HOOKS)
