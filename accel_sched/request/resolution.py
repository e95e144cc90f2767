"""From a request's groups and keys to an AcceleratorRequest: which key applies where."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.identifiers import Ident, image_id, overlap
from accel_sched.fleet.models import Traits
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.accelerators import (
    BY_CYBORG,
    AcceleratorRequest,
    FunctionRequest,
    GroupRequest,
    Loading,
    MemoryRequest,
)
from accel_sched.request.bitstreams import Knowledge
from accel_sched.request.extra_specs import Parsed
from accel_sched.request.groups import Group, describe_group
from accel_sched.request.keys import Keyword, Problem, RequestedKey
from accel_sched.text import nearest

# Placement itself is overwhelmed by a dozen groups on one host.
MAX_ACCELERATOR_GROUPS = 64

UNKNOWN_NAME = "unknown-name"

# Of keys that agree, the most exact one speaks for all.
_EXACTNESS = (Keyword.BITSTREAM, Keyword.FUNCTION, Keyword.FUNCTION_NAME)
_LOADED_ON_DEMAND = (Loading.BY_SITE, Loading.BY_FUNCTION_ID)


def resolve(
    groups: Sequence[Group],
    parsed: Parsed,
    knowledge: Knowledge,
    vocabulary: Vocabulary,
    unread: Collection[str] = (),
    on_demand: bool = False,
) -> AcceleratorRequest:
    """``unread`` has the suffixes of the groups whose device profile could not be read."""
    classes = frozenset(name for group in groups for name in group.resources)
    request = AcceleratorRequest([], classes, list(parsed.problems), [], knowledge.library)
    request.together, request.all_groups = tuple(parsed.together), groups
    resolver = _Resolver(request, parsed.requested_keys, knowledge, vocabulary)
    for group in accelerator_groups(groups, vocabulary):
        if len(request.groups) == MAX_ACCELERATOR_GROUPS:
            name, amount = next(iter(group.resources.items()))
            key = f"resources{group.suffix}:{name}"
            cause = f"the request has more than {MAX_ACCELERATOR_GROUPS} accelerator groups"
            request.problems.append(Problem("too-many", key, str(amount), cause, "remove some"))
            return request
        request.groups.append(resolver.group_request(group, group.suffix in unread, on_demand))
    request.problems += map(_unplaced, resolver.unplaced())
    for lonely in () if request.groups else parsed.together:
        cause, fix = "the flavor asks for no accelerator", "remove the key"
        request.problems.append(Problem("no-group", lonely.key, lonely.value, cause, fix))
    # An unsuffixed key meets each group in turn.
    request.problems = list(dict.fromkeys(request.problems))
    return request


def accelerator_groups(groups: Sequence[Group], vocabulary: Vocabulary) -> list[Group]:
    """A port's device is Neutron's business, unless it is a region that Cyborg may program."""
    return [
        group
        for group in groups
        if (
            CYBORG_FPGA in group.resources if group.port else accelerator_amounts(group, vocabulary)
        )
    ]


def accelerator_amounts(group: Group, vocabulary: Vocabulary) -> tuple[tuple[str, int], ...]:
    """Only placement's reply will show whether a custom class is on a device."""
    amounts = sorted(group.resources.items())
    return tuple(
        item for item in amounts if vocabulary.classes.is_accelerator(item[0], nested=True)
    )


def model_traits(group: Group, vocabulary: Vocabulary) -> Traits:
    """Return the traits by which the group picks among the models of its class."""
    required = tuple(sorted(vocabulary.model_traits_in(*group.required_traits)))
    forbidden = tuple(sorted(vocabulary.model_traits_in(*group.forbidden_traits)))
    return Traits(required, forbidden, not group.suffix) if required or forbidden else Traits()


