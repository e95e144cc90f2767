"""Where hosts stand: in which rack, under which spine, as the site's aggregates say."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Optional

# A host has a value for each topology key, narrowest first. None says that no aggregate gives one.
Location = tuple[Optional[str], ...]
# A domain is the hosts that agree from one level outwards, so two spines may each have a rack "1".
Domain = Location


class Topology:
    """The location of each host, by the name under which aggregates list it."""

    def __init__(
        self,
        keys: Sequence[str] = (),
        aggregates: Iterable[tuple[Mapping[str, str], Iterable[str]]] = (),
    ) -> None:
        """Each aggregate is its metadata and the names of its hosts."""
        self.keys = tuple(keys)
        # For a host's name and a key, these are all of the values that its aggregates give.
        self.values: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
        for metadata, hosts in aggregates:
            for key in self.keys:
                if value := (metadata.get(key) or "").strip():
                    for host in hosts:
                        self.values[host, key].add(value)
        self._locations: dict[str, Location] = {
            host: tuple(min(self.values.get((host, key), ()), default=None) for key in self.keys)
            for host in {host for host, _ in self.values}
        }
        self._nowhere: Location = (None,) * len(self.keys)
        self.sizes = collections.Counter(
            domain for location in self._locations.values() for domain in domains(location)
        )

    def __bool__(self) -> bool:
        return bool(self._locations)

    def locate(self, host: str) -> Location:
        """A host with several values for one key has the first, and ``doctor`` reports it."""
        return self._locations.get(host, self._nowhere)

    def levels_of(self, units: Collection[str]) -> list[int]:
        return [level for level, key in enumerate(self.keys) if key in units]

    def describe(self, domain: Domain) -> str:
        return f"{self.keys[-len(domain)]} {domain[0]}"


def domain_at(location: Location, level: int) -> Domain | None:
    domain = location[level:]
    return domain if domain and domain[0] is not None else None


def domains(location: Location) -> list[Domain]:
    """Return the domains that a location is in, narrowest first."""
    return [location[level:] for level, value in enumerate(location) if value is not None]
