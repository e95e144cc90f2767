"""host_subset_size, which installers raise, picks only among hosts that the rules rank equally."""

import random

import pytest

from accel_sched.sandbox import STOCK, WEIGHERS, fpga_host, host
from tests.flavors import gpu_host, wanting

SUBSET = "[filter_scheduler]\nhost_subset_size = 6\n"
GPU = {"resources:PGPU": "1"}


def landings(cloud, nova_conf, specs):
    random.seed(0)
    cloud.restart(nova_conf + SUBSET)
    hosts = set()
    for _ in range(12):
        cloud.delete(server := cloud.boot(specs))
        hosts.add(server.host)
    return hosts


@pytest.mark.parametrize(
    ("fleet", "specs"),
    [
        ([gpu_host("best0", 1), gpu_host("best1", 1), *(gpu_host(n, 4) for n in "abc")], GPU),
        ([host("best0"), host("best1"), *(gpu_host(name) for name in "abc")], {}),
        (
            [*(fpga_host(f"best{n}", "gzip") for n in "01"), *(fpga_host(n, None) for n in "abc")],
            wanting("gzip"),
        ),
    ],
    ids=["packing", "scarcity", "warmth"],
)
def test_the_pick_is_among_the_best_and_still_varies(cloud, fleet, specs):
    cloud.reset(*fleet)
    assert landings(cloud, STOCK, specs) - {"best0", "best1"}
    assert landings(cloud, WEIGHERS, specs) == {"best0", "best1"}


def test_where_the_rules_have_no_say_the_pick_is_novas(cloud):
    cloud.reset(*(host(f"h{n}", ram=(n + 1) * 65536) for n in range(8)))
    picked = landings(cloud, WEIGHERS, {})
    assert len(picked) > 2 and picked.isdisjoint({"h0", "h1"})


def test_a_multiplier_of_zero_leaves_the_pick_to_nova(cloud):
    cloud.reset(gpu_host("tight", 1), *(gpu_host(name, 4) for name in "abc"))
    assert (
        len(landings(cloud, f"{WEIGHERS}[accel_sched]\npacking_weight_multiplier = 0\n", GPU)) > 2
    )
