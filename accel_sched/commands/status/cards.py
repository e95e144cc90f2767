"""The accelerators in the PCI tracker's table, each under the provider that shows it."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence

from accel_sched.commands.shared.aliases import Aliases
from accel_sched.commands.shared.census import Census
from accel_sched.model.pci_devices import PciDevice
from accel_sched.model.pci_roles import address_in
from accel_sched.model.providers import Provider


class Cards:
    """A device that placement lacks, or that has been lost, goes under its compute node."""

    def __init__(
        self,
        devices: Iterable[PciDevice],
        providers: Sequence[Provider],
        census: Census,
        aliases: Aliases,
    ) -> None:
        self._matching = functools.cache(aliases.matching)
        self._in_placement = {(own.root, address_in(own.name)): own for own in providers}
        self._devices: dict[tuple[str, str], list[PciDevice]] = collections.defaultdict(list)
        self._lost: dict[str, list[tuple[str, PciDevice]]] = collections.defaultdict(list)
        classes, site_class = census.fleet.vocabulary.classes, census.fleet.tracker.site_class
        for device in devices:
            name = site_class(device.product)
            if device.lost_at:
                if classes.is_accelerator(name, nested=True):
                    self._lost[device.node].append((name, device))
            elif provider := self._in_placement.get((device.node, device.card)):
                self._devices[provider.uuid, ""].append(device)
            else:
                self._devices[device.node, name].append(device)
        self.lost = sum(map(len, self._lost.values()))

    def of_provider(self, provider: str) -> Sequence[PciDevice]:
        return self._devices.get((provider, ""), ())

    def of_tracker(self, host: str, resource_class: str) -> Sequence[PciDevice]:
        return self._devices.get((host, resource_class), ())

    def lost_by(self, host: str) -> Sequence[tuple[str, PciDevice]]:
        """Return each lost device with its class."""
        return self._lost.get(host, ())

    def aliases_of(self, device: PciDevice) -> str:
        provider = self._in_placement.get((device.node, device.card))
        shown = (frozenset(provider.inventories), provider.traits) if provider else ()
        kind = device.vendor_id, device.product_id, device.device_type
        return ", ".join(self._matching(kind, *shown))
