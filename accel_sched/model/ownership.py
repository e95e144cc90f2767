"""Telling what ``inventory apply`` made from what other people made.

All of this is stored in placement, so every later release has to go on reading it.
"""

import hashlib
import uuid
from collections.abc import Collection, Iterable

import os_traits

from accel_sched.model.classes import ACCELERATOR_PREFIX
from accel_sched.model.providers import Inventory, Provider

# For people and their queries. The proof is the uuid, which a provider has from its first moment.
MARK = "CUSTOM_ACCEL_SCHED_MANAGED"

_NAMESPACE = uuid.UUID("5b0c7a3e-91d4-4f62-8e17-c2a6d9f04b58")
_RECORD_PREFIX = "CUSTOM_ACCEL_SCHED_V1"


def new_child(parent: Provider, name: str) -> Provider:
    return Provider(_uuid(parent.uuid, name), name, parent.uuid, parent.root)


def is_our_provider(provider: Provider) -> bool:
    return provider.parent is not None and provider.uuid == _uuid(provider.parent, provider.name)


def is_cyborgs(provider: Provider) -> bool:
    """Its conductor derives a provider's uuid from the deployable's name."""
    derived = str(uuid.uuid3(uuid.NAMESPACE_DNS, provider.name))
    return provider.parent is not None and provider.uuid == derived


def is_novas_pci(provider: Provider) -> bool:
    """nova-compute rewrites the traits of such a provider, but leaves ``reserved`` alone."""
    return os_traits.COMPUTE_MANAGED_PCI_DEVICE in provider.traits


def is_our_class(resource_class: str) -> bool:
    """On a provider of ours, that is."""
    return resource_class.startswith(ACCELERATOR_PREFIX)


def our_inventories(provider: Provider) -> dict[str, Inventory]:
    return {n: found for n, found in provider.inventories.items() if is_our_class(n)}


def bookkeeping(traits: Iterable[str]) -> frozenset[str]:
    """The mark, and a record of the traits that the file asks for.

    A provider has no metadata but traits. They are replaced in one write, so the record cannot
    fall out of step; and it is a single trait because each one slows every scheduling request.
    """
    return frozenset({MARK, "_".join([_RECORD_PREFIX, *sorted(map(_digest, traits))])})


def is_bookkeeping(trait: str) -> bool:
    return trait == MARK or _is_record(trait)


def other_peoples(traits: Collection[str]) -> frozenset[str]:
    """Those of a provider's traits that its record does not list."""
    recorded = {digest for trait in traits if _is_record(trait) for digest in trait.split("_")}
    return frozenset(t for t in traits if not is_bookkeeping(t) and _digest(t) not in recorded)


def _is_record(trait: str) -> bool:
    return f"{trait}_".startswith(f"{_RECORD_PREFIX}_")


def _uuid(parent: str, name: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, f"{parent}/{name}"))


def _digest(trait: str) -> str:
    return hashlib.sha256(trait.encode()).hexdigest()[:8].upper()


def is_ironic_node(provider: Provider) -> bool:
    """Nova takes both the name and the uuid from the node, and reports only the node's class."""
    return provider.parent is None and provider.name == provider.uuid


def is_network_segment(provider: Provider) -> bool:
    """Neutron makes one for the addresses of each segment of a routed network."""
    return provider.name == f"Neutron segment id {provider.uuid}"
