"""Hosts and requests as packing sees them.

No value names a provider, so hosts that are alike compare equal and are judged once.
"""

from typing import NamedTuple


class Device(NamedTuple):
    """One provider's inventory of one accelerator class.

    A whole GPU has a capacity of 1, and a shared card one for each slice. `link` and `card` number
    the host's link groups and cards, with -1 for none.
    """

    resource_class: str
    free: int
    capacity: int
    link: int
    card: int


class HostRoom(NamedTuple):
    """What is free on a host. The devices are in any order, and include the full ones."""

    ram: int
    cpus: int
    devices: tuple[Device, ...]


class Shape(NamedTuple):
    """What a server asks for: a class and an amount for each device, sorted."""

    ram: int
    cpus: int
    devices: tuple[tuple[str, int], ...]
