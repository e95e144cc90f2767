"""The flags that describe a boot beside its flavor, as ``openstack server create`` has them."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from accel_sched.clients import keystone
from accel_sched.errors import BadInput, Error
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.profiles import FUNCTION_NAME
from accel_sched.model.identifiers import PROJECT_ID
from accel_sched.request.boot_options import BootOptions
from accel_sched.text import nearest

if TYPE_CHECKING:
    from accel_sched.commands.shared.view import View

_NAMES = ("availability_zone", "boot_from_volume", "hint", "image", "project")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--availability-zone",
        metavar="ZONE[:HOST[:NODE]]",
        help="The zone to boot in (default: Nova's default_schedule_zone).",
    )
    parser.add_argument(
        "--boot-from-volume",
        metavar="GIB",
        nargs="?",
        type=int,
        const=1,
        help="The root disk is a volume, and takes none of the host's. Its size does not matter.",
    )
    parser.add_argument(
        "--hint",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="A scheduler hint, such as group=ID or function_name=NAME. May repeat.",
    )
    parser.add_argument(
        "--image", metavar="IMAGE", help="The name or id of the image, for its properties."
    )
    parser.add_argument(
        "--project",
        metavar="PROJECT",
        help="The name or id of the project that boots (default: one that is in no aggregate).",
    )


def are_given(parsed_args: argparse.Namespace) -> bool:
    return any(getattr(parsed_args, name) not in (None, []) for name in _NAMES)


def read_hints(parsed_args: argparse.Namespace) -> dict[str, list[str]]:
    hints: dict[str, list[str]] = {}
    for hint in parsed_args.hint:
        key, _, value = hint.partition("=")
        if not (key.strip() and value.strip()):
            raise BadInput(f"--hint {hint!r} is not KEY=VALUE")
        hints.setdefault(key.strip(), []).append(value)
    return hints


def read(parsed_args: argparse.Namespace, view: View) -> BootOptions:
    """Look up each name. An unknown one is an error, or the answer would be for another boot."""
    zone, host, node = (*(parsed_args.availability_zone or "").split(":", 2), "", "")[:3]
    if parsed_args.availability_zone is not None and not (zone or host or node):
        raise BadInput("--availability-zone is empty")
    if zone and zone not in (zones := view.zones()):
        close = "".join(f"; the nearest is {name!r}" for name in nearest(zone, zones, 1))
        raise BadInput(f"no availability zone is named {zone!r}{close}")
    image = None if parsed_args.image is None else _image(view, parsed_args.image)
    return BootOptions(
        None if parsed_args.project is None else _project_id(view, parsed_args.project),
        read_hints(parsed_args),
        zone or view.default_zone,
        host or None,
        node or None,
        image,
        parsed_args.boot_from_volume is not None,
        str((image or {}).get(FUNCTION_NAME, "")),
    )


def _project_id(view: View, name_or_id: str) -> str:
    if PROJECT_ID.fullmatch(name_or_id.strip().lower()):
        return name_or_id.strip().lower()
    try:
        return keystone.project_id(view.deployment.cloud.keystone, name_or_id)
    except Error as error:
        # An id of another form shows by being in an aggregate that is kept for it.
        items = (item for own in view.aggregates().listed for item in own.metadata.items())
        kept_for = (value.split(",") for key, value in items if key.startswith("filter_tenant_id"))
        if any(name_or_id in map(str.strip, ids) for ids in kept_for):
            return name_or_id
        cause = f"--project {name_or_id!r} is no id, and Keystone gave none for that name"
        raise BadInput(f"{cause}: {error}") from None


def _image(view: View, name_or_id: str) -> Mapping[str, Any]:
    glance = Glance(view.apis.glance)
    by_id = glance.image(name_or_id)
    found = [by_id] if by_id else list(glance.images({"name": name_or_id, "visibility": "all"}))
    if len(found) != 1:
        count = "several images have" if found else "no image has"
        raise BadInput(f"{count} the name or id {name_or_id!r}")
    return dict(found[0])
