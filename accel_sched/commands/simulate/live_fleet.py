"""The live cloud's hosts as a fleet file, with remarks on all that the file cannot say."""

from __future__ import annotations

import collections
import csv
import functools
import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import os_resource_classes as orc
import os_traits

from accel_sched import hostlist
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, View
from accel_sched.errors import ServiceError
from accel_sched.model.fragmentation import Shape
from accel_sched.model.hosts import Host
from accel_sched.model.locations import Location, Topology
from accel_sched.simulation.gpus.files import AND
from accel_sched.simulation.gpus.workload import LEVELS, MAX_GPUS, MAX_HOSTS
from accel_sched.simulation.regions.workload import MAX_REGIONS, MAX_SLOTS
from accel_sched.text import as_cell, printable

_MAX_NAMES = 5

# Each remark is followed by the hosts that it is about.
_OUT = "Hosts left out, as they are down or disabled"
_ONLY_FREE = "Hosts that may have more GPUs than the file says, as only their free ones are known"
_SLICES = "Hosts whose slices or shared devices each count as a whole GPU"
_ONE_KIND = "Hosts with both shared and dedicated CPUs, saved with only their {} ones"
_TOO_MANY = f"Hosts saved without their GPUs, as they have more than the limit of {MAX_GPUS}"
_BEYOND_LIMIT = f"Hosts left out, as a fleet has a limit of {MAX_HOSTS:,}"


class SavedHost(NamedTuple):
    name: str
    vcpus: int
    ram: int
    # A GPU's model is its resource class, as in the trace that ``report`` writes.
    gpus: Mapping[str, int]
    location: Location


