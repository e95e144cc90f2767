"""Which NICs and which GPUs of a host a server gets, when PCI devices are in placement."""

import collections
import dataclasses

import pytest

from accel_sched.sandbox import NoValidHost
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine
from tests.sites.pci import AUDIO, GPU, NIC, NIC_VF, OTHER_GPU, Device, Mode, spread

LINKED = {"others:together:link": "required"}
ONE_CARD = {"others:together:card": "required"}

# An HGX board's partitions, by position on the bus. They do not follow the bus's order.
PAIRS = [{0, 2}, {1, 3}, {4, 7}, {5, 6}]
FOURS = [{0, 1, 2, 3}, {4, 5, 6, 7}]


def one_host(cloud, *devices):
    return GpuSite(cloud, Mode.PLACEMENT, [Machine("a", devices)])


def linked(devices, **levels):
    """Each level is a name for link groups, with the positions of each group's devices."""

    def links_of(position):
        return tuple(
            f"{name}{number}"
            for name, groups in levels.items()
            for number, group in enumerate(groups)
            if position in group
        )

    return [dataclasses.replace(one, links=links_of(n)) for n, one in enumerate(devices)]


def positions(guest, devices):
    return {devices.index(device) for device in guest.devices if device in devices}


@pytest.fixture(params=["FOUR", "QUAD"])
def board(request):
    """The traits of the fours sort before those of the pairs, or after them."""
    return linked(spread(GPU, 8), PAIR=PAIRS, **{request.param: FOURS})


def test_servers_take_virtual_functions_from_each_nic_in_turn(cloud):
    nics = spread(NIC_VF, 3, nodes=1, count=8)
    site = one_host(cloud, *spread(GPU, 6, nodes=1), *nics)
    taken = [site.boot("gpu:1,nic-vf:1").having(NIC_VF)[0] for _ in range(6)]
    assert set(taken[:3]) == set(taken[3:]) == set(nics)


def test_a_batch_spreads_its_virtual_functions_too(cloud):
    nics = spread(NIC_VF, 4, count=8)
    site = one_host(cloud, *spread(GPU, 4), *nics)
    batch = site.boot_many(4, "gpu:1,nic-vf:1")
    assert {guest.having(NIC_VF)[0] for guest in batch} == set(nics)
    assert all(len({device.node for device in guest.devices}) == 1 for guest in batch)


def test_one_servers_virtual_functions_come_from_different_nics(cloud):
    nics = spread(NIC_VF, 2, nodes=1, count=8)
    site = one_host(cloud, *spread(GPU, 2, nodes=1), *nics)
    assert collections.Counter(site.boot("gpu:2,nic-vf:4").having(NIC_VF)) == dict.fromkeys(nics, 2)


def test_a_busy_nic_on_the_gpus_node_beats_an_idle_one_on_the_other(cloud):
    near, far = spread(NIC_VF, 2, count=8)
    site = one_host(cloud, Device(GPU, 0x20, node=0), near, far)
    site.occupy("a", near, near, near)
    assert site.boot("gpu:1,nic-vf:1").having(NIC_VF) == [near]


@pytest.mark.parametrize("sizes", [(1, 2, 1, 4), (2, 2, 2, 2), (8,)], ids=str)
def test_each_gpu_comes_with_the_nic_of_its_switch(cloud, sizes):
    gpus = linked(spread(GPU, 8), SWITCH=[{n} for n in range(8)])
    nics = linked(spread(NIC, 8), SWITCH=[{n} for n in (2, 0, 3, 1, 7, 6, 5, 4)])
    site = one_host(cloud, *gpus, *nics)
    for size in sizes:
        guest = site.boot(f"gpu:{size},nic:{size}")
        assert {nic.links for nic in guest.having(NIC)} == {gpu.links for gpu in guest.having(GPU)}


def test_a_gpu_whose_nic_is_taken_is_passed_over(cloud):
    switches = [{0}, {1}, {2}]
    gpus, nics = (linked(spread(model, 3, nodes=1), SWITCH=switches) for model in (GPU, NIC))
    site = one_host(cloud, *gpus, *nics)
    site.occupy("a", nics[0], gpus[1])
    assert site.boot("gpu:1,nic:1").devices == [gpus[2], nics[2]]
    assert site.boot("gpu:1,nic:1").devices == [gpus[0], nics[1]]


