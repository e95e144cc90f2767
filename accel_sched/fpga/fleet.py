"""A fleet's FPGA regions, as placement shows them."""

from __future__ import annotations

from collections.abc import Iterable

from accel_sched.engine.fleet import Fleet
from accel_sched.engine.ports import Regions
from accel_sched.fpga import regions
from accel_sched.fpga.regions import FunctionOfMark, Region
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.candidates import Summaries, Summary
from accel_sched.model.hosts import Host
from accel_sched.pci.tracker import PciTracker


class RegionReader(Regions):
    """Reads what each region holds. Without ``function_of``, marks are not read."""

    def __init__(self, vocabulary: Vocabulary, function_of: FunctionOfMark | None) -> None:
        self._vocabulary = vocabulary
        self._function_of = function_of

    def read(self, summary: Summary, flat: bool) -> Region:
        resources, fpgas = summary["resources"], self._vocabulary.classes.fpgas
        own = [resources[name] for name in fpgas.intersection(resources)]
        slots, used = (sum(resource[part] for resource in own) for part in ("capacity", "used"))
        idle = regions.from_traits(summary["traits"], self._vocabulary, flat, self._function_of)
        return idle._replace(slots=slots, used=used)


def read_fleet(
    summaries: Summaries,
    vocabulary: Vocabulary,
    function_of: FunctionOfMark | None = None,
    tracker: PciTracker | None = None,
) -> Fleet:
    """Return the hosts with all their devices and regions, outside any request."""
    tracker = tracker or PciTracker(vocabulary.classes)
    fleet = Fleet(vocabulary, tracker, RegionReader(vocabulary, function_of))
    fleet.update(summaries)
    fleet.read()
    return fleet


def regions_in(hosts: Iterable[Host]) -> dict[str, Region]:
    """Return the regions by provider."""
    devices = (device for host in hosts for device in host.accelerators)
    return {device.provider: device.region for device in devices if device.region}
