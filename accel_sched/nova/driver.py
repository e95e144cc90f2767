"""The notification driver that opens our seam in nova-conductor, which loads no other plugin."""

from __future__ import annotations

import sys
from typing import Any

from oslo_messaging.notify import notifier


class ConductorDriver(notifier.Driver):
    """It sends nothing, and does nothing in another service that shares the configuration."""

    def __init__(self, conf: Any, topics: Any, transport: Any) -> None:
        super().__init__(conf, topics, transport)
        if "nova.cmd.conductor" not in sys.modules:
            return
        try:
            from nova import objects

            objects.register_all()  # Nova does this later, and its conductor's module needs it.
            from accel_sched.nova import conductor_seam

            conductor_seam.install()
        except Exception as error:
            # Left to itself, stevedore would log any Exception and start without us.
            raise SystemExit(f"accel-sched cannot load in nova-conductor: {error}") from error

    def notify(self, ctxt: Any, msg: Any, priority: Any, retry: Any) -> None:
        pass
