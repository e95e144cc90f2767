"""Reading placement and Cyborg until a disagreement is certain."""

from __future__ import annotations

import time

from accel_sched.clients.cyborg import Cyborg
from accel_sched.clients.glance import Glance
from accel_sched.clients.placement import Placement
from accel_sched.clients.rest import Service
from accel_sched.fleet.hostlist import natural_order
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.keeper import snapshot
from accel_sched.keeper.snapshot import Site
from accel_sched.request.bitstreams import Library
from accel_sched.tools import survey
from accel_sched.tools.audit import checks
from accel_sched.tools.audit.checks import Evidence
from accel_sched.tools.findings import Finding
from accel_sched.tools.survey import FanOut

# Seconds between the two readings. A living keeper ends a load that is over in less.
SECOND_LOOK_AFTER = 5.0


def site_of(
    placement: Placement, cyborg: Service, glance: Service, vocabulary: Vocabulary, fan_out: FanOut
) -> Site:
    return Site(
        placement,
        Cyborg(cyborg),
        Glance(glance),
        vocabulary,
        lambda: survey.take(placement, fan_out),
    )


def audit(site: Site, library: Library, fan_out: FanOut, marks: bool = True) -> list[Finding]:
    """What two readings agree on: the services are read one by one, while servers come and go.

    ``marks`` is false for a site whose scheduler writes none.
    """

    def look() -> set[Finding]:
        found = checks.findings(_gather(site, library, fan_out))
        return {finding for finding in found if marks or finding.code != "unmarked"}

    found = look()
    if found:
        time.sleep(SECOND_LOOK_AFTER)
        found &= look()
    return sorted(found, key=lambda finding: (natural_order(finding.subject), finding))


def _gather(site: Site, library: Library, fan_out: FanOut) -> Evidence:
    seen = snapshot.take(site, library)
    deployables, requests = site.cyborg.deployables(), site.cyborg.requests()
    bound_to = sorted({r.provider for r in requests if r.provider and r.occupies})
    consumers = dict(zip(bound_to, fan_out(site.placement.consumers_of, bound_to, "provider")))
    return Evidence(seen, deployables, requests, consumers, library, site.vocabulary)
