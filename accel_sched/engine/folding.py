"""Asking placement about one of N identical request groups.

Placement lists every permutation: 40,320 candidates for a host's 8 devices. For one group it lists
8, and from those we can make the combinations ourselves.
"""

from __future__ import annotations

import collections
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from accel_sched.engine.placement import Placement
from accel_sched.model.providers import Candidate, Fleet, amounts_in
from accel_sched.model.query import CandidateQuery
from accel_sched.model.request import GroupRequest

# Each PCI alias has a request id, and may have a NUMA policy that placement does not see.
_PCI_SUFFIX = re.compile("([0-9a-f-]{36})-[0-9]+")


class Identical(NamedTuple):
    """Groups that are alike to placement, to Nova's filters and to us. The first is asked about."""

    suffixes: tuple[str, ...]
    amounts: Mapping[str, int]


class Base(NamedTuple):
    """One way to serve the other groups, and the providers that each folded set may then use."""

    rest: Candidate
    providers: tuple[set[str], ...]


@dataclasses.dataclass
class Fold:
    sets: Sequence[Identical]
    isolated: bool
    # By set and provider, how many groups max_unit lets one provider serve, where more than one.
    _stacks: dict[tuple[int, str], int] = dataclasses.field(default_factory=dict)

    def query(self, unfolded: CandidateQuery) -> CandidateQuery:
        """With no limit, which would cut a host's list of devices short."""
        others = [suffix for one in self.sets for suffix in one.suffixes[1:]]
        return unfolded.without_groups(others).setting("limit", None)

    def bases(self, candidates: Iterable[Candidate]) -> list[Base]:
        """Of one host's candidates in the folded reply."""
        firsts = [one.suffixes[0] for one in self.sets]
        classes = {name for one in self.sets for name in one.amounts}
        found: dict[object, Base] = {}
        for candidate in candidates:
            amounts = [item for item in amounts_in(candidate) if item[1] not in classes]
            mappings = {s: uuids for s, uuids in candidate["mappings"].items() if s not in firsts}
            key = frozenset(amounts), frozenset((s, *sorted(u)) for s, u in mappings.items())
            if key not in found:
                found[key] = Base(candidate_of(amounts, mappings), tuple(set() for _ in firsts))
            for providers, suffix in zip(found[key].providers, firsts):
                providers.update(candidate["mappings"][suffix])
        return list(found.values())

    def room(self, fleet: Fleet, index: int, provider: str) -> int:
        """How many of a set's groups the provider can serve now."""
        return min(self._free(fleet, index, provider), self._stacks.get((index, provider), 1))

    def learn_stacking(
        self, placement: Placement, fleet: Fleet, candidates: list[Candidate], in_tree: str | None
    ) -> None:
        """Groups may share a provider up to its max_unit, which no summary shows. So ask."""
        for index, one in enumerate(() if self.isolated else self.sets):
            providers = {
                uuid for found in candidates for uuid in found["mappings"][one.suffixes[0]]
            }
            unknown = {uuid: self._free(fleet, index, uuid) for uuid in providers}
            while (most := max(unknown.values(), default=1)) > 1:
                amounts = ",".join(
                    f"{name}:{most * amount}" for name, amount in one.amounts.items()
                )
                probe = CandidateQuery((("resources1", amounts),))
                # A provider of another tree, which shares with this host, is not in it.
                is_local = all(fleet.root(uuid) == in_tree for uuid in unknown)
                for found in placement.find(
                    probe.setting("in_tree1", in_tree if is_local else None)
                )[0]:
                    if unknown.pop(uuid := found["mappings"]["1"][0], None):
                        self._stacks[index, uuid] = most
                unknown = {uuid: min(count, most - 1) for uuid, count in unknown.items()}

    def seems_cut_short(
        self, fleet: Fleet, query: CandidateQuery, host: str, candidates: list[Candidate]
    ) -> bool:
        """Whether the host's summaries show enough devices, and some that were not listed."""
        unlisted = False
        for index, one in enumerate(self.sets):
            traits = ",".join(query.values(f"required{one.suffixes[0]}")).split(",")
            rooms = {
                uuid: self._free(fleet, index, uuid)
                for uuid, _ in fleet.accelerators.get(host, ())
                if all(_meets(fleet.summaries[uuid]["traits"], trait) for trait in traits if trait)
            }
            if sum(rooms.values()) < len(one.suffixes):
                return False
            listed = {found["mappings"][one.suffixes[0]][0] for found in candidates}
            unlisted |= any(room and uuid not in listed for uuid, room in rooms.items())
        return unlisted

    def _free(self, fleet: Fleet, index: int, provider: str) -> int:
        one = self.sets[index]
        fitting = (fleet.free(provider, name) // amount for name, amount in one.amounts.items())
        return min(len(one.suffixes), *fitting)


def find(query: CandidateQuery, accelerator_groups: Sequence[GroupRequest]) -> Fold | None:
    """None if nothing can be folded without changing what the query means."""
    policy = query.values("group_policy")
    if not policy:  # Placement is to refuse several groups without one.
        return None
    params = query.groups()
    tied = {suffix for value in query.values("same_subtree") for suffix in value.split(",")}
    alike: dict[object, list[str]] = collections.defaultdict(list)
    for group in accelerator_groups:
        if group.suffix and group.suffix in params and group.suffix not in tied:
            alias = _PCI_SUFFIX.fullmatch(group.suffix)
            kind = params[group.suffix], dataclasses.replace(group, suffix=""), alias and alias[1]
            alike[kind].append(group.suffix)
    sets = []
    for suffixes in sorted(alike.values(), key=len, reverse=True):
        amounts = query.amounts(suffixes[0])
        # Another group of the same class would compete with these for capacity.
        rivals = (
            other for other in params.keys() - suffixes if amounts.keys() & query.amounts(other)
        )
        if len(suffixes) > 1 and not any(True for _ in rivals):
            sets.append(Identical(tuple(suffixes), amounts))
    isolated = policy == ["isolate"]
    sets = sets[:1] if isolated else sets  # Isolated sets compete for providers.
    # Placement would still permute the other groups, and now with no limit.
    unfolded = len(accelerator_groups) - sum(len(one.suffixes) for one in sets)
    return Fold(sets, isolated) if sets and unfolded <= 1 else None


def _meets(traits: Sequence[str], required: str) -> bool:
    return required[1:] not in traits if required.startswith("!") else required in traits


def candidate_of(
    amounts: Iterable[tuple[str, str, int]], mappings: Mapping[str, list[str]]
) -> Candidate:
    allocations: dict[str, dict[str, dict[str, int]]] = {}
    for uuid, name, amount in amounts:
        resources = allocations.setdefault(uuid, {"resources": {}})["resources"]
        resources[name] = resources.get(name, 0) + amount
    return {"allocations": allocations, "mappings": dict(mappings)}
