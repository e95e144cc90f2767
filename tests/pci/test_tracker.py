import pytest

from accel_sched.fpga.fleet import read_fleet
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.hosts import HostFacts, PciPool, Report
from accel_sched.pci.tracker import PciTracker
from tests.engine.builder import AUDIO, H100, IB, host, pci, summaries_of

NEW = "CUSTOM_PCI_ABCD_0001"


def read(fleet, pools, asks_tracker=True):
    vocabulary = Vocabulary()
    tracker = PciTracker(vocabulary.classes, counts_come_from_tracker=asks_tracker)
    found = read_fleet(summaries_of(fleet), vocabulary, tracker=tracker)
    found.read({name: HostFacts(Report(tuple(some))) for name, some in pools.items()})
    return found.hosts


def free(devices):
    return sorted((device.resource_class, device.free) for device in devices)


@pytest.mark.parametrize(
    ("pool", "accelerators", "companions"),
    [
        (PciPool("p", H100, 1), [(H100, 1)], []),
        (PciPool("p", H100, 0), [], []),
        (PciPool("p", H100, 3), [(H100, 3)], []),
        (PciPool("p", IB, 3), [], [(IB, 3)]),
        (PciPool("p", AUDIO, 1, "0000:17:00.1"), [], [(AUDIO, 1)]),
        (PciPool("p", NEW, 1, "0000:17:00.0"), [(NEW, 1)], []),
        (PciPool("p", NEW, 4, is_nic=True), [], [(NEW, 4)]),
        (
            PciPool("p", "CUSTOM_PCI_10EE_5000", 1, has_physical_network=True),
            [],
            [("CUSTOM_PCI_10EE_5000", 1)],
        ),
    ],
)
def test_a_pool_has_the_role_that_placement_would_give_it(pool, accelerators, companions):
    found = read({"a": host()}, {"a": [pool]})["a"]
    assert (free(found.accelerators), free(found.companions)) == (accelerators, companions)


@pytest.mark.parametrize(
    ("pools", "asks_tracker", "expected"),
    [
        ([PciPool("a.0", H100, 1), PciPool("a.1", H100, 1)], True, 2),
        ([PciPool("a.0", H100, 1), PciPool("a.1", H100, 1)], False, 2),
        # Placement has not heard of the second device's server yet.
        ([PciPool("a.0", H100, 1)], True, 1),
        ([PciPool("a.0", H100, 1), PciPool("a.1", H100, 0)], True, 1),
        # The pools do not name their providers yet.
        ([PciPool("p", H100, 1), PciPool("q", H100, 1)], True, 2),
        ([PciPool("p", H100, 1), PciPool("q", H100, 1)], False, 2),
    ],
)
def test_a_device_that_both_show_counts_once(pools, asks_tracker, expected):
    found = read({"a": host(pci(), pci())}, {"a": pools}, asks_tracker)["a"]
    assert sum(device.free for device in found.accelerators) == expected


def test_a_host_that_has_not_moved_to_placement_gets_the_class_of_those_that_have():
    fleet = {"old": host(), "moved": host(pci("CUSTOM_H100"))}
    found = read(fleet, {"old": [PciPool("p", H100, 1)], "moved": [PciPool("moved.0", H100, 1)]})
    assert free(found["old"].accelerators) == [("CUSTOM_H100", 1)]


def test_a_device_of_placements_gains_its_node_and_the_card_of_its_slot():
    addresses = ["0000:17:00.0", "0000:17:00.1", "0000:31:00.0"]
    pools = [PciPool(f"a.{n}", "", 1, address, node=n // 2) for n, address in enumerate(addresses)]
    found = read({"a": host(pci(link="A"), pci(AUDIO), pci())}, {"a": pools})["a"]
    (first, second), [audio] = found.accelerators, found.companions
    assert first.card_id == audio.card_id != second.card_id
    assert (first.node, second.node, first.links) == (0, 1, {"CUSTOM_LINK_GROUP_A"})


@pytest.mark.parametrize(("used", "expected"), [(0, True), (2, False)])
def test_without_totals_only_a_host_that_runs_nothing_is_whole(used, expected):
    assert read({"a": host(used=used)}, {"a": [PciPool("p", H100, 1)]})["a"].is_whole is expected


def test_a_ports_pool_is_kept_beside_placements_devices_of_its_product():
    pools = [PciPool("a.0", IB, 1), PciPool("p", IB, 4, has_physical_network=True)]
    found = read({"a": host(pci(IB))}, {"a": pools}, asks_tracker=False)["a"]
    assert free(found.companions) == [(IB, 1), (IB, 4)]


def test_a_pool_of_accelerators_is_one_entry_whose_functions_are_no_slices():
    [pool] = read({"a": host()}, {"a": [PciPool("p", H100, 320)]})["a"].accelerators
    assert (pool.free, pool.size, pool.is_slice, pool.is_whole) == (320, 1, False, True)


def test_a_device_is_free_only_once_placement_and_the_tracker_both_say_so():
    fleet = {"a": host(pci(total=8), pci(total=8, used=6))}
    pools = [PciPool("a.0", H100, 1), PciPool("a.1", H100, 8)]
    found = read(fleet, {"a": pools}, asks_tracker=False)["a"]
    assert [device.free for device in found.accelerators] == [1, 2]


def test_a_side_function_that_one_host_shows_is_a_companion_on_every_host():
    card = host(pci("CUSTOM_NPU"), pci("CUSTOM_EXTRA"))
    fleet = read_fleet(summaries_of({"a": card, "b": card}), Vocabulary())
    assert fleet.accelerator_classes == {"CUSTOM_NPU", "CUSTOM_EXTRA"}
    pools = (PciPool(f"a.{n}", f"CUSTOM_PCI_ABCD_000{n}", 1, f"0000:17:00.{n}") for n in (0, 1))
    fleet.read({"a": HostFacts(Report(tuple(pools)))})
    assert fleet.accelerator_classes == {"CUSTOM_NPU"}
    assert free(fleet.hosts["b"].companions) == [("CUSTOM_EXTRA", 1)]
