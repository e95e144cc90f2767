"""Functions that nothing would load, and the device profile that would."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Sequence

from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.model.keys import Keyword, RequestedKey
from accel_sched.model.profiles import BITSTREAM_ID, VIDEO_RAM
from accel_sched.model.request import AcceleratorRequest, GroupRequest, Loading
from accel_sched.tools.check.binding import images_of
from accel_sched.tools.findings import WARNING, Finding


def findings(
    flavor_name: str,
    groups: Sequence[Group],
    requested_keys: Sequence[RequestedKey],
    request: AcceleratorRequest,
) -> Iterator[Finding]:
    """One for the flavor, since a flavor has one profile."""
    unloaded = [
        asked
        for asked in request.groups
        if asked.function
        and asked.function.loading is Loading.BY_SITE
        and not asked.cyborg_programs
    ]
    if not unloaded:
        return
    by_suffix = {asked.suffix: asked for asked in request.groups}
    suffixes = {asked.suffix for asked in unloaded}
    profile = [
        _profile_group(group, by_suffix.get(group.suffix), requested_keys, request)
        for group in groups
        if group.suffix in suffixes or group.profile_index is not None
    ]
    name = re.sub("[^a-zA-Z0-9_-]", "-", flavor_name) + "-profile" if flavor_name else "NAME"
    fix = (
        f"if Cyborg manages the regions, set {DEVICE_PROFILE_KEY}={name} in place of the flavor's "
        f"FPGA groups and their keys, after: openstack accelerator device profile create {name} "
        f"{shlex.quote(json.dumps(profile))}"
    )
    cause = "no device profile names a bitstream, so Cyborg would not program a cold region"
    requested = _function_keys(unloaded[0].suffix, requested_keys)[0]
    yield Finding.of(WARNING, requested.problem("no-profile", cause, fix))


def _profile_group(
    group: Group,
    asked: GroupRequest | None,
    requested_keys: Sequence[RequestedKey],
    request: AcceleratorRequest,
) -> dict[str, str]:
    # The unsuffixed group may also hold the server's own CPUs and memory.
    classes = asked.classes if asked and not group.suffix else group.resources
    keys = {f"resources:{name}": str(group.resources[name]) for name in sorted(classes)}
    traits = dict.fromkeys(group.required_traits, "required")
    traits |= dict.fromkeys(group.forbidden_traits, "forbidden")
    # Cyborg accepts only custom traits.
    keys |= {f"trait:{t}": traits[t] for t in sorted(traits) if t.startswith("CUSTOM_")}
    if asked and asked.function and asked.function.loading is not Loading.PREPROGRAMMED:
        own = _function_keys(group.suffix, requested_keys)
        images = [
            str(requested.subject) for requested in own if requested.keyword is Keyword.BITSTREAM
        ]
        images = images[:1] or images_of(asked.function.functions, request.library)
        keys[BITSTREAM_ID] = images[0] if len(images) == 1 else "IMAGE_ID"
    if amounts := [
        memory.mebibytes for memory in (asked.memory if asked else ()) if memory.required
    ]:
        keys[VIDEO_RAM] = f"{max(amounts)}MB"
    return keys


def _function_keys(suffix: str, requested_keys: Sequence[RequestedKey]) -> list[RequestedKey]:
    functions = [
        requested for requested in requested_keys if requested.keyword is not Keyword.DEVICE_MEMORY
    ]
    return [k for k in functions if k.suffix == suffix] or [k for k in functions if not k.suffix]
