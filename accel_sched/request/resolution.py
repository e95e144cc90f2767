"""From a request's groups and keys to an AcceleratorRequest: which key applies to which group."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import Group
from accel_sched.model.keys import Keyword, Parsed, Problem, RequestedKey
from accel_sched.model.models import Traits
from accel_sched.model.request import (
    MAX_ACCELERATOR_GROUPS,
    AcceleratorRequest,
    GroupRequest,
    MemoryRequest,
)
from accel_sched.model.vocabulary import DeviceVocabulary


def resolve(
    groups: Sequence[Group],
    parsed: Parsed,
    vocabulary: DeviceVocabulary,
    placed: Collection[RequestedKey] = (),
) -> AcceleratorRequest:
    """``placed`` has the keys about functions for which fpga/ has found a group."""
    classes = frozenset(name for group in groups for name in group.resources)
    asked: list[GroupRequest] = []
    together = tuple(parsed.together)
    request = AcceleratorRequest(asked, classes, list(parsed.problems), [], together, groups)
    sizes = [key for key in parsed.requested_keys if key.keyword is Keyword.DEVICE_MEMORY]
    used = set(placed)
    for group in accelerator_groups(groups, vocabulary):
        if len(asked) == MAX_ACCELERATOR_GROUPS:
            name, amount = next(iter(group.resources.items()))
            key = f"resources{group.suffix}:{name}"
            cause = f"the request has more than {MAX_ACCELERATOR_GROUPS} accelerator groups"
            request.problems.append(Problem("too-many", key, str(amount), cause, "remove some"))
            return request
        memory = with_suffix(sizes, group.suffix)
        if all(size.from_profile for size in memory):
            memory += general(sizes, group)
        used.update(memory)
        asked.append(
            GroupRequest(
                group.suffix,
                accelerator_amounts(group, vocabulary),
                memory=tuple(MemoryRequest(s.subject, s.required, s.from_profile) for s in memory),
                tracked=group.tracked,
                traits=model_traits(group, vocabulary),
            )
        )
    # A profile's key on a device that is no FPGA is Cyborg's to judge.
    unplaced = (key for key in parsed.requested_keys if not (key in used or key.from_profile))
    request.problems += map(_unplaced, unplaced)
    if not asked:
        cause, fix = "the flavor asks for no accelerator", "remove the key"
        for lonely in parsed.together:
            request.problems.append(Problem("no-group", lonely.key, lonely.value, cause, fix))
    # An unsuffixed key meets each group in turn.
    request.problems = list(dict.fromkeys(request.problems))
    return request


def needs_catalog(groups: Sequence[Group], vocabulary: DeviceVocabulary) -> bool:
    """Say whether the request has an FPGA or a device profile, which only fpga/ can resolve."""
    fpgas = vocabulary.classes.fpgas
    return any(g.profile_index is not None or not fpgas.isdisjoint(g.resources) for g in groups)


def accelerator_groups(groups: Sequence[Group], vocabulary: DeviceVocabulary) -> list[Group]:
    """A port's device is Neutron's business, unless it is a region that Cyborg may program."""
    return [
        group
        for group in groups
        if (
            CYBORG_FPGA in group.resources if group.port else accelerator_amounts(group, vocabulary)
        )
    ]


def accelerator_amounts(group: Group, vocabulary: DeviceVocabulary) -> tuple[tuple[str, int], ...]:
    """Only placement's reply will show whether a custom class is on a device."""
    amounts = sorted(group.resources.items())
    return tuple(
        item for item in amounts if vocabulary.classes.is_accelerator(item[0], nested=True)
    )


def model_traits(group: Group, vocabulary: DeviceVocabulary) -> Traits:
    """Return the traits by which the group picks among the models of its class."""
    required = tuple(sorted(vocabulary.model_traits_in(*group.required_traits)))
    forbidden = tuple(sorted(vocabulary.model_traits_in(*group.forbidden_traits)))
    return Traits(required, forbidden, not group.suffix) if required or forbidden else Traits()


def with_suffix(requested_keys: Sequence[RequestedKey], suffix: str) -> list[RequestedKey]:
    return [requested for requested in requested_keys if requested.suffix == suffix]


def general(requested_keys: Sequence[RequestedKey], group: Group) -> list[RequestedKey]:
    """A flavor's keys without a suffix say nothing of a port's device."""
    return [] if group.port else with_suffix(requested_keys, "")


def _unplaced(requested: RequestedKey) -> Problem:
    kind = "accelerator" if requested.keyword is Keyword.DEVICE_MEMORY else "FPGA"
    if requested.suffix:
        cause = f"group {requested.suffix} asks for no {kind}"
    else:
        cause = f"no group asks for an {kind} without a key of its own"
    fix = f"add resources{requested.suffix}:<{kind} class>=1, or give the key that group's suffix"
    return requested.problem("no-group", cause, fix)
