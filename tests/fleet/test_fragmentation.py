import itertools
import random

import pytest

from accel_sched.fleet.fragmentation import Packer, Shape, stranded
from accel_sched.fleet.hosts import Device, Host

GIB = 1024
COLD = Packer({})


def host(*free, capacity=1, link_size=0, card_size=0, ram=256, cpus=64, name="GPU"):
    devices = [
        Device(
            f"{name}{i}",
            name,
            left,
            capacity,
            card=i // card_size if card_size else None,
            links=frozenset([f"LINK_{i // link_size}"] if link_size else ()),
        )
        for i, left in enumerate(free)
    ]
    return Host("host", ram * GIB, cpus, tuple(devices))


def gpus(free, total=8, **fields):
    return host(*[1] * free, *[0] * (total - free), **fields)


def server(*amounts, ram=2, cpus=1, name="GPU"):
    return Shape(ram * GIB, cpus, tuple((name, amount) for amount in sorted(amounts)))


def cost(packer, room, shape, indexes=()):
    taken = [(room.accelerators[i], amount) for i, (_, amount) in zip(indexes, shape.devices)]
    return packer.cost(room, shape, taken)


def best(packer, shape, **rooms):
    """Every cheapest placement, as a host's name and its devices' indexes."""
    costs = {
        (name, *indexes): cost(packer, room, shape, indexes)
        for name, room in rooms.items()
        for indexes in itertools.combinations(range(len(room.accelerators)), len(shape.devices))
        if all(room.accelerators[i].free >= n for i, (_, n) in zip(indexes, shape.devices))
    }
    return {placement for placement, value in costs.items() if value == min(costs.values())}


def best_hosts(packer, shape, **rooms):
    return {placement[0] for placement in best(packer, shape, **rooms)}


MIXED = {server(1): 1, server(1, ram=16): 10, server(1, ram=60): 1, server(1, 1, 1, 1): 1}


@pytest.fixture(params=["no history", "this shape", "mixed"])
def choose(request):
    def choose(shape, **rooms):
        counts = {"no history": {}, "this shape": {shape: 1}, "mixed": {shape: 1, **MIXED}}
        return best(Packer(counts[request.param]), shape, **rooms)

    return choose


def test_one_gpu_goes_to_a_broken_host_even_if_it_is_smaller(choose):
    chosen = choose(server(1), whole=gpus(8), broken=gpus(5, ram=64, cpus=16))
    assert chosen == {("broken", i) for i in range(5)}


def test_four_gpus_fill_a_half_used_host(choose):
    assert choose(server(1, 1, 1, 1), whole=gpus(8), half=gpus(4)) == {("half", 0, 1, 2, 3)}


def test_a_server_does_not_take_the_last_memory_beside_free_gpus(choose):
    chosen = choose(server(1, ram=60), tight=gpus(4, 4, ram=64), roomy=gpus(8, ram=512))
    assert chosen == {("roomy", i) for i in range(8)}


def test_a_server_does_not_take_the_last_cpus_beside_free_gpus(choose):
    chosen = choose(server(1, cpus=8), tight=gpus(4, 4, cpus=8), roomy=gpus(5, ram=512))
    assert chosen == {("roomy", i) for i in range(5)}


def test_a_slice_goes_on_the_card_that_is_shared_already(choose):
    rooms = {"a": host(4, 3, 4, 4, capacity=4, name="VGPU"), "b": host(4, capacity=4, name="VGPU")}
    assert choose(server(1, name="VGPU"), **rooms) == {("a", 1)}


@pytest.mark.parametrize("part", ["link_size", "card_size"])
def test_one_device_leaves_whole_link_groups_and_cards_whole(choose, part):
    assert choose(server(1), a=host(1, 1, 1, 0, 1, 1, **{part: 2})) == {("a", 2)}


def test_the_last_whole_link_group_is_worth_a_looser_host():
    rooms = {"pair": host(1, 1, 0, 0, link_size=2), "singles": host(*[1, 0] * 4, link_size=2)}
    assert best_hosts(COLD, server(1), **rooms) == {"singles"}


def test_a_whole_card_is_worth_a_little_memory_beside_a_shared_one():
    rooms = {"shared": host(3, capacity=4, ram=40), "whole": host(4, capacity=4)}
    assert best_hosts(Packer({server(1, ram=16): 9}), server(1, ram=20), **rooms) == {"shared"}


