"""What a request says beside its flavor's keys and its groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.model.identifiers import canonical_name
from accel_sched.model.keys import Keyword, RequestedKey

HINT = "function_name"


class Boot(NamedTuple):
    # These are the values of the scheduler hint. They name the function where the flavor does not.
    function_names: Sequence[str] = ()
    # Failing those, this looks up the name in the guest image's property, unless that is done.
    guests_function: Callable[[], str] | None = None
    # Each port that the request describes has the name of its device profile.
    port_profiles: Mapping[str, str] = {}
    # The conductor has said that it loads functions.
    on_demand: bool = False


def function_keys(names: Sequence[str], suffixes: Sequence[str]) -> list[RequestedKey]:
    """Return the keys that these names stand for in each group. Two names are one too many."""
    distinct = list(dict.fromkeys(filter(None, map(canonical_name, names))))[:2]
    return [
        RequestedKey(Keyword.FUNCTION_NAME, name, True, suffix, f"the server's {HINT}", name)
        for suffix in suffixes
        for name in distinct
    ]
