"""The worth of each advantage, as docs/scheduler.rst and the options give it."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched import conf, order
from accel_sched.engine import facts, weights
from accel_sched.engine.weights import Competition, Scale
from accel_sched.fpga.rules import Doubt, Loss, Warmth
from accel_sched.model.hosts import Host, Multipliers
from accel_sched.model.rule import FUNCTION, PACKING
from accel_sched.rules.closeness import Closeness
from accel_sched.rules.packing import Packing
from accel_sched.rules.smallest_memory import SmallestMemory
from tests.engine.builder import (
    DEFAULTS,
    FFT_SHELL,
    GPU,
    NIC,
    fpga,
    gpu,
    gpus,
    host,
    image,
    nic,
    region,
    request,
    with_memory,
)

GZIP = fpga("gzip")


def totals(cycle):
    hosts = [cycle.fleet.hosts[name] for name in cycle.offers.by_host]
    judged = [(host, cycle.ranking.standing(host.uuid).costs) for host in hosts]
    return weights.totals(hosts, cycle.ranking.scale.weights(judged))


def weights_by(rules, costs):
    """Return each weigher's weights, where these rules of the order give hosts these costs."""
    tiers = {type(rule): tier for tier, own in order.ORDER.items() for rule in own}
    scale = Scale([(tiers[type(rule)], rule) for rule in rules], Competition(), groups=1)
    on = [(Host(name, 0, 0, multipliers=DEFAULTS), own) for name, own in costs.items()]
    return scale.weights(on)


def test_the_tables_use_the_default_multipliers():
    defaults = {option.name: option.default for option in conf.OPTS}
    assert Multipliers(*(defaults[name] for name in facts.OPTIONS)) == DEFAULTS


@pytest.mark.parametrize(
    ("wants", "better", "worse", "worth"),
    [
        ([GZIP], host(region("gzip")), host(region()), 100),
        ([GZIP] * 2, host(region("gzip", 2)), host(region("gzip"), region()), 100),
        ([image("gzip")], host(region()), host(region(mark="gzip")), 100),
        ([GZIP], host(region()), host(region("aes")), 50),
        ([fpga("fft")], host(region(shell=FFT_SHELL)), host(region()), 50),
        ([with_memory(GPU, 16)], host(gpu(memory=16)), host(gpu(memory=80)), 50),
        ([GPU], gpus(1), gpus(2), 10),
        ([GPU], gpus(1), gpus(1), 0),
    ],
)
def test_an_advantage_is_worth_its_documented_share_of_a_multiplier(wants, better, worse, worth):
    found = totals(request(wants, {"better": better, "worse": worse}))
    assert found["better"] - found["worse"] == pytest.approx(worth)


@pytest.mark.parametrize(("owners", "worth"), [(1, 9), (2, 8), (9, 7), (10, 0)])
def test_a_spare_accelerator_costs_more_the_fewer_of_ten_hosts_have_one(owners, worth):
    found = totals(request([], {str(n): gpus(int(n < owners), of=1) for n in range(10)}))
    assert (found["0"], max(found.values())) == pytest.approx((-worth, 0))


# These are the costs of doubt, warmth, memory and loss.
FOUR_RULES = Doubt(), Warmth(), SmallestMemory(), Loss()


@pytest.mark.parametrize(
    ("better", "worse", "step"),
    [
        ((0, 1, 0, 9), (3, 0, 0, 0), 1),
        ((0, 0, 0, 0), (0, 1, 0, 0), 1),
        ((0, 0, 1, 9), (0, 0, 2, 0), 0.5),
        ((0, 1, 0, 0), (0, 1, 0, 1e-9), 0.5),
        ((0, 1, 0, 0.1), (0, 1, 0, 0.2), 0.2),
        ((0, 1, 0, 0.1), (0, 1, 0, 0.4), 0.4),
        ((0, 1, 0, 0.1), (0, 1, 0, 0.1001), 0.2),
    ],
)
def test_the_first_rule_that_tells_two_hosts_apart_sets_the_step(better, worse, step):
    found = weights_by(FOUR_RULES, {"better": better, "worse": worse})[FUNCTION]
    assert found["better"] - found["worse"] == pytest.approx(step)


LOSSES = st.just(0.0) | st.floats(1e-6, 10)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3), st.integers(0, 2), LOSSES)))
def test_weights_keep_the_order_and_warmth_leads_by_a_whole_step(costs):
    found = weights_by(FOUR_RULES, {own: own for own in costs})[FUNCTION]
    for better in costs:
        for worse in (own for own in costs if own > better):
            assert found[better] - found[worse] > (1 if better[1] < worse[1] else 0.2) - 1e-9


