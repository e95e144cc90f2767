"""Noting which of Nova's filters removes each host. Nova itself only logs how many."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any


def watching(host_manager: Any, removed_by: dict[str, set[str]]) -> Any:
    """Return a stand-in for the host manager, whose filters keep ``removed_by`` up to date."""
    stand_in = copy.copy(host_manager)
    stand_in.enabled_filters = [_watched(one, removed_by) for one in host_manager.enabled_filters]
    return stand_in


def _watched(real: Any, removed_by: dict[str, set[str]]) -> Any:
    """The copy has the class of the real filter, so Nova's log lines stay as they are."""
    removed = removed_by.setdefault(type(real).__name__, set())

    def filter_all(hosts: Sequence[Any], spec: Any) -> list[Any] | None:
        # A host may come again with other candidates, and then only the new verdict counts.
        for earlier in filter(None, removed_by.values()):
            earlier.difference_update([host.uuid for host in hosts])
        passed = real.filter_all(hosts, spec)
        kept = list(passed or ())
        if len(kept) < len(hosts):
            removed.update({host.uuid for host in hosts} - {host.uuid for host in kept})
        return None if passed is None else kept

    watched = copy.copy(real)
    watched.filter_all = filter_all
    return watched
