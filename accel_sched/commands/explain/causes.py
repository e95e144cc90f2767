"""Why placement has no candidates, found by asking it about each part of the query."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from accel_sched.clients.placement import PlacementClient
from accel_sched.commands.shared.query import GROUP_POLICY, Query, traits_of
from accel_sched.commands.shared.trial import Trial
from accel_sched.errors import HttpError
from accel_sched.model.groups import Group, describe_group
from accel_sched.model.query import CandidateQuery

_NOT_ISOLATED = "no host has a separate provider for each group, as group_policy=isolate asks"
_NOT_IN_AGGREGATES = (
    "no host that fits is in the aggregates to which Nova limits this project, zone or flavor"
)


def why_none(placement: PlacementClient, trial: Trial) -> list[str]:
    fold = trial.cycle.fetchers[0].fold
    if trial.cycle.offers.by_host and fold.isolates:
        return [_NOT_ISOLATED]
    if trial.cycle.offers.by_host:
        counts = (f"{len(pool.suffixes)} times {_amounts(pool.amounts)}" for pool in fold.pools)
        return [f"no host with room for the server has {' and '.join(counts)} free"]
    repeats = {suffix for pool in fold.pools for suffix in pool.suffixes[1:]}
    query = _without_aggregates(fold.query.without_groups(repeats))
    if fold.query.values("member_of") and _matches(placement, query):
        return [_NOT_IN_AGGREGATES]
    return _causes(placement, query)


def _without_aggregates(query: CandidateQuery) -> Query:
    def listed(name: str) -> list[str]:
        return [trait for value in query.values(name) for trait in value.split(",")]

    groups = []
    for suffix in query.groups():
        traits = set(listed(f"required{suffix}"))
        forbidden = {trait for trait in traits if trait.startswith("!")}
        groups.append(
            Group(suffix, query.amounts(suffix), traits - forbidden, {t[1:] for t in forbidden})
        )
    return Query(groups, min(query.values(GROUP_POLICY), default=None), listed("root_required"))


def _causes(placement: PlacementClient, query: Query) -> list[str]:
    """Empty if placement refuses the query for a reason that is no single group's."""
    found = [
        f"{describe_group(group.suffix)}: {cause}"
        for group in query.groups
        for cause in _group_causes(placement, group)
    ]
    if found or _matches(placement, query) is None:
        return found
    if _matches(placement, Query(query.groups, query.group_policy)):
        return [
            f"every host that fits {_fails(trait)}, which Nova itself asks about"
            for trait in query.root_traits
            if not _matches(placement, Query(query.groups, query.group_policy, [trait]))
        ] or ["every host that fits is disabled or lacks COMPUTE_ACCELERATORS"]
    if query.group_policy == "isolate" and _matches(placement, Query(query.groups, "none")):
        return [_NOT_ISOLATED]
    return ["each group has a match by itself, but no one host has room for them all"]


def _group_causes(placement: PlacementClient, group: Group) -> list[str]:
    if not group.resources:
        return ["it has traits, but asks for no resources"]
    if _group_matches(placement, group):
        return []
    return (
        list(_class_causes(placement, group))
        or list(_trait_causes(placement, group))
        or [f"no provider has all of {', '.join(traits_of(group))} and {_room(group)}"]
    )


def _class_causes(placement: PlacementClient, group: Group) -> Iterator[str]:
    parts = [Group(group.suffix, {name: amount}) for name, amount in group.resources.items()]
    failed = False
    for part in parts:
        matches = _group_matches(placement, part)
        failed |= not matches
        if matches is None:
            yield f"placement knows no resource class {next(iter(part.resources))!r}"
        elif not matches:
            yield f"no provider has {_room(part)}"
    if not failed and not _group_matches(placement, Group(group.suffix, group.resources)):
        yield f"no one provider has {_room(group)}"


def _trait_causes(placement: PlacementClient, group: Group) -> Iterator[str]:
    for trait in traits_of(group):
        matches = _group_matches(placement, Group(group.suffix, group.resources, {trait}))
        if matches is None:
            yield f"placement knows no trait {trait.lstrip('!')!r}"
        elif not matches:
            yield f"every provider with {_room(group)} {_fails(trait)}"


def _group_matches(placement: PlacementClient, group: Group) -> bool | None:
    return _matches(placement, Query([group]))


def _matches(placement: PlacementClient, query: Query) -> bool | None:
    """None if placement refuses the query."""
    try:
        return bool(placement.candidates(query.params(), limit=1)["allocation_requests"])
    except HttpError as error:
        if error.status != 400:
            raise
        return None


def _amounts(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{amount} {name}" for name, amount in resources.items())


def _room(group: Group) -> str:
    return f"{_amounts(group.resources)} free"


def _fails(trait: str) -> str:
    return f"has the trait {trait[1:]}" if trait.startswith("!") else f"lacks the trait {trait}"
