"""Our query against the one that Nova's scheduler sends."""

import urllib.parse

import pytest
from nova import objects

from accel_sched.commands.shared import flavors, query
from accel_sched.commands.shared.deployment import Cloud
from accel_sched.sandbox import STOCK, NoValidHost
from tests.flavors import BARE, wanting

PROFILE = {"accel:device_profile": "p"}


@pytest.mark.parametrize(
    "specs",
    [
        {},
        {**BARE, "trait1:CUSTOM_A": "required", "trait1:CUSTOM_B": "forbidden"},
        {**wanting("a", "b"), "group_policy": "isolate"},
        {**wanting("a", "b"), "group_policy": "any"},
        {"resources:FPGA": "2", "trait:CUSTOM_A": "required", "traits1:CUSTOM_B": "required"},
        {"resources:VCPU": "0", "resources:DISK_GB": "0", "resources_m:MEMORY_MB": "5"},
        {"resources1:FGPA": "1", "resources2: FPGA": "1", "resources:VCPU": "many"},
        {"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "isolate"},
        PROFILE,
        {**PROFILE, **BARE},
    ],
)
def test_it_is_novas(cloud, os_cloud, services, specs):
    cloud.restart(STOCK)
    spec = cloud.request_spec(specs)
    spec.flavor.swap, spec.flavor.ephemeral_gb = 1500, 4
    services.add_flavor("f", specs, swap=1500, **{"OS-FLV-EXT-DATA:ephemeral": 4})
    profile = ()
    if PROFILE.keys() <= specs.keys():
        profile = ({"resources:FPGA": "1", "trait:CUSTOM_A": "required", "accel:video_ram": "1GB"},)
        spec.requested_resources = [
            objects.RequestGroup(
                requester_id="device_profile_0", resources={"FPGA": 1}, required_traits={"CUSTOM_A"}
            )
        ]
    with pytest.raises(NoValidHost):
        cloud.schedule(spec)
    sent = next(line for line in cloud.placement.requests() if "allocation_candidates" in line)
    # Only the newest Nova asks for this trait, which all of its compute nodes have.
    novas = dict(urllib.parse.parse_qsl(sent.partition("?")[2].replace("OWNER_NOVA,", "")))
    del novas["limit"]

    (flavor,) = flavors.list_all(Cloud("sandbox").nova)
    assert query.of_flavor(flavor, profile).params() == novas
