import itertools
import random

import pytest

from accel_sched.model.fragmentation import Packer, PackingCosts, Shape, stranded
from accel_sched.model.hosts import Device, Host
from accel_sched.model.models import Ask, Traits
from accel_sched.model.numa import Cell, Node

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
    return Shape(ram * GIB, cpus, tuple(Ask(name, amount) for amount in sorted(amounts)))


def cost(packer, room, shape, indexes=()):
    taken = [(room.accelerators[i], ask.amount) for i, ask in zip(indexes, shape.devices)]
    return packer.cost(room, shape, taken)


def best(packer, shape, **rooms):
    """Every cheapest placement, as a host's name and its devices' indexes."""
    costs = {
        (name, *indexes): cost(packer, room, shape, indexes)
        for name, room in rooms.items()
        for indexes in itertools.combinations(range(len(room.accelerators)), len(shape.devices))
        if all(room.accelerators[i].free >= ask.amount for i, ask in zip(indexes, shape.devices))
    }
    return {placement for placement, value in costs.items() if value == min(costs.values())}


def best_hosts(packer, shape, **rooms):
    return {placement[0] for placement in best(packer, shape, **rooms)}


def test_regions_share_a_cost_only_where_the_packer_gives_them_the_same():
    cards = host(2, 2, 2, 1, 2, capacity=2, card_size=2)
    regions = [device._replace(region=device.provider) for device in cards.accelerators]
    room, shape = cards._replace(accelerators=tuple(regions)), server(1, 1)
    packer = Packer({shape: 1})
    costs = PackingCosts(packer, shape)
    for pair in itertools.product(regions[:3] + regions[4:], regions):
        taken = [(region, 1) for region in pair]
        assert costs.cost(room, taken, ()) == pytest.approx(packer.cost(room, shape, taken))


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


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("fours", [1, 100])
def test_a_whole_host_is_not_broken_to_keep_four_gpus_together_on_another(size, fours):
    small = server(*[1] * size)
    packer = Packer({server(1, 1, 1, 1): fours, small: 1})
    assert best_hosts(packer, small, whole=gpus(8), half=gpus(4)) == {"half"}


@pytest.mark.parametrize(
    ("tight", "loose", "expected"),
    [(2, 7, "tight"), (3, 7, "tight"), (3, 5, "tight"), (4, 5, "loose")],
)
def test_the_emptier_host_is_left_to_drain_unless_room_for_four_is_at_stake(tight, loose, expected):
    counts = {server(*[1] * size): n for size, n in {1: 60, 2: 14, 4: 8, 8: 6}.items()}
    chosen = best_hosts(Packer(counts), server(1), tight=gpus(tight), loose=gpus(loose))
    assert chosen == {expected}


@pytest.mark.parametrize("free", range(1, 9))
def test_the_cost_needs_no_totals(free):
    with_totals = cost(Packer(MIXED), gpus(free), server(1), [0])
    assert cost(Packer(MIXED), gpus(free, total=free), server(1), [0]) == with_totals


def test_free_devices_of_another_class_do_not_make_a_host_loose():
    packer = Packer({server(1): 9, server(1, name="FPGA"): 9})
    both = gpus(2)._replace(accelerators=gpus(2).accelerators + gpus(8, name="FPGA").accelerators)
    assert cost(packer, both, server(1), [0]) == cost(packer, gpus(2), server(1), [0])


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


GPU_AND_NIC = Shape(GIB, 1, (Ask("GPU"), Ask("NIC")))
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
    assert len(stranded(room, iter(shapes))) == expected


def hgx(*free):
    """A board of pairs within fours."""
    room = host(*free)
    devices = (
        device._replace(links=frozenset([f"PAIR_{i // 2}", f"FOUR_{i // 4}"]))
        for i, device in enumerate(room.accelerators)
    )
    return room._replace(accelerators=tuple(devices))


