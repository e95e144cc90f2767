"""What ``check`` can find in a flavor."""

from typing import NamedTuple

from accel_sched.model.keys import Problem

ERROR = "error"
WARNING = "warning"


class Finding(NamedTuple):
    level: str
    problem: Problem
