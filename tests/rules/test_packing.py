import pytest

from accel_sched.rules.packing import Packing
from tests.engine.builder import DEFAULTS, GPU, NIC, VGPU, fpga, gpu, gpus, host, nic, region, vgpus
from tests.rules.judging import applies, ranks, says


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(3), {}, "leaves 2 of 8 free"),
        ([GPU, GPU], gpus(2), {}, "leaves 0 of 8 free"),
        ([VGPU], host(vgpus(used=1), gpu()), {}, "leaves 2 of 4 free"),
        ([fpga("gzip")], host(region(), region()), {}, ""),
        ([], gpus(3), {}, ""),
        ([], gpus(3, ram=8), {"ram": 8}, "it would strand accelerators there"),
        ([], host(nic(), ram=8), {"ram": 8}, ""),
    ],
)
def test_it_says_what_is_left_or_stranded(wants, on, given, expected):
    assert says(Packing(), wants, on, **given) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "given", "expected"),
    [
        ([GPU], [gpus(1), gpus(4), gpus(8)], {}, [1, 2, 3]),
        (
            [GPU],
            [gpus(1), gpus(4), gpus(8)],
            {"multipliers": DEFAULTS._replace(packing=-20)},
            [3, 2, 1],
        ),
        (
            [GPU],
            [gpus(1), gpus(4), gpus(8)],
            {"multipliers": DEFAULTS._replace(packing=0)},
            [1, 1, 1],
        ),
        ([VGPU], [host(vgpus(used=1)), host(vgpus())], {}, [1, 2]),
        ([GPU], [gpus(8), gpus(4, ram=64)], {"ram": 60}, [1, 2]),
        ([], [host(ram=8), gpus(4), gpus(4, ram=8)], {"ram": 8}, [1, 1, 2]),
    ],
)
def test_a_tight_fit_is_best_unless_the_multiplier_spreads(wants, hosts, given, expected):
    assert ranks(Packing(), wants, hosts, **given) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU], gpus(1), True),
        ([], gpus(1), True),
        ([], host(), False),
        ([NIC], host(nic()), False),
    ],
)
def test_it_applies_wherever_a_host_has_accelerators(wants, on, expected):
    assert applies(Packing(), wants, on) is expected
