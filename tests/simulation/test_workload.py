import collections

import pytest

from accel_sched.simulation.regions import workload
from accel_sched.simulation.regions.workload import FpgaServer


@pytest.mark.parametrize("regions", [1, 32, workload.MAX_REGIONS])
def test_a_generated_workload_repeats_and_is_in_order(regions):
    servers = workload.generate(regions)
    assert servers == workload.generate(regions) == sorted(servers)
    assert regions < len(servers) <= workload.MAX_SERVERS


def test_it_fits_its_fleet_and_has_favourites():
    servers = workload.generate(32)
    assert 16 <= workload.peak(servers) <= 32
    counts = sorted(collections.Counter(server.function for server in servers).values())
    assert counts[-1] > 4 * counts[0]


@pytest.mark.parametrize(
    ("times", "peak"),
    [
        ([(0, 1), (1, 2)], 1),
        ([(0, 2), (1, float("inf")), (3, 4)], 2),
        ([(0, 2), (1, 1)], 2),
        ([(1, 1), (1, 1)], 1),
    ],
)
def test_the_peak(times, peak):
    assert workload.peak([FpgaServer(start, end, "gzip") for start, end in times]) == peak
