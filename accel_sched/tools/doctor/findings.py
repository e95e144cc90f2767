"""What a check has to say."""

import functools
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    status: Literal["ok", "warning", "error"]
    detail: str


ok = functools.partial(Finding, "ok")
# The plugin works, but not as well as it could.
warning = functools.partial(Finding, "warning")
# The scheduler would not start, the plugin would be defeated, or a service does not answer.
error = functools.partial(Finding, "error")
