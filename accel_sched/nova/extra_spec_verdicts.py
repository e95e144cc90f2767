"""What Nova's API would say to a flavor's key, from microversion 2.86."""

from __future__ import annotations

import re

from nova import exception
from nova.api.validation.extra_specs import validators

from accel_sched.request.keys import Problem
from accel_sched.text import nearest


def refusal(key: str, value: str) -> Problem | None:
    try:
        validators.validate(key, value)
    except exception.ValidationError as error:
        reason = str(error).removeprefix("Validation failed; ").rstrip(".")
    else:
        return None
    if any(re.fullmatch(known.name_regex, key) for known in validators.VALIDATORS.values()):
        cause = f"Nova's API refuses the value: {reason}"
        return Problem("bad-value", key, value, cause, "correct the value, or remove the key")
    close = nearest(key, validators.VALIDATORS, 1)
    fix = "remove the key" + "".join(f"; the nearest that Nova knows is {name}" for name in close)
    return Problem("bad-key", key, value, "Nova's API knows no such key in this namespace", fix)