class _Resolver:
    def __init__(
        self,
        request: AcceleratorRequest,
        requested_keys: Sequence[RequestedKey],
        knowledge: Knowledge,
        vocabulary: Vocabulary,
    ) -> None:
        self._request = request
        self._knowledge = knowledge
        self._vocabulary = vocabulary
        self._memory = [key for key in requested_keys if key.keyword is Keyword.DEVICE_MEMORY]
        self._functions = sorted(
            (key for key in requested_keys if key.keyword is not Keyword.DEVICE_MEMORY),
            key=lambda requested: _EXACTNESS.index(requested.keyword),
        )
        self._placed: set[RequestedKey] = set()

    def group_request(self, group: Group, is_unread: bool, on_demand: bool) -> GroupRequest:
        is_fpga = not self._vocabulary.classes.fpgas.isdisjoint(group.resources)
        function = self._function(group) if is_fpga else None
        # Cyborg programs no other class, whatever the profile says.
        is_cyborgs = CYBORG_FPGA in group.resources and group.profile_index is not None
        if function and function.loading in BY_CYBORG and not is_cyborgs:
            function = dataclasses.replace(function, loading=Loading.BY_SITE)
        waits_for_loads = on_demand and is_cyborgs
        on_demand = waits_for_loads and not (is_unread or group.port)
        on_demand &= function is not None and function.loading in _LOADED_ON_DEMAND
        if function and on_demand and self._names_loadable_function(group, function):
            function = dataclasses.replace(function, required=True)
        memory = _with_suffix(self._memory, group.suffix)
        if all(requested.from_profile for requested in memory):
            memory += _general(self._memory, group)
        self._placed.update(memory)
        return GroupRequest(
            group.suffix,
            accelerator_amounts(group, self._vocabulary),
            function,
            tuple(
                MemoryRequest(int(str(key.subject)), key.required, key.from_profile)
                for key in memory
            ),
            cyborg_binds=is_cyborgs,
            may_load_any_image=is_cyborgs and is_unread,
            on_demand=on_demand,
            waits_for_loads=waits_for_loads,
            is_port=bool(group.port),
            tracked=group.tracked,
            traits=model_traits(group, self._vocabulary),
        )

    def _names_loadable_function(self, group: Group, function: FunctionRequest) -> bool:
        """A profile's function name is only preferred if it is known that nothing can load it."""
        own = (key for key in _with_suffix(self._functions, group.suffix) if key.from_profile)
        is_known = bool(function.functions) or function.label in self._knowledge.missing_names
        return any(own) and (bool(function.bitstreams) or not is_known)

    def unplaced(self) -> list[RequestedKey]:
        """A profile's key on a device that is no FPGA is Cyborg's to judge."""
        requested_keys = (*self._functions, *self._memory)
        return [key for key in requested_keys if key not in self._placed and not key.from_profile]

    def _function(self, group: Group) -> FunctionRequest | None:
        own = _with_suffix(self._functions, group.suffix)
        general = _general(self._functions, group)
        from_profile = [requested for requested in own if requested.from_profile]
        from_flavor = [requested for requested in own if not requested.from_profile]
        self._placed.update(own)
        preprogrammed = self._preprogrammed(group)
        if from_profile and (from_profile[0].required or not preprogrammed):
            self._placed.update(() if from_flavor else general)
            function = self._combine(self._look_up(from_profile[0]), from_profile[1:], group)
            return self._combine(function, from_flavor or general, group, overrule=True)
        if preprogrammed:
            function = self._combine(preprogrammed, from_flavor, group)
        elif requested_keys := from_flavor or general:
            self._placed.update(requested_keys)
            function = self._combine(self._look_up(requested_keys[0]), requested_keys[1:], group)
        else:
            return None
        # A general key that only repeats a group's own is no mistake.
        self._placed.update(key for key in general if _agree(self._look_up(key), function))
        return function

    def _combine(
        self,
        function: FunctionRequest,
        requested_keys: Sequence[RequestedKey],
        group: Group,
        overrule: bool = False,
    ) -> FunctionRequest:
        for requested in requested_keys:
            other = self._look_up(requested)
            if not _agree(function, other):
                cause = f"{describe_group(group.suffix)} already asks for {function.label}"
                if overrule:
                    cause += " in its device profile, which wins"
                    self._request.overruled.append(
                        requested.problem("overruled", cause, "remove the key")
                    )
                else:
                    fix = "give each function a group of its own"
                    self._request.problems.append(requested.problem("two-functions", cause, fix))
                continue
            if other.functions and not function.functions:
                # Only the other key says what this image carries.
                function = dataclasses.replace(
                    other,
                    required=function.required,
                    loading=function.loading,
                    image=function.image or other.image,
                    bitstreams=() if function.image else other.bitstreams,
                    pinned=frozenset() if function.image else other.pinned,
                )
            elif other.image and not function.image:
                function = dataclasses.replace(other, loading=function.loading)
            if other.functions or not function.functions:
                function = dataclasses.replace(
                    function, required=function.required or other.required
                )
            if other.unless_held and not other.functions and not overrule:
                self._request.problems.append(other.unless_held)
        return function

    def _preprogrammed(self, group: Group) -> FunctionRequest | None:
        functions = self._vocabulary.functions_in(group.required_traits)
        if not functions:
            return None
        label = " and ".join(sorted(map(self._label, functions)))
        function = FunctionRequest(label, functions, required=True, loading=Loading.PREPROGRAMMED)
        return self._with_images(function)

    def _look_up(self, requested: RequestedKey) -> FunctionRequest:
        if isinstance(requested.subject, Ident):
            label, functions = self._label(requested.subject), frozenset({requested.subject})
            loading = Loading.BY_FUNCTION_ID if requested.from_profile else Loading.BY_SITE
            return dataclasses.replace(self._any_of(functions, label, requested), loading=loading)
        if requested.keyword is Keyword.BITSTREAM:
            return self._look_up_image(requested, str(requested.subject))
        return self._look_up_name(requested, str(requested.subject))

    def _look_up_image(self, requested: RequestedKey, image: str) -> FunctionRequest:
        function = FunctionRequest(f"image {image}", frozenset(), requested.required)
        known = self._knowledge
        if found := known.library.by_image.get(image) or known.other_images.get(image):
            label, functions = self._label(found.function), frozenset({found.function})
            function = FunctionRequest(
                label, functions, requested.required, found.region_types, found.vendors
            )
        function = self._with_images(function)
        others = tuple(one for one in function.bitstreams if one.image != image)
        own = (found,) if found and found.publishable else ()
        if not requested.required:  # Another image of the function is the next best thing.
            return dataclasses.replace(function, bitstreams=own + others, pinned=frozenset({image}))
        return dataclasses.replace(
            function,
            loading=Loading.BY_IMAGE if requested.from_profile else Loading.BY_SITE,
            image=image_id(image),
            bitstreams=own,
            pinned=frozenset(),
            has_other_images=bool(others),
        )

    def _look_up_name(self, requested: RequestedKey, name: str) -> FunctionRequest:
        library, missing = self._knowledge.library, self._knowledge.missing_names
        functions = library.by_name.get(name) or missing.get(name, frozenset())
        problem = None
        if name in missing and requested.required:
            close = ", ".join(map(repr, nearest(name, library.by_name)))
            fix = f"the nearest names are {close}" if close else "add it to Glance or catalog_file"
            problem = requested.problem(UNKNOWN_NAME, f"no bitstream is named {name!r}", fix)
        return dataclasses.replace(self._any_of(functions, name, requested), unless_held=problem)

    def _any_of(
        self, functions: frozenset[Ident], label: str, requested: RequestedKey
    ) -> FunctionRequest:
        library = self._knowledge.library
        types, vendors = library.region_types(functions), library.vendors(functions)
        return self._with_images(
            FunctionRequest(label, functions, requested.required, types, vendors)
        )

    def _with_images(self, function: FunctionRequest) -> FunctionRequest:
        bitstreams = self._knowledge.library.loadable(function.functions)
        pinned = self._knowledge.pinned.intersection(one.image for one in bitstreams)
        return dataclasses.replace(function, bitstreams=bitstreams, pinned=pinned)

    def _label(self, function: Ident) -> str:
        return self._knowledge.library.names.get(function.id, function.id)


def _with_suffix(requested_keys: Sequence[RequestedKey], suffix: str) -> list[RequestedKey]:
    return [requested for requested in requested_keys if requested.suffix == suffix]


def _general(requested_keys: Sequence[RequestedKey], group: Group) -> list[RequestedKey]:
    """A flavor's keys without a suffix say nothing of a port's device."""
    return [] if group.port else _with_suffix(requested_keys, "")


def _agree(one: FunctionRequest, other: FunctionRequest) -> bool:
    if one.image and other.image:
        return one.image == other.image
    return not one.functions or not other.functions or overlap(one.functions, other.functions)


def _unplaced(requested: RequestedKey) -> Problem:
    kind = "accelerator" if requested.keyword is Keyword.DEVICE_MEMORY else "FPGA"
    if requested.suffix:
        cause = f"group {requested.suffix} asks for no {kind}"
    else:
        cause = f"no group asks for an {kind} without a key of its own"
    fix = f"add resources{requested.suffix}:<{kind} class>=1, or give the key that group's suffix"
    return requested.problem("no-group", cause, fix)
