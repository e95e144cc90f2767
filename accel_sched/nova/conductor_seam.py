"""What we wrap in Nova's conductor, so that a flavor that names a function gets it.

Cyborg loads only what a device profile names, and the conductor picks the profile. We rely on three
things that no signature shows. tests/nova/test_conductor.py tests two, and e2e/ the third.

* A boot, a reschedule, an evacuation and an unshelve all bind through one method.
* That method takes the profile's name from the flavor of the instance that it is given.
* nova-compute fails a build, and tidies up after it, if its accelerator requests do not exist.
"""

from __future__ import annotations

import uuid
from typing import Any

from nova.accelerator import cyborg
from nova.compute import task_states
from nova.conductor import manager
from nova.scheduler import utils
from nova.scheduler.client import query
from oslo_log import log

from accel_sched.errors import Error
from accel_sched.nova import conductor, guest_image, hooks, request_spec
from accel_sched.nova.guard import Call
from accel_sched.nova.hooks import Hook
from accel_sched.request.boot import Boot
from accel_sched.request.groups import DEVICE_PROFILE_KEY
from accel_sched.schedule.alternates import SEAL
from accel_sched.schedule.binding import Unsafe
from accel_sched.text import printable

LOG = log.getLogger(__name__)


def _select_destinations(call: Call) -> Any:
    """Tell the scheduler that cold regions will be loaded, and what the guest image asks for."""
    spec = call.arguments["spec_obj"]
    if not conductor.shared().serves(request_spec.groups(spec)):
        return call.proceed()
    return call.proceed(spec_obj=request_spec.from_loading_conductor(spec))


def _claim_resources(call: Call) -> Any:
    """Take the seal off an alternate, and check and mark it as the scheduler would."""
    candidate = dict(call.arguments["alloc_req"])
    if SEAL not in candidate:
        return call.proceed()
    server, spec = call.arguments["instance_uuid"], call.arguments["spec_obj"]
    ours = conductor.Server(
        server, request_spec.extra_specs(spec), *request_spec.unseal(candidate.pop(SEAL))
    )
    try:
        return ours.claim(candidate, lambda: call.proceed(alloc_req=candidate))
    except Error as error:
        LOG.info("Server %s passes over an alternate: %s", server, printable(str(error)))
        return False


def _bind(call: Call) -> Any:
    """Bind with a copy of the device profile that names the image for the chosen region."""
    instance, spec = call.arguments["instance"], call.arguments["request_spec"]
    networks = call.arguments.get("requested_networks")

    def bind_with(profile: str | None) -> Any:
        if profile is None:
            return call.proceed()
        copy = instance.obj_clone()  # Nova stores the original's flavor, which must not change.
        copy.flavor.extra_specs = {**copy.flavor.extra_specs, DEVICE_PROFILE_KEY: profile}
        return call.proceed(instance=copy)

    ours = None
    try:
        groups = request_spec.groups(spec)
        if not conductor.shared().serves(groups):
            return call.proceed()
        names = request_spec.hinted_functions(spec) or [guest_image.function_of(instance)]
        boot = Boot(names, None, request_spec.port_profiles(networks), on_demand=True)
        ours = conductor.Server(instance.uuid, instance.flavor.extra_specs, groups, boot)
        # During an unshelve, nova-compute drops Cyborg's word that a bind has ended.
        must_wait = instance.task_state == task_states.UNSHELVING
        return ours.bind(request_spec.mappings(spec), bind_with, must_wait)
    except Exception as error:
        # The scheduler may have chosen a cold region on our word, which Nova would not load.
        needs_copy = ours.needs_copy if ours else DEVICE_PROFILE_KEY in instance.flavor.extra_specs
        if error is call.error or not (needs_copy or isinstance(error, Unsafe)):
            raise
        cause, is_bug = printable(str(error)), not isinstance(error, Error)
        LOG.error("Server %s is not built: %s", instance.uuid, cause, exc_info=is_bug)
    # An exception would fail every server of a batch, and leave their allocations behind. So we
    # name a request that does not exist, and nova-compute fails this build as soon as it looks.
    made = call.result
    call.settle([str(uuid.uuid4())])
    if made:
        cyborg.get_client(call.arguments["context"]).delete_arqs_by_uuid(made)
    return call.result


HOOKS = (
    Hook(
        query.SchedulerQueryClient,
        "select_destinations",
        ("spec_obj",),
        _select_destinations,
        repeatable=False,
    ),
    Hook(
        utils,
        "claim_resources",
        ("spec_obj", "instance_uuid", "alloc_req"),
        _claim_resources,
        repeatable=False,
    ),
    Hook(
        manager.ComputeTaskManager,
        "_create_and_bind_arq_for_instance",
        ("context", "instance", "request_spec", "requested_networks"),
        _bind,
        repeatable=False,
    ),
)


def install() -> None:
    """Raise an Error if the options are wrong, or if this Nova is not one that we know."""
    conductor.shared()
    hooks.install(HOOKS)
