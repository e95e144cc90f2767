"""Every host that placement has shown, with what is free on it there and in Nova's PCI tracker."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from accel_sched.fleet.candidates import Candidate, Summaries, Summary, amounts_in
from accel_sched.fleet.hosts import Device, Host
from accel_sched.fleet.regions import FunctionOfMark, Region
from accel_sched.fleet.sources import placement
from accel_sched.fleet.sources.pci_tracker import Report, TrackerReader
from accel_sched.fleet.vocabulary import Vocabulary


class Fleet:
    """It never changes the summaries that it is given, which Nova may be reading too."""

    def __init__(
        self,
        summaries: Summaries,
        vocabulary: Vocabulary,
        function_of: FunctionOfMark | None = None,
        asks_tracker: bool = False,
    ) -> None:
        """Without ``function_of``, marks are not read."""
        self.vocabulary = vocabulary
        self.summaries: dict[str, Summary] = {}
        self.hosts: dict[str, Host] = {}
        self.accelerator_classes: set[str] = set()
        self.companion_classes: set[str] = set()
        self._reader = placement.HostReader(vocabulary, function_of)
        self.tracker = TrackerReader(vocabulary.classes, asks_tracker)
        self._children: dict[str, list[str]] = {}
        # A host's devices are indexed by provider and class when the first is looked up.
        self._devices: dict[str, dict[tuple[str, str], Device]] = {}
        # These regions are about to be loaded, which their traits may not show yet.
        self._loading: dict[str, Region] = {}
        self._corrected: dict[tuple[str, Region], Region] = {}
        self.update(summaries)

    def update(self, summaries: Summaries) -> None:
        """Take in a later reply, which has whole trees and already counts our own claims."""
        self.summaries.update(summaries)
        children: dict[str, list[str]] = {}
        for uuid, summary in summaries.items():
            root = summary["root_provider_uuid"]
            if uuid == root:
                children.setdefault(root, [])
            elif root in summaries:
                children.setdefault(root, []).append(uuid)
        self._children.update(children)
        for root in children:
            self._read(root)

    def track(self, reports: Mapping[str, Report]) -> None:
        """Take in what Nova's PCI tracker has on these hosts."""
        self.tracker.add(reports, self.summaries)
        is_accelerator = self.vocabulary.classes.is_accelerator
        changed: Collection[str] = reports
        if not all(is_accelerator(name, nested=True) for name in self.accelerator_classes):
            # The tracker has shown some class to be a companion, and so it is on every host.
            self._reader.forget()
            self.accelerator_classes.clear()
            changed = list(self.hosts)
        for root in changed:
            self._read(root)

    def correct(self, provider: str, shown: Region, confirmed: Region) -> None:
        """Take the region to be as confirmed, for as long as placement shows it the same."""
        self._corrected[provider, shown] = confirmed
        self._read(self.root(provider))

    def take(self, candidate: Candidate, loading: Mapping[str, Region]) -> set[str]:
        """Count a claim as made, with what its regions will hold. Return the trees it touched."""
        for uuid, name, amount in amounts_in(candidate):
            resources = dict(self.summaries[uuid]["resources"])
            resources[name] = {**resources[name], "used": resources[name]["used"] + amount}
            self.summaries[uuid] = {**self.summaries[uuid], "resources": resources}
        self._loading.update(loading)
        roots = set(map(self.root, candidate["allocations"]))
        for root in roots:
            self._read(root)
        return roots

    def accelerators(self) -> Iterator[Device]:
        return (device for host in self.hosts.values() for device in host.accelerators)

    def regions(self) -> dict[str, Region]:
        """Return the FPGA regions by provider."""
        return {device.provider: device.region for device in self.accelerators() if device.region}

    def unloaded_regions(self, providers: Collection[str] | None = None) -> dict[str, Region]:
        """Return these regions, or all, but for flat ones and those that our own claims took."""
        hosts = self.hosts if providers is None else set(map(self.root, providers))
        return {
            device.provider: device.region
            for host in hosts
            for device in self.hosts[host].accelerators
            if device.region and not (device.flat or device.provider in self._loading)
            if providers is None or device.provider in providers
        }

    def device(self, provider: str, resource_class: str) -> Device | None:
        """Return None for an inventory that is no device, such as a licence."""
        root = self.root(provider)
        if root not in self._devices:
            host = self.hosts[root]
            self._devices[root] = {one.key: one for one in host.devices}
        return self._devices[root].get((provider, resource_class))

    def root(self, provider: str) -> str:
        return str(self.summaries[provider]["root_provider_uuid"])

    def tree(self, root: str) -> list[str]:
        return [root, *self._children[root]]

    def lineage(self, provider: str) -> Iterator[str]:
        return placement.lineage(self.summaries, provider)

    def used(self, provider: str, resource_class: str) -> int:
        return int(self.summaries[provider]["resources"][resource_class]["used"])

    def free(self, provider: str, resource_class: str) -> int:
        return placement.free_amount(self.summaries[provider]["resources"].get(resource_class))

    def has_room_for(self, candidate: Candidate) -> bool:
        return all(amount <= self.free(uuid, name) for uuid, name, amount in amounts_in(candidate))

    def _read(self, root: str) -> None:
        host = self._reader.read(self.summaries, root, self._children[root])
        if root in self.tracker.reports:
            host = self.tracker.merge(host, self.summaries)
        if self._loading or self._corrected:
            host = host._replace(accelerators=tuple(map(self._as_known, host.accelerators)))
        self.hosts[root] = host
        self._devices.pop(root, None)
        self.accelerator_classes.update([device.resource_class for device in host.accelerators])
        self.companion_classes.update([device.resource_class for device in host.companions])

    def _as_known(self, device: Device) -> Device:
        if not device.region:
            return device
        if loaded := self._loading.get(device.provider):
            return device._replace(region=loaded._replace(used=device.region.used))
        corrected = self._corrected.get((device.provider, device.region))
        return device._replace(region=corrected) if corrected else device
