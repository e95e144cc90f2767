"""Flavors, from Nova's API or from the command line."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from accel_sched.clients.compute import Compute
from accel_sched.errors import BadInput, ServiceError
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

    def with_specs(self, specs: Mapping[str, str]) -> "Flavor":
        return dataclasses.replace(self, specs={**self.specs, **specs})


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
    return sorted(map(_flavor, nova.flavors()), key=lambda flavor: flavor.name)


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
    swap = math.ceil(int(record["swap"] or 0) / 1024)
    disk = record["disk"] + record["OS-FLV-EXT-DATA:ephemeral"] + swap
    specs = record["extra_specs"]
    return Flavor(record["id"], record["name"], specs, record["vcpus"], record["ram"], disk)
