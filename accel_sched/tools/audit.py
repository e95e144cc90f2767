"""Finding where placement and Cyborg disagree, and repairing what cannot disturb a server."""

from __future__ import annotations

import collections
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from accel_sched.clients.compute import Compute
from accel_sched.clients.cyborg import BIND_STARTED, BOUND, CyborgRequest, Deployable
from accel_sched.clients.placement import retrying
from accel_sched.clients.rest import fan_out
from accel_sched.fleet import marks
from accel_sched.fleet.hostlist import natural_order
from accel_sched.fleet.identifiers import overlap
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.providers import Provider
from accel_sched.fleet.regions import Region
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.inventory import drain
from accel_sched.keeper import failures, holds, snapshot
from accel_sched.keeper.loader import Loader
from accel_sched.keeper.snapshot import Site, Snapshot, agent_disagrees
from accel_sched.request.bitstreams import Library
from accel_sched.tools.findings import ERROR, WARNING, Finding

# The two readings are this many seconds apart. A running keeper ends a finished load sooner.
SECOND_LOOK_AFTER = 5.0

# This gives each code its level.
CODES = {
    "abandoned-hold": ERROR,
    "failed-load": ERROR,
    "lost-drain": ERROR,
    "missing-trait": ERROR,
    "no-deployable": ERROR,
    "not-loaded": ERROR,
    "orphan-request": ERROR,
    "two-functions": ERROR,
    "unmarked": WARNING,
    "wrong-mark": ERROR,
}
_FIX = "run accel-sched audit --fix"


def audit(site: Site, library: Library, marks: bool = True) -> list[Finding]:
    """What two readings agree on: the services are read one by one, while servers come and go.

    ``marks`` is false for a site whose scheduler writes none.
    """

    def look() -> set[Finding]:
        found = _findings(_gather(site, library))
        return {finding for finding in found if marks or finding.code != "unmarked"}

    found = look()
    if found:
        time.sleep(SECOND_LOOK_AFTER)
        found &= look()
    return sorted(found, key=lambda finding: (natural_order(finding.subject), finding))


def _gather(site: Site, library: Library) -> Evidence:
    seen = snapshot.take(site, library)
    deployables, requests = site.cyborg.deployables(), site.cyborg.requests()
    bound_to = sorted({r.provider for r in requests if r.provider and r.occupies})
    consumers = dict(zip(bound_to, fan_out(site.placement.consumers_of, bound_to, "provider")))
    return Evidence(seen, deployables, requests, consumers, library, site.vocabulary)


class Evidence(NamedTuple):
    seen: Snapshot
    deployables: Mapping[str, Deployable]
    requests: Sequence[CyborgRequest]
    # These are the consumers of each provider that a request is bound to.
    consumers: Mapping[str, frozenset[str]]
    library: Library
    vocabulary: Vocabulary


def _findings(evidence: Evidence) -> Iterator[Finding]:
    seen = evidence.seen
    requests = collections.defaultdict(list)
    for request in evidence.requests:
        if request.occupies and request.provider in seen.providers:
            requests[request.provider].append(request)
            if request.instance not in evidence.consumers[request.provider]:
                yield _orphan(seen.name(request.provider), request)
    for hold in seen.holds:
        if hold.is_over(seen.time):
            cause = f"load {hold.consumer} holds it, and no keeper is ending that load"
            yield _finding("abandoned-hold", seen.name(hold.region), cause, _FIX, hold.consumer)
    for provider in filter(drain.is_lost, seen.providers.values()):
        cause = "it was drained, but its inventory has been rewritten, and takes servers again"
        yield _finding("lost-drain", provider.name, cause, f"{_FIX}, or inventory undrain")
    loading = {hold.region for hold in seen.holds}
    loading.update(r.provider for r in evidence.requests if r.provider and r.state == BIND_STARTED)
    for uuid in seen.regions.keys() - loading:
        if uuid in evidence.deployables:
            yield from _of_region(evidence, uuid, requests[uuid])
        else:
            cause = "Cyborg made this provider, but has no deployable for it, so every bind fails"
            fix = "restart the host's cyborg-agent; if the device is gone, delete the provider"
            yield _finding("no-deployable", seen.name(uuid), cause, fix)


