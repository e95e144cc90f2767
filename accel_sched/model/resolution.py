"""From a request's groups and wishes to its intent: which wish applies where."""

import dataclasses
from collections.abc import Sequence

from accel_sched.model.bitstreams import Knowledge
from accel_sched.model.extra_specs import Parsed
from accel_sched.model.groups import Group, describe_group
from accel_sched.model.identifiers import Ident, overlap
from accel_sched.model.intent import FunctionWant, Intent, Loading, MemoryWant, Want
from accel_sched.model.text import nearest
from accel_sched.model.vocabulary import Vocabulary
from accel_sched.model.wishes import Keyword, Problem, Wish

# Placement itself is overwhelmed by a dozen groups on one host.
MAX_ACCELERATOR_GROUPS = 64

UNKNOWN_NAME = "unknown-name"

# Of wishes that agree, the most exact one speaks for all.
_EXACTNESS = (Keyword.BITSTREAM, Keyword.FUNCTION, Keyword.FUNCTION_NAME)


def resolve(
    groups: Sequence[Group],
    parsed: Parsed,
    knowledge: Knowledge,
    vocabulary: Vocabulary,
    profile_unread: bool = False,
) -> Intent:
    classes = frozenset(name for group in groups for name in group.resources)
    intent = Intent([], classes, list(parsed.problems), [], knowledge.library)
    resolver = _Resolver(intent, parsed.wishes, knowledge, vocabulary)
    for group in accelerator_groups(groups, vocabulary):
        if len(intent.wants) == MAX_ACCELERATOR_GROUPS:
            name, amount = next(iter(group.resources.items()))
            key = f"resources{group.suffix}:{name}"
            cause = f"the request has more than {MAX_ACCELERATOR_GROUPS} accelerator groups"
            intent.problems.append(Problem("too-many", key, str(amount), cause, "remove some"))
            return intent
        intent.wants.append(resolver.want(group, profile_unread))
    intent.problems += map(_unplaced, resolver.unplaced())
    # An unsuffixed wish meets each group in turn.
    intent.problems = list(dict.fromkeys(intent.problems))
    return intent


def accelerator_groups(groups: Sequence[Group], vocabulary: Vocabulary) -> list[Group]:
    """A port's device profile is Neutron's business, so its groups are not among them."""
    return [
        group
        for group in groups
        if any(map(vocabulary.is_accelerator, group.resources)) and not group.from_port_profile
    ]


