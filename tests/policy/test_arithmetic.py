import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched.fleet.fleet import Fleet
from accel_sched.fleet.identifiers import Ident
from accel_sched.fleet.regions import Region
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.policy import demand, scarcity
from accel_sched.policy.loss import IdleCopies, loss
from accel_sched.policy.verdict import Rank
from accel_sched.policy.weights import WARM_STEP, among, of_cost, of_ranks


@pytest.mark.parametrize(
    ("share", "copies", "expected"),
    [(0, 1, 0.01), (0.39, 1, 0.4), (0.39, 4, 0.05), (0.39, 0, 0.4)],
)
def test_loss(share, copies, expected):
    assert loss(share, copies) == pytest.approx(expected)


def test_the_second_copy_costs_more_and_a_full_region_is_no_copy():
    regions = [Region(frozenset({Ident("A")}), frozenset(), True, False, 1, n) for n in (0, 0, 1)]
    assert IdleCopies(regions, lambda _: 0).loss_of("AA") == loss(0, 2) + loss(0, 1)


def test_demand_halves_in_a_half_life():
    recent = demand.Demand()
    for function in "A" * demand.HALF_LIFE + "B" * demand.HALF_LIFE:
        recent.record(function)
    assert [recent.share(f) for f in "ABC"] == pytest.approx([0.25, 0.5, 0])


def test_demand_forgets_the_oldest_function_when_full():
    recent = demand.Demand()
    for number in range(demand.MAX_FUNCTIONS + 1):
        recent.record(str(number))
    assert recent.share("0") == 0 < recent.share("1")


def rank(unsafe=False, warm=0, memory=0, lost=0.0):
    return Rank(danger=4 * unsafe, minus_warm=-warm, memory=memory, loss=lost)


@pytest.mark.parametrize(
    ("worse", "better", "step"),
    [
        (rank(unsafe=True, warm=1), rank(lost=9), 1),
        (rank(), rank(warm=1), 1),
        (rank(memory=2), rank(memory=1, lost=9), 0.5),
        (rank(lost=1e-9), rank(), 0.5),
        (rank(lost=0.4), rank(lost=0.1), 0.4),
        (rank(lost=0.1001), rank(lost=0.1), 0.0003),
    ],
)
def test_steps(worse, better, step):
    weight = of_ranks([better, worse])
    assert weight[better] - weight[worse] == pytest.approx(step, abs=1e-4)


LOSSES = st.just(0.0) | st.floats(1e-6, 10)


@given(st.lists(st.builds(rank, st.booleans(), st.integers(0, 3), st.integers(0, 2), LOSSES)))
def test_weights_keep_the_order_and_warmth_leads_by_a_whole_step(ranks):
    weight = of_ranks(ranks)
    for better in ranks:
        for worse in (r for r in ranks if r > better):
            lead = WARM_STEP if better.minus_warm < worse.minus_warm else 0
            assert weight[better] >= weight[worse] + lead - 1e-9


@pytest.mark.parametrize(
    ("free", "asked", "expected"),
    [
        (["PGPU", "", "", ""], [], [0.25, 1, 1, 1]),
        (["PGPU", "", "", ""], ["PGPU"], [1, 1, 1, 1]),
        (["PGPU", "PGPU"], [], [1, 1]),
        (["PGPU FPGA", "PGPU", "", ""], [], [0.125, 0.5, 1, 1]),
        (["CUSTOM_ACCELERATOR_MEMORY_HBM", "SRIOV_NET_VF"], [], [1, 1]),
    ],
)
def test_commonness(free, asked, expected):
    used_up = {"VGPU": {"capacity": 1, "used": 1}}
    summaries = {
        str(number): {
            "root_provider_uuid": str(number),
            "resources": {c: {"capacity": 1, "used": 0} for c in classes.split()} or used_up,
        }
        for number, classes in enumerate(free)
    }
    found = scarcity.commonness(Fleet(summaries, Vocabulary()), list(summaries), asked)
    assert [found.get(host, 1) for host in summaries] == expected


def test_packing_weighs_by_order_alone():
    costs = [(1, 0.0), (1, 1e-9), (1, 50.0), (2, -9.0)]
    assert [of_cost(cost, costs) for cost in costs] == [0, -0.5, -0.75, -0.875]


def test_a_soft_policys_hosts_are_ranked_and_never_behind_the_others():
    assert among([True, False, True], [-3, 5, -1]) == [0, 0, 2]
