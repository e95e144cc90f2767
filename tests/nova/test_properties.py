"""Random fleets through the real scheduler, judged by a plain restatement of the rules."""

from __future__ import annotations

import dataclasses
import itertools
import random

import pytest

from accel_sched.sandbox import NoValidHost, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import region_of, wanting

FUNCTIONS = ["gzip", "aes", "md5"]


@dataclasses.dataclass
class Slot:
    function: str | None
    slots: int
    used: int
    programmable: bool


def acceptable(fleet, names, wanted):
    """Neither spent nor unsafe."""
    pairs = list(zip(names, wanted))
    return all(
        fleet[name].used + names.count(name) <= fleet[name].slots
        and len({f for n, f in pairs if n == name}) == 1
        and (
            fleet[name].function == function or (fleet[name].programmable and not fleet[name].used)
        )
        for name, function in pairs
    )


def warmth(fleet, names, wanted):
    return sum(fleet[name].function == f for name, f in zip(names, wanted))


def choices(fleet, wanted):
    on_one_host = (
        names
        for names in itertools.product(fleet, repeat=len(wanted))
        if len({name[0] for name in names}) == 1
    )
    return [names for names in on_one_host if acceptable(fleet, names, wanted)]


def build(cloud, chance):
    fleet = {}
    for name in (f"{h}.r{n}" for h in "abc" for n in range(chance.randint(1, 4))):
        slots, function = chance.choice([1, 1, 3]), chance.choice([*FUNCTIONS, None])
        fleet[name] = Slot(function, slots, int(chance.random() < 0.3), chance.random() < 0.8)
    regions = [
        region(name, s.function, slots=s.slots, programmable=s.programmable)
        for name, s in fleet.items()
    ]
    cloud.reset(*[host(h, *[r for r in regions if r.name[0] == h]) for h in "abc"])
    for name in (name for name, slot in fleet.items() if slot.used):
        cloud.occupy(name, {FPGA: 1})
    return fleet


@pytest.mark.parametrize("seed", range(40))
def test_no_server_gets_a_spent_unsafe_or_needlessly_cold_candidate(cloud, monkeypatch, seed):
    if seed % 2:  # The fleet then passes for a large one, of which Nova loads a part.
        monkeypatch.setattr("accel_sched.engine.screening.FIRST_HOSTS", 1)
    chance = random.Random(seed)
    fleet = build(cloud, chance)
    wanted = chance.choices(FUNCTIONS, k=chance.randint(1, 2))
    if not choices(fleet, wanted):
        with pytest.raises(NoValidHost):
            cloud.boot(wanting(*wanted))
        return
    # One server for each host that has a choice is a batch that always fits.
    count = len({names[0][0] for names in choices(fleet, wanted)})
    for server in cloud.boot_many(count, wanting(*wanted)):
        names = tuple(region_of(server, str(n)) for n in range(1, len(wanted) + 1))
        possible = choices(fleet, wanted)
        assert names in possible
        assert warmth(fleet, names, wanted) == max(warmth(fleet, c, wanted) for c in possible)
        for name, function in zip(names, wanted):
            fleet[name].function = function
            fleet[name].used += 1
