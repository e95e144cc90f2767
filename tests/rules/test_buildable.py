import pytest

from accel_sched.pci.rules import Buildable
from tests.engine.builder import (
    GPU,
    IB,
    ISOLATE,
    PINNED,
    alias,
    gpus,
    host,
    numa_nodes,
    of_tracker,
    on_nodes,
    pci,
    tracked,
)
from tests.rules.judging import applies, ranks, says

NO_ROOM = "its free PCI devices and NUMA nodes do not seem to hold the server"
SHORT = "refused (numa): Nova would leave out the virtual functions on other NUMA nodes"


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([of_tracker(2)], tracked(1, 1), ""),
        ([of_tracker(3)], tracked(1, 1), NO_ROOM),
        ([of_tracker()], host(), NO_ROOM),
        ([of_tracker(), of_tracker(1, IB)], tracked(4), NO_ROOM),
        ([of_tracker()], tracked(1, used=8), ""),
        ([alias()], host(pci(), used=8), ""),
    ],
)
def test_it_foresees_whether_the_tracker_has_the_devices(wants, on, expected):
    assert says(Buildable(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "devices", "cpus", "expected"),
    [
        ([alias(2)], on_nodes(2, 0), (4, 0), ""),
        ([alias(2)], on_nodes(2, 0), (3, 8), NO_ROOM),
        ([alias(2)], on_nodes(1, 1), (8, 8), NO_ROOM),
        ([alias(2, policy="required")], on_nodes(1, 1), (8, 8), NO_ROOM),
        ([alias(2, policy="socket")], on_nodes(1, 1), (8, 8), ""),
        ([alias(2, policy="socket")], on_nodes(1, 0, 1), (8, 8, 8), NO_ROOM),
        ([alias(2, policy="preferred")], on_nodes(1, 1), (8, 8), ""),
        # Nova keeps to a node that has enough, even where it need not.
        ([alias(2, policy="preferred")], [pci(), pci(node=1), pci()], (8, 0), NO_ROOM),
        ([alias(2)], [pci(node=0), pci(node=None)], (8, 8), ""),
        ([alias(1, policy="required")], [pci(node=None)], (8, 8), NO_ROOM),
        ([alias(), alias(1, IB)], [pci(node=0), pci(IB, 1)], (8, 8), NO_ROOM),
        ([alias(), alias(1, IB, "preferred")], [pci(node=0), pci(IB, 1)], (8, 8), ""),
        ([alias(), of_tracker(1, IB)], [pci(), pci(IB, 1, in_placement=False)], (8, 8), NO_ROOM),
    ],
)
def test_it_follows_a_pinned_servers_numa_policies(wants, devices, cpus, expected):
    assert (
        says(Buildable(), wants, host(*devices, nodes=numa_nodes(*cpus)), cells=PINNED) == expected
    )


@pytest.mark.parametrize("policy", ["required", "legacy", "socket", "preferred"])
@pytest.mark.parametrize(("free", "is_short"), [(2, True), (1, False)])
def test_it_refuses_virtual_functions_that_nova_would_pass_and_then_cut_short(
    policy, free, is_short
):
    on = host(pci(IB, 0, total=free), pci(IB, 1), nodes=numa_nodes(8, 8))
    wants = [alias(2, IB, policy), ISOLATE]
    assert (says(Buildable(), wants, on, cells=PINNED) == SHORT) is is_short


def test_a_host_without_room_comes_last():
    assert ranks(Buildable(), [of_tracker(2)], [tracked(8), tracked(2), tracked(1)]) == [1, 1, 2]


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([of_tracker()], tracked(1), True),
        ([alias()], host(pci()), True),
        ([GPU], gpus(1), False),
        ([of_tracker(1, IB)], host(pci(IB, in_placement=False)), False),
    ],
)
def test_it_applies_to_pci_devices_unless_the_server_is_plain(wants, on, expected):
    assert applies(Buildable(), wants, on) is expected
