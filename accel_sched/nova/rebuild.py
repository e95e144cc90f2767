"""A rebuild keeps the server's regions, so its new guest image must not name another function."""

from __future__ import annotations

import time
from typing import Any

from accel_sched.fpga import regions
from accel_sched.fpga.boot import Boot
from accel_sched.fpga.identifiers import overlap
from accel_sched.model.groups import DEVICE_PROFILE_KEY, flavor_groups, profile_group
from accel_sched.nova import request_spec
from accel_sched.nova.runtime import Runtime


def missing_function(runtime: Runtime, spec: Any) -> str | None:
    """Return a function that only the guest image asks for, and that the server would not have."""
    if runtime.options.shadow or request_spec.hinted_functions(spec):
        return None
    catalog, specs = runtime.catalog, request_spec.extra_specs(spec)
    groups = flavor_groups(specs)
    # The spec of a rebuild lacks the groups of its device profile.
    if name := specs.get(DEVICE_PROFILE_KEY):
        profile = catalog.profile(name, time.monotonic() + runtime.options.catalog_wait) or ()
        groups += [profile_group(index, keys) for index, keys in enumerate(profile)]
    fpgas = catalog.vocabulary.classes.fpgas
    if all(fpgas.isdisjoint(group.resources) for group in groups):
        return None
    named = {group.suffix for group in catalog.resolve(specs, groups).groups if group.function}
    request = catalog.resolve(specs, groups, Boot((), lambda: request_spec.guests_function(spec)))
    asked = [g.function for g in request.groups if g.function and g.suffix not in named]
    if not asked:
        return None
    held = [
        regions.from_traits(
            runtime.placement.traits_of(provider)[1], catalog.vocabulary, False, None
        )
        for provider, amounts in runtime.placement.allocations(spec.instance_uuid).items()
        if not fpgas.isdisjoint(amounts)
    ]
    function = asked[0]
    is_served = any(r.programmable or overlap(function.functions, r.functions) for r in held)
    return None if is_served else function.label
