"""Keys that Nova's validators refuse."""

from __future__ import annotations

import importlib.util
import re
import warnings
from collections.abc import Collection

import os_resource_classes
import os_traits

from accel_sched.request import extra_specs
from accel_sched.request.groups import DEVICE_PROFILE_KEY, NOVA_KEY
from accel_sched.request.keys import Problem
from accel_sched.text import nearest
from accel_sched.tools.query import GROUP_POLICY

_CUSTOM = re.compile("CUSTOM_[A-Z0-9_]+")


def unknown_name(key: str, value: str) -> Problem | None:
    """A resource class or a trait that is neither standard nor custom."""
    found = NOVA_KEY.fullmatch(key)
    if not found or _CUSTOM.fullmatch(found[3]):
        return None
    name, is_trait = found[3], found[1] == "trait"
    standard = os_traits.get_traits() if is_trait else os_resource_classes.STANDARDS
    if name in standard:
        return None
    kind = "trait" if is_trait else "resource class"
    cause = f"{name} is neither a standard {kind} nor a custom one, so Nova's API refuses it"
    custom = f"CUSTOM_{name.removeprefix('CUSTOM_') or 'NAME'}"
    choices = [*nearest(name, standard, 2), custom]
    fix = "write " + " or ".join(f"{key.removesuffix(name)}{choice}={value}" for choice in choices)
    return Problem("bad-key", key, value, cause, fix)


class Validators:
    """For the keys that we do not read ourselves, such as ``hw:``. They need Nova installed."""

    def __init__(self) -> None:
        # Whether some key went unchecked for lack of Nova.
        self.missed = False

    def refusal(self, key: str, value: str, suffixes: Collection[str]) -> Problem | None:
        is_ours = extra_specs.split_key(key, suffixes) is not None
        if is_ours or NOVA_KEY.fullmatch(key) or key in (GROUP_POLICY, DEVICE_PROFILE_KEY):
            return None
        if key.startswith("accel:"):
            cause = f"Nova's API refuses every accel: key but {DEVICE_PROFILE_KEY}"
            return Problem("bad-key", key, value, cause, "move it to the device profile")
        if importlib.util.find_spec("nova") is None:
            self.missed = True
            return None
        # It takes seconds to load, so only now.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from accel_sched.nova import extra_spec_verdicts
        return extra_spec_verdicts.refusal(key, value)
