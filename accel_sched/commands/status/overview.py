"""The fleet's accelerators as a tree, with the copies of each function and each class's totals."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from accel_sched.commands.shared.base import aligned
from accel_sched.commands.shared.census import (
    BUSY,
    DRAINED,
    IDLE,
    LOADING,
    SUSPECT,
    Census,
    Devices,
    function_ids,
)
from accel_sched.commands.status.cards import Cards
from accel_sched.hostlist import natural_order
from accel_sched.model.classes import MEMORY_PREFIX, is_memory
from accel_sched.model.hosts import format_mebibytes
from accel_sched.model.pci_devices import PciDevice
from accel_sched.model.pci_roles import address_in
from accel_sched.model.providers import Provider
from accel_sched.model.vocabulary import LINK_PREFIX

COLUMNS = (
    "Host",
    "Parent",
    "Provider",
    "Resource Class",
    "Used",
    "Capacity",
    "Function",
    "Function Name",
    "State",
    "Image",
    "Link Group",
    "Address",
    "Alias",
    "Server",
    "Project",
)
NO_FUNCTION = "(blank)"
LOST = "lost"

FUNCTION_COLUMNS = ("Function", "Function Name", "Idle", "Busy", "Free Slots", "Loading", "Suspect")
DEVICE_COLUMNS = (
    "Resource Class",
    "Capacity",
    "Used",
    "Free",
    "Whole Hosts",
    "Whole Link Groups",
    "Stranded",
)

Row = Sequence[Any]


class Overview:
    def __init__(
        self, providers: Sequence[Provider], census: Census, names: Mapping[str, str], cards: Cards
    ) -> None:
        """``names``: of functions, by id."""
        self._census = census
        self._vocabulary = census.fleet.vocabulary
        self._names = names
        self._cards = cards
        self._providers = {provider.uuid: provider for provider in providers}
        shown: set[Provider] = set()
        for uuid in self._providers:
            if not (self._hardware(uuid) or census.tracked(uuid) or cards.lost_by(uuid)):
                continue
            provider = self._providers.get(uuid)
            while provider and provider not in shown:
                shown.add(provider)
                provider = self._providers.get(provider.parent or "")
        self._children: dict[str | None, list[Provider]] = collections.defaultdict(list)
        for provider in sorted(shown, key=lambda provider: natural_order(provider.name)):
            self._children[provider.parent].append(provider)

    def rows(self) -> Iterator[tuple[str | int, ...]]:
        """Yield a row for each PCI device, and for each provider's other accelerators or memory."""
        for provider, _ in self._walk():
            uuid, parent = provider.uuid, self._providers.get(provider.parent or "")
            where = self._providers[provider.root].name, parent.name if parent else ""
            for name, (used, capacity) in self._hardware(uuid).items():
                if name in self._vocabulary.classes.fpgas:
                    region = self._census.regions[uuid]
                    ids = function_ids(region)
                    names = ", ".join(self._names[ident] for ident in ids if ident in self._names)
                    images = ", ".join(sorted(region.images))
                    held = ", ".join(ids), names, self._census.state_of(uuid), images
                else:
                    held = "", "", self._census.state_of_device(uuid, name), ""
                own, links = (*where, provider.name, name), self._links(uuid)
                if not (devices := self._cards.of_provider(uuid)):
                    yield *own, used, capacity, *held, links, address_in(provider.name), "", "", ""
                # Placement has a server's share before nova-compute has picked its devices.
                unpicked = used - sum(bool(device.server) for device in devices)
                for device in devices:
                    is_used = bool(device.server) or unpicked > 0
                    unpicked -= not device.server
                    state = held[2] if held[2] not in (BUSY, IDLE) else BUSY if is_used else IDLE
                    amounts = int(is_used), min(capacity, 1)
                    yield *own, *amounts, "", "", state, "", links, *self._holder(device)
            yield from self._tracked_rows(provider)

    def _tracked_rows(self, host: Provider) -> Iterator[tuple[str | int, ...]]:
        """The tracker has no providers, so each of its devices has a row without one."""
        where = host.name, host.name, ""
        for name, (free, total) in self._census.tracked(host.uuid).items():
            devices, out = self._cards.of_tracker(host.uuid, name), self._census.is_out(host.uuid)
            holders = [("",) * 4] * free if total is None else list(map(self._holder, devices))
            for holder in holders:
                state = out or (BUSY if holder[2] else IDLE)
                yield *where, name, int(bool(holder[2])), 1, "", "", state, "", "", *holder
        for name, device in self._cards.lost_by(host.uuid):
            yield *where, name, 0, 0, "", "", LOST, "", "", *self._holder(device)

    def _holder(self, device: PciDevice) -> tuple[str, ...]:
        aliases = self._cards.aliases_of(device)
        return device.address, aliases, device.server or "", device.project or ""

    def lines(self) -> Iterator[str]:
        lines = []
        for provider, depth in self._walk():
            lines.append(("  " * depth + provider.name, ", ".join(self._facts(provider))))
            lines += [("  " * (depth + 1) + name, said) for name, said in self._devices(provider)]
        width = max((len(name) for name, facts in lines if facts), default=0)
        yield from (f"{name:<{width}}  {facts}".rstrip() for name, facts in lines)

    def _devices(self, provider: Provider) -> Iterator[tuple[str, str]]:
        """Yield the address of each device that is taken or lost, with what there is to say."""
        uuid, cards = provider.uuid, self._cards
        tracked = (d for name in self._census.tracked(uuid) for d in cards.of_tracker(uuid, name))
        for device in (*cards.of_provider(uuid), *tracked):
            if device.server:
                project = device.project and f"project {device.project}"
                facts = cards.aliases_of(device), f"server {device.server}", project
                yield device.address, ", ".join(filter(None, facts))
        for name, device in cards.lost_by(uuid):
            yield device.address, f"{name} {LOST} on {device.lost_at:%Y-%m-%d %H:%M} UTC"

    def _walk(self, parent: str | None = None, depth: int = 0) -> Iterator[tuple[Provider, int]]:
        for provider in self._children[parent]:
            yield provider, depth
            yield from self._walk(provider.uuid, depth + 1)

    def _facts(self, provider: Provider) -> Iterator[str]:
        uuid, region = provider.uuid, self._census.regions.get(provider.uuid)
        if uuid == provider.root and (state := self._census.is_out(uuid)):
            yield state
        if region:
            labels = " and ".join(self._names.get(ident, ident) for ident in function_ids(region))
            state = self._census.state_of(uuid)
            if state in (LOADING, SUSPECT):
                yield f"{labels} ({state})".lstrip()
            else:
                yield labels or NO_FUNCTION
        yield from self._usage(uuid)
        for name, (free, total) in self._census.tracked(uuid).items():
            yield (
                f"{free} {name} free" if total is None else f"{total - free} of {total} {name} used"
            )
        yield from (f"image {image}" for image in sorted(region.images if region else ()))
        if self._hardware(uuid) and (links := self._links(uuid)):
            yield f"link group {links}"

    def _usage(self, uuid: str) -> Iterator[str]:
        hardware = self._hardware(uuid)
        fpga_classes = self._vocabulary.classes.fpgas.intersection(hardware)
        for name, (used, capacity) in hardware.items():
            kind = "" if fpga_classes == {name} else f" {name}"
            if not capacity:
                yield f"{kind} {DRAINED}".lstrip() + f" with {used} used" * bool(used)
            elif is_memory(name):
                amounts = f"{format_mebibytes(used)} of {format_mebibytes(capacity)}"
                yield f"{amounts} {name.removeprefix(MEMORY_PREFIX)} used"
            else:
                yield f"{used} of {capacity}{kind} used"

    def _hardware(self, uuid: str) -> dict[str, tuple[int, int]]:
        """The use and capacity of each class of accelerator or accelerator memory."""
        provider = self._providers[uuid]
        return {
            name: (provider.used.get(name, 0), inventory.capacity)
            for name, inventory in sorted(provider.inventories.items())
            if self._vocabulary.classes.is_accelerator(name, bool(provider.parent), provider.traits)
            or is_memory(name)
        }

    def _links(self, uuid: str) -> str:
        provider = self._providers[uuid]
        devices = (self._census.fleet.device(uuid, name) for name in provider.inventories)
        # A card that has only memory is no device, and shows its own traits.
        own = self._vocabulary.links_in(*provider.traits)
        links = own.union(*(device.links for device in devices if device))
        return " and ".join(sorted(link.removeprefix(LINK_PREFIX) for link in links))


def function_rows(census: Census, names: Mapping[str, str]) -> list[Row]:
    """Named functions first, and blank regions last."""
    rows = [(held.function, names.get(held.function, ""), *held[1:]) for held in census.copies()]
    return sorted(rows, key=lambda row: (not row[0], not row[1], row[1], row[0]))


def function_lines(rows: Sequence[Row]) -> Iterator[str]:
    """The last two columns show only while some region is loading or suspect."""
    table = [
        (f"{name} ({function})" if name else function or NO_FUNCTION, *counts)
        for function, name, *counts in rows
    ]
    shown = None if any(any(row[-2:]) for row in rows) else -2
    return _lines(("Function", *FUNCTION_COLUMNS[2:shown]), table)


def device_lines(rows: Sequence[Devices]) -> Iterator[str]:
    table = [["-" if cell is None else cell for cell in row] for row in rows]
    return _lines(DEVICE_COLUMNS, table)


def _lines(columns: Sequence[str], rows: Sequence[Row]) -> Iterator[str]:
    header = [column.capitalize() for column in columns]
    return aligned([header, *(row[: len(header)] for row in rows)] if rows else [])
