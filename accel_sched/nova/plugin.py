"""What lasts as long as the scheduler, and the base of the classes that Nova loads."""

import threading
from collections.abc import Hashable
from typing import Any

import cachetools
import nova.conf
from keystoneauth1 import exceptions
from nova.scheduler.client import report

from accel_sched import conf
from accel_sched.catalog import cached
from accel_sched.catalog.stored_traits import ANY_TRAITS_VERSION, StoredTraits
from accel_sched.model.identifiers import Ident
from accel_sched.policy.demand import Demand

CONF = nova.conf.CONF

# Seconds between two warnings about the same standing condition.
WARNING_INTERVAL = 600


class Plugin:
    """Shared by a worker's requests, so it holds nothing of any one of them."""

    def __init__(self) -> None:
        self.options = options = conf.load(CONF)
        self.vocabulary = vocabulary = conf.vocabulary(options)
        interval = options.catalog_refresh_interval
        self.catalog = cached.from_config(CONF)
        self.stored_traits = StoredTraits(_list_custom_traits, vocabulary, interval)
        self.demand = Demand()
        self._warned: cachetools.TTLCache[Hashable, bool] = cachetools.TTLCache(
            256, WARNING_INTERVAL
        )
        self._lock = threading.Lock()

    def some_region_holds(self, functions: frozenset[Ident], deadline: float) -> bool:
        """Asks placement, so it is only for a request that would otherwise be refused."""
        traits = self.stored_traits.spellings(functions, deadline)
        if not traits:
            return False
        url = f"/resource_providers?required=in:{','.join(traits)}"
        try:
            reply = report.report_client_singleton().get(url, version=ANY_TRAITS_VERSION)
            return bool(reply.json()["resource_providers"])
        except (exceptions.ClientException, KeyError, ValueError):
            return True  # What is unknown is allowed.

    def is_time_to_warn(self, condition: Hashable) -> bool:
        with self._lock:
            due = condition not in self._warned
            if due:
                self._warned[condition] = True
            return due


class Extension:
    """A weigher or the filter. Loading any one of them checks the options and opens the seam."""

    # Whether its presence refuses unsafe candidates.
    refuses = False
    # Whether its presence puts a host with a better candidate first.
    prefers_warm = False

    def __init__(self) -> None:
        from accel_sched.nova import seam  # Which imports this module.

        self.plugin = Plugin()
        seam.install(self.plugin.options.warm_first)


def extensions_of(host_manager: Any) -> list[Extension]:
    loaded = (*host_manager.weighers, *host_manager.enabled_filters)
    return [one for one in loaded if isinstance(one, Extension)]


def _list_custom_traits() -> list[str]:
    reply = report.report_client_singleton().get("/traits?name=startswith:CUSTOM_", version="1.6")
    reply.raise_for_status()
    return list(reply.json()["traits"])
