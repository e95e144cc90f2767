"""check finds just the flavors that Nova's scheduler refuses on an idle cloud."""

import json
import random

import pytest

from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, host
from tests.nova.busy_site import BusySite
from tests.sites.gpu_site import PINNED
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, GPU_VF, NIC, OTHER_GPU, Device, Mode, spread

ALIAS = "pci_passthrough:alias"
FILTERS = (
    "[filter_scheduler]\nenabled_filters = ComputeFilter,AggregateInstanceExtraSpecsFilter,"
    "AggregateMultiTenancyIsolation,PciPassthroughFilter,NUMATopologyFilter\n"
)


@pytest.fixture
def check(scheduler_cli):
    def run(*arguments):
        result = scheduler_cli("check", "-f", "json", *arguments)
        assert result.out, result.err
        return json.loads(result.out)

    return run


def random_flavor(chance):
    alias = chance.choice(["gpu:1", "gpu:2", "gpu:3", "gpu:6", "gpu:1,nic:2", "other-gpu:2", ""])
    specs = {ALIAS: alias} if alias else {}
    specs |= chance.choice([{}, {}, PINNED, PINNED, {**PINNED, "hw:numa_nodes": "2"}])
    specs |= chance.choice([{}] * 4 + [{"aggregate_instance_extra_specs:tier": t} for t in "ab"])
    return specs, chance.choice([2, 2, 8, 20]), chance.choice([8, 8, 48, 100, 200]) * GIB


@pytest.mark.parametrize("seed", range(6))
def test_a_flavor_has_an_error_just_if_it_cannot_boot_on_the_idle_cloud(cloud, check, seed):
    chance = random.Random(seed)
    machines = [
        Machine(
            f"h{n}",
            spread(chance.choice([GPU, GPU, OTHER_GPU]), chance.choice([2, 4]))
            + spread(NIC, 2) * chance.randint(0, 1),
            [Node(16, 16, chance.choice([64, 128]) * GIB)] * 2,
            chance.choice([{}, {"tier": "a"}]),
        )
        for n in range(3)
    ]
    site = BusySite(cloud, [Mode.TRACKER, Mode.PLACEMENT][seed % 2], machines, WEIGHERS + FILTERS)
    refused = set()
    for number in range(20):
        specs, vcpus, ram = random_flavor(chance)
        cloud.add_flavor(f"f{number}", specs, vcpus, ram)
        try:
            site.delete(site.boot("", specs, vcpus=vcpus, ram=ram))
        except NoValidHost:
            refused.add(f"f{number}")
    # Now nothing is free, and one host is down.
    for machine in machines:
        site.occupy(machine.name, *machine.devices, vcpus=16, ram=60 * GIB, pinned_to=0)
        cloud.occupy(machine.name, {"MEMORY_MB": 2 * machine.nodes[0].ram - 60 * GIB})
    cloud.force_down("h0")
    assert {row["Flavor"] for row in check("--all") if row["Level"] == "error"} == refused
    assert 0 < len(refused) < 20


@pytest.mark.parametrize(
    ("specs", "sizes", "code", "said"),
    [
        ({ALIAS: "gpu:8"}, {}, "no_such_host", "no host has 8 GPUs, even when idle; the most is 4"),
        ({ALIAS: "gpu:3", **PINNED}, {}, "no_such_host", "has NUMA nodes that could hold"),
        ({ALIAS: "gpu:1"}, {"ram": 999 * GIB}, "no_such_host", "with 1 GPU has 999 GiB of RAM"),
        ({"resources:DISK_GB": "999999"}, {}, "no_such_host", "has 999,999 GiB of disk"),
        ({"aggregate_instance_extra_specs:x": "y"}, {}, "filter", "AggregateInstanceExtraSpecs"),
        ({**PINNED, "hw:numa_nodes": "2"}, {"vcpus": 3}, "flavor", "Nova refuses the request"),
    ],
)
def test_the_finding_has_the_cause(cloud, check, specs, sizes, code, said):
    kept = Machine("a", spread(GPU, 4), [Node(8, 8)] * 2, {"filter_tenant_id": "a" * 32})
    BusySite(cloud, Mode.TRACKER, [kept], WEIGHERS + FILTERS)
    cloud.add_flavor("good", {ALIAS: "gpu:4"})
    cloud.add_flavor("bad", specs, **sizes)
    [row] = check("--all")
    assert (row["Flavor"], row["Level"], row["Code"]) == ("bad", "error", code)
    assert said in row["Cause"]


@pytest.mark.parametrize(("strength", "level"), [("required", "error"), ("preferred", "warning")])
@pytest.mark.parametrize(("count", "units"), [(2, {"card"}), (3, {"card", "link"})])
def test_each_together_key_is_judged_by_itself(cloud, check, strength, level, count, units):
    pairs = [Device(GPU, bus, links=(str(bus // 2),)) for bus in range(4)]
    BusySite(cloud, Mode.PLACEMENT, [Machine("a", pairs)])
    keys = {f"others:together:{unit}": strength for unit in ("link", "card")}
    cloud.add_flavor("f", {ALIAS: f"gpu:{count}", **keys})
    assert {(row["Level"], row["Code"], row["Key"]) for row in check("f")} == {
        (level, "not-together", f"others:together:{unit}") for unit in units
    }


def test_two_slices_need_two_groups_where_each_provider_has_one(cloud, check):
    cloud.reset(host("a", *(Provider(f"vf{n}", {"VGPU": 1}) for n in range(2))))
    cloud.add_flavor("one", {"resources:VGPU": "2"})
    cloud.add_flavor(
        "two", {"resources1:VGPU": "1", "resources2:VGPU": "1", "group_policy": "none"}
    )
    assert [(row["Flavor"], row["Key"]) for row in check("--all")] == [("one", "resources:VGPU")]


@pytest.mark.parametrize(
    ("mode", "fields", "expected"),
    [
        (Mode.TRACKER, {"resource_class": "CUSTOM_BIG"}, [("error", "same-devices")]),
        (Mode.TRACKER, {}, [("warning", "same-devices")]),
        (Mode.TRACKER, {"numa_policy": "preferred"}, []),
        (Mode.PLACEMENT, {"resource_class": "CUSTOM_BIG"}, []),
    ],
)
def test_aliases_that_nova_cannot_tell_apart_are_named(cloud, check, mode, fields, expected):
    twin = json.loads(GPU_VF.alias_line("big").partition("=")[2]) | fields
    lines = f"{WEIGHERS}[pci]\nalias = {json.dumps(twin)}\n"
    BusySite(cloud, mode, [Machine("a", spread(GPU_VF, 1, count=4))], lines)
    cloud.add_flavor("f", {ALIAS: "gpu-vf:1"})
    assert [(row["Level"], row["Code"]) for row in check("f")] == expected
