"""A host goes last if nova-compute seems unable to build the server there.

Our picture of a build is close to Nova's but not exact, so Nova's filters have the last word.
Only devices that those would pass, and nova-compute then attach in part, are refused here.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.request.fit import Obstacle, Severity
from accel_sched.request.pci import Outlook
from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

_REFUSALS = {
    Outlook.SHORT: Obstacle(
        Severity.UNSAFE, "numa", "Nova would leave out the virtual functions on other NUMA nodes"
    ),
    Outlook.MISMATCHED: Obstacle(
        Severity.UNSAFE, "alias", "Nova would leave out the devices that do not match the alias"
    ),
}


class Buildable(Rule):
    lead = 1.0
    absolute = True

    def applies(self, state: RequestState) -> bool:
        return bool(state.pci_requests) and not state.is_plain

    def refuses(self, state: RequestState, option: Option) -> Obstacle | None:
        return _REFUSALS.get(option.build.outlook)

    def score(self, state: RequestState, option: Option) -> Score:
        outlook = option.build.outlook
        reason = "its free PCI devices and NUMA nodes do not seem to hold the server"
        return Score(outlook, reason if outlook is Outlook.NO_ROOM else "")
