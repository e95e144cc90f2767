"""A host, as far as the engine knows it."""

from __future__ import annotations

import dataclasses
from typing import Protocol

from accel_sched.model.providers import Candidate


class Host(Protocol):
    """The part of Nova's HostState that we use. Nova makes them anew for each request."""

    uuid: str
    # Its name.
    host: str
    failed_builds: int
    # Nova claims the first. Filters replace or shorten the list.
    allocation_candidates: list[Candidate]


@dataclasses.dataclass(eq=False)
class PlainHost:
    """For where Nova has no HostState, or its own must not be touched."""

    uuid: str
    host: str
    allocation_candidates: list[Candidate]
    failed_builds: int = 0