def test_of_two_broken_link_groups_the_fuller_is_filled(choose):
    assert choose(server(1, 1), a=host(1, 1, 1, 0, 1, 1, 0, 0, link_size=4)) == {("a", 4, 5)}


def test_a_share_leaves_a_remainder_that_recent_requests_can_use():
    room = host(500, 700, capacity=1000)
    assert best(Packer({server(200): 9}), server(300), a=room) == {("a", 0)}
    assert best(Packer({server(400): 9}), server(300), a=room) == {("a", 1)}


def test_a_host_with_many_cpus_is_kept_for_the_requests_that_need_them():
    rooms = {"many": gpus(2, cpus=64), "few": gpus(3, cpus=16)}
    assert best_hosts(Packer({server(1): 9}), server(1), **rooms) == {"many"}
    assert best_hosts(Packer({server(1, cpus=30): 9}), server(1), **rooms) == {"few"}


def test_requests_for_another_class_change_nothing():
    counts = {server(1, ram=60): 9}
    busy = Packer({**counts, **{server(1, ram=n, name="FPGA"): 99 for n in range(1, 99)}})
    arguments = gpus(4, ram=128), server(1, ram=100), [0]
    assert cost(busy, *arguments) == cost(Packer(counts), *arguments) != cost(COLD, *arguments)


@pytest.mark.parametrize("room", [host(), gpus(0, ram=8), gpus(3), gpus(3, ram=3)])
@pytest.mark.parametrize("counts", [{}, {server(1, ram=16, cpus=3): 7, server(1, 1, ram=9): 0.3}])
def test_a_plain_server_that_strands_nothing_costs_nothing(room, counts):
    assert cost(Packer(counts), room, server()) == 0


def test_a_plain_server_costs_the_devices_that_it_strands():
    packer = Packer({server(1, ram=32): 9})
    assert cost(packer, gpus(4, ram=128), server(ram=64)) == 2
    assert cost(COLD, gpus(4, ram=128), server(ram=128)) == 4


def test_a_shape_without_ram_or_cpus_is_limited_by_devices_alone():
    assert cost(Packer({server(1, ram=0, cpus=0): 9}), gpus(4), server(ram=256, cpus=64)) == 0


def test_the_order_of_devices_does_not_matter():
    rng = random.Random(1)
    counts = {server(*[rng.randint(1, 4)] * rng.randint(1, 3), ram=n): n for n in range(1, 50)}
    for _ in range(100):
        room = host(4, *rng.choices(range(5), k=7), capacity=4, link_size=4, card_size=2)
        order = rng.sample(range(8), 8)
        shuffled = room._replace(accelerators=tuple(room.accelerators[i] for i in order))
        expected = cost(Packer(counts), room, server(2), [0])
        assert cost(Packer(counts), shuffled, server(2), [order.index(0)]) == expected


GPU_AND_NIC = Shape(GIB, 1, (("GPU", 1), ("NIC", 1)))
THREE_GPUS_AND_A_NIC = gpus(3).accelerators + host(1, name="NIC").accelerators


@pytest.mark.parametrize(
    ("room", "shapes", "expected"),
    [
        (gpus(3), [server(1)], 0),
        (gpus(3), [server(1, 1, 1, 1)], 3),
        (gpus(3), [server(1, 1, 1, 1), server(1, 1)], 0),
        (gpus(3, ram=1), [server(1)], 3),
        (gpus(3, cpus=0), [server(1)], 3),
        (gpus(3), [server(), server(1, name="FPGA")], 3),
        (gpus(3), [GPU_AND_NIC], 3),
        (Host("host", GIB, 1, THREE_GPUS_AND_A_NIC), [GPU_AND_NIC], 0),
        (host(1, 2, 0, 4, capacity=4), [server(2)], 1),
        (host(4, capacity=4), [server(2, 2)], 0),
        (host(1, 3, capacity=4), [server(1, 3)], 0),
        (host(2, 2, capacity=4), [server(1, 3)], 2),
        (host(), [server(1)], 0),
    ],
)
def test_a_free_device_is_stranded_if_no_shape_can_use_it(room, shapes, expected):
    assert stranded(room, iter(shapes)) == expected
