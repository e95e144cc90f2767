import itertools
import pathlib
import pkgutil

import pytest

from accel_sched import rules
from accel_sched.rules.base import FUNCTION, PACKING, SCARCITY
from accel_sched.schedule import weights
from accel_sched.schedule.choice import choose
from tests.schedule.builder import (
    FFT_SHELL,
    GPU,
    NIC,
    PINNED,
    VGPU,
    alias,
    card,
    fpga,
    gpu,
    gpus,
    host,
    image,
    nic,
    numa_nodes,
    of_tracker,
    on_nodes,
    region,
    request,
    together,
    tracked,
    vgpus,
    with_memory,
)

HOST_RULES = [rule for rule in rules.ORDER if rule.weigher]
RULE_FILES = {module.name for module in pkgutil.iter_modules(rules.__path__)} - {"base"}


def name_of(rule):
    return type(rule).__name__


def test_every_rule_file_is_in_the_order_once():
    in_order = [type(rule).__module__.rpartition(".")[2] for rule in rules.ORDER]
    assert sorted(in_order) == sorted(RULE_FILES)


def test_every_rule_file_has_a_table():
    tables = {path.stem for path in pathlib.Path(__file__).parent.glob("test_*.py")}
    assert {f"test_{name}" for name in RULE_FILES} - tables == set()


def test_the_rules_of_a_weigher_stand_together_and_those_that_only_pick_devices_come_last():
    runs = [weigher for weigher, _ in itertools.groupby(rule.weigher for rule in rules.ORDER)]
    assert runs == [FUNCTION, PACKING, SCARCITY, None]


def test_the_absolute_rules_come_first():
    assert [key for key, _ in itertools.groupby(r.absolute for r in rules.ORDER)] == [True, False]


@pytest.mark.parametrize("rule", HOST_RULES[:-1], ids=name_of)
def test_the_least_lead_by_a_rule_outweighs_any_lead_by_each_later_one(rule):
    state = request([GPU], {"a": gpus(1)})
    state.rules = rules.ORDER
    later = HOST_RULES[HOST_RULES.index(rule) + 1 :]
    for against in (*([one] for one in later), later):
        costs = {
            "better": tuple(0.5 + 0.5 * (one in against) for one in rules.ORDER),
            "worse": tuple(
                0.501 if one is rule else 0.5 * (one not in against) for one in rules.ORDER
            ),
        }
        totals = weights.totals(state, costs)
        assert totals["better"] > totals["worse"], list(map(name_of, against))


GZIP, LIKES_16 = fpga("gzip"), with_memory(GPU, 16, "preferred")
LIKES_CARD = together("card", "preferred")
NEAR = {"policy": "soft-affinity", "members": {"worse": 1}}
APART = {"policy": "soft-anti-affinity", "members": {"worse": 1}}
PAIR = gpu(link="A"), gpu(link="A")

# The earlier rule, the later rule, the request, the host that each prefers, and the circumstances.
CONFLICTS = [
    (
        "OneFunctionPerRegion",
        "Doubt",
        [GZIP, fpga("aes", "preferred")],
        host(*[region("gzip", mark="fft")] * 2),
        host(region(slots=2)),
        {},
    ),
    ("Buildable", "Packing", [of_tracker(2)], tracked(8), tracked(1, used=2), {}),
    ("Doubt", "SoftPolicy", [image("gzip")], host(region()), host(region(mark="gzip")), NEAR),
    ("Doubt", "Warmth", [image("gzip")], host(region()), host(region("gzip", 2, used=1)), {}),
    ("SoftPolicy", "Warmth", [GZIP], host(region()), host(region("gzip")), APART),
    (
        "AffinityRoom",
        "Warmth",
        [GZIP],
        host(region(), region()),
        host(region("gzip")),
        {"policy": "affinity"},
    ),
    ("AffinityRoom", "Packing", [GPU], gpus(8), gpus(1), {"policy": "affinity"}),
    (
        "Warmth",
        "EnoughMemory",
        [with_memory(GZIP, 16, "preferred")],
        host(region("gzip")),
        host(region(memory=16)),
        {},
    ),
    ("Warmth", "Packing", [GZIP], host(region("gzip"), region()), host(region()), {}),
    (
        "FunctionAvailable",
        "EnoughMemory",
        [with_memory(fpga("gzip", "preferred"), 16, "preferred")],
        host(region()),
        host(region(programmable=False, memory=16)),
        {},
    ),
    (
        "EnoughMemory",
        "Together",
        [LIKES_16, LIKES_16, LIKES_CARD],
        host(gpu(memory=16), gpu()),
        host(card(gpu(), gpu())),
        {},
    ),
    (
        "Together",
        "KnownFit",
        [fpga("fft"), GPU, LIKES_CARD],
        host(card(region(), gpu())),
        host(region(shell=FFT_SHELL), gpu()),
        {},
    ),
    (
        "KnownFit",
        "SmallestMemory",
        [with_memory(fpga("fft"), 16)],
        host(region(shell=FFT_SHELL, memory=80)),
        host(region(memory=16)),
        {},
    ),
    (
        "SmallestMemory",
        "Loss",
        [with_memory(GZIP, 16)],
        host(region("aes", memory=16)),
        host(region(memory=80)),
        {},
    ),
    (
        "Loss",
        "SeparateCards",
        [GZIP, VGPU, VGPU],
        host(region(), vgpus()),
        host(region("aes"), vgpus(), vgpus()),
        {},
    ),
    (
        "Warmth",
        "OneRack",
        [GZIP],
        host(region("gzip"), at="a"),
        host(region(), region(), at="b"),
        {"servers": 2},
    ),
    (
        "OneRack",
        "Closeness",
        [GPU, GPU],
        gpus(4, at="a"),
        host(*PAIR, at="b"),
        {"servers": 2},
    ),
    (
        "FewNodes",
        "Packing",
        [alias(2, policy="preferred")],
        host(*on_nodes(4, 0), nodes=numa_nodes(8, 8)),
        host(*on_nodes(1, 1), nodes=numa_nodes(8, 8)),
        {"cells": PINNED},
    ),
    ("SeparateCards", "Closeness", [VGPU, VGPU], host(vgpus(), vgpus()), host(vgpus()), {}),
    (
        "Closeness",
        "NearCompanions",
        [GPU, GPU, NIC],
        host(*PAIR, nic()),
        host(gpu(link="A"), gpu(), nic(link="A")),
        {},
    ),
    ("NearCompanions", "Packing", [GPU, NIC], host(*PAIR, nic(link="A")), host(gpu(), nic()), {}),
    ("Packing", "Scarcity", [GPU], host(gpu(), region()), gpus(8), {}),
    ("Scarcity", "SpreadCompanions", [NIC], host(nic(used=7)), host(nic(), gpu()), {}),
]


@pytest.mark.parametrize(
    ("earlier", "later", "wants", "better", "worse", "given"),
    CONFLICTS,
    ids=[f"{row[0]}-{row[1]}" for row in CONFLICTS],
)
def test_where_two_rules_disagree_the_earlier_decides(earlier, later, wants, better, worse, given):
    state = request(wants, {"better": better, "worse": worse}, **given)
    ours, theirs = (
        dict(zip(map(name_of, state.rules), state.standing(name).costs))
        for name in ("better", "worse")
    )
    assert ours[earlier] < theirs[earlier] and ours[later] > theirs[later]
    made = choose(state)
    assert made.choice.host == "better"
    assert made.choice.weight > made.runners_up[0].weight
