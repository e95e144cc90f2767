"""The candidates that are made from a folded offer, against placement's own by brute force."""

import random

import pytest

from accel_sched.model.candidates import amounts_in
from accel_sched.model.options import Outlook
from tests.engine.builder import (
    FPGA,
    GPU,
    IB,
    ISOLATE,
    NIC,
    PINNED,
    VF,
    VGPU,
    Provider,
    alias,
    every_option,
    fpga,
    gpu,
    group,
    host,
    nic,
    numa_nodes,
    on_nodes,
    pci,
    region,
    request,
    shared_storage,
    together,
    vgpus,
    with_memory,
)
from tests.engine.chance import random_fpga_host, random_functions, random_gpu_host, random_gpus

SEEDS = range(60)


def on_one_host(seed, make_wants, make_host):
    """Return a cycle in which placement itself would have some candidate."""
    rng = random.Random(seed)
    while True:
        cycle = request(make_wants(rng), {"a": make_host(rng)})
        if cycle.offers.by_host and every_option(cycle, "a"):
            return cycle


def up_to_swaps(cycle, candidate):
    """Candidates are the same to a server if they only swap the providers of identical groups."""
    query = cycle.offers.by_host["a"][0].fold.query
    served = [
        (bool(suffix), query.groups()[suffix], uuid)
        for suffix, uuids in candidate["mappings"].items()
        for uuid in uuids
    ]
    return tuple(sorted(amounts_in(candidate))), tuple(sorted(served))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_combinations_are_exactly_the_valid_candidates(seed):
    rng, cycle = random.Random(seed), None
    while not (cycle and any(offer.providers for offer in cycle.offers.by_host.get("a", ()))):
        devices = [rng.choice([vgpus, vgpus, nic])(4, used=rng.randint(0, 3)) for _ in range(4)]
        devices += [Provider({"VGPU": (2, 0), VF: (2, 0)})] * rng.randint(0, 1)
        kinds = [VGPU, VGPU, group("VGPU", 2), NIC, {**VGPU, **NIC}]
        wants = rng.choices(kinds, k=rng.randint(1, 4))
        wants += rng.sample([ISOLATE, {"resources:VGPU": "1"}], rng.randint(0, 2))
        fleet = {"a": host(*devices), **rng.choice([{}, {"nfs": shared_storage()}])}
        cycle = request(wants, fleet)
    [offer] = cycle.offers.by_host["a"]
    # Placement has offered each provider for one group, so max_unit allows that much.
    least = max(amount for pool in offer.fold.pools for amount in pool.amounts.values())
    max_units = {uuid: rng.randint(least, 4) for uuid in cycle.fleet.tree("a")[1:]}
    for amount in range(2, 10):
        allowed = {uuid for uuid, most in max_units.items() if amount <= most}
        cycle.offers._can_take.update({(name, amount): allowed for name in ("VGPU", VF)})
    cycle.ranking.update()
    valid = [up_to_swaps(cycle, one.candidate) for one in every_option(cycle, "a", max_units)]
    every = [up_to_swaps(cycle, one) for one in cycle.ranking.judge.other_candidates("a")]
    likely = {up_to_swaps(cycle, one) for one in cycle.ranking.judge.likely_candidates("a")}
    assert sorted(every) == sorted(set(valid))
    assert likely <= set(valid) and bool(likely) == bool(valid)


def safe(cycle, some):
    return [
        judged
        for one in some
        if not (judged := cycle.ranking.judge.judge("a", one.candidate)).refusal
    ]


def few(cycle):
    return [one.option for one in cycle.ranking.options("a")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "kind",
    [(random_functions, random_fpga_host), (random_gpus, random_gpu_host)],
    ids=["fpga", "gpu"],
)
def test_the_likely_few_include_a_safe_option_whenever_one_exists(kind, seed):
    cycle = on_one_host(seed, *kind)
    assert bool(safe(cycle, few(cycle))) == bool(safe(cycle, every_option(cycle, "a")))


def least_doubt_and_cold(cycle, some):
    """Return the best costs, by the rules up to Warmth."""
    count = [type(rule).__name__ for rule in cycle.ranking.rules].index("Warmth") + 1
    return min((one.costs[:count] for one in safe(cycle, some)), default=None)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("are_identical", [True, False])
def test_the_likely_few_include_the_warmest_option(seed, are_identical):
    def identical(rng):
        return random_functions(rng)[:1] * rng.randint(1, 3) + rng.choice([[], [ISOLATE]])

    cycle = on_one_host(seed, identical if are_identical else random_functions, random_fpga_host)
    best = least_doubt_and_cold(cycle, every_option(cycle, "a"))
    assert least_doubt_and_cold(cycle, few(cycle)) == best


