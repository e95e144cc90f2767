"""Reading the services twice, and running the checks on each reading."""

from __future__ import annotations

import time

from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.cyborg import BIND_STARTED
from accel_sched.commands.audit import regions, servers
from accel_sched.commands.audit.evidence import Evidence
from accel_sched.commands.shared.findings import Finding
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.keeper import snapshot
from accel_sched.fpga.keeper.snapshot import Site
from accel_sched.hostlist import natural_order

# The two readings are this many seconds apart. A running keeper ends a finished load sooner.
SECOND_LOOK_AFTER = 5.0


def audit(site: Site, library: Library, marks: bool = True) -> list[Finding]:
    """What two readings agree on: the services are read one by one, while servers come and go.

    ``marks`` is false for a site whose scheduler writes none.
    """

    def look() -> set[Finding]:
        gathered = _gather(site, library)
        found = (*regions.findings(gathered), *servers.findings(site, gathered))
        return {finding for finding in found if marks or finding.code != "unmarked"}

    found = look()
    if found:
        time.sleep(SECOND_LOOK_AFTER)
        found &= look()
    return sorted(found, key=lambda finding: (natural_order(finding.subject), finding))


def _gather(site: Site, library: Library) -> Evidence:
    seen = snapshot.take(site, library)
    named = sorted({request.provider for request in seen.requests if request.provider})
    consumers = dict(zip(named, fan_out(site.placement.consumers_of, named, "provider")))
    loading = {hold.region for hold in seen.holds}
    loading.update(r.provider for r in seen.requests if r.provider and r.state == BIND_STARTED)
    return Evidence(seen, consumers, frozenset(loading), library, site.vocabulary)
