"""Models of accelerators, and which of them a request accepts.

A site may give several models one resource class, and tell them apart by a trait in each flavor.
Devices have many other traits too, so only those that some flavor names make a model.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from accel_sched.model.hosts import Device, Host


class Model(NamedTuple):
    """Devices that are the same to every known request."""

    resource_class: str
    traits: frozenset[str] = frozenset()
    host_traits: frozenset[str] = frozenset()


class Traits(NamedTuple):
    """The traits that a request group wants of its device, and those that it must not have."""

    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    # For the unsuffixed group, placement counts the compute node's traits with the device's.
    includes_host: bool = False


class Ask(NamedTuple):
    """What one request group asks of one device."""

    resource_class: str
    amount: int = 1
    traits: Traits = Traits()

    def accepts(self, model: Model) -> bool:
        if model.resource_class != self.resource_class:
            return False
        required, forbidden, includes_host = self.traits
        present = model.traits | model.host_traits if includes_host else model.traits
        return present.issuperset(required) and present.isdisjoint(forbidden)


class Models:
    """Tells the model of a device, by the traits that these requests name for its class."""

    def __init__(self, asks: Iterable[Ask]) -> None:
        self._named: dict[str, frozenset[str]] = {}
        for name, _, (required, forbidden, _) in asks:
            if required or forbidden:
                self._named[name] = self._named.get(name, frozenset()).union(required, forbidden)

    def of(self, resource_class: str, traits: frozenset[str], host_traits: frozenset[str]) -> Model:
        named = self._named.get(resource_class)
        if not named:
            return Model(resource_class)
        return Model(resource_class, traits & named, host_traits & named)

    def among(self, host: Host, devices: Iterable[Device]) -> set[Model]:
        """Return the models of these devices of the host."""
        kinds = {(device.resource_class, device.traits) for device in devices}
        return {self.of(name, traits, host.traits) for name, traits in kinds}

    def like(self, host: Host, devices: Iterable[Device]) -> list[Device]:
        """Return the host's accelerators that are of the same model as one of these devices."""
        models = self.among(host, devices)
        if not self._named:
            classes = {model.resource_class for model in models}
            return [device for device in host.accelerators if device.resource_class in classes]
        return [
            device
            for device in host.accelerators
            if self.of(device.resource_class, device.traits, host.traits) in models
        ]
