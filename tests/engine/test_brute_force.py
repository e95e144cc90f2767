"""The cycle agrees with a brute force. Each seed gives the same fleet on every run.

A fleet's hosts are one design and its variations in one respect each, so that a cache whose key
lacks that respect takes one host for another.
"""

import random
import zlib

import pytest

from accel_sched import order
from accel_sched.engine.weights import Competition
from accel_sched.model.options import Obstacle, Outlook, Severity
from accel_sched.model.rule import FleetRule, HardwareRule, Rule, Score, Tier
from tests.engine.brute_force import World
from tests.engine.builder import (
    DEFAULTS,
    FUNCTIONS,
    GPU,
    IB,
    PINNED,
    VGPU,
    alias,
    fpga,
    gpus,
    host,
    numa_nodes,
    pci,
    region,
    request,
    together,
    vgpus,
)

NAMES = "abcdefghijklmnop"


class AnyHardware(HardwareRule):
    """A site's rule may read any part of a host's hardware, though none of ours does."""

    def applies(self, context):
        return True

    def score(self, context, option):
        on = option.host
        parts = [on.free_ram, on.free_cpus, on.free_pinned_cpus, on.nodes, on.has_unknown_total]
        parts += [sorted(on.traits), on.multipliers]
        parts += [(d.resource_class, d.free, d.node) for d in on.devices if d.free]
        return Score(zlib.crc32(repr(parts).encode()))


class WithoutKey(Rule):
    def score(self, context, option):
        return Score(len(option.host.metadata.get("colour", ())))


class Shifting(FleetRule, HardwareRule):
    """It changes its mind once, when so many servers of the batch have been placed."""

    def __init__(self, after):
        self._after = after

    def survey(self, context, fleet):
        return self._after, len(fleet.placed) >= self._after

    def refuses(self, context, option):
        if self.score(context, option).cost % 7 == 0:
            return Obstacle(Severity.UNSAFE, "shifting", "it is unlucky")
        return None

    def score(self, context, option):
        # Of the combinations of several devices, the engine tries only the likely ones.
        free = option.shares[0].device.free if len(option.shares) == 1 else 0
        parts = self.findings(context), option.host.free_ram, free
        return Score(zlib.crc32(repr(parts).encode()))


def pci_design(rng, in_placement):
    def devices():
        cards = [pci(node=n % 2, used=int(rng.random() < 0.3), **where) for n in range(4)]
        return [*cards, pci(IB, rng.randint(0, 1), total=rng.randint(1, 4), **where)]

    where = {"in_placement": in_placement}
    wants = [alias(rng.choice([1, 1, 2]), policy=rng.choice(["required", "legacy"]), **where)]
    return devices, wants, rng.choice([(), PINNED])


def vgpu_design(rng):
    return lambda: [vgpus(3, used=rng.randint(0, 2)) for _ in range(2)], [VGPU], ()


def fpga_design(rng):
    def devices():
        return [region(rng.choice([None, *FUNCTIONS]), used=rng.random() < 0.2) for _ in range(3)]

    return devices, [fpga(rng.choice([*FUNCTIONS]))], ()


def random_case(seed, first=(), batches=(1, 3)):
    rng = random.Random(seed)
    designs = [pci_design(rng, False), pci_design(rng, True), vgpu_design(rng), fpga_design(rng)]
    make_devices, wants, cells = designs[seed % len(designs)]
    devices, spare = make_devices(), make_devices()
    usual = {"ram": 16, "disk": 45, "nodes": numa_nodes(8, 8), "at": rng.choice(["", "aW"])}
    variations = [
        *[{}] * 4,
        {"ram": 5},
        {"ram": 18, "used": 2},
        {"cpus": 2},
        {"own": {"PCPU": 4}},
        {"disk": 15},
        {"nodes": numa_nodes(0, 8)},
        {"traits": ["CUSTOM_NEW"]},
        {"at": "bW" * bool(usual["at"])},
        {"metadata": {"colour": "red"}},
    ]
    hosts = [host(*devices, **usual | changes) for changes in variations]
    hosts += [host(*spare[:-1], devices[-1], **usual), host(*devices[:-1], spare[-1], **usual)]
    fleet = dict(zip(NAMES, rng.sample(hosts, len(hosts))))

    policy = rng.choice([None, "affinity", "soft-affinity", "soft-anti-affinity"])
    members = dict.fromkeys(rng.sample([*fleet], rng.randint(0, 3) * bool(policy)), 1)
    members = {} if policy == "affinity" else members
    multipliers = {rng.choice([*fleet]): DEFAULTS._replace(packing=-20)}
    wants = [] if rng.random() < 0.1 else wants + [together("rack")] * (rng.random() < 0.2)
    more = [AnyHardware(), *[WithoutKey()] * (rng.random() < 0.2)]
    rules = {**order.ORDER, Tier.SCARCITY: [*order.ORDER[Tier.SCARCITY], *more]}
    rules[Tier.FIT] = [*first, *rules[Tier.FIT]]
    cycle = request(
        wants,
        fleet,
        # The brute force does not follow what a server loads into a region.
        servers=1 if make_devices is designs[-1][0] else rng.choice(batches),
        policy=policy,
        members=members,
        demand=rng.choices([*FUNCTIONS], k=5),
        cells=cells,
        order=rules,
        facts={name: {"multipliers": own} for name, own in multipliers.items()},
        competition=Competition.of(0, [DEFAULTS]),
    )
    return cycle, World(cycle, fleet, rules, members, multipliers)


