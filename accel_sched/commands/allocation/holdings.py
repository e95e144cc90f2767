"""What a server holds, as placement records it."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

import os_traits

from accel_sched import hostlist
from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.placement import PlacementClient
from accel_sched.commands.shared import census
from accel_sched.errors import BadInput, ServiceError
from accel_sched.fpga import regions
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.regions import FunctionOfMark, Region
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model import ownership
from accel_sched.model.classes import is_memory
from accel_sched.model.identifiers import image_id
from accel_sched.model.pci_devices import PciDevice
from accel_sched.model.pci_roles import address_in
from accel_sched.model.providers import Provider
from accel_sched.text import printable

COLUMNS = (
    "Server",
    "Host",
    "Card",
    "Region",
    "Resources",
    "Function",
    "Function Name",
    "State",
    "Image",
    "Address",
)


class Servers(Protocol):
    """This is Nova's API, or its databases."""

    def servers_named(self, name: str) -> list[str]: ...


@dataclasses.dataclass(frozen=True)
class Holding:
    """A server's share of one provider."""

    # From the root of the tree down to the provider itself, the only one with its traits.
    lineage: tuple[Provider, ...]
    amounts: Mapping[str, int]

    @property
    def provider(self) -> Provider:
        return self.lineage[-1]

    @property
    def card(self) -> tuple[str, str]:
        """Return the compute node, and the PCI address that the provider is named for, if any."""
        return self.provider.root, address_in(self.provider.name)

    @property
    def is_shared(self) -> bool:
        """Such as a storage pool, which serves many hosts and is none."""
        return os_traits.MISC_SHARES_VIA_AGGREGATE in self.provider.traits

    def hardware(self, vocabulary: Vocabulary) -> dict[str, int]:
        """The amounts of accelerators, and of their memory."""
        return {
            name: amount
            for name, amount in sorted(self.amounts.items())
            if self.is_accelerator(name, vocabulary) or is_memory(name)
        }

    def is_accelerator(self, resource_class: str, vocabulary: Vocabulary) -> bool:
        return vocabulary.classes.is_accelerator(
            resource_class, self.provider.parent is not None, self.provider.traits
        )

    def card_and_region(self, vocabulary: Vocabulary) -> tuple[Provider | None, Provider | None]:
        """The flat model has neither: its compute node stands for both."""
        *above, own = self.lineage
        if not above or not self.hardware(vocabulary):
            return None, None
        card = above[-1] if above[1:] else None
        is_fpga = not vocabulary.classes.fpgas.isdisjoint(self.amounts)
        # Other people's trees may have a GPU under something else, such as a NUMA node.
        if is_fpga or (card and ownership.is_our_provider(own)):
            return card, own
        return own, None

    def function_traits(self, vocabulary: Vocabulary) -> list[str]:
        """A flat host's traits say nothing about a server that has none of its accelerators."""
        if not any(map(vocabulary.classes.is_accelerator, self.amounts)):
            return []
        return sorted(t for t in self.provider.traits if vocabulary.meaning(t).function)

    def region(self, vocabulary: Vocabulary, function_of: FunctionOfMark | None) -> Region | None:
        """None for any other kind of provider. Without ``function_of``, marks are not read."""
        if vocabulary.classes.fpgas.isdisjoint(self.amounts):
            return None
        flat = self.provider.parent is None
        idle = regions.from_traits(self.provider.traits, vocabulary, flat, function_of)
        return idle._replace(used=1)

    def tree_order(self) -> list[str]:
        """A sort key that puts each provider after those above it."""
        return [hostlist.natural_order(provider.name) for provider in self.lineage]


def find_server(nova: Servers, name_or_id: str) -> str:
    """The server's id. Nova is asked only about a name."""
    if as_uuid := image_id(name_or_id):
        return as_uuid
    ids = nova.servers_named(name_or_id)
    if not ids:
        raise BadInput(f"no server is named {name_or_id!r}")
    if ids[1:]:
        raise BadInput(printable(f"several servers are named {name_or_id!r}: {', '.join(ids)}"))
    return ids[0]


def ids_of(nova: Servers, servers: Sequence[str]) -> dict[str, str]:
    """Return each as it was typed, by its id. One that is given by name and by id counts once."""
    return dict(zip(fan_out(lambda name: find_server(nova, name), servers, "server"), servers))


def of_servers(placement: PlacementClient, typed: Mapping[str, str]) -> dict[str, list[Holding]]:
    """The keys are as they were typed."""
    found = fan_out(lambda uuid: _read(placement, uuid), list(typed), "server")
    held = dict(zip(typed.values(), found))
    for server in held:
        if not held[server]:
            raise BadInput(
                f"placement has no allocations for server {server!r}: "
                "it does not exist, is shelved, or was never scheduled"
            )
    return held


def _read(placement: PlacementClient, server_id: str) -> list[Holding]:
    providers: dict[str, Provider] = {}
    holdings = []
    for uuid, amounts in placement.allocations(server_id).items():
        if uuid not in providers:
            providers.update((p.uuid, p) for p in placement.providers(in_tree=uuid))
        if uuid not in providers:
            raise ServiceError(f"server {server_id} left provider {uuid} just now; try again")
        lineage = [placement.read_traits(providers[uuid])]
        while parent := lineage[0].parent:
            lineage.insert(0, providers[parent])
        holdings.append(Holding(tuple(lineage), amounts))
    return sorted(holdings, key=Holding.tree_order)


def rows(
    server: str,
    holdings: Sequence[Holding],
    vocabulary: Vocabulary,
    library: Library,
    reads_marks: bool,
    devices: Sequence[PciDevice] = (),
) -> Iterator[tuple[str, ...]]:
    """Yield a row for each provider of accelerators or their memory, or else one for the host.

    ``devices`` are the server's in the PCI tracker. Each that has no provider gets its own row.
    """
    hosts = {holding.lineage[0].uuid: holding.lineage[0].name for holding in holdings}
    cards = {holding.card for holding in holdings}
    tracked = [
        device
        for device in devices
        if device.node in hosts and (device.node, device.card) not in cards
        if vocabulary.classes.is_accelerator(device.product, nested=True)
    ]
    for device in tracked:
        yield server, hosts[device.node], "", "", f"{device.product}=1", *[""] * 4, device.address
    shown = [holding for holding in holdings if holding.hardware(vocabulary)]
    if not (shown or tracked):
        shown = [min(holdings, key=lambda holding: holding.is_shared)]
    for holding in shown:
        addresses = [d.address for d in devices if (d.node, d.card) == holding.card]
        card, provider = holding.card_and_region(vocabulary)
        region = holding.region(vocabulary, library.function_of if reads_marks else None)
        functions = census.function_ids(region) if region else []
        yield (
            server,
            holding.lineage[0].name,
            card.name if card else "",
            provider.name if provider else "",
            ", ".join(f"{name}={amount}" for name, amount in holding.hardware(vocabulary).items()),
            ", ".join(functions),
            ", ".join(library.names[id_] for id_ in functions if id_ in library.names),
            census.state_in_service(region) if region else "",
            ", ".join(sorted(region.images)) if region else "",
            ", ".join(addresses) or holding.card[1],
        )
