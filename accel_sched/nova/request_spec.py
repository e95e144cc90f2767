"""What we read in Nova's RequestSpec."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from accel_sched.model.groups import Group, flavor_groups


def extra_specs(spec: Any) -> Mapping[str, str]:
    return _field(spec.flavor, "extra_specs") or {}


def groups(spec: Any) -> list[Group]:
    """The flavor's, and those of device profiles, ports and PCI aliases."""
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


def favoured_hosts(spec: Any, hosts: Sequence[Any]) -> list[bool] | None:
    """For each host, whether no other suits the server group's soft policy better."""
    group = _field(spec, "instance_group")
    best_of = {"soft-affinity": max, "soft-anti-affinity": min}.get(_field(group, "policy"))
    if not (best_of and hosts):
        return None
    members = set(group.members)
    counts = [len(members.intersection(host.instances)) for host in hosts]
    best = best_of(counts)
    return [count == best for count in counts]


def group_hosts(spec: Any) -> list[str] | None:
    """A copy of the server group's hosts, to which Nova adds as it places servers."""
    hosts = _field(_field(spec, "instance_group"), "hosts")
    return None if hosts is None else list(hosts)


def is_free_to_go_anywhere(spec: Any) -> bool:
    """Neither a move, nor tied to where other servers are."""
    hints = _field(spec, "scheduler_hints") or {}
    tied = hints.keys() & {"group", "same_host", "different_host"}
    return not (tied or _field(spec, "instance_group") is not None or is_move(spec))


def is_move(spec: Any) -> bool:
    """The conductor keeps a move off its source host, or within its cell, or both."""
    return bool(
        _field(spec, "ignore_hosts") or _field(_field(spec, "requested_destination"), "cell")
    )


def _field(versioned: Any, name: str) -> Any:
    """Reading an unset field of a versioned object raises, or loads it from the database."""
    return getattr(versioned, name) if versioned is not None and name in versioned else None