@pytest.mark.parametrize(
    ("free", "size", "expected"),
    [
        ((1, 1, 1, 1, 1, 1, 1, 0), 1, {(6,)}),
        ((1, 1, 1, 1, 1, 1, 0, 0), 1, {(4,), (5,)}),
        ((1, 1, 1, 1, 1, 1, 0, 0), 2, {(4, 5)}),
        ((1, 1, 1, 0, 1, 0, 0, 0), 1, {(4,)}),
        ((1, 1, 1, 1, 1, 1, 1, 1), 2, {(0, 1), (2, 3), (4, 5), (6, 7)}),
        ((1, 1, 1, 1, 1, 1, 1, 1), 4, {(0, 1, 2, 3), (4, 5, 6, 7)}),
    ],
)
def test_nested_link_groups_are_kept_whole_at_each_level(choose, free, size, expected):
    assert {tuple(indexes) for _, *indexes in choose(server(*[1] * size), a=hgx(*free))} == expected


def on_nodes(*free, cpus=(32, 32), ram=(128, 128)):
    """Each number is the free GPUs of one node, as the PCI tracker shows them."""
    nodes = tuple(Node(n, n, ram[n] * GIB, cpus[n], 0) for n in range(2))
    devices = (Device(f"{n}.{i}", "GPU", node=n) for n in range(2) for i in range(free[n]))
    return Host("host", sum(ram) * GIB, sum(cpus), tuple(devices), nodes=nodes)


