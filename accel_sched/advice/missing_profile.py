"""Functions that nothing would load, and the device profile that would."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence

from accel_sched.advice.binding import images_of
from accel_sched.advice.findings import WARNING, Finding
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.model.intent import Intent, Loading, Want
from accel_sched.model.profiles import BITSTREAM_ID, VIDEO_RAM
from accel_sched.model.wishes import Keyword, Wish


def findings(
    flavor_name: str, groups: Sequence[Group], wishes: Sequence[Wish], intent: Intent
) -> Iterator[Finding]:
    """One for the flavor, since a flavor has one profile."""
    unloaded = [
        want
        for want in intent.wants
        if want.function and want.function.loading is Loading.UNSAID and not want.cyborg_programs
    ]
    if not unloaded:
        return
    wants = {want.suffix: want for want in intent.wants}
    suffixes = {want.suffix for want in unloaded}
    profile = [
        _profile_group(group, wants.get(group.suffix), wishes, intent)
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
    wish = _function_wishes(unloaded[0].suffix, wishes)[0]
    yield Finding(WARNING, wish.problem("no-profile", cause, fix))


def _profile_group(
    group: Group, want: Want | None, wishes: Sequence[Wish], intent: Intent
) -> dict[str, str]:
    # The unsuffixed group may also hold the server's own CPUs and memory.
    classes = want.classes if want and not group.suffix else group.resources
    keys = {f"resources:{name}": str(group.resources[name]) for name in sorted(classes)}
    traits = dict.fromkeys(group.required_traits, "required")
    traits |= dict.fromkeys(group.forbidden_traits, "forbidden")
    # Cyborg accepts only custom traits.
    keys |= {f"trait:{t}": traits[t] for t in sorted(traits) if t.startswith("CUSTOM_")}
    if want and want.function and want.function.loading is not Loading.PREPROGRAMMED:
        own = _function_wishes(group.suffix, wishes)
        images = [str(wish.subject) for wish in own if wish.keyword is Keyword.BITSTREAM]
        images = images[:1] or images_of(want.function.functions, intent.library)
        keys[BITSTREAM_ID] = images[0] if len(images) == 1 else "IMAGE_ID"
    if amounts := [memory.mebibytes for memory in (want.memory if want else ()) if memory.required]:
        keys[VIDEO_RAM] = f"{max(amounts)}MB"
    return keys


def _function_wishes(suffix: str, wishes: Sequence[Wish]) -> list[Wish]:
    functions = [wish for wish in wishes if wish.keyword is not Keyword.DEVICE_MEMORY]
    return [w for w in functions if w.suffix == suffix] or [w for w in functions if not w.suffix]