def test_packing_weighs_by_order_alone():
    costs = {"a": (1, 0.0), "b": (1, 1e-9), "c": (1, 50.0), "d": (2, -9.0)}
    found = weights_by([Closeness(), Packing()], costs)[PACKING]
    assert found == {"a": 0, "b": -0.5, "c": -0.75, "d": -0.875}


def test_a_soft_policys_hosts_are_ranked_and_never_behind_the_others():
    cold, warm = host(region("aes")), host(region("gzip"))
    fleet, members = {"a": cold, "b": warm, "c": host(region())}, {"a": 1, "c": 1}
    found = totals(request([GZIP], fleet, policy="soft-affinity", members=members))
    assert found["c"] > found["a"] > found["b"]


@pytest.mark.parametrize(
    ("changed", "expected"), [({"packing": 0}, 0), ({"packing": 40}, 20), ({"packing": -20}, -10)]
)
def test_the_packing_multiplier_scales_stops_or_reverses_packing(changed, expected):
    fleet = {"tight": gpus(1), "loose": gpus(8)}
    found = totals(request([GPU], fleet, multipliers=DEFAULTS._replace(**changed)))
    assert found["tight"] - found["loose"] == expected


def test_at_zero_no_host_leads_and_the_best_region_is_still_taken():
    fleet = {"a": host(region(), region("gzip")), "b": host(region())}
    cycle = request([GZIP], fleet, multipliers=Multipliers())
    assert totals(cycle) == {"a": 0, "b": 0}
    assert cycle.ranking.options("a")[0].option.shares[0].device.provider == "a.1"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("warm", [500, 0, -50]), ("blank", [100, 0, -50]), ("other", [100, 0, -250])],
)
def test_an_aggregate_scales_what_its_host_gains_or_loses_and_lifts_no_cold_host(name, expected):
    fleet = {"warm": host(region("gzip")), "blank": host(region()), "other": host(region("aes"))}
    cycle = request([GZIP], fleet, facts={name: {"multipliers": DEFAULTS._replace(function=500)}})
    assert list(totals(cycle).values()) == expected


def test_a_host_that_fails_builds_does_not_take_the_lead_from_the_healthy_ones():
    cycle = request(
        [GPU],
        {"failing": gpus(1), "tight": gpus(2), "loose": gpus(3)},
        facts={"failing": {"fails_builds": True}},
    )
    found = totals(cycle)
    assert (found["tight"], found["loose"]) == (0, -10)


@pytest.mark.parametrize(
    ("wants", "others", "aggregate", "first_that_can_be_overturned"),
    [
        ([GZIP], 6, {}, None),
        ([GZIP], 7, {}, "Scarcity"),
        ([GZIP], 10, {}, "Packing"),
        ([GZIP], 20, {}, "Loss"),
        ([GZIP], 50, {}, "FunctionAvailable"),
        ([GZIP], 100, {}, "Warmth"),
        ([GZIP], math.inf, {}, "Warmth"),
        ([GZIP], 6, {"function": 500}, "FunctionAvailable"),
        ([GZIP, GZIP], 6, {"function": 500}, "Warmth"),
        ([GZIP], 6, {"function": 0}, "Warmth"),
        ([GZIP], 6, {"packing": -20}, "Packing"),
        ([GZIP], 6, {"scarcity": -10}, "Packing"),
        ([GZIP, NIC], 6, {}, "SpreadCompanions"),
        ([], 6, {}, None),
        ([], 10, {}, "Packing"),
    ],
)
def test_a_rule_is_decisive_while_its_lead_exceeds_novas_other_weighers(
    wants, others, aggregate, first_that_can_be_overturned
):
    competition = Competition.of(others, [DEFAULTS, DEFAULTS._replace(**aggregate)])
    cycle = request(wants, {"a": host(region(slots=2), gpu(), nic())}, competition=competition)
    names = [*(type(rule).__name__ for rule in cycle.ranking.rules), None]
    assert names[cycle.ranking.scale.decisive] == first_that_can_be_overturned


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], (100, None)),
        (["500", "200"], (200, None)),
        (["5", "nan"], (100, "nan")),
        (["x"], (100, "x")),
    ],
)
def test_the_least_aggregate_wins_unless_one_is_no_finite_number(values, expected):
    aggregates = [{"other": "1"}, *({"option": value} for value in values)]
    assert facts.for_host("option", 100, aggregates) == expected
