"""Seeded random fleets and requests. Hosts are drawn from a few designs, so that some are alike."""

import random

from tests.engine.builder import (
    FFT_SHELL,
    FUNCTIONS,
    GPU,
    ISOLATE,
    NIC,
    OTHER_SHELL,
    VGPU,
    fpga,
    gpu,
    host,
    image,
    nic,
    region,
    request,
    together,
    vgpus,
    with_memory,
)


def random_region(rng):
    slots, holds = rng.choice([1, 1, 2, 3]), rng.choice([None, *FUNCTIONS])
    return region(
        holds,
        slots,
        mark=rng.choice([None, holds, holds, rng.choice([*FUNCTIONS])]),
        shell=rng.choice([None, FFT_SHELL, OTHER_SHELL]),
        programmable=rng.random() < 0.8,
        used=rng.choice([0, 0, rng.randint(0, slots)]),
    )


def random_fpga_host(rng):
    return host(*(random_region(rng) for _ in range(rng.randint(1, 5))))


def random_gpu_host(rng):
    def link():
        return rng.choice(["", "A", "B"])

    devices = [
        gpu(used=int(rng.random() < 0.3), link=link(), memory=rng.choice([8, 16, 80]))
        for _ in range(rng.randint(2, 5))
    ]
    devices += [vgpus(used=rng.randint(0, 4)) for _ in range(rng.randint(0, 2))]
    devices += [nic(2, used=rng.randint(0, 1), link=link()) for _ in range(rng.randint(0, 2))]
    return host(*devices, ram=rng.choice([4, 256]), disk=rng.choice([15, 1000]))


def random_functions(rng):
    kinds = [fpga, fpga, image, lambda name: fpga(name, "preferred")]
    wants = [rng.choice(kinds)(rng.choice([*FUNCTIONS])) for _ in range(rng.randint(1, 3))]
    return wants + rng.choice([[], [ISOLATE]])


def random_gpus(rng):
    kinds = [GPU, GPU, VGPU, NIC, with_memory(GPU, 16), with_memory(GPU, 16, "preferred")]
    keys = [ISOLATE, together("link"), together("link", "preferred")]
    return rng.choices(kinds, k=rng.randint(0, 3)) + rng.sample(keys, rng.randint(0, 1))


def random_request(seed, **fields):
    """Return a cycle with at least one host on offer."""
    rng = random.Random(seed)
    while True:
        wants, make = rng.choice(
            [(random_functions, random_fpga_host), (random_gpus, random_gpu_host)]
        )
        designs = [host(), random_fpga_host(rng), *(make(rng) for _ in range(4))]
        policy = rng.choice([None, None, "affinity", "soft-affinity", "soft-anti-affinity"])
        cycle = request(
            wants(rng),
            {name: rng.choice(designs) for name in "abcdefg"},
            policy=policy,
            members=dict.fromkeys(rng.sample("abcdefg", rng.randint(0, 2) if policy else 0), 1),
            demand=rng.choices([*FUNCTIONS], k=5),
            **fields,
        )
        if cycle.offers.by_host:
            return cycle
