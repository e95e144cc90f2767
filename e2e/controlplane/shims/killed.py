"""accel-sched, which dies of SIGKILL after the step of a load that its first argument names."""

import os
import signal
import sys

from accel_sched.clients.rest import Service
from accel_sched.commands.main import main
from accel_sched.fpga.keeper import holds

# Each step's call, as its method and the start of its path.
STEPS = {
    "hold": ("PUT", "/allocations/"),
    "mark": ("PUT", "/resource_providers/"),
    "profile": ("POST", "/device_profiles"),
    "request": ("POST", "/accelerator_requests"),
    "bind": ("PATCH", "/accelerator_requests"),
    "unbind": ("DELETE", "/accelerator_requests"),
    "delete-profile": ("DELETE", "/device_profiles/"),
}


def die_after(last_step):
    request, done = Service.request, set()

    def mortal(self, method, path, *arguments, **options):
        reply = request(self, method, path, *arguments, **options)
        for step, (verb, start) in STEPS.items():
            # Calls before its own hold end an earlier keeper's load.
            if verb == method and path.startswith(start) and (done or step == "hold"):
                done.add(step)
        if last_step in done:
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    Service.request = mortal


if __name__ == "__main__":
    # The earlier keeper is known to be dead, so there is no need to give it a minute.
    holds.ABANDONED_AFTER = 0
    die_after(sys.argv[1])
    sys.exit(main(sys.argv[2:]))
