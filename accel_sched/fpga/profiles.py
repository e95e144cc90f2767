"""The ``accel:`` keys of a Cyborg device profile, which Nova drops."""

from collections.abc import Iterable

from accel_sched import amounts
from accel_sched.errors import BadInput
from accel_sched.fpga.identifiers import Ident
from accel_sched.model.groups import Group, Profile
from accel_sched.model.identifiers import canonical_id, canonical_name, image_id
from accel_sched.model.keys import Keyword, Parsed, Problem, RequestedKey

BITSTREAM_ID = "accel:bitstream_id"
FUNCTION_ID = "accel:function_id"
FUNCTION_NAME = "accel:function_name"
VIDEO_RAM = "accel:video_ram"


def parse(profile: Profile, groups: Iterable[Group]) -> Parsed:
    parsed = Parsed([], [])
    for group in groups:
        if group.profile_index is None or group.profile_index >= len(profile):
            continue
        keys = profile[group.profile_index]
        found: list[tuple[Keyword, Ident | str | int, str]] = []
        if text := keys.get(BITSTREAM_ID):
            found.append((Keyword.BITSTREAM, image_id(text) or text, BITSTREAM_ID))
        if text := keys.get(FUNCTION_ID):
            found.append((Keyword.FUNCTION, Ident(canonical_id(text)), FUNCTION_ID))
        # Cyborg ignores a name, so it gives way to an id and is only preferred.
        if not found and (text := keys.get(FUNCTION_NAME)):
            found.append((Keyword.FUNCTION_NAME, canonical_name(text), FUNCTION_NAME))
        if text := keys.get(VIDEO_RAM):
            try:
                found.append((Keyword.DEVICE_MEMORY, amounts.parse_mebibytes(text), VIDEO_RAM))
            except BadInput as error:
                fix = "write it like 16GB in the device profile"
                parsed.problems.append(Problem("bad-amount", VIDEO_RAM, text, str(error), fix))
        parsed.requested_keys.extend(
            RequestedKey(keyword, subject, key != FUNCTION_NAME, group.suffix, key, keys[key], True)
            for keyword, subject, key in found
        )
    return parsed
