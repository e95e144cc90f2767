"""What we read in Nova's RequestSpec."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from accel_sched.request.groups import Group, flavor_groups


def extra_specs(spec: Any) -> Mapping[str, str]:
    return _field(spec.flavor, "extra_specs") or {}


def groups(spec: Any) -> list[Group]:
    """Return the flavor's groups, and those of device profiles, ports and PCI aliases."""
    image_properties = _field(_field(spec, "image"), "properties")
    image_traits = _field(image_properties, "traits_required") or ()
    from_image = {f"trait:{trait}": "required" for trait in image_traits}
    return flavor_groups({**extra_specs(spec), **from_image}) + [
        Group(
            group.requester_id,
            {name: amount for name, amount in group.resources.items() if amount},
            set(group.required_traits),
        )
        for group in _field(spec, "requested_resources") or ()
    ]


def flavor_name(spec: Any) -> str | None:
    name: str | None = _field(spec.flavor, "name")
    return name


def project(spec: Any) -> str | None:
    project_id: str | None = _field(spec, "project_id")
    return project_id


def group_policy(spec: Any) -> str | None:
    policy: str | None = _field(_field(spec, "instance_group"), "policy")
    return policy


def group_members(spec: Any) -> frozenset[str]:
    return frozenset(_field(_field(spec, "instance_group"), "members") or ())


def group_hosts(spec: Any) -> list[str] | None:
    """Return a copy of the server group's hosts, to which Nova adds as it places servers."""
    hosts = _field(_field(spec, "instance_group"), "hosts")
    return None if hosts is None else list(hosts)


def may_change_cell(spec: Any) -> bool:
    destination = _field(spec, "requested_destination")
    return bool(_field(destination, "cell") and destination.allow_cross_cell_move)


def is_move(spec: Any) -> bool:
    """The conductor keeps a move off its source host, or within its cell, or both."""
    return bool(
        _field(spec, "ignore_hosts") or _field(_field(spec, "requested_destination"), "cell")
    )


def _field(versioned: Any, name: str) -> Any:
    """Reading an unset field of a versioned object raises, or loads it from the database."""
    return getattr(versioned, name) if versioned is not None and name in versioned else None
