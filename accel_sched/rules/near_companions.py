"""A server's NICs and disks are in the link groups of its accelerators where they can be."""

from __future__ import annotations

from typing import TYPE_CHECKING

from accel_sched.rules.base import PACKING, Option, Rule, Score

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


class NearCompanions(Rule):
    weigher = PACKING

    def applies(self, state: RequestState) -> bool:
        return bool(state.groups) and state.asks_for_companions

    def score(self, state: RequestState, option: Option) -> Score:
        links = {link for share in option.shares for link in share.device.links}
        apart = sum(links.isdisjoint(device.links) for device in option.companions)
        is_known = links and any(device.links for device in option.host.companions)
        if apart and is_known:
            return Score(apart, "some of its other devices share no link with its accelerators")
        return Score(apart)
