"""What traits and resource classes mean, in the usual spellings and in a site's own."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable

import os_traits

from accel_sched.model.classes import ResourceClasses

LINK_PREFIX = "CUSTOM_LINK_GROUP_"
# Every trait that we write begins with this.
OUR_PREFIX = "CUSTOM_ACCEL_SCHED_"
# These say who manages a device, or what we have noted on it.
_BOOKKEEPING = (OUR_PREFIX, "OWNER_", os_traits.COMPUTE_MANAGED_PCI_DEVICE)
# A large cloud has a few thousand distinct traits.
REMEMBERED_TRAITS = 32768
_PATTERN = re.compile(r"CUSTOM_(?:[A-Z0-9_]|\{ID\}|\{VENDOR\})+")


class DeviceVocabulary:
    """The words in which a site describes any accelerator, and where its hosts stand."""

    def __init__(
        self, classes: ResourceClasses, link_patterns: Iterable[str], topology_keys: Iterable[str]
    ) -> None:
        self.classes = classes
        # Keys of aggregate metadata, such as rack and spine, narrowest first.
        self.topology_keys = tuple(topology_keys)
        self._link_patterns = [compile_pattern(p) for p in (LINK_PREFIX + "{id}", *link_patterns)]
        self.links_in = functools.lru_cache(REMEMBERED_TRAITS)(self._links_in)
        self.model_traits_in = functools.lru_cache(REMEMBERED_TRAITS)(self._model_traits_in)

    def _links_in(self, *traits: str) -> frozenset[str]:
        return frozenset(t for t in traits if any(p.fullmatch(t) for p in self._link_patterns))

    def _model_traits_in(self, *traits: str) -> frozenset[str]:
        """Return the traits that may say what a device is, and not where it is or what it holds."""
        others = (t for t in traits if not (t.startswith(_BOOKKEEPING) or self._names_contents(t)))
        return frozenset(others) - self.links_in(*traits)

    def _names_contents(self, trait: str) -> bool:
        """Say whether the trait names something that has been loaded into a device."""
        return False


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Turn a site's ``CUSTOM_ACME_{vendor}_AFU_{id}`` into a regular expression."""
    upper = pattern.strip().upper()
    if not _PATTERN.fullmatch(upper) or upper.count("{ID}") != 1 or upper.count("{VENDOR}") > 1:
        raise ValueError(
            f"{pattern!r} is not a trait with one {{id}} and at most one {{vendor}}, "
            "such as CUSTOM_ACME_AFU_{id}"
        )
    with_id = upper.replace("{ID}", "(?P<id>[A-Z0-9][A-Z0-9_]*)")
    return re.compile(with_id.replace("{VENDOR}", "(?P<vendor>[A-Z0-9]+)"))
