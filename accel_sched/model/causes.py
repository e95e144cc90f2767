"""The one cause of a refusal, with a code that stays the same in every release."""

from __future__ import annotations

import dataclasses

# The fault of a server that the scheduler has refused begins with these words of Nova's.
NO_VALID_HOST = "No valid host"

NO_SUCH_HOST = "no_such_host"
DEVICES_IN_USE = "devices_in_use"
DEVICES_SCATTERED = "devices_scattered"
NAMED_HOST = "named_host"
ZONE = "zone"
PROJECT = "project"
AGGREGATE = "aggregate"
TRAITS = "traits"
HOSTS_DOWN = "hosts_down"
RAM = "ram"
CPUS = "cpus"
DISK = "disk"
RESOURCES = "resources"
PLACEMENT = "placement"
FILTER = "filter"
SERVER_GROUP = "server_group"
NUMA = "numa"
ALIAS = "alias"
DEVICE_MEMORY = "device_memory"
TOGETHER = "together"
FUNCTION = "function"
LIMIT = "limit"
GUARANTEE = "guarantee"
WHOLE_HOSTS = "whole_hosts"
POOL_UNREAD = "pool_unread"
CLAIMS_LOST = "claims_lost"
FLAVOR = "flavor"

# A rule may bring a code of its own, which is then shown as it is.
MEANINGS = {
    NO_SUCH_HOST: "no host could hold the server even if it were idle",
    DEVICES_IN_USE: "too few of the devices are free in the whole fleet",
    DEVICES_SCATTERED: "enough devices are free, but on no one host",
    NAMED_HOST: "the request names or rules out a host or a cell",
    ZONE: "the hosts with room are in another availability zone",
    PROJECT: "the hosts with room are not open to the project",
    AGGREGATE: "the hosts with room are outside an aggregate that the request needs",
    TRAITS: "the hosts with room lack a required trait, or have a forbidden one",
    HOSTS_DOWN: "the hosts with room are down or disabled",
    RAM: "the hosts with free devices lack RAM",
    CPUS: "the hosts with free devices lack CPUs",
    DISK: "the hosts with free devices lack disk",
    RESOURCES: "the hosts with free devices lack another resource, such as a NIC",
    PLACEMENT: "placement rules out the hosts with room, for a reason that it does not show",
    FILTER: "one of Nova's filters removes the hosts with room",
    SERVER_GROUP: "the server group's policy forbids the hosts with room",
    NUMA: "no NUMA node has the server's devices, CPUs and RAM together",
    ALIAS: "the free devices do not all match the PCI alias",
    DEVICE_MEMORY: "the free devices have too little memory",
    TOGETHER: "the free devices do not share the link, card or rack that the flavor requires",
    FUNCTION: "no free FPGA region can have the function",
    LIMIT: "the project would pass its limit in the pool",
    GUARANTEE: "the pool keeps its free accelerators for other projects",
    WHOLE_HOSTS: "the pool keeps its last whole hosts for servers that fill one",
    POOL_UNREAD: "the pool's use could not be read",
    CLAIMS_LOST: "other requests took the room first",
    FLAVOR: "the flavor has an error",
}


@dataclasses.dataclass(frozen=True)
class Cause:
    """Why a server has no host, for the operator and for the server's owner."""

    code: str
    # This is a sentence without its capital and its full stop, so that it can follow other words.
    reason: str
    # This names no host, no other project, and no amount that is free.
    for_tenant: str = ""
    # The name of Nova's filter, where one is the cause.
    filter: str | None = None

    @property
    def sentence(self) -> str:
        return f"{self.reason[:1].upper()}{self.reason[1:]}."
