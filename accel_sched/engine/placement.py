"""What the engine asks of placement, beyond Nova's own query and claim."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from accel_sched.model.marks import Mark
from accel_sched.model.providers import Allocations, Reply
from accel_sched.model.query import CandidateQuery


class Placement(Protocol):
    """Each call raises ServiceError if it gets no usable answer."""

    def find(self, query: CandidateQuery) -> Reply: ...

    def allocations(self, consumer: str) -> Allocations: ...

    def reduce_allocations(
        self, consumer: str, reduce: Callable[[Allocations], Allocations]
    ) -> None:
        """Leave the consumer with what ``reduce`` makes of all that it holds."""

    def usages(self, uuid: str) -> Mapping[str, int]: ...

    def traits_of(self, uuid: str) -> tuple[int, frozenset[str]]:
        """The provider's generation, and its traits."""

    def set_marks(
        self, uuid: str, generation: int, traits: Collection[str], marks: Collection[Mark]
    ) -> bool:
        """Replace the marks among these traits. False if the generation is out of date."""