GZIP, AES, LIKES_GZIP = fpga("gzip"), fpga("aes"), fpga("gzip", "preferred")


@pytest.mark.parametrize(
    ("wants", "on"),
    [
        ([GZIP, AES], host(region("aes"), region(), region("gzip"))),
        ([GZIP, AES], host(region(slots=2), region("gzip", 2))),
        ([FPGA, GZIP], host(region("gzip"), region("aes"))),
        ([GPU, with_memory(GPU, 16)], host(gpu(memory=16), gpu(memory=8))),
        (
            [GZIP, LIKES_GZIP],
            host(region("gzip", 2), region()),
        ),
        ([GPU, with_memory(GPU, 16, "preferred")], host(gpu(memory=16), gpu(memory=8))),
        ([AES, GZIP], host(region(), region("gzip", mark="fft"))),
        (
            [LIKES_GZIP, AES],
            host(region("gzip", 2), region(programmable=False)),
        ),
        (
            [GPU, GPU, NIC, together("link")],
            host(*(gpu(link=link) for link in "AABBCCDDEEFFGGHH"), nic(link="B")),
        ),
    ],
)
def test_the_likely_few_include_the_best_option_for_groups_that_differ(wants, on):
    cycle = request(wants, {"a": on})
    best = min(one.costs for one in safe(cycle, every_option(cycle, "a")))
    assert min((one.costs for one in safe(cycle, few(cycle))), default=None) == best


def test_eight_groups_on_sixteen_gpus_give_a_few_options_and_one_stays_in_a_link_group():
    cycle = request([GPU] * 8, {"a": host(*(gpu(link="AB"[n % 2]) for n in range(16)))})
    assert len(few(cycle)) < 10
    assert len({share.device.links for share in few(cycle)[0].shares}) == 1


@pytest.mark.parametrize(
    ("wants", "devices", "expected"),
    [
        ([alias(2)], [pci(node=0), pci(node=1), pci(node=1)], ["a.0", "a.1"]),
        ([alias()], [pci(used=1), pci(node=0), pci(node=0), pci(node=1)], ["a.1"]),
        ([alias(3, IB)], [pci(IB, total=2), pci(IB, total=4), pci(IB)], ["a.0", "a.0", "a.1"]),
    ],
)
def test_a_move_claims_the_devices_that_nova_compute_will_take_anyway(wants, devices, expected):
    def claimed(is_move):
        [best, *_] = request(wants, {"a": host(*devices)}, compute_repicks=is_move).ranking.options(
            "a"
        )
        mappings = best.option.candidate["mappings"]
        return sorted(uuid for suffix, uuids in mappings.items() if suffix for uuid in uuids)

    assert claimed(is_move=True) == expected != claimed(is_move=False)


def test_a_move_that_novas_filters_refuse_goes_on_to_the_next_seating_and_then_to_any_devices():
    on = host(*on_nodes(3, 2), nodes=numa_nodes(8, 8))
    cycle, shown = request([alias()], {"a": on}, cells=PINNED, compute_repicks=True), []
    for _ in range(3):
        judged = list(cycle.ranking.options("a"))
        shown.append({one.option.shares[0].device.provider for one in judged})
        cycle.ranking.reject("a", judged)
        cycle.ranking.add_options("a", 8)
    assert shown == [{"a.0"}, {"a.3"}, {"a.1", "a.2", "a.4"}]


@pytest.mark.parametrize("policy", ["required", "legacy", "socket", "preferred"])
def test_a_pinned_servers_virtual_functions_are_not_spread_over_numa_nodes(policy):
    on = host(pci(IB, 0, total=4), pci(IB, 1, total=4), nodes=numa_nodes(8, 8))
    [best, *_] = request([alias(2, IB, policy)], {"a": on}, cells=PINNED).ranking.options("a")
    assert len({device.node for device in best.option.companions}) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hosts_room_is_the_number_of_servers_that_it_then_takes(seed):
    rng = random.Random(seed)
    count, in_placement = rng.randint(1, 3), rng.random() < 0.5
    sizes = [rng.randint(3, 9) for _ in range(3)]
    cards = [pci(total=size, node=n % 2, in_placement=in_placement) for n, size in enumerate(sizes)]
    on = host(*cards, ram=rng.choice([6, 256]), nodes=numa_nodes(16, 8))
    wants, cells = [alias(count, in_placement=in_placement)], rng.choice([(), PINNED])
    cycle = request(wants, {"a": on}, servers=64, cells=cells)
    room = cycle.ranking.context.room(cycle.fleet.hosts["a"], 64)
    while (ranking := cycle.place().ranking) and ranking[0].build.outlook is Outlook.FITS:
        cycle.take(ranking[0])
    assert room == len(cycle.ranking.placed) > 0
