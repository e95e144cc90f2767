"""What lasts as long as a worker of Nova's. Requests share it, so it holds nothing of theirs."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import nova.conf
from oslo_log import log

from accel_sched import background, conf
from accel_sched.clients.cyborg import Cyborg
from accel_sched.engine import facts
from accel_sched.engine.history import History
from accel_sched.errors import NoSuchService, ServiceError
from accel_sched.fpga.catalog import cached
from accel_sched.fpga.catalog.stored_traits import StoredTraits
from accel_sched.fpga.demand import Demand
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.records import Records
from accel_sched.fpga.regions import Record, Region
from accel_sched.model.groups import Profile
from accel_sched.model.hosts import Multipliers
from accel_sched.model.pools import BadKey
from accel_sched.nova import placement
from accel_sched.nova.racers import RecentLedgers
from accel_sched.nova.recording import Recorder
from accel_sched.nova.reminders import Reminders
from accel_sched.nova.tenants import KnownServers
from accel_sched.text import printable

CONF = nova.conf.CONF
LOG = log.getLogger(__name__)

# Seconds between two warnings about the same standing condition.
WARNING_INTERVAL = 600
# Seconds that a request waits for a record from a Cyborg that has just been slow or has failed.
AILING_CYBORG_WAIT = 0.5


class Runtime:
    """The options, the clients and the memories of one worker."""

    def __init__(self, is_patient: bool = False) -> None:
        """Reads every option and the catalog file, so that a mistake shows at start-up."""
        self.options = options = conf.load(CONF)
        self.placement = RegionPlacement(placement.service())
        self.vocabulary = conf.vocabulary(options)
        self.catalog = cached.from_config(
            CONF, self.vocabulary, self.placement.pinned_images, is_patient
        )
        self.cyborg = Cyborg(self.catalog.cyborg_api)
        self.records = Records(self.placement, self.cyborg, self.catalog.vocabulary)
        self.stored_traits = StoredTraits(
            self.placement,
            self.catalog.vocabulary,
            options.catalog_refresh_interval,
            options.catalog_wait,
        )
        self.history = History()
        self.demand = Demand()
        self.ledgers = RecentLedgers()
        self.known_servers = KnownServers()
        self._bad_keys: set[BadKey] = set()
        # Until this time of the monotonic clock, refusals go without the search for their cause.
        self.no_search_until = 0.0
        self.sweeps = Reminders(placement.SWEEP_INTERVAL)
        self.default_multipliers = {option: options[option] for option in facts.OPTIONS}
        self._warnings = Reminders(WARNING_INTERVAL)
        is_recorded = options.decision_log or options.statsd_host
        self.recorder = Recorder(options, self.warn) if is_recorded else None

    def read_record(self, provider: str, region: Region) -> Record | None:
        read = functools.partial(self.records.read, provider, region)
        try:
            is_ailing = self.catalog.cyborg_health.is_ailing
            return background.call_within(AILING_CYBORG_WAIT, read) if is_ailing else read()
        except NoSuchService:
            return None

    def multipliers(self, roles: Collection[str], aggregates: Sequence[Any]) -> Multipliers:
        """Return our multipliers in these aggregates. ``roles`` names the loaded weighers."""
        return facts.multipliers_of(roles, lambda option: self.multiplier(option, aggregates))

    def multiplier(self, option: str, aggregates: Sequence[Any]) -> float:
        default: float = self.default_multipliers[option]
        if not aggregates:
            return default
        value, unusable = facts.for_host(option, default, (each.metadata for each in aggregates))
        if unusable is not None:
            names = [each.name for each in aggregates if each.metadata.get(option) == unusable]
            cause = f"The metadata {option}={unusable!r} of aggregate {' and '.join(names)}"
            self.warn((option, unusable), f"{cause} is not a finite number; using {default}.")
        return value

    def profile(self, name: str) -> Profile | None:
        """Return None if Cyborg has no such profile, and raise if it has not said."""
        found = self.catalog.profile(name, time.monotonic() + self.options.catalog_wait)
        if found is None and self.catalog.cyborg_health.is_ailing:
            raise ServiceError(f"Cyborg has not given the device profile {name!r}")
        return found

    def note_bad_key(self, key: BadKey) -> None:
        if key not in self._bad_keys:
            self._bad_keys.add(key)
            LOG.warning("%s", printable(str(key)))

    def warn(self, condition: Hashable, message: str) -> None:
        if self._warnings.is_due(condition):
            LOG.warning("%s", printable(message))

    def warner(self, template: str) -> Callable[[str], None]:
        return lambda cause: self.warn(template, template.format(cause))


@functools.cache
def shared() -> Runtime:
    """Nova makes each of our classes with no arguments, and then forks its workers."""
    return Runtime()
