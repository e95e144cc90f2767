"""A question to placement for allocation candidates, as Nova puts it."""

from __future__ import annotations

import dataclasses
import re
import urllib.parse
from collections.abc import Collection, Iterable, Mapping

Params = tuple[tuple[str, str], ...]

_GROUP_PARAM = re.compile("(resources|required|member_of|in_tree)(.*)")


@dataclasses.dataclass(frozen=True)
class CandidateQuery:
    params: Params

    @classmethod
    def parse(cls, query_string: str) -> CandidateQuery:
        return cls(tuple(urllib.parse.parse_qsl(query_string, keep_blank_values=True)))

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.params if key == name]

    @property
    def limit(self) -> int | None:
        return next(map(int, self.values("limit")), None)

    def groups(self) -> dict[str, Params]:
        """Return, by suffix, each group's parameters without the suffix."""
        groups: dict[str, Params] = {}
        for key, value in sorted(self.params):
            if found := _GROUP_PARAM.fullmatch(key):
                groups[found[2]] = (*groups.get(found[2], ()), (found[1], value))
        return groups

    def amounts(self, suffix: str) -> dict[str, int]:
        items = ",".join(self.values(f"resources{suffix}")).split(",")
        return {name: int(amount) for name, _, amount in (i.partition(":") for i in items if i)}

    def adding(self, name: str, value: str) -> CandidateQuery:
        return CandidateQuery((*self.params, (name, value)))

    def setting(self, name: str, value: object) -> CandidateQuery:
        """A value of None removes the parameter."""
        others = CandidateQuery(tuple(param for param in self.params if param[0] != name))
        return others if value is None else others.adding(name, str(value))

    def without_groups(self, suffixes: Collection[str]) -> CandidateQuery:
        """Remove the groups, and each same_subtree that names one of them."""

        def is_kept(key: str, value: str) -> bool:
            if key == "same_subtree":
                return not any(suffix in suffixes for suffix in value.split(","))
            found = _GROUP_PARAM.fullmatch(key)
            return not (found and found[2] in suffixes)

        return CandidateQuery(tuple(param for param in self.params if is_kept(*param)))


def meets_required(traits: Collection[str], required: Iterable[str]) -> bool:
    """``required`` has values of the parameter of that name, such as "A,!B" or "in:A,B"."""
    for value in required:
        if value.startswith("in:"):
            is_met = any(t in traits for t in value.removeprefix("in:").split(","))
        else:
            is_met = all((t.lstrip("!") in traits) != (t[0] == "!") for t in value.split(","))
        if not is_met:
            return False
    return True


def format_amounts(amounts: Mapping[str, int]) -> str:
    return ",".join(f"{name}:{amount}" for name, amount in sorted(amounts.items()))
