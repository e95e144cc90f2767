"""A pool is a host aggregate whose keys say who may have the accelerators on its hosts."""

from __future__ import annotations

import dataclasses
import enum
import functools
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from accel_sched.model.identifiers import PROJECT_ID, canonical_id

PREFIX = "accel_sched:"
LIMIT, GUARANTEE, WHOLE_HOSTS = "limit", "guarantee", "whole_hosts"
# As in Nova's quotas, this lifts a limit.
UNLIMITED = -1

_KEY = re.compile(rf"{PREFIX}(?:({LIMIT}|{GUARANTEE}):(.*)|({LIMIT}|{WHOLE_HOSTS}))")
_MEANT_FOR_US = re.compile(r"\s*accel[-_. ]?sched", re.IGNORECASE)
_NUMBER = re.compile("[0-9]{1,9}")


class Fault(enum.Enum):
    """Why a key is ignored."""

    NO_SUCH_KEY = (
        f"it is none of {PREFIX}{LIMIT}, {PREFIX}{LIMIT}:ID, {PREFIX}{GUARANTEE}:ID and "
        f"{PREFIX}{WHOLE_HOSTS}"
    )
    NO_PROJECT = "it needs a project's id, and {project!r} is none"
    NO_NUMBER = "its value is not a whole number from 0 to 999999999"
    REPEATED = "another key sets the same, in another spelling"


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

    def id_of(self, project: str | None) -> str:
        """Return a project's id as the keys spell it, which may be with or without dashes."""
        return self._spellings.get(canonical_id(project or ""), project or "")

    def limit_of(self, project: str | None) -> int | None:
        limit = self.limits.get(self.id_of(project), self.limits.get("", UNLIMITED))
        return None if limit == UNLIMITED else limit

    @functools.cached_property
    def _spellings(self) -> Mapping[str, str]:
        return {canonical_id(project): project for project in (*self.limits, *self.guarantees)}


class BadKey(NamedTuple):
    aggregate: str
    key: str
    value: str
    fault: Fault

    @property
    def cause(self) -> str:
        return self.fault.value.format(project=self.key.split(":", 2)[-1].strip())

    def __str__(self) -> str:
        said = f"{self.key}={self.value!r} of aggregate {self.aggregate}"
        return f"The key {said} is ignored, because {self.cause}."


def read_pool(aggregate: Any) -> tuple[Pool | None, list[BadKey]]:
    """Return the pool that the aggregate's good keys make, if it has any, and its bad keys."""
    numbers: dict[str, dict[str, int]] = {LIMIT: {}, GUARANTEE: {}, WHOLE_HOSTS: {}}
    spellings: dict[str, str] = {}
    bad_keys = []
    # Of two keys that set the same, every worker must take the same one.
    for key in sorted(filter(_MEANT_FOR_US.match, aggregate.metadata)):
        value = aggregate.metadata[key] or ""
        if isinstance(parsed := _parse(key.strip(), value.strip()), Fault):
            bad_keys.append(BadKey(aggregate.name, key, value, parsed))
            continue
        kind, typed, number = parsed
        project = spellings.setdefault(canonical_id(typed), typed)
        if project in numbers[kind]:
            bad_keys.append(BadKey(aggregate.name, key, value, Fault.REPEATED))
        else:
            numbers[kind][project] = number
    if not any(numbers.values()):
        return None, bad_keys
    hosts, whole_hosts = frozenset(aggregate.hosts or ()), numbers[WHOLE_HOSTS].get("", 0)
    keys = numbers[LIMIT], numbers[GUARANTEE], whole_hosts
    return Pool(aggregate.name, aggregate.uuid, hosts, *keys), bad_keys


def _parse(key: str, value: str) -> tuple[str, str, int] | Fault:
    """Return the key's kind, the project that it names if any, and its number."""
    if not (found := _KEY.fullmatch(key)):
        return Fault.NO_SUCH_KEY
    kind, project = found[1] or found[3], (found[2] or "").strip().lower()
    if found[1] and not PROJECT_ID.fullmatch(project):
        return Fault.NO_PROJECT
    if not (_NUMBER.fullmatch(value) or (kind == LIMIT and value == str(UNLIMITED))):
        return Fault.NO_NUMBER
    return kind, project, int(value)
