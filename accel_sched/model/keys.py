"""The keys of a flavor or a device profile that are ours, and what can be wrong with them."""

from __future__ import annotations

import dataclasses
import enum
from typing import Any

LINK, CARD = "link", "card"
# The code of a Problem with a name that the catalog does not have.
UNKNOWN_NAME = "unknown-name"


class Keyword(str, enum.Enum):
    # Longest first where one begins another: the key parser tries them in order.
    FUNCTION_NAME = "function_name"
    FUNCTION = "function"
    BITSTREAM = "bitstream"
    DEVICE_MEMORY = "device_memory"


@dataclasses.dataclass(frozen=True)
class Problem:
    """A mistake in one key. ``code`` is stable, for scripts."""

    code: str
    key: str
    value: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.key!r}={self.value!r}: {self.cause}; {self.fix}"


@dataclasses.dataclass(frozen=True)
class Together:
    """A server's accelerators are to share one ``unit``: a link group or a card.

    Any other unit is a topology key, and is for the servers of a batch or of a server group.
    """

    unit: str
    required: bool
    key: str
    value: str

    @property
    def is_about_devices(self) -> bool:
        return self.unit in (LINK, CARD)


@dataclasses.dataclass(frozen=True)
class RequestedKey:
    """One key. Its subject is a function, a name, an image id or MiB, as the keyword says."""

    keyword: Keyword
    subject: Any
    required: bool
    suffix: str
    key: str
    value: str
    from_profile: bool = False

    def problem(self, code: str, cause: str, fix: str) -> Problem:
        return Problem(code, self.key, self.value, cause, fix)


@dataclasses.dataclass(frozen=True)
class Parsed:
    """The keys of a flavor or of a device profile, before they are matched to request groups."""

    requested_keys: list[RequestedKey]
    problems: list[Problem]
    together: list[Together] = dataclasses.field(default_factory=list)
