"""Running servers whose own keys would now be refused, as on an evacuation.

A server keeps the keys that its flavor had at its boot, so mending the flavor does not mend it.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from accel_sched.commands.shared import flavors
from accel_sched.commands.shared.findings import WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor

if TYPE_CHECKING:
    from accel_sched.nova.databases import PastServer

CODE = "running-server"
_FIX = "resize it to a flavor without this fault, before its host has to be emptied"


def findings(
    servers: Iterable[PastServer], refusals: Callable[[Mapping[str, str]], Sequence[Finding]]
) -> Iterator[tuple[str, Finding]]:
    """Yield each such server's flavor by name, with what the scheduler would hold against it."""
    alike: dict[frozenset[tuple[str, str]], list[tuple[str, Flavor]]] = collections.defaultdict(
        list
    )
    for server in servers:
        flavor = flavors.from_fields(server.flavor)
        alike[frozenset(flavor.specs.items())].append((server.id, flavor))
    for keys, own in alike.items():
        for found in refusals(dict(sorted(keys)))[:1]:
            for server_id, flavor in own:
                cause = f"server {server_id} could not be evacuated or moved: {found.cause}"
                yield flavor.name, Finding(WARNING, cause, _FIX, CODE, found.subject, found.value)
