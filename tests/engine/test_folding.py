import pytest

from accel_sched.engine.folding import Fold
from accel_sched.fpga.fleet import read_fleet
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.query import CandidateQuery
from tests.engine.builder import (
    GPU,
    NIC,
    gpu,
    gpus,
    host,
    nic,
    request,
    shared_storage,
    summaries_of,
    with_memory,
)

TWO = "resources=VCPU:1&resources1=PGPU:1&resources2=PGPU:1"
NONE, ISOLATED = f"{TWO}&group_policy=none", f"{TWO}&group_policy=isolate"
PORT = (
    "resources_bw=NET_BW_EGR_KILOBIT_PER_SEC:9&resources_pps=NET_PACKET_RATE_KILOPACKET_PER_SEC:9"
)


def fold_of(query):
    return Fold.of(CandidateQuery.parse(query))


def params(query):
    return sorted((CandidateQuery.parse(query) if isinstance(query, str) else query).params)


@pytest.mark.parametrize(
    ("query", "pools", "unfolded"),
    [
        (NONE, [("1", "2")], []),
        (ISOLATED, [("1", "2")], []),
        (f"{NONE}&required1=CUSTOM_A", [("1",), ("2",)], []),
        (f"{NONE}&required1=CUSTOM_A&required2=CUSTOM_A", [("1", "2")], []),
        (f"{NONE}&member_of2=in:x", [("1",), ("2",)], []),
        (f"{NONE}&resources3=PGPU:2", [("1", "2"), ("3",)], []),
        (f"{NONE}&resources3=VGPU:1&resources4=VGPU:1", [("1", "2"), ("3", "4")], []),
        (f"{ISOLATED}&resources3=VGPU:1&resources4=VGPU:1", [("1", "2"), ("3", "4")], []),
        (f"{ISOLATED}&resources3=VGPU:1", [("1", "2"), ("3",)], []),
        ("resources=VCPU:1,PGPU:1&resources1=PGPU:1", [("",), ("1",)], []),
        ("resources=VCPU:1,DISK_GB:1", [], []),
        # Placement must refuse several groups without a policy itself.
        (TWO, [], []),
        ("resources1=PGPU:1", [], []),
        (f"{NONE}&same_subtree=1,2", [], ["1", "2"]),
        (f"{NONE}&same_subtree=1", [("1", "2")], []),
        (f"{NONE}&{PORT}&same_subtree=_bw,_pps", [("1", "2")], ["_bw", "_pps"]),
        (f"{NONE}&resources3=VGPU:1&same_subtree=2,3", [], ["1", "2", "3"]),
        (f"{NONE}&resources3=VCPU:1", [("1", "2")], ["3"]),
        (f"{NONE}&required3=CUSTOM_A", [("1", "2")], ["3"]),
        ("resources=VCPU:1,PGPU:1,FPGA:1&resources1=VGPU:1", [("1",)], [""]),
    ],
)
def test_identical_groups_make_a_pool_unless_they_are_tied_to_others(query, pools, unfolded):
    fold = fold_of(query)
    assert ([pool.suffixes for pool in fold.pools], sorted(fold.unfolded)) == (pools, unfolded)


def test_groups_that_differ_only_in_our_own_keys_fold_and_each_gets_its_own_device():
    cycle = request([GPU, with_memory(GPU, 16)], {"a": host(gpu(memory=16), gpu(memory=8))})
    assert [pool.suffixes for pool in cycle.offers.by_host["a"][0].fold.pools] == [("1", "2")]
    mappings = cycle.ranking.options("a")[0].option.candidate["mappings"]
    assert mappings == {"": ["a"], "1": ["a.1"], "2": ["a.0"]}


def test_each_query_keeps_its_own_groups_and_what_applies_to_the_host():
    common = "resources=VCPU:1&group_policy=none&required=CUSTOM_A&member_of=in:x&limit=1000"
    gpu_1, gpu_2 = (f"resources{n}=PGPU:1&required{n}=CUSTOM_B" for n in (1, 2))
    port = f"{PORT}&same_subtree=_bw,_pps"
    fold = fold_of(f"{common}&{gpu_1}&{gpu_2}&{port}")
    [pool] = fold.pools
    assert params(fold.host_query()) == params(common)
    assert params(fold.pool_query(pool)) == params(f"{common}&{gpu_1}")
    assert params(fold.unfolded_query()) == params(f"{common}&{port}")
    assert sorted(fold.provider_params(pool)) == params("resources=PGPU:1&required=CUSTOM_B")


def test_the_unsuffixed_device_and_its_traits_are_only_in_its_own_query():
    unsuffixed = "resources=FPGA:1,VCPU:1&required=CUSTOM_A"
    fold = fold_of(f"{unsuffixed}&resources1=PGPU:1")
    own, other = fold.pools
    assert params(fold.pool_query(own)) == params(unsuffixed)
    assert params(fold.pool_query(other)) == params("resources=VCPU:1&resources1=PGPU:1")
    assert params(fold.host_query()) == params("resources=VCPU:1")
    assert fold.provider_params(own) == (("resources", "FPGA:1"),)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("resources=VCPU:1&resources1=PGPU:1&required1=CUSTOM_A,!CUSTOM_B", True),
        ("resources=VCPU:1&resources1=PGPU:1&required1=CUSTOM_A,CUSTOM_B", False),
        ("resources=VCPU:1&resources1=PGPU:1&required1=!CUSTOM_A", False),
        ("resources=VCPU:1&resources1=PGPU:1&required1=in:CUSTOM_A,CUSTOM_B", True),
        ("resources=VCPU:1&resources1=PGPU:1&required1=in:CUSTOM_B,CUSTOM_C", False),
        ("resources=VCPU:1&resources1=PGPU:1&required1=COMPUTE_NODE", False),
        ("resources=VCPU:1,PGPU:1&required=COMPUTE_NODE,CUSTOM_A", True),
    ],
)
def test_a_provider_is_checked_for_traits_as_placement_would(query, expected):
    fold, summaries = fold_of(query), summaries_of({"a": host(gpu(traits=["CUSTOM_A"]))})
    assert fold.has_traits(fold.pools[0], "a.0", read_fleet(summaries, Vocabulary())) is expected


def test_an_offer_has_each_pools_providers_and_one_base_for_each_disk():
    fleet = {"a": host(gpu(), gpu(used=1), gpu(), nic()), "b": gpus(2), "nfs": shared_storage()}
    cycle = request([GPU, GPU, NIC], fleet)
    [[offer]] = cycle.offers.by_host.values()
    assert offer.providers == ({"a.0", "a.2"}, {"a.3"})
    assert [sorted(base["allocations"]) for base in offer.bases] == [["a"], ["a", "nfs"]]