def pinned(size, cpus=8, ram=16, cells=1, is_bound=True):
    cell = Cell(ram * GIB // cells, cpus // cells)
    return server(*[1] * size, ram=ram, cpus=cpus)._replace(
        cells=(cell,) * cells, is_bound=is_bound
    )


@pytest.mark.parametrize(
    ("size", "rooms", "expected"),
    [
        (1, {"a": (4, 1)}, {("a", 4)}),
        (2, {"a": (4, 2)}, {("a", 4, 5)}),
        (1, {"whole": (4, 0), "uneven": (1, 3)}, {("uneven", 0)}),
        (1, {"a": (2, 1, 2)}, {("a", 2)}),
        (2, {"split": (1, 1), "unsplit": (2, 0)}, {("unsplit", 0, 1)}),
    ],
)
def test_a_server_takes_one_node_and_the_tightest(choose, size, rooms, expected):
    rooms = {name: on_nodes(*free) for name, free in rooms.items()}
    assert choose(server(*[1] * size), **rooms) == expected


@pytest.mark.parametrize(("size", "free"), [(2, (1, 1)), (2, (1, 4)), (4, (2, 2)), (4, (3, 4))])
def test_two_nodes_are_better_than_breaking_a_whole_host(size, free):
    shape, first = server(*[1] * size), range(size)
    assert cost(COLD, on_nodes(*free), shape, first) < cost(COLD, on_nodes(4, 4), shape, first)


@pytest.mark.parametrize("size", [1, 2, 4, 5, 8])
def test_learning_the_nodes_of_a_host_does_not_raise_its_cost(size):
    shape, first = server(*[1] * size), range(size)
    known = cost(Packer(MIXED), on_nodes(4, 4), shape, first)
    assert known <= cost(Packer(MIXED), gpus(8), shape, first)


@pytest.mark.parametrize(
    ("recent", "room", "seat", "expected"),
    [
        (pinned(1), on_nodes(4, 0), 0, 3),
        (pinned(1), on_nodes(4, 0), 1, 0),
        (pinned(1), on_nodes(1, 4), 0, 0),
        (pinned(4, cpus=32), on_nodes(4, 4), 0, 4),
        (pinned(4, cpus=32), on_nodes(3, 4), 0, 0),
        (pinned(1, cpus=1, ram=32), on_nodes(4, 0), 0, 0.5),
        (pinned(1, is_bound=False), on_nodes(4, 0), 0, 0),
        (pinned(2, cells=2), on_nodes(4, 0), 0, 0),
    ],
)
def test_a_plain_server_strands_the_gpus_of_its_node_for_bound_shapes(recent, room, seat, expected):
    plain = pinned(0, cpus=24)
    assert Packer({recent: 9}).cost(room, plain, (), (room.nodes[seat],)) == expected


def test_a_server_without_a_topology_strands_what_the_host_can_no_longer_serve():
    assert cost(Packer({pinned(1): 9}), on_nodes(4, 0), server(cpus=56)) == 3


def test_a_pinned_server_keeps_a_node_whole_for_a_larger_one():
    room, packer = on_nodes(4, 3, cpus=(32, 24)), Packer({pinned(1): 9, pinned(4, cpus=32): 1})
    whole, broken = (
        packer.cost(room, pinned(1), [(room.accelerators[index], 1)], (node,))
        for index, node in zip((0, 4), room.nodes)
    )
    assert broken < whole


def test_a_host_whose_nodes_are_unknown_is_judged_as_one_node():
    arguments = gpus(4, cpus=32), server(cpus=24)
    assert cost(Packer({pinned(1): 9}), *arguments) == 3


NO_NODE = (Device("any", "GPU"),)


@pytest.mark.parametrize(
    ("room", "shapes", "expected"),
    [
        (on_nodes(2, 3), [pinned(1)], 0),
        (on_nodes(2, 3, cpus=(4, 32)), [pinned(1)], 2),
        (on_nodes(2, 3, ram=(128, 8)), [pinned(1)], 3),
        (on_nodes(2, 3), [pinned(3)], 2),
        (on_nodes(2, 3), [pinned(4)], 5),
        (on_nodes(2, 3), [pinned(4, cells=2)], 0),
        (on_nodes(2, 3, cpus=(4, 32)), [pinned(1, is_bound=False)], 0),
        (on_nodes(2, 3, cpus=(4, 32)), [pinned(1), server(1)], 0),
        (on_nodes(0, 0, ram=(8, 128))._replace(accelerators=NO_NODE), [pinned(1)], 0),
        (on_nodes(0, 0, cpus=(4, 4))._replace(accelerators=NO_NODE), [pinned(1)], 1),
        (gpus(3), [pinned(1)], 0),
    ],
)
def test_a_gpu_is_stranded_if_its_node_cannot_hold_a_bound_shape(room, shapes, expected):
    assert len(stranded(room, shapes)) == expected


def with_cpus(shared, dedicated):
    return gpus(4, cpus=shared)._replace(free_pinned_cpus=dedicated)


def on_cpus(size, shared=0, dedicated=0, fallback=0):
    return server(*[1] * size, cpus=shared)._replace(pinned_cpus=dedicated, fallback_cpus=fallback)


@pytest.mark.parametrize(
    ("room", "recent", "plain", "expected"),
    [
        (with_cpus(128, 32), on_cpus(1, dedicated=8), on_cpus(0, dedicated=16), 2),
        (with_cpus(128, 32), on_cpus(1, dedicated=8), on_cpus(0, shared=128), 0),
        (with_cpus(32, 128), on_cpus(1, shared=8), on_cpus(0, shared=16), 2),
        (with_cpus(32, 128), on_cpus(1, shared=8), on_cpus(0, dedicated=128), 0),
        # A server of the mixed policy needs both kinds.
        (with_cpus(8, 32), on_cpus(1, 2, 8), on_cpus(0, shared=6), 3),
        (with_cpus(8, 32), on_cpus(1, 2, 8), on_cpus(0, dedicated=8), 1),
        # Without PCPU, a pinned server takes VCPU if Nova falls back, and otherwise cannot come.
        (with_cpus(32, None), on_cpus(1, 0, 9, fallback=8), on_cpus(0, shared=16), 2),
        (with_cpus(32, None), on_cpus(1, shared=8), on_cpus(0, 0, 16, fallback=16), 2),
        (with_cpus(32, None), on_cpus(1, dedicated=8), on_cpus(0, shared=32), 0),
        (with_cpus(32, 0), on_cpus(1, 0, 8, fallback=8), on_cpus(0, shared=32), 0),
    ],
)
def test_a_plain_server_strands_gpus_only_by_the_kind_of_cpu_that_they_need(
    room, recent, plain, expected
):
    assert Packer({recent: 9}).cost(room, plain) == expected


@pytest.mark.parametrize(
    ("room", "shape", "expected"),
    [
        (with_cpus(128, 7), on_cpus(1, 0, 8, fallback=8), 4),
        (with_cpus(0, 8), on_cpus(1, 0, 8, fallback=8), 0),
        (with_cpus(7, 128), on_cpus(1, shared=8), 4),
        (with_cpus(1, 128), on_cpus(1, 2, 8), 4),
        (with_cpus(8, None), on_cpus(1, 0, 9, fallback=8), 0),
        (with_cpus(128, None), on_cpus(1, dedicated=8), 4),
        (on_nodes(2, 2, cpus=(3, 32)), pinned(4, cells=2), 4),
    ],
)
def test_gpus_are_stranded_without_the_kind_of_cpu_that_a_shape_needs(room, shape, expected):
    assert len(stranded(room, [shape])) == expected


def of_models(**free):
    """Each keyword is a trait, with the number of free GPUs that have it."""
    devices = (
        Device(f"{trait}{n}", "GPU", traits=frozenset([trait]))
        for trait, count in free.items()
        for n in range(count)
    )
    return Host("host", 256 * GIB, 64, tuple(devices), traits=frozenset(["AVX"]))


def picky(size, *traits, **fields):
    return server()._replace(devices=(Ask("GPU", 1, Traits(traits, **fields)),) * size)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (picky(3), 0),
        (picky(1, "A"), 1),
        (picky(3, "A"), 3),
        (picky(1, forbidden=("A",)), 2),
        (picky(1, "A", "AVX"), 3),
        (picky(1, "A", "AVX", includes_host=True), 1),
        (picky(1, forbidden=("AVX",), includes_host=True), 3),
    ],
)
def test_a_gpu_is_stranded_if_no_shape_accepts_its_model(shape, expected):
    assert len(stranded(of_models(A=2, B=1), [shape])) == expected


