"""Flavors, fleets and small helpers that many tests share."""

import inspect
import uuid

from nova import objects

from accel_sched.model.providers import Inventory
from accel_sched.sandbox import Provider, function_trait, host
from accel_sched.sandbox.hardware import FPGA

BARE = {f"resources1:{FPGA}": "1"}
BANDWIDTH, PACKET_RATE = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_PACKET_RATE_KILOPACKET_PER_SEC"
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


def group_with_members(cloud, policy, *members_on):
    for number, name in enumerate(members_on):
        instances = cloud.scheduler.host_manager._instance_info[name]["instances"]
        instances[f"member{number}"] = objects.Instance()
    members = [f"member{number}" for number in range(len(members_on))]
    return objects.InstanceGroup(
        policy=policy, policies=[policy], members=members, hosts=list(members_on), rules={}
    )


def hard_group(policy, *hosts):
    return objects.InstanceGroup(
        policy=policy, policies=[policy], members=[], hosts=list(hosts), rules={}
    )


def port(amount=10, tied=False):
    """Return a port's request groups. With ``tied`` it has a packet rate too, as Neutron sends."""
    amounts = [{BANDWIDTH: amount}, *[{PACKET_RATE: 1}] * tied]
    return [objects.RequestGroup(requester_id=str(uuid.uuid4()), resources=a) for a in amounts]


def with_ports(*ports):
    """Return the fields of a RequestSpec. Neutron ties each port's groups, even a lone one."""
    subtrees = [[group.requester_id for group in groups] for groups in ports]
    return {
        "requested_resources": [group for groups in ports for group in groups],
        "request_level_params": objects.RequestLevelParams(same_subtree=subtrees),
    }


def network_agent(name, nics=2, bandwidth=1000):
    traits = ["CUSTOM_PHYSNET_PUBLIC", "CUSTOM_VNIC_TYPE_NORMAL"]
    bridges = [Provider(f"{name}.nic{n}", {BANDWIDTH: bandwidth}, traits) for n in range(nics)]
    return Provider(f"{name}.agent", {PACKET_RATE: 1000}, traits[1:], bridges)


def share_storage(cloud, hosts, gibibytes=1000):
    """Move these hosts' disks to one sharing provider, as sites with Ceph may."""
    api, client, aggregate = cloud.placement.api, cloud.placement.client, str(uuid.uuid4())
    storage = Provider("storage").uuid
    api.request("POST", "/resource_providers", {"uuid": storage, "name": "storage"})
    generation = client.set_inventories(storage, 0, {"DISK_GB": Inventory(gibibytes)})
    client.set_traits(storage, generation, ["MISC_SHARES_VIA_AGGREGATE"])
    for provider in (storage, *(Provider(name).uuid for name in hosts)):
        path = f"/resource_providers/{provider}"
        if provider != storage:
            api.request("DELETE", f"{path}/inventories/DISK_GB")
        body = {**api.get(f"{path}/aggregates"), "aggregates": [aggregate]}
        api.request("PUT", f"{path}/aggregates", body)


def questions(cloud):
    return [call for call in cloud.placement.requests() if "allocation_candidates" in call]


def spy_on_loads(cloud, monkeypatch):
    """Return a list that gets the names of the hosts that Nova loads, each time that it does."""
    manager, loads = cloud.scheduler.host_manager, []
    load = manager.get_host_states_by_uuids

    def noting(*args):
        states = list(load(*args))
        if states:  # Nova itself is given no host to load.
            loads.append([state.host for state in states])
        return states

    monkeypatch.setattr(manager, "get_host_states_by_uuids", noting)
    return loads
