"""Provider trees to put in the sandbox."""

from __future__ import annotations

import collections
import dataclasses
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from accel_sched.fpga.vocabulary import PROGRAMMABLE

FPGA = "CUSTOM_ACCELERATOR_FPGA"
VCPUS, RAM = 64, 262144


class PciIdentity(NamedTuple):
    vendor_id: str
    product_id: str
    numa_node: int


@dataclasses.dataclass
class Provider:
    name: str
    inventory: dict[str, int] = dataclasses.field(default_factory=dict)
    traits: list[str] = dataclasses.field(default_factory=list)
    children: list[Provider] = dataclasses.field(default_factory=list)
    # For a device that nova-compute also keeps in a PCI pool.
    pci: PciIdentity | None = None
    # By resource class, inventory fields such as ``reserved`` and ``allocation_ratio``.
    limits: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    # For a host. Hosts with the same key and value share an aggregate that has that metadata.
    location: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def uuid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, self.name))

    def walk(self, parent: Provider | None = None) -> Iterator[tuple[Provider, Provider | None]]:
        """Each provider of the tree with its parent, parents first."""
        yield self, parent
        for child in self.children:
            yield from child.walk(self)


class Aggregate(NamedTuple):
    key: str
    value: str
    hosts: list[str]

    @property
    def name(self) -> str:
        return f"{self.key}-{self.value}"

    @property
    def uuid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, self.name))


def aggregates(hosts: Iterable[Provider]) -> list[Aggregate]:
    members = collections.defaultdict(list)
    for root in hosts:
        for place in root.location.items():
            members[place].append(root.name)
    return [Aggregate(*place, names) for place, names in members.items()]


def function_trait(name: str) -> str:
    """The trait of a made-up function; a name always gives the same one."""
    return f"CUSTOM_FPGA_FUNCTION_INTEL_{uuid.uuid5(uuid.NAMESPACE_URL, name).hex.upper()}"


def host(
    name: str,
    *children: Provider,
    vcpus: int = VCPUS,
    ram: int = RAM,
    inventory: Mapping[str, int] | None = None,
    traits: Iterable[str] = (),
) -> Provider:
    resources = {"VCPU": vcpus, "MEMORY_MB": ram, "DISK_GB": 2000, **(inventory or {})}
    return Provider(
        name, resources, ["COMPUTE_ACCELERATORS", "OWNER_NOVA", *traits], list(children)
    )


def region(
    name: str, function: str | None = None, *traits: str, slots: int = 1, programmable: bool = True
) -> Provider:
    held = [function_trait(function)] if function else []
    return Provider(name, {FPGA: slots}, [*held, *traits, *([PROGRAMMABLE] * programmable)])


def fpga_host(name: str, *functions: str | None, vcpus: int = VCPUS, ram: int = RAM) -> Provider:
    """A host with one card, whose regions NAME.r0, NAME.r1... hold these functions."""
    regions = [region(f"{name}.r{i}", function) for i, function in enumerate(functions)]
    return host(name, Provider(f"{name}.card", children=regions), vcpus=vcpus, ram=ram)