class _Resolver:
    def __init__(
        self, intent: Intent, wishes: Sequence[Wish], knowledge: Knowledge, vocabulary: Vocabulary
    ) -> None:
        self._intent = intent
        self._knowledge = knowledge
        self._vocabulary = vocabulary
        self._memory = [w for w in wishes if w.keyword is Keyword.DEVICE_MEMORY]
        self._functions = sorted(
            (w for w in wishes if w.keyword is not Keyword.DEVICE_MEMORY),
            key=lambda wish: _EXACTNESS.index(wish.keyword),
        )
        self._placed: set[Wish] = set()

    def want(self, group: Group, profile_unread: bool) -> Want:
        classes = frozenset(filter(self._vocabulary.is_accelerator, group.resources))
        is_fpga = not classes.isdisjoint(self._vocabulary.fpga_classes)
        function = self._function(group) if is_fpga else None
        memory = _with_suffix(self._memory, group.suffix)
        if all(wish.from_profile for wish in memory):
            memory += _with_suffix(self._memory, "")
        self._placed.update(memory)
        programs = bool(
            function and function.loading not in (Loading.UNSAID, Loading.PREPROGRAMMED)
        )
        return Want(
            group.suffix,
            classes,
            function,
            tuple(MemoryWant(int(str(w.subject)), w.required, w.from_profile) for w in memory),
            programs or (profile_unread and group.profile_index is not None),
        )

    def unplaced(self) -> list[Wish]:
        """A profile's key on a device that is no FPGA is Cyborg's to judge."""
        wishes = (*self._functions, *self._memory)
        return [w for w in wishes if w not in self._placed and not w.from_profile]

    def _function(self, group: Group) -> FunctionWant | None:
        own = _with_suffix(self._functions, group.suffix)
        general = _with_suffix(self._functions, "")
        from_profile = [wish for wish in own if wish.from_profile]
        from_flavor = [wish for wish in own if not wish.from_profile]
        self._placed.update(own)
        preprogrammed = self._preprogrammed(group)
        if from_profile and (from_profile[0].required or not preprogrammed):
            self._placed.update(() if from_flavor else general)
            want = self._fold(self._look_up(from_profile[0]), from_profile[1:], group)
            return self._fold(want, from_flavor or general, group, overrule=True)
        if preprogrammed:
            want = self._fold(preprogrammed, from_flavor, group)
        elif wishes := from_flavor or general:
            self._placed.update(wishes)
            want = self._fold(self._look_up(wishes[0]), wishes[1:], group)
        else:
            return None
        # A general wish that only repeats a group's own is no mistake.
        self._placed.update(w for w in general if _agree(self._look_up(w), want))
        return want

    def _fold(
        self, want: FunctionWant, wishes: Sequence[Wish], group: Group, overrule: bool = False
    ) -> FunctionWant:
        for wish in wishes:
            other = self._look_up(wish)
            if not _agree(want, other):
                cause = f"{describe_group(group.suffix)} already asks for {want.label}"
                if overrule:
                    cause += " in its device profile, which wins"
                    self._intent.overruled.append(
                        wish.problem("overruled", cause, "remove the key")
                    )
                else:
                    fix = "give each function a group of its own"
                    self._intent.problems.append(wish.problem("two-functions", cause, fix))
                continue
            if other.functions and not want.functions:
                # Only the other wish says what this image carries, so a warm region may lack it.
                unsure = want.loading is Loading.BY_IMAGE
                loading = Loading.BY_ONE_OF_SEVERAL_IMAGES if unsure else want.loading
                want = dataclasses.replace(other, required=want.required, loading=loading)
            if other.functions or not want.functions:
                want = dataclasses.replace(want, required=want.required or other.required)
            if other.unless_held and not other.functions and not overrule:
                self._intent.problems.append(other.unless_held)
        return want

    def _preprogrammed(self, group: Group) -> FunctionWant | None:
        functions = self._vocabulary.functions_in(group.required_traits)
        if not functions:
            return None
        label = " and ".join(sorted(map(self._label, functions)))
        return FunctionWant(label, functions, required=True, loading=Loading.PREPROGRAMMED)

    def _look_up(self, wish: Wish) -> FunctionWant:
        if isinstance(wish.subject, Ident):
            functions = frozenset({wish.subject})
            types = self._knowledge.library.region_types(functions)
            loading = Loading.BY_FUNCTION_ID if wish.from_profile else Loading.UNSAID
            return FunctionWant(self._label(wish.subject), functions, wish.required, types, loading)
        if wish.keyword is Keyword.BITSTREAM:
            return self._look_up_image(wish, str(wish.subject))
        return self._look_up_name(wish, str(wish.subject))

    def _look_up_image(self, wish: Wish, image: str) -> FunctionWant:
        library = self._knowledge.library
        loading = Loading.BY_IMAGE if wish.from_profile else Loading.UNSAID
        found = library.by_image.get(image) or self._knowledge.other_images.get(image)
        if not found:
            return FunctionWant(f"image {image}", frozenset(), wish.required, loading=loading)
        if wish.from_profile and {b.image for b in library.carrying(found.function)} - {
            image,
            None,
        }:
            loading = Loading.BY_ONE_OF_SEVERAL_IMAGES
        label, functions = self._label(found.function), frozenset({found.function})
        return FunctionWant(label, functions, wish.required, found.region_types, loading)

    def _look_up_name(self, wish: Wish, name: str) -> FunctionWant:
        library, missing = self._knowledge.library, self._knowledge.missing_names
        functions = library.by_name.get(name) or missing.get(name, frozenset())
        problem = None
        if name in missing and wish.required:
            close = ", ".join(map(repr, nearest(name, library.by_name)))
            fix = f"the nearest names are {close}" if close else "add it to Glance or catalog_file"
            problem = wish.problem(UNKNOWN_NAME, f"no bitstream is named {name!r}", fix)
        types = library.region_types(functions)
        return FunctionWant(name, functions, wish.required, types, unless_held=problem)

    def _label(self, function: Ident) -> str:
        return self._knowledge.library.names.get(function.id, function.id)


def _with_suffix(wishes: Sequence[Wish], suffix: str) -> list[Wish]:
    return [wish for wish in wishes if wish.suffix == suffix]


def _agree(one: FunctionWant, other: FunctionWant) -> bool:
    return not one.functions or not other.functions or overlap(one.functions, other.functions)


def _unplaced(wish: Wish) -> Problem:
    kind = "accelerator" if wish.keyword is Keyword.DEVICE_MEMORY else "FPGA"
    if wish.suffix:
        cause = f"group {wish.suffix} asks for no {kind}"
    else:
        cause = f"no group asks for an {kind} without a wish of its own"
    fix = f"add resources{wish.suffix}:<{kind} class>=1, or give the key that group's suffix"
    return wish.problem("no-group", cause, fix)
