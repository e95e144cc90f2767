"""Whether a load has worked. Cyborg binds even if its driver failed, so the agent has to say."""

from __future__ import annotations

from accel_sched.clients.cyborg import BIND_FAILED, BIND_STARTED, BOUND, Deployable
from accel_sched.fpga.keeper.holds import STUCK_AFTER, Hold
from accel_sched.fpga.records import NOT_READ_BACK, has_reported, reads_back
from accel_sched.fpga.regions import Region
from accel_sched.fpga.vocabulary import Vocabulary


def watch(
    hold: Hold, region: Region, deployable: Deployable | None, vocabulary: Vocabulary, now: float
) -> Hold:
    """Return the hold with ``awaits_report`` set. ``now`` is from before the record was read."""
    if not (hold.state == BOUND and deployable and deployable.image in region.images):
        return hold._replace(awaits_report=False)
    is_over = has_reported(deployable, now) or reads_back(region, deployable, vocabulary)
    return hold._replace(awaits_report=not is_over)


def failure(
    hold: Hold, region: Region, deployable: Deployable, vocabulary: Vocabulary
) -> str | None:
    """Return why the load of a hold that is over has failed. One with no bind has not."""
    if hold.state == BIND_FAILED:
        return "the bind failed; see the logs of cyborg-conductor and the host's cyborg-agent"
    if hold.state == BIND_STARTED:
        return f"the bind had not ended after {STUCK_AFTER // 60} minutes"
    if hold.state != BOUND:
        return None
    if deployable.image in region.images and not reads_back(region, deployable, vocabulary):
        return NOT_READ_BACK
    if not (deployable.image in region.images and region.shows_mark):
        return "Cyborg bound it, but did not publish the function"
    return None
