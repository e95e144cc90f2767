"""What the engine is told about a request, and what it may ask of its surroundings."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable
from typing import Protocol

from accel_sched.engine.history import History
from accel_sched.engine.hosts import Host
from accel_sched.engine.placement import Placement
from accel_sched.engine.ranking import Size
from accel_sched.model.identifiers import Ident
from accel_sched.model.request import AcceleratorRequest, FunctionRequest
from accel_sched.model.vocabulary import Vocabulary
from accel_sched.policy.multipliers import Multipliers


class Weighed(Protocol):
    """Nova's WeighedObject. Once all weighers have run, it has the host's whole weight."""

    obj: Host
    weight: float


class TraitIndex(Protocol):
    def of_warm_regions(self, function: FunctionRequest) -> list[str]:
        """Those that placement has stored, of which a warm region has one."""

    def some_region_holds(self, functions: frozenset[Ident]) -> bool: ...


@dataclasses.dataclass(frozen=True)
class Settings:
    # Whether AcceleratorFilter is on.
    refuses: bool
    mark_regions: bool
    warm_first: bool
    fold_groups: bool
    # Nova's max_attempts: a host, and its alternates.
    hosts_needed: int


@dataclasses.dataclass(frozen=True)
class Context:
    servers: list[str]
    size: Size
    is_move: bool
    # Neither a move, nor tied to where other servers are.
    is_free_to_go_anywhere: bool
    has_device_profile: bool
    settings: Settings
    vocabulary: Vocabulary
    history: History
    placement: Placement
    traits: TraitIndex
    # Its argument says whether to read the device profile afresh.
    resolve: Callable[[bool], AcceleratorRequest]
    multipliers: Callable[[Host], Multipliers]
    # Which of these hosts the tenant's soft policy likes best; None if there is no such policy.
    favoured: Callable[[list[Host]], list[bool] | None]
    load_hosts: Callable[[Collection[str]], list[Host]]
    # Logs a message, unless that was done lately for the same condition.
    warn: Callable[[Hashable, str], None]