def _of_region(
    evidence: Evidence, uuid: str, requests: Sequence[CyborgRequest]
) -> Iterator[Finding]:
    provider, region = evidence.seen.providers[uuid], evidence.seen.regions[uuid]
    name, deployable, library = provider.name, evidence.deployables[uuid], evidence.library
    record = deployable.image
    bitstream = library.by_image.get(record or "")
    load = f"accel-sched load {shlex.quote(name)}"
    when = "once it is idle, " if region.busy else "" if region.slots else "undrain it, and "
    reload = f"{when}run {load} " + (f"--image {record}" if bitstream else "--function NAME")

    published = sorted({function.id for function in region.published})
    if len(published) > 1:
        labels = " and ".join(library.names.get(found, found) for found in published)
        fix = f"{reload}, and remove any function trait that Cyborg did not set"
        yield _finding("two-functions", name, f"its traits name {labels}", fix)
    if record and not (overlap(region.published, [bitstream.function]) if bitstream else published):
        cause = (
            f"Cyborg's record says image {record}, but that function's trait is missing, as "
            "after a power cycle; Cyborg would give a server the device without programming it"
        )
        yield _finding("missing-trait", name, cause, reload, record)
    elif bitstream and agent_disagrees(deployable, bitstream.function, evidence.vocabulary):
        cause = f"Cyborg's record says image {record}, but its agent reads another function there"
        yield _finding("not-loaded", name, cause, reload, str(record))

    if count := failures.count_in(provider.traits):
        cause = f"its last {count} loads failed" if count > 1 else "its last load failed"
        cause += "" if region.slots else ", and it is drained"
        fix = f"see cyborg-agent's log; then {when}run {load} --function NAME"
        yield _finding("failed-load", name, cause, fix)
    # A server's mark is written at its claim, some time before its bind starts.
    elif region.used <= sum(request.state == BOUND for request in requests):
        yield from _of_marks(name, region, record)


def _of_marks(name: str, region: Region, record: str | None) -> Iterator[Finding]:
    fix = f"once it is idle, {_FIX}" if region.busy else _FIX
    if record and not region.marks:
        cause = f"it has image {record}, but no mark says so to the scheduler"
        yield _finding("unmarked", name, cause, fix, record)
    elif len(region.marks) > 1 or (
        region.images != {record} if region.images else region.contradictory
    ):
        marked = sorted(f"image {m.image}" if m.image else str(m.function) for m in region.marks)
        recorded = f"image {record}" if record else "no image"
        cause = f"it is marked with {' and '.join(marked)}, but Cyborg's record says {recorded}"
        yield _finding("wrong-mark", name, cause, fix, record or "")


def _orphan(name: str, request: CyborgRequest) -> Finding:
    cause = (
        f"accelerator request {request.uuid} is bound to it for {request.instance}, which has no "
        "allocation there; the slot looks free, and a boot on it fails"
    )
    fix = f"if that server is gone, {_FIX}; if not, restore its allocation in placement"
    return _finding("orphan-request", name, cause, fix, request.uuid)


def _finding(code: str, subject: str, cause: str, fix: str, value: str = "") -> Finding:
    return Finding(CODES[code], cause, fix, code, subject, value)


class Repairs:
    def __init__(self, site: Site, library: Library, nova: Compute) -> None:
        self._site = site
        self._nova = nova
        self._loader = Loader(site, library)
        self._seen = snapshot.take(site, library)
        self._by_name = {provider.name: provider for provider in self._seen.providers.values()}
        # Read after the providers, so a record is no older than the traits beside it.
        self._deployables = site.cyborg.deployables()

    def repair(self, finding: Finding) -> bool:
        """False if it is left for the operator."""
        provider = self._by_name.get(finding.subject)
        if provider is None:
            return False
        if finding.code == "abandoned-hold":
            return self._end_load(finding.value)
        if finding.code == "orphan-request":
            return self._delete_request(provider, finding.value)
        if finding.code in ("unmarked", "wrong-mark"):
            return retrying(lambda _: self._mark(provider), f"provider {provider.uuid}")
        if finding.code == "lost-drain":
            drain.restore(self._site.placement, provider)
            return True
        return False

    def _end_load(self, consumer: str) -> bool:
        for hold in self._seen.holds:
            if hold.consumer == consumer:
                if not hold.is_over(self._seen.time):
                    return False
                self._loader.end(hold)
        return True

    def _delete_request(self, provider: Provider, uuid: str) -> bool:
        request = self._site.cyborg.request(uuid)
        if request is None:
            return True
        instance = str(request.instance)
        if request.state != BOUND or instance in self._site.placement.consumers_of(provider.uuid):
            return False
        if not holds.is_hold(instance) and self._nova.has_server(instance):
            return False
        self._site.cyborg.delete_request(request)
        if holds.is_hold(instance):
            self._site.cyborg.delete_profile(holds.profile_name(instance))
        return True

    def _mark(self, seen: Provider) -> bool:
        """A mark changes only while no server is on the region; the generation enforces it."""
        provider = self._site.placement.read(seen, usages=True)
        if provider is None or any(provider.used.values()):
            return False
        if provider.traits != seen.traits or failures.count_in(provider.traits):
            return False
        record = self._deployables.get(provider.uuid, Deployable()).image
        traits = marks.replacing(provider.traits, [Mark(image=record)] if record else [])
        self._site.placement.change_traits(seen.uuid, provider.generation, provider.traits, traits)
        return True
