"""One reading of placement and Cyborg."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_sched.clients.cyborg import BIND_STARTED
from accel_sched.clients.rest import fan_out
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.keeper import snapshot
from accel_sched.keeper.snapshot import Site, Snapshot
from accel_sched.request.bitstreams import Library


class Evidence(NamedTuple):
    seen: Snapshot
    # These are the consumers of each provider that a request names.
    consumers: Mapping[str, frozenset[str]]
    # A load is in progress on these regions, so nothing is said of what they hold.
    loading: frozenset[str]
    library: Library
    vocabulary: Vocabulary


def gather(site: Site, library: Library) -> Evidence:
    seen = snapshot.take(site, library)
    named = sorted({request.provider for request in seen.requests if request.provider})
    consumers = dict(zip(named, fan_out(site.placement.consumers_of, named, "provider")))
    loading = {hold.region for hold in seen.holds}
    loading.update(r.provider for r in seen.requests if r.provider and r.state == BIND_STARTED)
    return Evidence(seen, consumers, frozenset(loading), library, site.vocabulary)
