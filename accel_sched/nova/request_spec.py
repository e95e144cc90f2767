"""What we read in Nova's RequestSpec."""

from collections.abc import Mapping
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


def has_soft_policy(spec: Any) -> bool:
    policy = _field(_field(spec, "instance_group"), "policy")
    return policy in ("soft-affinity", "soft-anti-affinity")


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


def may_cross_cells(spec: Any) -> bool:
    return bool(_field(_field(spec, "requested_destination"), "allow_cross_cell_move"))


def names_its_host(spec: Any) -> bool:
    destination = _field(spec, "requested_destination")
    forced = _field(spec, "force_hosts") or _field(spec, "force_nodes")
    return bool(forced or _field(destination, "host") or _field(destination, "node"))


def _field(versioned: Any, name: str) -> Any:
    """Reading an unset field of a versioned object raises, or loads it from the database."""
    return getattr(versioned, name) if versioned is not None and name in versioned else None
