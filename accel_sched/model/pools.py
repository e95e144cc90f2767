"""A pool is a host aggregate whose keys say who may have the accelerators on its hosts."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from accel_sched.model.identifiers import PROJECT_ID

PREFIX = "accel_sched:"
LIMIT, GUARANTEE, WHOLE_HOSTS = "limit", "guarantee", "whole_hosts"
# As in Nova's quotas, this lifts a limit.
UNLIMITED = -1

_KEY = re.compile(rf"{PREFIX}(?:({LIMIT}|{GUARANTEE}):(.*)|({LIMIT}|{WHOLE_HOSTS}))")
_MEANT_FOR_US = re.compile(r"\s*accel[-_. ]?sched", re.IGNORECASE)
_NUMBER = re.compile("[0-9]{1,9}")
NO_SUCH_KEY = (
    f"it is none of {PREFIX}{LIMIT}, {PREFIX}{LIMIT}:ID, {PREFIX}{GUARANTEE}:ID and "
    f"{PREFIX}{WHOLE_HOSTS}"
)


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    name: str
    uuid: str
    # These are the names under which aggregates list the hosts.
    hosts: frozenset[str]
    # These two are by the project's id. The limit of every other project is under the empty id.
    limits: Mapping[str, int] = dataclasses.field(default_factory=dict)
    guarantees: Mapping[str, int] = dataclasses.field(default_factory=dict)
    whole_hosts: int = 0

    def limit_of(self, project: str | None) -> int | None:
        limit = self.limits.get(project or "", self.limits.get("", UNLIMITED))
        return None if limit == UNLIMITED else limit


class BadKey(NamedTuple):
    aggregate: str
    key: str
    value: str
    cause: str

    def __str__(self) -> str:
        said = f"{self.key}={self.value!r} of aggregate {self.aggregate}"
        return f"The key {said} is ignored, because {self.cause}."


def read_pool(aggregate: Any) -> tuple[Pool | None, list[BadKey]]:
    """Return the pool that the aggregate's good keys make, if it has any, and its bad keys."""
    numbers: dict[str, dict[str, int]] = {LIMIT: {}, GUARANTEE: {}, WHOLE_HOSTS: {}}
    bad_keys = []
    for key, value in aggregate.metadata.items():
        if _MEANT_FOR_US.match(key):
            try:
                kind, project, number = _parse(key.strip(), (value or "").strip())
                numbers[kind][project] = number
            except ValueError as error:
                bad_keys.append(BadKey(aggregate.name, key, value or "", str(error)))
    if not any(numbers.values()):
        return None, bad_keys
    hosts, whole_hosts = frozenset(aggregate.hosts or ()), numbers[WHOLE_HOSTS].get("", 0)
    keys = numbers[LIMIT], numbers[GUARANTEE], whole_hosts
    return Pool(aggregate.name, aggregate.uuid, hosts, *keys), bad_keys


def _parse(key: str, value: str) -> tuple[str, str, int]:
    if not (found := _KEY.fullmatch(key)):
        raise ValueError(NO_SUCH_KEY)
    kind, project = found[1] or found[3], (found[2] or "").strip().lower()
    if found[1] and not PROJECT_ID.fullmatch(project):
        raise ValueError(f"it needs a project's id, and {found[2]!r} is none")
    if not (_NUMBER.fullmatch(value) or (kind == LIMIT and value == str(UNLIMITED))):
        raise ValueError("its value is not a whole number from 0 to 999999999")
    return kind, project, int(value)
