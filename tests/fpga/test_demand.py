import pytest

from accel_sched.fpga import demand
from accel_sched.fpga.demand import Demand


def test_demand_halves_in_a_half_life():
    recent = Demand()
    for function in "A" * demand.DEMAND_HALF_LIFE + "B" * demand.DEMAND_HALF_LIFE:
        recent.record(function)
    assert [recent.share(f) for f in "ABC"] == pytest.approx([0.25, 0.5, 0])


def test_demand_forgets_the_oldest_function_when_full():
    recent = Demand()
    for number in range(demand.MAX_FUNCTIONS + 1):
        recent.record(str(number))
    assert recent.share("0") == 0 < recent.share("1")
