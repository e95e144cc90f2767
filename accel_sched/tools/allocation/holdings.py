"""What a server holds, as placement records it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping

from accel_sched.clients import placement as trees
from accel_sched.clients.placement import Place
from accel_sched.clients.rest import Service
from accel_sched.errors import BadInput, ServiceError
from accel_sched.inventory import hostlist, ownership
from accel_sched.model.identifiers import image_id
from accel_sched.model.text import printable
from accel_sched.model.vocabulary import Vocabulary, is_memory

_SHARING = "MISC_SHARES_VIA_AGGREGATE"


@dataclasses.dataclass(frozen=True)
class Holding:
    """A server's share of one provider."""

    # From the root of the tree down to the provider itself.
    lineage: tuple[Place, ...]
    traits: frozenset[str]
    amounts: Mapping[str, int]

    @property
    def is_shared(self) -> bool:
        """Such as a storage pool, which serves many hosts and is none."""
        return _SHARING in self.traits

    def is_hardware(self, vocabulary: Vocabulary) -> bool:
        """Whether it includes an accelerator, or an accelerator's memory."""
        return any(vocabulary.is_accelerator(name) or is_memory(name) for name in self.amounts)

    def card_and_region(self, vocabulary: Vocabulary) -> tuple[Place | None, Place | None]:
        """The flat model has neither: its compute node stands for both."""
        *above, own = self.lineage
        if not above or not self.is_hardware(vocabulary):
            return None, None
        card = above[-1] if above[1:] else None
        is_fpga = not vocabulary.fpga_classes.isdisjoint(self.amounts)
        # Other people's trees may have a GPU under something else, such as a NUMA node.
        if is_fpga or (card and ownership.is_our_provider(own)):
            return card, own
        return own, None

    def function_traits(self, vocabulary: Vocabulary) -> list[str]:
        """A flat host's traits say nothing about a server that has none of its accelerators."""
        if not any(map(vocabulary.is_accelerator, self.amounts)):
            return []
        return sorted(trait for trait in self.traits if vocabulary.meaning(trait).function)

    def tree_order(self) -> list[str]:
        """A sort key that puts each provider after those above it."""
        return [hostlist.natural_order(place.name) for place in self.lineage]


def find_server(nova: Service, name_or_id: str) -> str:
    """The server's id. Nova is asked only about a name."""
    if as_uuid := image_id(name_or_id):
        return as_uuid
    # Nova reads the name as a regular expression, in its database's dialect; all of them know ".".
    pattern = f"^{re.sub('[^A-Za-z0-9_ -]', '.', name_or_id)}$"
    servers = nova.get("/servers", {"name": pattern, "all_tenants": "true"})["servers"]
    ids = sorted(str(server["id"]) for server in servers if server["name"] == name_or_id)
    if not ids:
        raise BadInput(f"no server is named {name_or_id!r}")
    if ids[1:]:
        raise BadInput(printable(f"several servers are named {name_or_id!r}: {', '.join(ids)}"))
    return ids[0]


def read(placement: Service, server_id: str) -> list[Holding]:
    places: dict[str, Place] = {}
    holdings = []
    for uuid, share in placement.get(f"/allocations/{server_id}")["allocations"].items():
        if uuid not in places:
            places.update((p.uuid, p) for p in trees.list_places(placement, in_tree=uuid))
        if uuid not in places:
            raise ServiceError(f"server {server_id} left provider {uuid} just now; try again")
        lineage = [places[uuid]]
        while parent := lineage[0].parent:
            lineage.insert(0, places[parent])
        traits = placement.get(f"/resource_providers/{uuid}/traits")["traits"]
        holdings.append(Holding(tuple(lineage), frozenset(traits), share["resources"]))
    return sorted(holdings, key=Holding.tree_order)
