"""Flavors, from Nova's API or from the command line."""

from __future__ import annotations

import argparse
import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from accel_sched.clients.compute import Compute
from accel_sched.errors import BadInput, ServiceError
from accel_sched.model.providers import MAX_AMOUNT
from accel_sched.text import nearest


@dataclasses.dataclass(frozen=True)
class Flavor:
    """The defaults are those of a flavor that is only keys, and fits on any host."""

    id: str = ""
    name: str = ""
    specs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    vcpus: int = 0
    ram_mebibytes: int = 1
    disk_gibibytes: int = 0
    # This much of the disk is the root disk, which a volume can replace.
    root_gibibytes: int = 0

    @property
    def is_bare_metal(self) -> bool:
        """An Ironic flavor states its node's RAM, but asks placement for none."""
        return self.specs.get("resources:MEMORY_MB", "").strip() == "0"

    def with_specs(self, specs: Mapping[str, str]) -> Flavor:
        return dataclasses.replace(self, specs={**self.specs, **specs})

    def fields(self) -> dict[str, Any]:
        """Return the fields of Nova's own object, in which a flavor has at least one vCPU."""
        return {
            "flavorid": self.id,
            "name": self.name,
            "extra_specs": dict(self.specs),
            "vcpus": max(self.vcpus, 1),
            "memory_mb": self.ram_mebibytes,
            "root_gb": self.root_gibibytes,
            "ephemeral_gb": self.disk_gibibytes - self.root_gibibytes,
            "swap": 0,
        }


class Changes(NamedTuple):
    """What the command line lays over a flavor, or gives in place of one."""

    specs: Mapping[str, str]
    vcpus: int | None
    ram: int | None

    def __bool__(self) -> bool:
        return bool(self.specs or self.vcpus or self.ram)

    def applied_to(self, flavor: Flavor) -> Flavor:
        vcpus, ram = self.vcpus or flavor.vcpus, self.ram or flavor.ram_mebibytes
        return dataclasses.replace(flavor.with_specs(self.specs), vcpus=vcpus, ram_mebibytes=ram)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that change a flavor, or stand in for one."""
    parser.add_argument(
        "--property",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="A key to add to the flavor, or to use without one. May repeat.",
    )
    parser.add_argument("--vcpus", metavar="N", type=int, help="vCPUs, in place of the flavor's.")
    parser.add_argument("--ram", metavar="MIB", type=int, help="RAM, in place of the flavor's.")


def read_arguments(parsed_args: argparse.Namespace) -> Changes:
    for flag, amount in ("--vcpus", parsed_args.vcpus), ("--ram", parsed_args.ram):
        if amount is not None and not 0 < amount <= MAX_AMOUNT:
            raise BadInput(f"{flag} {amount}: it must be from 1 to {MAX_AMOUNT}")
    return Changes(parse_properties(parsed_args.property), parsed_args.vcpus, parsed_args.ram)


def parse_properties(texts: Iterable[str]) -> dict[str, str]:
    """As ``openstack flavor set`` reads them: cut at the first "=", and with spaces kept."""
    specs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise BadInput(f"--property {text!r} is not KEY=VALUE")
        specs[key] = value
    return specs


def list_all(nova: Compute) -> list[Flavor]:
    return in_order(map(_flavor, nova.flavors()))


def in_order(flavors: Iterable[Flavor]) -> list[Flavor]:
    return sorted(flavors, key=lambda flavor: flavor.name)


def from_fields(found: Any) -> Flavor:
    """Read Nova's own object, or a mapping of its fields."""
    disk = _disk(found["root_gb"], found["ephemeral_gb"], found["swap"])
    sizes = found["vcpus"], found["memory_mb"], disk, found["root_gb"]
    return Flavor(found["flavorid"], found["name"], found["extra_specs"], *sizes)


def find(flavors: Sequence[Flavor], name_or_id: str) -> Flavor:
    found = [flavor for flavor in flavors if flavor.id == name_or_id]
    found += [flavor for flavor in flavors if flavor.name == name_or_id]
    if not found:
        close = ", ".join(map(repr, nearest(name_or_id, (flavor.name for flavor in flavors))))
        hint = f"; the nearest names are {close}" if close else ""
        raise BadInput(f"no flavor has the name or id {name_or_id!r}{hint}")
    return found[0]


def _flavor(record: Mapping[str, Any]) -> Flavor:
    if "extra_specs" not in record:
        raise ServiceError("Nova's policy hides flavors' extra specs from these credentials")
    disk = _disk(record["disk"], record["OS-FLV-EXT-DATA:ephemeral"], record["swap"])
    sizes = record["vcpus"], record["ram"], disk, record["disk"]
    return Flavor(record["id"], record["name"], record["extra_specs"], *sizes)


def _disk(root: int, ephemeral: int, swap_mebibytes: int | str | None) -> int:
    return root + ephemeral + math.ceil(int(swap_mebibytes or 0) / 1024)