class LiveFleet:
    """It has what each host could give if it were empty, and only reads the cloud."""

    def __init__(self, view: View, census: Census) -> None:
        self._view = view
        self._census = census
        self._keys = view.deployment.options.topology_keys
        self._remarks: dict[str, list[str]] = collections.defaultdict(list)
        found = sorted(self._hosts(), key=lambda h: (not h.gpus, hostlist.natural_order(h.name)))
        self.hosts = found[:MAX_HOSTS]
        self._remarks[_BEYOND_LIMIT] += [host.name for host in found[MAX_HOSTS:]]
        # Each FPGA region that can take a server has this many slots.
        self._slots = [
            region.slots
            for provider, region in self._census.regions.items()
            if region.slots and not self._census.is_out(provider)
        ]

    def models(self) -> list[tuple[str, int, int]]:
        """Return each model, with the numbers of its hosts and of its GPUs."""
        counts = collections.defaultdict(list)
        for host in self.hosts:
            for model, count in host.gpus.items():
                counts[model].append(count)
        return [(model, len(some), sum(some)) for model, some in sorted(counts.items())]

    def as_csv(self) -> str:
        levels = LEVELS[: len(self._keys)]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["host", "vcpus", "ram", "gpus", "model", *levels])
        for name, vcpus, ram, gpus, location in self.hosts:
            sizes = vcpus, ram, AND.join(map(str, gpus.values())) or 0, AND.join(gpus)
            cells = name, *sizes, *(value or "" for value in location[: len(levels)])
            writer.writerow(as_cell(printable(str(cell))) for cell in cells)
        return text.getvalue()

    def remarks(self) -> Iterator[str]:
        yield from self._view.notes
        if not self._view.sees_tracker:
            yield f"GPUs that only Nova's PCI tracker has are left out; for those {HOW_TO_SEE_ALL}."
        for remark, names in self._remarks.items():
            if names:
                yield f"{remark}: {_listed(names)}."
        for name, traits in self._traits_that_differ():
            yield f"All of {name} is one model, although only some of it has {_listed(traits)}."
        if tuple(self._keys) != LEVELS[: len(self._keys)]:
            pairs = (f"{key} as {level}" for key, level in zip(self._keys, LEVELS))
            yield f"Of the topology keys, the file has {' and '.join(pairs)}."
        if self._slots:
            yield from self._region_remarks()

    def _hosts(self) -> Iterator[SavedHost]:
        view, summaries = self._view, self._view.whole_summaries()
        topology = Topology()
        if self._keys:
            topology = view.aggregates().topology_of_nodes(self._keys, view.name_of)
        for uuid, host in self._census.fleet.hosts.items():
            name, resources = view.name_of(uuid), summaries[uuid]["resources"]
            capacity = {name: own["capacity"] for name, own in resources.items()}
            shared, pinned = capacity.get(orc.VCPU, 0), capacity.get(orc.PCPU, 0)
            ram = capacity.get(orc.MEMORY_MB)
            if not (ram and (shared or pinned)):  # This is bare metal, shared storage or the like.
                continue
            if self._census.is_out(uuid):
                self._remarks[_OUT].append(name)
                continue
            gpus = self._gpus(name, host)
            if shared and pinned:
                is_pinned = self._serves_pinned_flavors(gpus)
                self._remarks[_ONE_KIND.format("dedicated" if is_pinned else "shared")].append(name)
                shared = 0 if is_pinned else shared
            yield SavedHost(name, shared or pinned, ram, gpus, topology.locate(name))

    def _serves_pinned_flavors(self, classes: Collection[str]) -> bool:
        """Say whether the flavors of these GPUs ask for more dedicated CPUs than shared ones.

        A replay has one kind of CPU, and no server could use the sum of the two.
        """
        shapes = [
            shape
            for shape in self._shapes
            if any(ask.resource_class in classes for ask in shape.devices)
        ]
        return sum(shape.pinned_cpus - shape.cpus for shape in shapes) > 0

    @functools.cached_property
    def _shapes(self) -> Collection[Shape]:
        try:
            return self._view.shapes(self._view.flavors(), self._view.catalog()).known
        except ServiceError:  # The remark still says which kind was saved.
            return ()

    def _gpus(self, name: str, host: Host) -> dict[str, int]:
        devices = [device for device in host.accelerators if not device.region]
        counts: collections.Counter[str] = collections.Counter()
        for device in devices:
            counts[device.resource_class] += device.total
        # The tracker's pools show only the free devices, and its table has the taken ones too.
        tracked = self._census.tracked(host.uuid)
        counts |= collections.Counter({model: found.total or 0 for model, found in tracked.items()})
        if host.has_unknown_total and any(found.total is None for found in tracked.values()):
            self._remarks[_ONLY_FREE].append(name)
        if sum(counts.values()) > MAX_GPUS:
            self._remarks[_TOO_MANY].append(name)
            return {}
        if any(device.is_slice for device in devices):
            self._remarks[_SLICES].append(name)
        return dict(sorted(counts.items()))

    def _traits_that_differ(self) -> Iterator[tuple[str, set[str]]]:
        """Under one class, as with Cyborg's PGPU, it may be a trait that tells the models apart."""
        census = self._census
        traits = collections.defaultdict(list)
        for device in census.fleet.accelerators():
            if not (device.region or device.flat or census.is_tracked(device)):
                own = census.fleet.summaries[device.provider]["traits"]
                custom = set(filter(os_traits.is_custom, own))
                traits[device.resource_class].append(custom - device.links)
        for name, sets in sorted(traits.items()):
            if differing := set.union(*sets) - set.intersection(*sets):
                yield name, differing

    def _region_remarks(self) -> Iterator[str]:
        count, slots = len(self._slots), collections.Counter(self._slots).most_common(1)[0][0]
        flags = f"--regions {min(count, MAX_REGIONS)} --slots {min(slots, MAX_SLOTS)}"
        yield f"FPGA regions in service: {count:,}. To replay on those, use {flags}."
        if (fewest := min(self._slots)) < (most := max(self._slots)):
            yield f"They have from {fewest} to {most} slots, but a replay's regions are all alike."


def _listed(names: Iterable[str]) -> str:
    in_order: Sequence[str] = sorted(names, key=hostlist.natural_order)
    more = f" and {len(in_order) - _MAX_NAMES:,} more" if len(in_order) > _MAX_NAMES else ""
    return ", ".join(in_order[:_MAX_NAMES]) + more
