"""What a boot asks for beside its flavor, as ``openstack server create`` has it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class BootOptions(NamedTuple):
    # This is the project's id. Without one, the server gets the hosts that are open to all.
    project: str | None = None
    # Each scheduler hint has a list of values, as in Nova.
    hints: Mapping[str, Sequence[str]] = {}
    zone: str | None = None
    # An administrator may name these after the zone.
    host: str | None = None
    node: str | None = None
    # This is Glance's record.
    image: Mapping[str, Any] | None = None
    from_volume: bool = False
    # The guest image requires this function of an FPGA.
    guests_function: str = ""
    # A server that exists has Nova's stored RequestSpec, and may have a host that it is to leave.
    stored: Any = None
    leaves: str | None = None
