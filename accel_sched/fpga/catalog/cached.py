"""The scheduler's catalog, which answers from memory and outlasts an outage."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Collection, Sequence

import cachetools
from oslo_config import cfg
from oslo_log import log

from accel_sched import background
from accel_sched.clients import cyborg, endpoints
from accel_sched.clients.rest import Service
from accel_sched.fpga.bitstreams import Bitstream, Knowledge, Library
from accel_sched.fpga.catalog import cache, file
from accel_sched.fpga.catalog.cache import Health
from accel_sched.fpga.catalog.catalog import Catalog
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.profiles import BITSTREAM_ID
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import Profile
from accel_sched.model.identifiers import image_id
from accel_sched.model.keys import Keyword, RequestedKey

LOG = log.getLogger(__name__)

# Seconds by which filling the caches may delay a worker's start.
WARM_UP_WAIT = 10.0
# Seconds that the conductor waits for a server's lookups.
PATIENT_WAIT = 60.0

# Glance is listed whole, so its cache has this one key.
_ALL = "all"


def from_config(
    config: cfg.ConfigOpts,
    vocabulary: Vocabulary,
    read_pins: Callable[[], frozenset[str]],
    is_patient: bool = False,
) -> CachedCatalog:
    """Make the catalog that nova.conf describes. No service is called yet.

    The scheduler can go on without an answer. The conductor would fail a build, so it is patient.
    """
    options = config.accel_sched
    from_file = file.read(options.catalog_file, vocabulary) if options.catalog_file else []
    glance = None
    if options.use_glance:
        glance = Glance(endpoints.service(config, "glance"), options.trusted_image_projects)
    return CachedCatalog(
        vocabulary,
        from_file,
        glance,
        endpoints.service(config, "cyborg"),
        read_pins,
        options.catalog_refresh_interval,
        PATIENT_WAIT if is_patient else options.catalog_wait,
        is_patient,
    )


class CachedCatalog(Catalog):
    def __init__(
        self,
        vocabulary: Vocabulary,
        from_file: Sequence[Bitstream],
        glance: Glance | None,
        cyborg_api: Service,
        read_pins: Callable[[], frozenset[str]],
        refresh_interval: float,
        wait: float,
        is_patient: bool = False,
    ) -> None:
        super().__init__(vocabulary, wait)
        self._file_only = Library(from_file)
        self.cyborg_api = cyborg_api
        self.cyborg_health = Health("Cyborg", is_patient)
        self._profiles = cache.Cache(
            functools.partial(cyborg.fetch_profile, cyborg_api),
            self.cyborg_health,
            refresh_interval,
            fetch_all=functools.partial(cyborg.list_profiles, cyborg_api),
        )
        self._from_file = from_file
        self._glance = glance
        health = Health("Glance", is_patient)
        self._listing = cache.Cache(
            self._fetch_library, health, refresh_interval, lambda: {_ALL: self._fetch_library(_ALL)}
        )
        self._images = cache.Cache(self._fetch_image, health, refresh_interval)
        self._pins = cache.Cache(
            lambda _: read_pins(), Health("placement's pins"), refresh_interval
        )
        self._lock = threading.Lock()
        self._former_names: cachetools.LRUCache[str, frozenset[Ident]] = cachetools.LRUCache(
            cache.MAX_ENTRIES
        )

    def warm_up(self) -> None:
        """Fill the caches. Call it in each worker, after the fork. It never raises."""
        try:
            for each in (self._profiles, self._listing, self._images):
                each.keep_refreshing()
            filling = background.start(self._fill)
            if background.finishes(filling, WARM_UP_WAIT):
                filling.result()
            else:
                LOG.warning(
                    "Glance and Cyborg were not read within %g seconds of the start. "
                    "Until they are, a request may miss a warm region.",
                    WARM_UP_WAIT,
                )
        except Exception:
            LOG.exception("Cannot fill the catalog. Requests will look up what they need.")

    def profile(self, name: str, deadline: float, fresh: bool = False) -> Profile | None:
        if fresh:
            return self._profiles.get_fresh(name, deadline)
        return self._profiles.get(name, deadline)

    def pinned_images(self, deadline: float) -> frozenset[str]:
        return self._pins.get_fresh(_ALL, deadline) or frozenset()

    def knowledge(
        self, requested_keys: Sequence[RequestedKey], deadline: float, images: Collection[str] = ()
    ) -> Knowledge:
        known = Knowledge()
        for image in set(images) - self._library().by_image.keys():
            # A private or a deleted image will never be listed, so each is looked for only once.
            self._list_unless(False, ("new image", image), deadline, again=False)
        for requested in requested_keys:
            if requested.keyword is Keyword.FUNCTION_NAME:
                self._learn_name(str(requested.subject), known, deadline)
            elif requested.keyword is Keyword.BITSTREAM:
                self._learn_image(str(requested.subject), known, deadline)
            elif isinstance(requested.subject, Ident):
                self._learn_function(requested.subject, deadline)
        known.library = self._library()
        return known

    def _fill(self) -> None:
        listing = background.start(self._listing.refresh)
        self._profiles.refresh()
        listing.result()
        if library := self._listing.peek(_ALL):
            groups = (group for profile in self._profiles.values() for group in profile)
            named = {image_id(group.get(BITSTREAM_ID, "")) for group in groups}
            for image in filter(None, named - library.by_image.keys()):
                if not self._images.load(image):
                    return

    def _learn_name(self, name: str, known: Knowledge, deadline: float) -> None:
        healthy = self._list_unless(name in self._library().by_name, ("name", name), deadline)
        if healthy and name not in self._library().by_name:
            with self._lock:
                known.missing_names[name] = self._former_names.get(name, frozenset())

    def _learn_image(self, image: str, known: Knowledge, deadline: float) -> None:
        if self._images.peek(image) is None:
            self._list_unless(image in self._library().by_image, ("image", image), deadline)
        if self._glance and image not in self._library().by_image:
            found = self._images.get(image, deadline)
            known.other_images.update({image: found} if found else {})

    def _learn_function(self, function: Ident, deadline: float) -> None:
        # A pre-programmed fleet has no images, and must not list them every few boots.
        self._list_unless(bool(self._library().carrying(function)), function, deadline, again=False)

    def _list_unless(
        self, is_known: bool, question: object, deadline: float, again: bool = True
    ) -> bool:
        """Returns whether the library can be taken as complete."""
        if not self._glance or (is_known and self._listing.peek(_ALL)):
            return True
        return self._listing.look_up(_ALL, question, deadline, again and not is_known)

    def _library(self) -> Library:
        return self._listing.peek(_ALL) or self._file_only

    def _fetch_library(self, _: str) -> Library | None:
        if not self._glance:
            return None
        old, new = self._library(), Library([*self._from_file, *self._glance.trusted_bitstreams()])
        with self._lock:
            self._former_names.update(
                {n: f for n, f in old.by_name.items() if n not in new.by_name}
            )
        return new

    def _fetch_image(self, image: str) -> Bitstream | None:
        return self._glance.bitstream(image) if self._glance else None