def test_a_shape_that_accepts_any_model_may_combine_them():
    packer = Packer({picky(4): 999, picky(1, "A", "C"): 0.001})
    assert packer.cost(of_models(A=2, B=2), server(cpus=64)) == pytest.approx(4)


def test_a_trait_that_no_request_names_makes_no_model():
    packer, shape = Packer(MIXED), server(1)
    assert cost(packer, of_models(A=2, B=3), shape, [0]) == cost(packer, gpus(5), shape, [0])


@pytest.mark.parametrize("seed", range(40))
def test_models_of_one_class_cost_what_they_would_with_a_class_each(seed):
    rng = random.Random(seed)
    sizes = {model: rng.choice([1, 1, 4]) for model in "AB"}
    states = [(model, rng.randint(0, sizes[model]), n % 2) for model in "AB" for n in range(4)]
    asked = [(rng.choice("AB"), rng.choice([1, 2, 4]), rng.choice([8, 64])) for _ in range(6)]

    def cost_with(ask_for):
        devices = [Device("taken", ask_for("A")[0], sizes["A"], sizes["A"], traits=frozenset("A"))]
        devices += [
            Device(
                str(n), ask_for(model)[0], free, sizes[model], node=node, traits=frozenset(model)
            )
            for n, (model, free, node) in enumerate(states)
        ]
        shapes = [Shape(ram * GIB, 4, (ask_for(model),) * size) for model, size, ram in asked]
        own = Shape(32 * GIB, 4, (ask_for("A"),))
        packer = Packer({own: 1, **dict.fromkeys(shapes, 2)})
        return cost(packer, Host("host", 256 * GIB, 64, tuple(devices)), own, [0])

    assert cost_with(lambda model: Ask("GPU", 1, Traits((model,)))) == cost_with(Ask)


@pytest.mark.parametrize("seed", range(40))
def test_a_pool_of_functions_costs_what_its_functions_would_one_by_one(seed):
    rng = random.Random(seed)
    free, size = [rng.randint(3, 6) for _ in range(3)], rng.randint(1, 3)
    pools = [Device(str(n), "GPU", f, f, node=n % 2, is_pool=True) for n, f in enumerate(free)]
    singles = [Device(f"{n}.{i}", "GPU", node=n % 2) for n, f in enumerate(free) for i in range(f)]
    pooled, apart = (on_nodes(0, 0)._replace(accelerators=tuple(d)) for d in (pools, singles))
    packer, shape = Packer({**MIXED, pinned(2): rng.randint(0, 9)}), server(*[1] * size)
    assert cost(packer, pooled, shape, [0] * size) == cost(packer, apart, shape, range(size))
