"""From a host's offers to its options, and what the rules make of each."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.fleet.candidates import Candidate, amounts_in
from accel_sched.fleet.hosts import Device
from accel_sched.request import pci
from accel_sched.request.accelerators import GroupRequest
from accel_sched.request.fit import Obstacle
from accel_sched.request.pci import Build, PciRequest
from accel_sched.rules.base import FUNCTION, Option, Rule, Share
from accel_sched.schedule.combinations import Combiner, Taken
from accel_sched.schedule.folding import Offer

if TYPE_CHECKING:
    from accel_sched.schedule.state import RequestState

# A host's likely options are shared out among the bases of its offer, at least one for each.
MAX_LIKELY = 64


class Judged(NamedTuple):
    option: Option
    # There is one cost for each of the request's rules, in their order.
    costs: tuple[float, ...]
    refusal: Obstacle | None


def judge(state: RequestState, option: Option) -> Judged:
    costs = tuple([rule.score(state, option).cost for rule in state.rules])
    return Judged(option, costs, _refusal(state, option, state.refusing_rules))


def judge_device(
    state: RequestState, host: str, group: GroupRequest, device: Device
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Judge one device by itself. Return how it suits the group, a refusal first, and the rest."""
    share = _share(state, group, device, dict(group.amounts).get(device.resource_class, 1))
    option = Option(state.fleet.hosts[host], (share,), (), {"allocations": {}, "mappings": {}})
    suitability: list[float] = [_refuses_devices(state, option)]
    other_costs: list[float] = []
    for rule in state.rules:
        if not rule.judges_host:
            costs = suitability if rule.weigher == FUNCTION else other_costs
            costs.append(rule.score(state, option).cost)
    return tuple(suitability), tuple(other_costs)


def option_of(state: RequestState, host: str, candidate: Candidate) -> Option:
    fleet = state.fleet
    shares = [
        _share(state, group, device, amount)
        for group in state.groups
        for provider in candidate["mappings"].get(group.suffix, ())
        for name, amount in group.amounts
        if _takes(candidate, provider, name) and (device := fleet.device(provider, name))
    ]
    companions = []
    if state.asks_for_companions:
        companions = [
            device
            for providers in candidate["mappings"].values()
            for device in fleet.hosts[host].companions
            if device.provider in providers and _takes(candidate, *device.key)
        ]
    build = _foresee(state, host, candidate)
    waiting = [group for group in state.groups if group.tracked] if build.picked else []
    for request, device in build.picked:
        group = next((group for group in waiting if group.tracked == request), None)
        if group and device.resource_class in fleet.accelerator_classes:
            waiting.remove(group)
            shares.append(Share(group, device, 1))
        else:
            companions.append(device)
    return Option(fleet.hosts[host], tuple(shares), tuple(companions), candidate, build)


def likely_candidates(state: RequestState, host: str) -> Iterator[Candidate]:
    for offer, bases in _with_room(state, host):
        if not offer.providers:
            yield from bases
            continue
        combiner, most = Combiner(state, host, offer), max(MAX_LIKELY // len(bases), 1)
        for base in bases:
            yield from itertools.islice(combiner.likely(base, Taken()), most)


def other_candidates(state: RequestState, host: str) -> Iterator[Candidate]:
    """Yield every folded candidate, taking the bases in turn."""
    each_base = [
        Combiner(state, host, offer).every(base)
        for offer, bases in _with_room(state, host)
        if offer.providers
        for base in bases
    ]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*each_base)))


def count_room(state: RequestState, host: str, most: int) -> int:
    """Count how many of the request's servers the host could take safely, up to ``most``."""
    room = _count_room_in_placement(state, host, most)
    if _can_foresee(state, host):
        return pci.count_room(state.fleet.hosts[host], state.shape, state.pci_requests, room)
    return room


def _count_room_in_placement(state: RequestState, host: str, most: int) -> int:
    taken: Taken = collections.Counter()
    offers = [
        (Combiner(state, host, offer) if offer.providers else None, bases)
        for offer, bases in _with_room(state, host)
    ]
    count = 0
    while count < most:
        options = (option_of(state, host, one) for one in _still_free(state, offers, taken))
        option = next((one for one in options if not _refuses_devices(state, one)), None)
        if not option:
            return count
        amounts = {(uuid, name): n for uuid, name, n in amounts_in(option.candidate)}
        for _, device, _, fit in option.shares:
            if fit and fit.by_function_id and not device.flat:
                # Cyborg would program the region again, so no other server can join this one.
                amounts[device.key] = state.fleet.free(*device.key) - taken[device.key]
        # Later servers take the same providers until one of those runs out.
        fitting = ((state.fleet.free(*key) - taken[key]) // n for key, n in amounts.items())
        servers = max(min(fitting), 1)
        taken.update({key: servers * amount for key, amount in amounts.items()})
        count += servers
    return most


def _can_foresee(state: RequestState, host: str) -> bool:
    """Until Nova has loaded a host, it is taken to be able to build the server."""
    return bool(state.pci_requests or state.shape.cells) and host in state.loaded


def _foresee(state: RequestState, host: str, candidate: Candidate) -> Build:
    if not _can_foresee(state, host):
        return Build()
    found = state.fleet.hosts[host]
    chosen: dict[PciRequest, list[Device]] = collections.defaultdict(list)
    for suffix, providers in candidate["mappings"].items():
        if request := state.pci_request(suffix):
            chosen[request] += [device for device in found.devices if device.provider in providers]
    foresee = functools.partial(pci.foresee, found, state.shape, state.pci_requests, chosen)
    return foresee() if chosen else state.about_host(host, "build", foresee)


def _still_free(
    state: RequestState, offers: Iterable[tuple[Combiner | None, list[Candidate]]], taken: Taken
) -> Iterator[Candidate]:
    free = state.fleet.free
    for combiner, bases in offers:
        for base in bases:
            if all(n <= free(uuid, name) - taken[uuid, name] for uuid, name, n in amounts_in(base)):
                yield from combiner.likely(base, taken) if combiner else [base]


def _with_room(state: RequestState, host: str) -> list[tuple[Offer, list[Candidate]]]:
    """Leave out the bases that earlier servers have spent, which cures Nova bug 1874664."""
    offers = state.offers.get(host, [])
    if state.is_pinned and state.fleet.hosts[host].free_pinned_cpus is not None:
        # Nova's second query, for shared CPUs, is a fallback for hosts that report no PCPU.
        offers = [offer for offer in offers if offer.fold.is_pinned]
    found = [(offer, offer.bases) for offer in offers]
    if state.has_changed:
        left = ((offer, list(filter(state.fleet.has_room_for, bases))) for offer, bases in found)
        found = [(offer, bases) for offer, bases in left if bases]
    return found


def _share(state: RequestState, group: GroupRequest, device: Device, amount: int) -> Share:
    return Share(group, device, amount, state.fit(group, device.region) if device.region else None)


def _takes(candidate: Candidate, provider: str, resource_class: str) -> bool:
    allocation = candidate["allocations"].get(provider)
    return allocation is not None and resource_class in allocation["resources"]


def _refuses_devices(state: RequestState, option: Option) -> bool:
    rules = (rule for rule in state.refusing_rules if not rule.judges_host)
    return _refusal(state, option, rules) is not None


def _refusal(state: RequestState, option: Option, rules: Iterable[Rule]) -> Obstacle | None:
    for rule in rules:
        if refusal := rule.refuses(state, option):
            return refusal
    return None
