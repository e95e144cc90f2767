"""On random fleets, no boot that stock Nova places safely is refused."""

import random

import pytest

from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider, host, region
from tests import flavors
from tests.flavors import wanting

NIC = "CUSTOM_PCI_15B3_101C"
NAMES = [f"h{n}" for n in range(6)]


def random_host(chance, name):
    devices = [
        region(
            f"{name}.r{n}",
            chance.choice(["gzip", "aes", None]),
            slots=chance.choice([1, 1, 3]),
            programmable=chance.random() < 0.7,
        )
        for n in range(chance.randint(0, 3))
    ]
    for kind, most in (("PGPU", 1), ("VGPU", 4), (NIC, 3)):
        count = chance.randint(0, 3)
        devices += [
            Provider(f"{name}.{kind}{n}", {kind: chance.randint(1, most)}) for n in range(count)
        ]
    if chance.random() < 0.7:
        devices.append(flavors.network_agent(name, chance.randint(1, 2), bandwidth=100))
    return host(name, *devices, ram=2048 * chance.randint(1, 6))


def random_specs(chance):
    specs = {"group_policy": chance.choice(["none", "none", "isolate"])}
    kind = chance.choice(["plain", "function", "function", "PGPU", "VGPU", "unsuffixed"])
    if kind == "function":
        specs = {**wanting(*chance.choices(["gzip", "aes"], k=chance.choice([1, 1, 2]))), **specs}
    elif kind == "unsuffixed":
        specs["resources:VGPU"] = "1"
    elif kind != "plain":
        specs.update({f"resources{n}:{kind}": "1" for n in range(1, chance.randint(2, 3))})
    specs.update({f"resources_nic{n}:{NIC}": "1" for n in range(chance.choice([0, 0, 0, 1, 2]))})
    return specs


def is_safe(hosts, busy, specs, servers):
    """Restate the rule: a region is loaded only if it can be, is idle, and serves one function."""
    regions = {provider.name: provider for root in hosts for provider, _ in root.walk()}
    given = {}
    for key in (key for key in specs if key.startswith("function")):
        suffix, trait = key.removeprefix("function").split(":")
        for name in (flavors.region_of(server, suffix) for server in servers):
            traits = regions[name].traits
            may_load = "CUSTOM_PROGRAMMABLE" in traits and name not in busy
            if given.setdefault(name, trait) != trait or not (trait in traits or may_load):
                return False
    return True


def boot(cloud, nova_conf, seed):
    """Return whether the request was placed, and whether safely."""
    chance = random.Random(seed)
    cloud.restart(f"{nova_conf}[scheduler]\nmax_placement_results = {chance.choice([5, 1000])}")
    hosts = [random_host(chance, name) for name in NAMES]
    cloud.reset(*hosts)
    if chance.random() < 0.4:
        flavors.share_storage(cloud, chance.sample(NAMES, 4), gibibytes=chance.choice([2, 100]))
    regions = [child.name for root in hosts for child in root.children if ".r" in child.name]
    busy = chance.sample(regions, len(regions) // 4)
    for name in busy:
        cloud.occupy(name, {flavors.FPGA: 1})
    specs, count = random_specs(chance), chance.choice([1, 1, 2, 3, 4])
    ports = [
        flavors.port(chance.choice([30, 60]), tied=chance.random() < 0.3)
        for _ in range(chance.choice([0, 0, 1, 2]))
    ]
    fields = flavors.with_ports(*ports)
    policy = chance.choice([None, None, "affinity", "affinity", "anti-affinity", "soft-affinity"])
    if policy == "soft-affinity":
        fields["instance_group"] = flavors.group_with_members(cloud, policy, chance.choice(NAMES))
    elif policy:
        fields["instance_group"] = flavors.hard_group(policy)
    try:
        servers = cloud.boot_many(count, specs, **fields)
    except NoValidHost:
        return False, False
    return True, is_safe(hosts, busy, specs, servers)


@pytest.mark.parametrize("seeds", [range(n, n + 15) for n in range(0, 60, 15)])
def test_what_stock_nova_places_safely_is_placed_and_nothing_unsafe_is(cloud, monkeypatch, seeds):
    monkeypatch.setattr("accel_sched.engine.screening.FIRST_HOSTS", 2)
    controls = 0
    for seed in seeds:
        _, stock_placed_safely = boot(cloud, STOCK, seed)
        placed, is_placed_safely = boot(cloud, WEIGHERS, seed)
        assert placed == is_placed_safely >= stock_placed_safely, seed
        controls += stock_placed_safely
    assert controls >= 3
