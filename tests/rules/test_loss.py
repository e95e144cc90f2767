import pytest

from accel_sched.fpga.rules import Loss
from tests.engine.builder import (
    FPGA,
    FUNCTIONS,
    GPU,
    every_option,
    fpga,
    gpu,
    host,
    region,
    request,
)
from tests.rules.judging import applies, ranks, says


def holding(*functions):
    return host(*map(region, functions))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([fpga("gzip")], holding("aes"), ""),
    ],
)
def test_it_neither_refuses_nor_remarks_since_the_region_describes_itself(wants, on, expected):
    assert says(Loss(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "given", "expected"),
    [
        ([fpga("gzip")], [holding("gzip"), holding(None), holding("aes")], {}, [1, 1, 2]),
        ([fpga("gzip")], [holding("aes"), holding("fft")], {}, [1, 1]),
        ([fpga("gzip")], [holding("aes"), holding("fft")], {"demand": ["fft"]}, [1, 2]),
        ([fpga("gzip")], [holding("aes", "aes"), holding("fft")], {}, [1, 2]),
        ([fpga("gzip")], [host(region("aes"), region("aes", used=1)), holding("fft")], {}, [1, 1]),
        ([fpga("gzip")], [holding(None), host(region(mark="aes"))], {}, [1, 2]),
        ([FPGA], [holding(None), holding("aes")], {}, [1, 2]),
        ([fpga("gzip")] * 2, [host(region("aes", 2)), holding("fft", None)], {}, [1, 1]),
    ],
)
def test_the_function_that_would_be_missed_least_is_overwritten(wants, hosts, given, expected):
    assert ranks(Loss(), wants, hosts, **given) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([FPGA], holding(None), True),
        ([GPU], host(gpu(), region()), False),
    ],
)
def test_it_applies_to_any_request_for_a_region(wants, on, expected):
    assert applies(Loss(), wants, on) is expected


def cost(wants, on, share=0):
    loss, cycle = Loss(), request(wants, {"a": on})
    context = cycle.ranking.context
    cycle.request.accelerators.demand = lambda _: share
    context.findings[loss] = loss.survey(context, cycle.ranking.view())
    return loss.score(context, every_option(cycle, "a")[0]).cost


@pytest.mark.parametrize(
    ("share", "copies", "expected"), [(0, 1, 0.01), (0.39, 1, 0.4), (0.39, 4, 0.05)]
)
def test_the_loss_grows_with_demand_and_falls_with_copies(share, copies, expected):
    assert cost([fpga("gzip")], holding(*["aes"] * copies), share) == pytest.approx(expected)


def test_a_region_that_counts_as_no_copy_costs_as_much_as_the_last_copy():
    assert cost([fpga("gzip")], host(region(mark="aes")), 0.39) == pytest.approx(0.4)


def test_the_second_copy_costs_more_and_a_full_region_is_no_copy():
    both = cost([fpga("gzip")] * 2, host(region("aes"), region("aes"), region("aes", used=1)))
    one_of_two, the_last = (cost([fpga("gzip")], holding(*["aes"] * n)) for n in (2, 1))
    assert both == pytest.approx(one_of_two + the_last)


def test_a_flat_host_may_lose_its_most_wanted_function():
    traits = [f"CUSTOM_FPGA_FUNCTION_{FUNCTIONS[name]}" for name in ("aes", "fft")]
    hosts = [holding("aes"), holding("fft"), host(own={"FPGA": 2}, traits=traits)]
    assert ranks(Loss(), [fpga("gzip")], hosts, demand=["fft"]) == [1, 2, 2]
