"""What we read in Nova's RequestSpec, and what the scheduler and the conductor tell each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from accel_sched.fpga.boot import HINT, Boot
from accel_sched.model.groups import Group, flavor_groups
from accel_sched.nova import guest_image

# The conductor adds this key to a copy of the flavor. Its value is the guest image's function.
# A tenant can send any scheduler hint, but Nova's API accepts no flavor key that has a slash.
_CONDUCTOR_KEY = "accel_sched:conductor/loads"


def extra_specs(spec: Any) -> Mapping[str, str]:
    return field(spec.flavor, "extra_specs") or {}


def groups(spec: Any) -> list[Group]:
    """Return the flavor's groups, and those of device profiles, ports and PCI aliases."""
    image_properties = field(field(spec, "image"), "properties")
    image_traits = field(image_properties, "traits_required") or ()
    from_image = {f"trait:{trait}": "required" for trait in image_traits}
    return flavor_groups({**extra_specs(spec), **from_image}) + [
        Group(
            group.requester_id,
            {name: amount for name, amount in group.resources.items() if amount},
            set(group.required_traits),
            set(field(group, "forbidden_traits") or ()),
        )
        for group in field(spec, "requested_resources") or ()
    ]


def boot(spec: Any, servers: Sequence[str]) -> Boot:
    names, ports = hinted_functions(spec), port_profiles(field(spec, "requested_networks"))
    if (guests := extra_specs(spec).get(_CONDUCTOR_KEY)) is not None:
        return Boot(names or [guests], None, ports, on_demand=True)
    return Boot(names, lambda: guests_function(spec, servers), ports)


def hinted_functions(spec: Any) -> list[str]:
    return [name for name in (field(spec, "scheduler_hints") or {}).get(HINT, ()) if name.strip()]


def guests_function(spec: Any, servers: Sequence[str] | None = None) -> str:
    """Read Nova's databases. For any server but a new one, the conductor has named the cell."""
    cell = field(field(spec, "requested_destination"), "cell")
    return guest_image.look_up_function(servers or [spec.instance_uuid], cell)


def from_loading_conductor(spec: Any, servers: Sequence[str] | None) -> Any:
    """Return a copy that says who sent it. Nova may store the original, so that must not."""
    copy = spec.obj_clone()
    copy.flavor.extra_specs = {**extra_specs(spec), _CONDUCTOR_KEY: guests_function(spec, servers)}
    return copy


def port_profiles(requested_networks: Any) -> dict[str, str]:
    ports = ((field(n, "port_id"), field(n, "device_profile")) for n in requested_networks or ())
    return {port: profile for port, profile in ports if port and profile}


def mappings(spec: Any) -> dict[str, list[str]]:
    """Return the chosen providers of the groups that do not come from the flavor's keys."""
    requested = field(spec, "requested_resources") or ()
    return {group.requester_id: field(group, "provider_uuids") or [] for group in requested}


def seal(groups: Sequence[Group], boot: Boot) -> dict[str, Any]:
    """Describe in JSON the parts of a request that its spec has lost by a reschedule."""
    described = [[g.suffix, g.resources, sorted(g.required_traits)] for g in groups]
    return {"groups": described, "names": boot.function_names, "ports": boot.port_profiles}


def unseal(sealed: Mapping[str, Any]) -> tuple[list[Group], Boot]:
    found = [Group(suffix, amounts, set(traits)) for suffix, amounts, traits in sealed["groups"]]
    return found, Boot(sealed["names"], None, sealed["ports"], on_demand=True)


def details(spec: Any) -> dict[str, Any]:
    """Return the fields of our Request that only pass on what the spec says."""
    properties = field(field(spec, "image"), "properties")
    named = (name for name in properties.fields if name in properties) if properties else ()
    return {
        "hints": field(spec, "scheduler_hints") or {},
        "extra_specs": extra_specs(spec),
        "image_properties": {name: getattr(properties, name) for name in named},
        "project": project(spec),
        "availability_zone": field(spec, "availability_zone"),
        "is_move": is_move(spec),
    }


def flavor_name(spec: Any) -> str | None:
    name: str | None = field(spec.flavor, "name")
    return name


def project(spec: Any) -> str | None:
    project_id: str | None = field(spec, "project_id")
    return project_id


def group_policy(spec: Any) -> str | None:
    policy: str | None = field(field(spec, "instance_group"), "policy")
    return policy


def max_per_host(spec: Any) -> int:
    group = field(spec, "instance_group")
    rules = group.rules if field(group, "_rules") else {}
    return int(rules.get("max_server_per_host", 1))


def group_hosts(spec: Any) -> list[str] | None:
    """Return a copy of the server group's hosts, to which Nova adds as it places servers."""
    hosts = field(field(spec, "instance_group"), "hosts")
    return None if hosts is None else list(hosts)


def own_cell(spec: Any) -> list[Any]:
    """Return the one cell to which a move is confined, if it is."""
    cell = field(field(spec, "requested_destination"), "cell")
    return [cell] if cell and not may_change_cell(spec) else []


def may_change_cell(spec: Any) -> bool:
    destination = field(spec, "requested_destination")
    return bool(field(destination, "cell") and destination.allow_cross_cell_move)


def is_move(spec: Any) -> bool:
    """The conductor keeps a move off its source host, or within its cell, or both."""
    return bool(field(spec, "ignore_hosts") or field(field(spec, "requested_destination"), "cell"))


def is_bare_metal(spec: Any) -> bool:
    """An Ironic flavor states its node's RAM, but asks placement for none."""
    return extra_specs(spec).get("resources:MEMORY_MB", "").strip() == "0"


def field(versioned: Any, name: str) -> Any:
    """Reading an unset field of a versioned object raises, or loads it from the database."""
    return getattr(versioned, name) if versioned is not None and name in versioned else None
