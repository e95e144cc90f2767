"""Our query against the one that Nova's scheduler sends."""

import importlib.metadata
import re
import urllib.parse

import pytest
from nova import objects
from nova.scheduler import request_filter, utils

from accel_sched.commands.shared import flavors, query
from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.deployment import Cloud
from accel_sched.model.groups import ALIAS_KEY
from accel_sched.sandbox import NoValidHost, Provider, gpus
from tests.flavors import BARE, wanting
from tests.sites import pci

NOVA = int(importlib.metadata.version("nova").partition(".")[0])
UUID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
PROFILE = {"accel:device_profile": "p"}
MIXED = {"hw:cpu_policy": "mixed"}
ISOLATE = {"hw:emulator_threads_policy": "isolate"}
ENCRYPTED = {"hw:mem_encryption": "yes"}
ALIASES = Aliases([pci.GPU.alias_line().partition("=")[2]], in_placement=True)

# Each row has the first release of Nova whose query it is to equal.
FLAVORS = [
    (27, {}),
    (27, {**BARE, "trait1:CUSTOM_A": "required", "trait1:CUSTOM_B": "forbidden"}),
    (27, {**wanting("a", "b"), "group_policy": "isolate"}),
    (27, {**wanting("a", "b"), "group_policy": "any"}),
    (27, {"resources:FPGA": "2", "trait:CUSTOM_A": "required", "traits1:CUSTOM_B": "required"}),
    (27, {"resources:VCPU": "0", "resources:DISK_GB": "0", "resources_m:MEMORY_MB": "5"}),
    (27, {"resources1:FGPA": "1", "resources2: FPGA": "1", "resources:VCPU": "many"}),
    (27, {"resources:PCPU": "8"}),
    (27, {"hw:cpu_policy": "dedicated", **ISOLATE}),
    (27, {"hw:cpu_policy": "dedicated", "resources:VCPU": "0"}),
    (27, {"hw:cpu_policy": "dedicated", "hw:cpu_thread_policy": "isolate"}),
    (27, {"hw:cpu_policy": "dedicated", "hw:cpu_thread_policy": "require"}),
    (27, {"hw:cpu_policy": "dedicated", "hw:cpu_thread_policy": "prefer"}),
    (27, {**MIXED, "hw:cpu_dedicated_mask": "0-3, ^1,7"}),
    (27, {**MIXED, "hw:cpu_dedicated_mask": "^0-1", **ISOLATE}),
    (27, {**MIXED, "hw:cpu_realtime": "yes", "hw:cpu_realtime_mask": "^0"}),
    (27, {**MIXED, "hw:cpu_realtime": "yes", **ISOLATE}),
    (27, {"hw:numa_nodes": "2", "hw:mem_page_size": "large"}),
    (27, {"hw:pci_numa_affinity_policy": "socket"}),
    (27, {"hw:pmem": "4GB, small,4GB,"}),
    (27, {"os:secure_boot": "required"}),
    (27, {"os:secure_boot": "optional", "hw:mem_encryption": "false"}),
    (27, {"hw:ephemeral_encryption": "True", "hw:ephemeral_encryption_format": "luks"}),
    (27, {"hw:ephemeral_encryption_format": "luks"}),
    (27, PROFILE),
    (27, {**PROFILE, **BARE}),
    (27, {ALIAS_KEY: "gpu:1"}),
    (27, {ALIAS_KEY: "gpu:2", **BARE}),
    (27, {ALIAS_KEY: "gpu:1", **BARE, "resources2:VGPU": "0"}),
    (29, {"hw:maxphysaddr_mode": "emulate", "hw:virtio_packed_ring": "true"}),
    (29, {"hw:maxphysaddr_mode": "passthrough", "hw:virtio_packed_ring": "false"}),
    (32, {"hw:sound_model": "virtio"}),
    (34, {"hw:tpm_version": "1.2"}),
    (34, {"hw:tpm_version": "2.0", "hw:tpm_model": "tpm-crb", "hw:tpm_secret_security": "host"}),
    (34, ENCRYPTED),
    (34, {**ENCRYPTED, "hw:mem_encryption_model": "amd-sev-es"}),
]


def comparable(querystring):
    """Nova names an alias's groups by a random uuid, and we name them by the alias."""
    params = urllib.parse.parse_qsl(querystring)
    return {UUID.sub("gpu", name): value for name, value in params if name != "limit"}


def test_it_is_novas(cloud):
    cloud.restart(gpus.STOCK)
    cloud.reset(gpus.gpu_host("a", 1))
    ours, novas = {}, {}
    for specs in (specs for since, specs in FLAVORS if since <= NOVA):
        spec, profile = cloud.request_spec(specs, vcpus=8), ()
        spec.image = objects.ImageMeta.from_dict({"properties": {"hw_firmware_type": "uefi"}})
        if PROFILE.keys() <= specs.keys():
            profile = ({"resources:FPGA": "1", "trait:CUSTOM_A": "required", "accel:x": "1"},)
            asked = {"resources": {"FPGA": 1}, "required_traits": {"CUSTOM_A"}}
            spec.requested_resources = [
                objects.RequestGroup(requester_id="device_profile_0", **asked)
            ]
        request_filter.process_reqspec(cloud.context, spec)
        sent = utils.resources_from_request_spec(cloud.context, spec, None)
        novas[str(specs)] = comparable(sent.to_querystring())
        flavor = flavors.Flavor("1", "f", specs, 8, 2048, 1)
        asked = query.of_flavor(flavor, profile, ALIASES.read(specs).groups, NOVA >= 34)
        ours[str(specs)] = asked.params()
    assert ours == novas


def test_a_flavor_from_the_api_makes_the_query_that_is_sent(cloud, os_cloud, services):
    cloud.restart(gpus.STOCK)
    cloud.reset(gpus.gpu_host("a", 1))
    specs = gpus.flavor(2)
    spec = cloud.request_spec(specs)
    spec.flavor.swap, spec.flavor.ephemeral_gb = 1500, 4
    services.add_flavor("f", specs, swap=1500, **{"OS-FLV-EXT-DATA:ephemeral": 4})
    with pytest.raises(NoValidHost):
        cloud.schedule(spec)
    sent = next(line for line in cloud.placement.requests() if "allocation_candidates" in line)
    (flavor,) = flavors.list_all(Cloud("sandbox").nova)
    asked = query.of_flavor(flavor, (), ALIASES.read(specs).groups, NOVA >= 34)
    assert asked.params() == comparable(sent.partition("?")[2])


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        ([], False),
        ([["COMPUTE_NODE"]], False),
        ([["COMPUTE_NODE", "OWNER_NOVA"], ["COMPUTE_NODE"]], False),
        ([["COMPUTE_NODE", "OWNER_NOVA"], ["MISC_SHARES_VIA_AGGREGATE"]], True),
    ],
)
def test_nova_asks_for_its_own_once_every_compute_node_is_upgraded(cloud, hosts, expected):
    sizes = {"VCPU": 1, "MEMORY_MB": 1, "DISK_GB": 1}
    cloud.reset(*(Provider(f"h{n}", sizes, traits) for n, traits in enumerate(hosts)))
    client = cloud.placement.client
    assert query.runs_nova_34(client, client.traits(in_use=True)) == expected
