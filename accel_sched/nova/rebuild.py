"""A rebuild keeps the server's regions, so its new guest image must not name another function."""

from __future__ import annotations

import time
from typing import Any

from accel_sched.fleet import regions
from accel_sched.fleet.identifiers import overlap
from accel_sched.nova import request_spec
from accel_sched.nova.runtime import Runtime
from accel_sched.request.groups import DEVICE_PROFILE_KEY, profile_group


def missing_function(runtime: Runtime, spec: Any) -> str | None:
    """Return a function that only the guest image asks for, and that the server would not have."""
    catalog, specs = runtime.catalog, request_spec.extra_specs(spec)
    boot, name = request_spec.boot(spec), specs.get(DEVICE_PROFILE_KEY)
    if runtime.options.shadow or not (name and boot.guest_image) or boot.function_names:
        return None
    # The spec of a rebuild lacks the groups of its device profile.
    profile = catalog.profile(name, time.monotonic() + runtime.options.catalog_wait) or ()
    groups = [profile_group(index, keys) for index, keys in enumerate(profile)]
    unnamed = {one.suffix for one in catalog.resolve(specs, groups).groups if not one.function}
    request = catalog.resolve(specs, groups, boot)
    asked = [one.function for one in request.groups if one.function and one.suffix in unnamed]
    if not asked:
        return None
    held = [
        regions.from_traits(
            runtime.placement.traits_of(provider)[1], catalog.vocabulary, False, None
        )
        for provider, amounts in runtime.placement.allocations(spec.instance_uuid).items()
        if not catalog.vocabulary.classes.fpgas.isdisjoint(amounts)
    ]
    is_served = any(one.programmable or overlap(asked[0].functions, one.functions) for one in held)
    return None if is_served else asked[0].label
