"""The function traits that placement has stored. Asking it for any other is an error."""

from collections.abc import Callable, Iterable

from accel_sched.catalog import cache
from accel_sched.model.identifiers import Ident
from accel_sched.model.vocabulary import Vocabulary

# The first microversion with any-of traits. Its candidates are the same as 1.36's.
ANY_TRAITS_VERSION = "1.39"

_ALL = "all"
_Index = dict[str, list[tuple[Ident, str]]]


class StoredTraits:
    def __init__(
        self, list_traits: Callable[[], Iterable[str]], vocabulary: Vocabulary, interval: float
    ) -> None:
        def fetch(_: str) -> _Index:
            index: _Index = {}
            for trait in list_traits():
                if function := vocabulary.meaning(trait).function:
                    index.setdefault(function.id, []).append((function, trait))
            return index

        self._cache = cache.Cache(fetch, cache.Health("placement's traits"), interval)

    def spellings(self, functions: frozenset[Ident], deadline: float) -> list[str]:
        if not self._known(functions):
            self._cache.look_up(_ALL, functions, deadline)
        return self._known(functions)

    def refresh(self) -> None:
        self._cache.refresh()

    def _known(self, functions: frozenset[Ident]) -> list[str]:
        index = self._cache.peek(_ALL) or {}
        return sorted(
            trait
            for function in functions
            for stored, trait in index.get(function.id, ())
            if stored.matches(function)
        )
