"""What we wrap in Nova's conductor, so that a flavor that names a function gets it.

Cyborg loads only what a device profile names, and the conductor picks the profile. We rely on four
things that no signature shows. tests/nova/ tests three, and e2e/ the last.

* A boot, a reschedule, an evacuation and an unshelve all bind through one method.
* That method takes the profile's name from the flavor of the instance that it is given.
* None of them does anything more for a server once it has sent it to nova-compute.
* nova-compute fails a build, and tidies up after it, if its accelerator requests do not exist.
"""

from __future__ import annotations

import functools
import uuid
from typing import Any

from nova.accelerator import cyborg
from nova.compute import rpcapi
from nova.conductor import manager
from nova.scheduler import utils
from nova.scheduler.client import query
from oslo_log import log

from accel_sched.errors import Error
from accel_sched.fpga.alternates import SEAL
from accel_sched.fpga.binding import Unsafe
from accel_sched.fpga.boot import Boot
from accel_sched.model.groups import DEVICE_PROFILE_KEY
from accel_sched.nova import conductor, guest_image, hooks, late_starts, request_spec
from accel_sched.nova.guard import Call
from accel_sched.nova.hooks import Hook
from accel_sched.nova.load_watch import LoadWatch
from accel_sched.text import printable

LOG = log.getLogger(__name__)


def _select_destinations(call: Call) -> Any:
    """Tell the scheduler that cold regions will be loaded, and what the guest image asks for."""
    spec, servers = call.arguments["spec_obj"], call.arguments["instance_uuids"]
    if not conductor.shared().serves(request_spec.groups(spec)):
        return call.proceed()
    return call.proceed(spec_obj=request_spec.from_loading_conductor(spec, servers))


def _claim_resources(call: Call) -> Any:
    """Take the seal off an alternate, and check and mark it as the scheduler would."""
    candidate = dict(call.arguments["alloc_req"])
    if SEAL not in candidate:
        return call.proceed()
    server, spec = call.arguments["instance_uuid"], call.arguments["spec_obj"]
    ours = conductor.ServerBinding(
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
        ours = conductor.ServerBinding(instance.uuid, instance.flavor.extra_specs, groups, boot)
        watch = ours.bind(request_spec.mappings(spec), bind_with)
    except Exception as error:
        # The scheduler may have chosen a cold region on our word, which Nova would not load.
        needs_copy = ours.needs_copy if ours else DEVICE_PROFILE_KEY in instance.flavor.extra_specs
        if error is call.error or not (needs_copy or isinstance(error, Unsafe)):
            raise
        return _fail_build(call, error)
    wait = functools.partial(_wait, call, watch, ours.needs_copy)
    if watch.is_needed and (starts := late_starts.current.get()):
        starts.waits[instance.uuid] = wait
        return call.result
    return wait()


def _wait(bind: Call, watch: LoadWatch, needs_copy: bool) -> list[str]:
    """Return the accelerator requests to hand to nova-compute, once the loads are through."""
    try:
        watch.wait()
    except Exception as error:
        if needs_copy or isinstance(error, Unsafe):
            return _fail_build(bind, error)
        # Nova's own bind has named the image, so the server goes ahead as it would without us.
        server, is_bug = bind.arguments["instance"].uuid, not isinstance(error, Error)
        cause = printable(str(error))
        LOG.warning("Server %s starts with its load unchecked: %s", server, cause, exc_info=is_bug)
    return list(bind.result)


def _fail_build(bind: Call, error: Exception) -> list[str]:
    """Return a request that does not exist, so that nova-compute fails the build when it looks.

    An exception would fail every server of a batch, and leave their allocations behind.
    """
    server, is_bug = bind.arguments["instance"].uuid, not isinstance(error, Error)
    LOG.error("Server %s is not built: %s", server, printable(str(error)), exc_info=is_bug)
    made, missing = bind.result, [str(uuid.uuid4())]
    bind.settle(missing)
    if made:
        cyborg.get_client(bind.arguments["context"]).delete_arqs_by_uuid(made)
    return missing


def _build(call: Call) -> Any:
    with late_starts.request():
        return call.proceed()


def _start(call: Call) -> Any:
    """Hold back a server until its loads are through, while Nova goes on to the next."""
    server, starts = call.arguments["instance"].uuid, late_starts.current.get()
    if not (starts and server in starts.waits):
        return call.proceed()
    return starts.start_later(server, lambda requests: call.proceed(accel_uuids=requests))


# These are the conductor's requests that bind, and the casts to nova-compute in which they end.
_BUILDS = "schedule_and_build_instances", "build_instances", "rebuild_instance", "unshelve_instance"
_CASTS = "build_and_run_instance", "rebuild_instance", "unshelve_instance"
HOOKS = (
    Hook(
        query.SchedulerQueryClient,
        "select_destinations",
        ("spec_obj", "instance_uuids"),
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
    *(Hook(manager.ComputeTaskManager, name, (), _build, repeatable=False) for name in _BUILDS),
    *(
        Hook(rpcapi.ComputeAPI, name, ("instance", "accel_uuids"), _start, repeatable=False)
        for name in _CASTS
    ),
)


def install() -> None:
    """Raise an Error if the options are wrong, or if this Nova is not one that we know."""
    conductor.shared()
    hooks.install(HOOKS)
