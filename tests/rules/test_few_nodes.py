import pytest

from accel_sched.pci.rules import FewNodes
from tests.engine.builder import (
    GPU,
    IB,
    PINNED,
    alias,
    gpus,
    host,
    numa_nodes,
    of_tracker,
    on_nodes,
    pci,
    request,
    tracked,
)
from tests.rules.judging import applies, ranks, says

FAR = "some of its devices are on another NUMA node than its CPUs"


@pytest.mark.parametrize(
    ("wants", "on", "cells", "expected"),
    [
        ([alias(2)], host(*on_nodes(2, 0)), (), "on one NUMA node"),
        ([alias(2)], host(*on_nodes(1, 1)), (), "across 2 NUMA nodes"),
        ([alias(), alias(1, IB)], host(pci(), pci(IB, 1)), (), "across 2 NUMA nodes"),
        ([alias(2)], host(pci(node=None), pci(node=None)), (), ""),
        ([of_tracker(2)], tracked(1, 4), (), "across 2 NUMA nodes"),
        ([of_tracker(2)], tracked(1, 4, nodes=numa_nodes(8, 8)), PINNED, "on one NUMA node"),
        ([alias(1, policy="preferred")], host(pci(), nodes=numa_nodes(0, 8)), PINNED, FAR),
    ],
)
def test_it_says_how_many_nodes_the_devices_are_on(wants, on, cells, expected):
    assert says(FewNodes(), wants, on, cells=cells) == expected


def test_a_pinned_server_prefers_devices_beside_its_cpus():
    layouts = [((2, 0), (8, 8)), ((2, 0), (0, 8)), ((1, 1), (8, 8))]
    hosts = [tracked(*free, nodes=numa_nodes(*cpus)) for free, cpus in layouts]
    assert ranks(FewNodes(), [of_tracker(2, policy="preferred")], hosts, cells=PINNED) == [1, 2, 3]


@pytest.mark.parametrize("in_placement", [True, False])
@pytest.mark.parametrize(
    ("better", "worse"), [((2, 0), (1, 1)), ((1, 1), (4, 4))], ids=["a tie", "a whole host"]
)
def test_between_hosts_a_floating_server_packs_first(in_placement, better, worse):
    layouts = {"worse": worse, "z-better": better}
    fleet = {n: host(*on_nodes(*free, in_placement=in_placement)) for n, free in layouts.items()}
    assert request([alias(2, in_placement=in_placement)], fleet).place().choice.host == "z-better"


@pytest.mark.parametrize(
    ("free", "count", "expected"),
    [((1, 1, 4), 2, {2}), ((4, 2), 2, {1}), ((1, 2, 1, 2), 4, {1, 3}), ((3, 4), 4, {1})],
)
def test_within_a_host_it_takes_the_fewest_nodes_and_the_tightest(free, count, expected):
    best = request([alias(count)], {"a": host(*on_nodes(*free))}).place().ranking[0]
    assert {share.device.node for share in best.shares} == expected


@pytest.mark.parametrize(
    ("wants", "on", "cells", "expected"),
    [
        ([alias(2)], host(pci(), pci()), (), True),
        ([alias()], host(pci()), PINNED, True),
        ([alias()], host(pci()), (), False),
        ([GPU, GPU], gpus(2), PINNED, False),
    ],
)
def test_it_applies_where_pci_devices_could_be_apart(wants, on, cells, expected):
    assert applies(FewNodes(), wants, on, cells=cells) is expected
