"""What a command has found, in a flavor, a scheduler's configuration or the fleet."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched.model.keys import Problem

OK = "ok"
# It works, but not as well as it could.
WARNING = "warning"
# It does not work. The command exits with status 1.
ERROR = "error"


class Finding(NamedTuple):
    level: str
    cause: str
    fix: str = ""
    # Stable, for scripts.
    code: str = ""
    # What it is about, such as a flavor's key or a provider, and the key's value.
    subject: str = ""
    value: str = ""

    @classmethod
    def of(cls, level: str, problem: Problem) -> Finding:
        return cls(level, problem.cause, problem.fix, problem.code, problem.key, problem.value)
