"""Finding where placement, Cyborg and Nova disagree."""

from __future__ import annotations

import time

from accel_sched.commands.audit import evidence, regions, servers
from accel_sched.commands.audit.codes import CODES
from accel_sched.commands.shared.findings import Finding
from accel_sched.fleet.hostlist import natural_order
from accel_sched.keeper.snapshot import Site
from accel_sched.request.bitstreams import Library

__all__ = ["CODES", "audit"]

# The two readings are this many seconds apart. A running keeper ends a finished load sooner.
SECOND_LOOK_AFTER = 5.0


def audit(site: Site, library: Library, marks: bool = True) -> list[Finding]:
    """What two readings agree on: the services are read one by one, while servers come and go.

    ``marks`` is false for a site whose scheduler writes none.
    """

    def look() -> set[Finding]:
        gathered = evidence.gather(site, library)
        found = (*regions.findings(gathered), *servers.findings(site, gathered))
        return {finding for finding in found if marks or finding.code != "unmarked"}

    found = look()
    if found:
        time.sleep(SECOND_LOOK_AFTER)
        found &= look()
    return sorted(found, key=lambda finding: (natural_order(finding.subject), finding))