@pytest.mark.parametrize("seed", range(80))
def test_each_host_stands_as_if_every_option_were_judged_afresh(seed):
    cycle, world = random_case(seed)
    for _ in cycle.request.servers:
        made, count = cycle.place(), cycle.ranking.scale.host_rules
        expected = {name: costs and costs[:count] for name, costs in world.standings().items()}
        standings = {name: cycle.ranking.standing(name).costs for name in cycle.offers.by_host}
        assert {name: costs and costs[:count] for name, costs in standings.items()} == expected

        safe = [costs for costs in expected.values() if costs is not None]
        assert bool(made.choice) == bool(safe)
        if not safe or made.ranking[0].build.outlook is not Outlook.FITS:
            break
        # A host that spreads is not compared with those that pack.
        if cycle.fleet.hosts[made.choice.host].multipliers == DEFAULTS:
            packing = (n for n in expected if cycle.fleet.hosts[n].multipliers == DEFAULTS)
            assert expected[made.choice.host] == min(filter(None, map(expected.get, packing)))
        world.build(made.ranking[0])
        cycle.take(made.ranking[0])


# Every fourth seed has FPGAs, and so only one server.
@pytest.mark.parametrize("seed", [seed for seed in range(32) if seed % 4 != 3])
def test_a_host_that_is_not_looked_at_for_a_while_is_judged_by_the_latest_surveys(seed):
    """Every host is judged for the second server, and then not until the fourth."""
    cycle, world = random_case(seed, first=[Shifting(2), Shifting(3)], batches=[4])
    ranking = cycle.ranking
    for number in range(len(cycle.request.servers)):
        made, count = cycle.place(), ranking.scale.host_rules
        if number % 2:
            for name, expected in world.standings().items():
                best = [judged for judged in ranking.options(name)[:1] if not judged.refusal]
                assert [judged.costs[:count] for judged in best] == [
                    costs[:count] for costs in [expected] if costs
                ]
        if not made.choice or made.ranking[0].build.outlook is not Outlook.FITS:
            break
        world.build(made.ranking[0])
        cycle.take(made.ranking[0])


class TakesTurns(FleetRule[int]):
    """Each server of a batch should have the next larger pair of a host's cards."""

    def survey(self, context, fleet):
        return len(fleet.placed)

    def score(self, context, option):
        turn = self.findings(context)
        return Score(sum(share.device.total != turn + 2 for share in option.shares))


def test_a_new_survey_changes_which_combinations_are_tried():
    rules = {**order.ORDER, Tier.FIT: [TakesTurns()]}
    cards = [vgpus(size) for size in range(2, 8) for _ in range(2)]
    cycle = request([VGPU, VGPU], {"a": host(*cards), "b": host(*cards)}, servers=5, order=rules)
    for turn in range(5):
        chosen = cycle.place().ranking[0]
        for name in "ab":
            best = cycle.ranking.options(name)[0].option
            assert [share.device.total for share in best.shares] == [turn + 2] * 2
        cycle.take(chosen)


def test_hosts_that_are_alike_share_one_standing():
    ranking = request([GPU, GPU], {"a": gpus(3), "b": gpus(3), "c": gpus(4)}).ranking
    assert ranking.standing("a") is ranking.standing("b") is not ranking.standing("c")


def test_hosts_that_differ_only_in_max_unit_have_their_own_standings():
    cycle = request([VGPU, VGPU], {"a": host(vgpus()), "b": host(vgpus())}, max_units={"a.0": 1})
    assert [option.host.uuid for option in cycle.place().ranking] == ["b"]
    assert cycle.ranking.standing("a").costs is None
