"""What lasts as long as a worker of Nova's. Requests share it, so it holds nothing of theirs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import nova.conf
from oslo_log import log

from accel_sched import conf
from accel_sched.catalog import background, cached
from accel_sched.catalog.stored_traits import StoredTraits
from accel_sched.clients.cyborg import Cyborg
from accel_sched.clients.records import Records
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.errors import NoSuchService
from accel_sched.fleet.regions import Record, Region
from accel_sched.nova import placement
from accel_sched.nova.ledgers import RecentLedgers
from accel_sched.nova.recording import Recorder
from accel_sched.nova.reminders import Reminders
from accel_sched.schedule import multipliers
from accel_sched.schedule.history import History
from accel_sched.text import printable

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

# Seconds between two warnings about the same standing condition.
WARNING_INTERVAL = 600
# Seconds that a request waits for a record from a Cyborg that has just been slow or has failed.
AILING_CYBORG_WAIT = 0.5


class Runtime:
    def __init__(self, is_patient: bool = False) -> None:
        """Reads every option and the catalog file, so that a mistake shows at start-up."""
        self.options = options = conf.load(CONF)
        self.placement = SchedulingPlacement(placement.service())
        self.catalog = cached.from_config(CONF, self.placement.pinned_images, is_patient)
        self.cyborg = Cyborg(self.catalog.cyborg_api)
        self.records = Records(self.placement, self.cyborg, self.catalog.vocabulary)
        self.stored_traits = StoredTraits(
            self.placement,
            self.catalog.vocabulary,
            options.catalog_refresh_interval,
            options.catalog_wait,
        )
        self.history = History()
        self.ledgers = RecentLedgers()
        self.sweeps = Reminders(placement.SWEEP_INTERVAL)
        self.default_multipliers = {option: options[option] for option in multipliers.OPTIONS}
        self._warnings = Reminders(WARNING_INTERVAL)
        self.recorder = Recorder(options, self.warn)

    def read_record(self, provider: str, region: Region) -> Record | None:
        read = functools.partial(self.records.read, provider, region)
        try:
            is_ailing = self.catalog.cyborg_health.is_ailing
            return background.call_within(AILING_CYBORG_WAIT, read) if is_ailing else read()
        except NoSuchService:
            return None

    def multiplier(self, option: str, host: Any) -> float:
        default: float = self.default_multipliers[option]
        if not host.aggregates:
            return default
        metadata = (aggregate.metadata for aggregate in host.aggregates)
        value, unusable = multipliers.for_host(option, default, metadata)
        if unusable is not None:
            cause = f"Aggregate metadata {option}={unusable!r} of host {host.host!r}"
            self.warn((option, unusable), f"{cause} is not a finite number; using {default}.")
        return value

    def warn(self, condition: Hashable, message: str) -> None:
        if self._warnings.is_due(condition):
            LOG.warning("%s", printable(message))

    def warner(self, template: str) -> Callable[[str], None]:
        return lambda cause: self.warn(template, template.format(cause))


@functools.cache
def shared() -> Runtime:
    """Nova makes each of our classes with no arguments, and then forks its workers."""
    return Runtime()
