"""Reading hosts and devices from placement's summaries."""

import copy

import pytest

from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.candidates import amounts_in, by_host, candidate_of
from accel_sched.model.hosts import Device
from accel_sched.model.query import CandidateQuery
from tests.engine.builder import (
    FUNCTIONS,
    GIB,
    IMAGES,
    LIBRARY,
    MEMORY,
    SHARING,
    T4,
    VF,
    Provider,
    card,
    device,
    gpu,
    gpus,
    host,
    nic,
    placement,
    region,
    shared_storage,
    summaries_of,
    vgpus,
)

AES, GZIP = (Ident(FUNCTIONS[name]) for name in ("aes", "gzip"))


def fleet_of(**hosts):
    return read_fleet(summaries_of(hosts), Vocabulary(), LIBRARY.function_of)


def read(on):
    return fleet_of(a=on).hosts["a"]


def test_a_host_has_its_free_ram_and_both_kinds_of_cpu():
    found = read(Provider({"MEMORY_MB": (4096, 1024), "VCPU": (8, 9), "PCPU": (4, 1)}))
    assert (found.free_ram, found.free_cpus, found.free_pinned_cpus) == (3072, 0, 3)
    assert read(host()).free_pinned_cpus is None


def test_a_device_keeps_only_the_traits_that_may_tell_its_model():
    others = ["OWNER_NOVA", "COMPUTE_MANAGED_PCI_DEVICE", "CUSTOM_ACCEL_SCHED_MANAGED"]
    on = host(region("gzip", mark="gzip", link="A", programmable=False), gpu(traits=[T4, *others]))
    assert [found.traits for found in read(on).accelerators] == [set(), {T4}]


@pytest.mark.parametrize(
    ("on", "accelerators", "companions"),
    [
        (host(gpu(), gpu(used=1)), [Device("a.0", "PGPU"), Device("a.1", "PGPU", free=0)], []),
        (host(vgpus(used=1), nic()), [Device("a.0", "VGPU", 3, 4)], [Device("a.1", VF, 8, 8)]),
        (host(vgpus(used=5)), [Device("a.0", "VGPU", 0, 4)], []),
        (
            host(Provider({"PGPU": (1, 0), VF: (1, 0)})),
            [Device("a.0", "PGPU")],
            [Device("a.0", VF)],
        ),
        (host(device("CUSTOM_X", traits=["CUSTOM_PHYSNET_A"])), [], [Device("a.0", "CUSTOM_X")]),
        (host(device("CUSTOM_RESERVATION_4D17D41A"), own={"CUSTOM_LICENCE": 5}), [], []),
        (host(own={"PGPU": 4}), [Device("a", "PGPU", 4, 4, flat=True)], []),
        (shared_storage(), [], []),
    ],
)
def test_each_inventory_is_an_accelerator_a_companion_or_neither(on, accelerators, companions):
    found = read(on)
    for devices, expected in (found.accelerators, accelerators), (found.companions, companions):
        assert [shown._replace(traits=frozenset()) for shown in devices] == expected


@pytest.mark.parametrize(
    ("on", "cards"),
    [
        (host(gpu(), gpu()), [None, None]),
        (host(card(gpu()), card(gpu())), [None, None]),
        (host(card(gpu(), gpu()), card(gpu(), gpu())), [0, 0, 1, 1]),
        (host(card(gpu(), nic()), gpu()), [0, None]),
    ],
)
def test_a_card_with_several_providers_has_a_number(on, cards):
    assert [one.card for one in read(on).accelerators] == cards


@pytest.mark.parametrize(
    ("on", "links"),
    [
        (host(gpu(link="AB")), "AB"),
        (host(card(gpu(link="A"), link="B")), "AB"),
        (host(gpu(), traits=["CUSTOM_LINK_GROUP_A"]), ""),
        (host(gpu(traits=["CUSTOM_NVLINK_A"])), ""),
    ],
)
def test_a_device_is_in_its_own_link_groups_and_in_its_cards(on, links):
    assert read(on).accelerators[0].links == {f"CUSTOM_LINK_GROUP_{letter}" for letter in links}


def test_a_site_may_spell_its_link_groups_in_its_own_way():
    summaries = summaries_of({"a": host(gpu(traits=["CUSTOM_NVLINK_A"]))})
    [found] = read_fleet(summaries, Vocabulary(link_patterns=["CUSTOM_NVLINK_{id}"])).accelerators()
    assert found.links == {"CUSTOM_NVLINK_A"}


