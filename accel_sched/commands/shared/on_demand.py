"""Whether the given configuration makes nova-conductor load functions on demand."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.fpga.fit import CONDUCTOR_LINE

if TYPE_CHECKING:
    from oslo_config import cfg

DRIVER = "accel_sched"

ASSUMED_OFF = (
    "No configuration is named, so this assumes that nothing loads on demand. "
    "If nova-conductor does, give its --config-file."
)

_LIKE_DRIVER = re.compile("accel.?sched", re.IGNORECASE)
_ADD_LINE = f"give nova-conductor the line {CONDUCTOR_LINE}"


class Gap(NamedTuple):
    cause: str
    fix: str


class Setup(NamedTuple):
    # Without a configuration nothing is known, and a command must not count on a load.
    is_known: bool
    # Each of these keeps the conductor from loading.
    gaps: tuple[Gap, ...]
    has_line: bool = False
    # These values of the option were meant to name our driver, and name no driver at all.
    garbled: tuple[str, ...] = ()

    @property
    def is_on(self) -> bool:
        return not self.gaps

    @property
    def cause(self) -> str:
        return ", and ".join(gap.cause for gap in self.gaps)

    @property
    def fix(self) -> str:
        return ", and ".join(gap.fix for gap in self.gaps)


def read(files: Sequence[str], drivers: Sequence[str], options: cfg.ConfigOpts.GroupAttr) -> Setup:
    """These files name the notification ``drivers``, and ``options`` is their ``[accel_sched]``."""
    if not files:
        fix = f"{_ADD_LINE} (if it has the line, give this command its --config-file)"
        return Setup(False, (Gap("no configuration is named", fix),))
    garbled = tuple(name for name in drivers if name != DRIVER and _LIKE_DRIVER.search(name))
    gaps = []
    if DRIVER not in drivers and garbled:
        cause = f"driver = {garbled[0]} is read as one name, which no driver has"
        gaps.append(Gap(cause, f"{_ADD_LINE}, with each other driver on a line of its own"))
    elif DRIVER not in drivers:
        gaps.append(Gap(f"these files do not name the notification driver {DRIVER}", _ADD_LINE))
    if not options.mark_regions:
        gaps.append(Gap("mark_regions is off", "set [accel_sched] mark_regions = true"))
    if options.shadow:
        gaps.append(Gap("shadow is on", "set [accel_sched] shadow = false"))
    return Setup(True, tuple(gaps), DRIVER in drivers, garbled)
