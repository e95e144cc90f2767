"""A host goes last if nova-compute seems unable to build the server there.

Our picture of a build is close to Nova's but not exact, so Nova's filters have the last word.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.request.fit import Obstacle, Severity
from accel_sched.request.pci import Outlook
from accel_sched.rules.base import Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class Buildable(Rule):
    lead = 1.0
    absolute = True

    def applies(self, state: RequestState) -> bool:
        return bool(state.pci_requests) and not state.is_plain

    def refuses(self, state: RequestState, option: Option) -> Obstacle | None:
        if option.build.outlook is not Outlook.SHORT:
            return None
        reason = "Nova would leave out the virtual functions on other NUMA nodes"
        return Obstacle(Severity.UNSAFE, "numa", reason)

    def score(self, state: RequestState, option: Option) -> Score:
        outlook = option.build.outlook
        reason = "its free PCI devices and NUMA nodes do not seem to hold the server"
        return Score(outlook, reason if outlook is Outlook.NO_ROOM else "")