def test_a_pair_of_gpus_comes_with_the_nics_of_both_their_switches(cloud):
    switches = [{n} for n in range(8)]
    gpus = linked(spread(GPU, 8), PAIR=PAIRS, FOUR=FOURS, SWITCH=switches)
    nics = linked(spread(NIC, 8), SWITCH=switches)
    site = one_host(cloud, *gpus, *nics)
    for _ in PAIRS:
        guest = site.boot("gpu:2,nic:2")
        assert positions(guest, gpus) in PAIRS
        assert positions(guest, nics) == positions(guest, gpus)


@pytest.mark.parametrize("specs", [{}, LINKED], ids=["by default", "required"])
@pytest.mark.parametrize("sizes", [(2, 4, 2), (1, 2, 1, 4)], ids=str)
def test_servers_get_whole_partitions_until_the_board_is_full(cloud, board, sizes, specs):
    site = one_host(cloud, *board)
    for size in sizes:
        got = positions(site.boot(f"gpu:{size}", specs), board)
        assert size == 1 or got in PAIRS + FOURS


def test_a_pair_comes_from_the_four_that_is_broken_already(cloud, board):
    site = one_host(cloud, *board)
    site.occupy("a", board[5])
    assert positions(site.boot("gpu:2"), board) == {4, 7}
    assert positions(site.boot("gpu:1"), board) == {6}


def test_with_no_whole_pair_two_gpus_share_a_four_unless_a_link_is_required(cloud, board):
    site = one_host(cloud, *board)
    site.occupy("a", *(board[n] for n in (0, 1, 2, 4, 5)))
    with pytest.raises(NoValidHost):
        site.boot("gpu:2", LINKED)
    assert positions(site.boot("gpu:2"), board) == {6, 7}


def test_four_gpus_of_two_fours_are_refused_only_if_a_link_is_required(cloud, board):
    site = one_host(cloud, *board)
    site.occupy("a", board[0], board[4])
    with pytest.raises(NoValidHost):
        site.boot("gpu:4", LINKED)
    assert len(site.boot("gpu:4").devices) == 4


def test_the_host_with_a_whole_pair_beats_one_with_two_halves(cloud, board):
    site = GpuSite(cloud, Mode.PLACEMENT, [Machine("halves", board), Machine("pair", board)])
    site.occupy("halves", *board[2:])
    site.occupy("pair", *board[:5])
    guest = site.boot("gpu:2")
    assert (guest.host, positions(guest, board)) == ("pair", {5, 6})


def cards(count):
    """The GPUs, and the audio function in the slot of each."""
    gpus = spread(OTHER_GPU, count, nodes=1)
    return gpus, [Device(AUDIO, gpu.bus, function=1) for gpu in gpus]


@pytest.mark.parametrize("specs", [{}, ONE_CARD, {"hw:numa_nodes": "1"}], ids=str)
def test_a_gpu_and_its_audio_function_come_from_one_slot(cloud, specs):
    gpus, audio = cards(4)
    site = one_host(cloud, *gpus, *reversed(audio))
    for _ in gpus:
        gpu, sound = site.boot("other-gpu:1,audio:1", specs).devices
        assert (sound.model, sound.bus) == (AUDIO, gpu.bus)


def test_two_gpus_bring_both_their_audio_functions(cloud):
    gpus, audio = cards(4)
    site = one_host(cloud, *gpus, *audio)
    site.occupy("a", gpus[0], audio[2])
    assert site.boot("other-gpu:2,audio:2").devices == [gpus[1], audio[1], gpus[3], audio[3]]


def test_another_slots_audio_function_is_refused_only_if_one_card_is_required(cloud):
    gpus, audio = cards(2)
    site = one_host(cloud, *gpus, *audio)
    site.occupy("a", gpus[0], audio[1])
    with pytest.raises(NoValidHost):
        site.boot("other-gpu:1,audio:1", ONE_CARD)
    assert site.boot("other-gpu:1,audio:1").devices == [audio[0], gpus[1]]
