"""Flavors, fleets and small helpers that many tests share."""

import inspect

from nova import objects

from accel_sched.sandbox import Provider, function_trait, host
from accel_sched.sandbox.hardware import FPGA

BARE = {f"resources1:{FPGA}": "1"}
# Nova's own weighers favour any host of the usual size over one of this.
SMALL = {"vcpus": 8, "ram": 32768}


def wanting(*functions, strength="required"):
    """One group for each function, numbered from 1."""
    specs = {"group_policy": "none"}
    for number, function in enumerate(functions, 1):
        specs[f"resources{number}:{FPGA}"] = "1"
        specs[f"function{number}:{function_trait(function)}"] = strength
    return specs


def function_id(name):
    return function_trait(name).rpartition("_")[2]


def gpu_host(name, gpus=2, resource_class="PGPU", **size):
    return host(
        name, *[Provider(f"{name}.gpu{i}", {resource_class: 1}) for i in range(gpus)], **size
    )


def region_of(server, suffix="1"):
    (name,) = server.groups[suffix]
    return name


def our_log(caplog, level):
    ours = [record for record in caplog.records if record.name.startswith("accel_sched")]
    return [record.getMessage() for record in ours if record.levelname == level]


def fail_builds(cloud, host_name):
    node = objects.ComputeNode.get_by_uuid(cloud.context, Provider(host_name).uuid)
    node.stats = {"failed_builds": "1"}
    node.save()


def set_aggregate(cloud, hosts, **metadata):
    aggregate = objects.Aggregate(id=1, name="some", hosts=hosts, metadata=metadata)
    cloud.scheduler.update_aggregates(cloud.context, [aggregate])


def held_by(cloud, server_uuid):
    """The uuids of the providers on which it has allocations."""
    return set(cloud.placement.client.allocations(server_uuid))


def start_worker(cloud):
    """As Nova's service does after the fork. Newer releases pass the service's record."""
    hook = cloud.scheduler.pre_start_hook
    hook(*[None for _ in inspect.signature(hook).parameters])


def soft_group(cloud, policy, *members_on):
    for number, name in enumerate(members_on):
        instances = cloud.scheduler.host_manager._instance_info[name]["instances"]
        instances[f"member{number}"] = objects.Instance()
    members = [f"member{number}" for number in range(len(members_on))]
    return objects.InstanceGroup(
        policy=policy, policies=[policy], members=members, hosts=[], rules={}
    )