@pytest.mark.parametrize(
    ("on", "gibibytes"),
    [
        (host(gpu()), []),
        (host(gpu(memory=16)), [16]),
        (host(Provider({"PGPU": (1, 0), MEMORY: (16 * GIB, 4 * GIB)})), [16]),
        (host(card(gpu(memory=8), memory=32)), [8, 32]),
        (host(card(card(gpu()), memory=32)), [32]),
        (host(gpu(), own={MEMORY: 32 * GIB}), []),
        (host(own={"PGPU": 4, MEMORY: 64 * GIB}), [16]),
    ],
)
def test_a_device_has_its_own_memory_and_that_of_the_cards_above_it(on, gibibytes):
    assert read(on).accelerators[0].memory == tuple(size * GIB for size in gibibytes)


@pytest.mark.parametrize(
    ("of_region", "functions", "has_room", "shared"),
    [
        (region(), set(), True, False),
        (region("gzip", used=1), {GZIP}, False, False),
        (region("gzip", 2, "gzip", used=1), {GZIP}, True, True),
        # A load is under way in the first of these, and has failed in the second.
        (region("aes", 2, "gzip", used=1), {GZIP}, True, True),
        (region("aes", 2, "gzip"), set(), True, True),
    ],
)
def test_a_region_is_read_from_its_traits_and_its_use(of_region, functions, has_room, shared):
    [found] = regions_in(fleet_of(a=host(of_region, gpu())).hosts.values()).values()
    assert (found.functions, found.has_room, found.shared) == (functions, has_room, shared)


def test_marks_are_read_only_when_asked_for():
    fleet = read_fleet(summaries_of({"a": host(region("aes", mark="gzip"))}), Vocabulary())
    assert regions_in(fleet.hosts.values())["a.0"].functions == {AES}
    fleet = read_fleet(fleet.summaries, fleet.vocabulary, LIBRARY.function_of)
    assert regions_in(fleet.hosts.values())["a.0"].marks == {Mark(IMAGES["gzip"])}


def test_a_flat_host_is_one_region_with_every_function_and_no_mark():
    traits = [*region("aes", mark="aes").traits, *region("gzip").traits]
    found = regions_in(fleet_of(a=host(own={"FPGA": 4}, traits=traits)).hosts.values())["a"]
    assert (found.functions, found.slots, found.marks) == ({AES, GZIP}, 4, set())
    assert found.flat and not found.shared


@pytest.mark.parametrize(
    ("other", "alike"),
    [
        (host(card(gpu(), gpu()), nic()), True),
        (host(card(gpu(), gpu()), nic(), ram=8), False),
        (host(card(gpu(), gpu()), nic(), cpus=8), False),
        (host(card(gpu(), gpu()), nic(used=1)), False),
        (host(card(gpu(), gpu(), link="A"), nic()), False),
        (host(gpu(), gpu(), nic()), False),
    ],
)
def test_hosts_are_alike_if_only_their_uuids_differ(other, alike):
    hosts = fleet_of(a=host(card(gpu(), gpu()), nic()), b=other).hosts
    assert (hosts["a"].hardware == hosts["b"].hardware) is alike


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ({"a": host(), "b": host()}, {"a": 1, "b": 1}),
        ({"a": host(disk=0), "b": host(), "nfs": shared_storage()}, {"a": 1, "b": 2}),
        ({"a": host(traits=[SHARING])}, {"a": 1}),
    ],
)
def test_a_candidate_belongs_to_its_compute_node_and_not_to_shared_storage(hosts, expected):
    reply = placement(CandidateQuery.parse("resources=VCPU:1,DISK_GB:1"), summaries_of(hosts))
    assert {name: len(found) for name, found in by_host(reply).items()} == expected


def test_a_claim_is_counted_on_shared_storage_too_and_novas_summaries_stay_as_they_were():
    summaries = summaries_of({"a": host(gpu(), disk=0), "b": gpus(1), "nfs": shared_storage(15)})
    before, fleet = copy.deepcopy(summaries), read_fleet(summaries, Vocabulary())
    claim = candidate_of([("a", "VCPU", 4), ("a.0", "PGPU", 1), ("nfs", "DISK_GB", 10)], {})
    assert fleet.has_room_for(claim) and fleet.device("a.0", "PGPU").free == 1
    for provider, name, amount in amounts_in(claim):
        fleet.set_used(provider, {name: amount})
    fleet.read()
    assert not fleet.has_room_for(claim) and fleet.device("a.0", "PGPU").free == 0
    assert (fleet.hosts["a"].free_cpus, fleet.free("nfs", "DISK_GB")) == (60, 5)
    assert summaries == before


def test_a_later_reply_replaces_its_own_trees_and_keeps_the_others():
    fleet = fleet_of(a=gpus(2, of=2), b=gpus(1, of=1))
    fleet.update(summaries_of({"a": gpus(0, of=1)}))
    fleet.read()
    assert [(one.provider, one.free) for one in fleet.accelerators()] == [("a.0", 0), ("b.0", 1)]
