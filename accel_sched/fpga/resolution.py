"""Which function each of a request's FPGA groups asks for, from all the keys that name one."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence

from accel_sched.fpga.bitstreams import Knowledge
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.request import BY_CYBORG, FunctionRequest, Loading, RegionGroup, RegionRequest
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import Group, describe_group
from accel_sched.model.identifiers import image_id
from accel_sched.model.keys import UNKNOWN_NAME, Keyword, Parsed, Problem, RequestedKey
from accel_sched.model.request import MAX_ACCELERATOR_GROUPS
from accel_sched.request import resolution
from accel_sched.request.resolution import general, with_suffix
from accel_sched.text import nearest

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
) -> RegionRequest:
    """``unread`` has the suffixes of the groups whose device profile could not be read."""
    resolver = _Resolver(parsed.requested_keys, knowledge, vocabulary)
    accelerators = resolution.accelerator_groups(groups, vocabulary)[:MAX_ACCELERATOR_GROUPS]
    loading = [resolver.loading(group, group.suffix in unread, on_demand) for group in accelerators]
    parsed = dataclasses.replace(parsed, problems=[*parsed.problems, *resolver.problems])
    request = resolution.resolve(groups, parsed, vocabulary, resolver.placed)
    with_functions = [
        dataclasses.replace(own, amounts=group.amounts, memory=group.memory, traits=group.traits)
        for own, group in zip(loading, request.groups)
    ]
    return RegionRequest(
        with_functions,
        request.classes,
        request.problems,
        resolver.overruled,
        request.together,
        groups,
        knowledge.library,
    )


class _Resolver:
    """Finds each group's function, and notes which keys it has used and which disagree."""

    def __init__(
        self, requested_keys: Sequence[RequestedKey], knowledge: Knowledge, vocabulary: Vocabulary
    ) -> None:
        self.placed: set[RequestedKey] = set()
        self.problems: list[Problem] = []
        self.overruled: list[Problem] = []
        self._knowledge = knowledge
        self._vocabulary = vocabulary
        self._functions = sorted(
            (key for key in requested_keys if key.keyword is not Keyword.DEVICE_MEMORY),
            key=lambda requested: _EXACTNESS.index(requested.keyword),
        )

    def loading(self, group: Group, is_unread: bool, on_demand: bool) -> RegionGroup:
        """Return the group with its function, and with what will load that."""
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
        return RegionGroup(
            group.suffix,
            (),
            function,
            tracked=group.tracked,
            cyborg_binds=is_cyborgs,
            may_load_any_image=is_cyborgs and is_unread,
            on_demand=on_demand,
            waits_for_loads=waits_for_loads,
            is_port=bool(group.port),
        )

    def _names_loadable_function(self, group: Group, function: FunctionRequest) -> bool:
        """A profile's function name is only preferred if it is known that nothing can load it."""
        own = (key for key in with_suffix(self._functions, group.suffix) if key.from_profile)
        is_known = bool(function.functions) or function.label in self._knowledge.missing_names
        return any(own) and (bool(function.bitstreams) or not is_known)

    def _function(self, group: Group) -> FunctionRequest | None:
        own = with_suffix(self._functions, group.suffix)
        unsuffixed = general(self._functions, group)
        from_profile = [requested for requested in own if requested.from_profile]
        from_flavor = [requested for requested in own if not requested.from_profile]
        self.placed.update(own)
        preprogrammed = self._preprogrammed(group)
        if from_profile and (from_profile[0].required or not preprogrammed):
            self.placed.update(() if from_flavor else unsuffixed)
            function = self._combine(self._look_up(from_profile[0]), from_profile[1:], group)
            return self._combine(function, from_flavor or unsuffixed, group, overrule=True)
        if preprogrammed:
            function = self._combine(preprogrammed, from_flavor, group)
        elif requested_keys := from_flavor or unsuffixed:
            self.placed.update(requested_keys)
            function = self._combine(self._look_up(requested_keys[0]), requested_keys[1:], group)
        else:
            return None
        # A general key that only repeats a group's own is no mistake.
        self.placed.update(key for key in unsuffixed if _agree(self._look_up(key), function))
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
                    self.overruled.append(requested.problem("overruled", cause, "remove the key"))
                else:
                    fix = "give each function a group of its own"
                    self.problems.append(requested.problem("two-functions", cause, fix))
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
                self.problems.append(other.unless_held)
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
        others = tuple(other for other in function.bitstreams if other.image != image)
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
        pinned = self._knowledge.pinned.intersection(bitstream.image for bitstream in bitstreams)
        return dataclasses.replace(function, bitstreams=bitstreams, pinned=pinned)

    def _label(self, function: Ident) -> str:
        return self._knowledge.library.names.get(function.id, function.id)


def _agree(first: FunctionRequest, other: FunctionRequest) -> bool:
    if first.image and other.image:
        return first.image == other.image
    return not first.functions or not other.functions or overlap(first.functions, other.functions)
