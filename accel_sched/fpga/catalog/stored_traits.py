"""The function traits and marks that placement has stored. Asking it for any other is an error."""

from __future__ import annotations

import time
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from accel_sched.errors import ServiceError
from accel_sched.fpga import marks
from accel_sched.fpga.catalog import cache
from accel_sched.fpga.catalog.cache import Health
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.request import FunctionRequest
from accel_sched.fpga.vocabulary import Vocabulary

_ALL = "all"


class _Index(NamedTuple):
    # By function id, each spelling with the function as it names it.
    functions: dict[str, list[tuple[Ident, str]]]
    marks: set[Mark]


class StoredTraits:
    def __init__(
        self, placement: RegionPlacement, vocabulary: Vocabulary, interval: float, wait: float
    ) -> None:
        def fetch(_: str) -> _Index:
            traits = placement.custom_traits()
            index = _Index({}, set(marks.marks_in(traits)))
            for trait in traits:
                if function := vocabulary.meaning(trait).function:
                    index.functions.setdefault(function.id, []).append((function, trait))
            return index

        self._placement = placement
        self._wait = wait
        self._cache = cache.Cache(fetch, Health("placement's traits"), interval)

    def of_warm_regions(self, function: FunctionRequest) -> list[str]:
        """A region that is still loading has only the mark."""
        own = {Mark(function=ident.id) for ident in function.functions}
        own = {Mark(image=function.image)} if function.image else own
        is_known = (
            own <= self._index().marks if function.image else self._spellings(function.functions)
        )
        if own and not is_known:
            self._look_up((function.image, function.functions))
        return self._spellings(function.functions) + sorted(
            m.trait for m in own & self._index().marks
        )

    def some_region_holds(self, functions: frozenset[Ident]) -> bool:
        """Asks placement, so it is only for a request that would otherwise be refused."""
        if not self._spellings(functions):
            self._look_up(functions)
        try:
            traits = self._spellings(functions)
            return bool(traits) and self._placement.some_provider_has(traits)
        except ServiceError:
            return True  # What is unknown is allowed.

    def note(self, written: Iterable[Mark]) -> None:
        self._index().marks.update(written)

    def refresh(self) -> None:
        self._cache.refresh()

    def _look_up(self, question: Hashable) -> None:
        self._cache.look_up(_ALL, question, time.monotonic() + self._wait)

    def _index(self) -> _Index:
        return self._cache.peek(_ALL) or _Index({}, set())

    def _spellings(self, functions: frozenset[Ident]) -> list[str]:
        index = self._index().functions
        return sorted(
            trait
            for function in functions
            for stored, trait in index.get(function.id, ())
            if stored.matches(function)
        )
