"""Where placement's traits, marks and allocations disagree with Cyborg's records."""

from __future__ import annotations

import collections
import shlex
from collections.abc import Iterator, Sequence

from accel_sched.clients.cyborg import BOUND, CyborgRequest
from accel_sched.commands.audit.evidence import Evidence, finding
from accel_sched.commands.shared.findings import Finding
from accel_sched.drains import drain
from accel_sched.fpga import failures
from accel_sched.fpga.identifiers import overlap
from accel_sched.fpga.keeper.snapshot import Snapshot
from accel_sched.fpga.records import LOAD_ENDS_WITHIN
from accel_sched.fpga.regions import Fault, Record, doubt_about
from accel_sched.model import ownership

_FIX = "run accel-sched audit --fix"


def may_mark(seen: Snapshot, uuid: str) -> bool:
    """A mark that differs from the record may be all that shows that the region is in doubt."""
    region = seen.regions[uuid]
    is_disputed = seen.shown[uuid].marks and doubt_about(region)
    return not (is_disputed or region.fault is Fault.FAILED)


def findings(evidence: Evidence) -> Iterator[Finding]:
    seen = evidence.seen
    requests = collections.defaultdict(list)
    for request in seen.requests:
        if request.occupies and request.provider in seen.providers:
            requests[request.provider].append(request)
            if request.instance not in evidence.consumers[request.provider]:
                yield _orphan(seen.name(request.provider), request)
    for hold in seen.holds:
        if hold.is_over(seen.time):
            cause = f"load {hold.consumer} holds it, and no keeper is ending that load"
            yield finding("abandoned-hold", seen.name(hold.region), cause, _FIX, hold.consumer)
    for provider in filter(drain.is_lost, seen.providers.values()):
        cause = "it was drained, but its inventory has been rewritten, and takes servers again"
        yield finding("lost-drain", provider.name, cause, f"{_FIX}, or inventory undrain")
    yield from _of_pci_providers(evidence)
    for uuid in seen.regions.keys() - evidence.loading:
        if uuid in seen.deployables:
            yield from _of_region(evidence, uuid, requests[uuid])
        else:
            cause = "Cyborg made this provider, but has no deployable for it, so every bind fails"
            fix = "restart the host's cyborg-agent; if the device is gone, delete the provider"
            yield finding("no-deployable", seen.name(uuid), cause, fix)


def _of_pci_providers(evidence: Evidence) -> Iterator[Finding]:
    cause = (
        "nova-compute manages this region as a PCI device and rewrites its traits, which wipes "
        "its mark and its function, so a load there can be repeated or disturb a server"
    )
    fix = "take the card out of [pci] device_spec, and let Cyborg or inventory apply report it"
    for provider in evidence.seen.providers.values():
        is_region = not evidence.vocabulary.classes.fpgas.isdisjoint(provider.inventories)
        if is_region and ownership.is_novas_pci(provider):
            yield finding("pci-region", provider.name, cause, fix)


def _of_region(
    evidence: Evidence, uuid: str, requests: Sequence[CyborgRequest]
) -> Iterator[Finding]:
    seen, library = evidence.seen, evidence.library
    provider, region, name = seen.providers[uuid], seen.shown[uuid], seen.name(uuid)
    record, read, *_ = seen.regions[uuid].record or Record()
    bitstream = library.by_image.get(record or "")
    load = f"accel-sched load {shlex.quote(name)}"
    when = "once it is idle, " if region.busy else "" if region.slots else "undrain it, and "
    reload = f"{when}run {load} " + (f"--image {record}" if bitstream else "--function NAME")

    published = sorted({function.id for function in region.published})
    if len(published) > 1:
        labels = " and ".join(library.names.get(found, found) for found in published)
        fix = f"{reload}, and remove any function trait that Cyborg did not set"
        yield finding("two-functions", name, f"its traits name {labels}", fix)
    if record and not (overlap(region.published, [bitstream.function]) if bitstream else published):
        cause = (
            f"Cyborg's record says image {record}, but that function's trait is missing, as "
            "after a power cycle; Cyborg would give a server the device without programming it"
        )
        yield finding("missing-trait", name, cause, reload, record)
    elif bitstream and read is not None and not overlap(read, [bitstream.function]):
        found = "another function" if read else "no function"
        cause = f"Cyborg's record says image {record}, but its agent reads {found} there"
        yield finding("not-loaded", name, cause, reload, str(record))

    if count := failures.count_in(provider.traits):
        cause = f"its last {count} loads failed" if count > 1 else "its last load failed"
        cause += "" if region.slots else ", and it is drained"
        fix = f"see cyborg-agent's log; then {when}run {load} --function NAME"
        yield finding("failed-load", name, cause, fix)
    # A server's mark is written at its claim, some time before its bind starts.
    elif region.used <= sum(request.state == BOUND for request in requests):
        yield from _of_marks(seen, uuid, reload)


def _of_marks(seen: Snapshot, uuid: str, reload: str) -> Iterator[Finding]:
    name, region, record = seen.name(uuid), seen.shown[uuid], seen.deployables[uuid].image
    fix = f"once it is idle, {_FIX}" if region.busy else _FIX
    if seen.regions[uuid].may_be_programming:
        fix = (
            "the marked load may still be running; leave it to a keeper, or audit again once the "
            f"region has been left alone for {LOAD_ENDS_WITHIN // 60} minutes"
        )
    elif not may_mark(seen, uuid):
        fix = reload
    if record and not region.marks:
        cause = f"it has image {record}, but no mark says so to the scheduler"
        yield finding("unmarked", name, cause, fix, record)
    elif len(region.marks) > 1 or (
        region.images != {record} if region.images else region.contradictory
    ):
        marked = sorted(f"image {m.image}" if m.image else str(m.function) for m in region.marks)
        recorded = f"image {record}" if record else "no image"
        cause = f"it is marked with {' and '.join(marked)}, but Cyborg's record says {recorded}"
        yield finding("wrong-mark", name, cause, fix, record or "")


def _orphan(name: str, request: CyborgRequest) -> Finding:
    cause = (
        f"accelerator request {request.uuid} is bound to it for {request.instance}, which has no "
        "allocation there; the slot looks free, and a boot on it fails"
    )
    fix = f"if that server is gone or shelved, {_FIX}; if not, restore its allocation"
    return finding("orphan-request", name, cause, fix, request.uuid)
