"""Which hosts are alike to a request. Most of a fleet's are, and such hosts are judged once."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from accel_sched.fleet.candidates import amounts_in
from accel_sched.schedule.folding import Offer

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState


def of_host(state: RequestState, uuid: str) -> Hashable:
    """Return a value that is equal for hosts that are alike and have offers that are alike."""
    fleet, offers = state.fleet, state.offers[uuid]
    if not all(map(_follows_from_host, offers)):
        return uuid
    # A provider of another tree keeps its uuid.
    positions = {provider: index for index, provider in enumerate(fleet.tree(uuid))}
    offered = [
        frozenset([positions.get(provider, provider) for provider in providers])
        for offer in offers
        for providers in offer.providers
    ]
    host = fleet.hosts[uuid]
    layout = [positions.get(one.provider) for one in host.devices]
    # A pool's class may be no device, as with device memory or a licence.
    layout += [fleet.free(uuid, name) for name in state.folded_classes]
    for name in state.folded_classes - fleet.accelerator_classes - fleet.companion_classes:
        layout += [fleet.free(provider, name) for provider in positions]
    if state.is_pinned:  # On a host that reports PCPU, only the pinned offers count.
        layout += [offer.fold.is_pinned for offer in offers]
    for allowed in filter(None, state.can_take.values()):
        layout += [provider in allowed for provider in positions]
    if state.has_changed or state.server_group.policy or len(state.servers) > 1:
        # The room on its disk may matter.
        bases = (base for offer in offers for base in offer.bases)
        layout += [fleet.free(*amount[:2]) for base in bases for amount in amounts_in(base)]
    return host.likeness, len(offers), *offered, *layout


def of_facts(state: RequestState, uuid: str) -> Hashable:
    """Return what the rules can see of Nova's facts about the host."""
    multipliers, members = state.multipliers, 0
    if facts := state.loaded.get(uuid):
        multipliers, members = facts.multipliers, facts.group_members
    return multipliers, members, state.location(uuid), bool(facts and state.pci_requests)


def _follows_from_host(offer: Offer) -> bool:
    """Say whether the host and the offer's providers tell all about its candidates."""
    if offer.providers:
        return not offer.fold.unfolded
    return len(offer.bases) == 1 and len(offer.bases[0]["allocations"]) == 1
