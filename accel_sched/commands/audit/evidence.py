"""What audit's checks are given, and the findings that they may give back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.keeper.snapshot import Snapshot
from accel_sched.fpga.vocabulary import Vocabulary

# This gives each code its level. Scripts and alerts depend on the codes, so none ever changes.
CODES = {
    "abandoned-hold": ERROR,
    "failed-load": ERROR,
    "lost-drain": ERROR,
    "missing-trait": ERROR,
    "no-deployable": ERROR,
    "no-function": ERROR,
    "not-loaded": ERROR,
    "orphan-request": ERROR,
    "pci-region": WARNING,
    "two-functions": ERROR,
    "unchecked-servers": WARNING,
    "unmarked": WARNING,
    "wrong-function": ERROR,
    "wrong-mark": ERROR,
}


class Evidence(NamedTuple):
    """One reading of placement and Cyborg."""

    seen: Snapshot
    # These are the consumers of each provider that a request names.
    consumers: Mapping[str, frozenset[str]]
    # A load is in progress on these regions, so nothing is said of what they hold.
    loading: frozenset[str]
    library: Library
    vocabulary: Vocabulary


def finding(code: str, subject: str, cause: str, fix: str, value: str = "") -> Finding:
    return Finding(CODES[code], cause, fix, code, subject, value)
