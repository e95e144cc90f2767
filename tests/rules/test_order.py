import importlib
import itertools
import pathlib
import pkgutil

import pytest

from accel_sched import order, rules
from accel_sched.engine import weights
from accel_sched.model.hosts import Host
from accel_sched.model.rule import FUNCTION, PACKING, SCARCITY, Rule, Tier
from tests.engine.builder import (
    DEFAULTS,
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

TIERS = [(tier, rule) for tier, own in order.ORDER.items() for rule in own]
RULES = [rule for _, rule in TIERS]
HOST_RULES = [rule for tier, rule in TIERS if tier.weigher]


def name_of(rule):
    return type(rule).__name__


def test_every_rule_is_in_the_order_once():
    files = [f"{rules.__name__}.{file.name}" for file in pkgutil.iter_modules(rules.__path__)]
    modules = map(importlib.import_module, [*files, order.pci.__name__, order.fpga.__name__])
    classes = (
        c for m in modules for c in vars(m).values() if getattr(c, "__module__", "") == m.__name__
    )
    written = [c.__name__ for c in classes if isinstance(c, type) and issubclass(c, Rule)]
    assert sorted(map(name_of, RULES)) == sorted(written)


def test_every_rule_has_a_table():
    tables = {
        path.stem.replace("_", "") for path in pathlib.Path(__file__).parent.glob("test_*.py")
    }
    assert {f"test{name_of(rule).lower()}" for rule in RULES} - tables == set()


def test_the_table_is_written_in_the_order_in_which_the_tiers_count():
    assert list(order.ORDER) == list(Tier)


def test_the_tiers_of_a_weigher_stand_together_and_that_which_only_picks_devices_comes_last():
    runs = [weigher for weigher, _ in itertools.groupby(tier.weigher for tier in Tier)]
    assert runs == [FUNCTION, PACKING, SCARCITY, None]


@pytest.mark.parametrize("rule", HOST_RULES[:-1], ids=name_of)
def test_the_least_lead_by_a_rule_outweighs_any_lead_by_each_later_one(rule):
    hosts = [Host(name, 0, 0, multipliers=DEFAULTS) for name in ("better", "worse")]
    later = HOST_RULES[HOST_RULES.index(rule) + 1 :]
    for against in (*([other] for other in later), later):
        better = tuple(0.5 + 0.5 * (other in against) for other in RULES)
        worse = tuple(0.501 if other is rule else 0.5 * (other not in against) for other in RULES)
        scale = weights.Scale(TIERS, weights.Competition(), groups=1)
        totals = weights.totals(hosts, scale.weights(list(zip(hosts, (better, worse)))))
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
    cycle = request(wants, {"better": better, "worse": worse}, **given)
    ours, theirs = (
        dict(zip(map(name_of, cycle.ranking.rules), cycle.ranking.standing(name).costs))
        for name in ("better", "worse")
    )
    assert ours[earlier] < theirs[earlier] and ours[later] > theirs[later]
    made = cycle.place()
    assert made.choice.host == "better"
    assert made.choice.weight > made.runners_up[0].weight
