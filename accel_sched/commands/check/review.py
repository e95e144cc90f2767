"""Every finding for a flavor."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from accel_sched.commands.check import (
    attachment,
    binding,
    device_keys,
    functions,
    keys,
    missing_profile,
    racks,
)
from accel_sched.commands.check.binding import Binding
from accel_sched.commands.check.hardware import Hardware
from accel_sched.commands.check.idle import IdleCloud
from accel_sched.commands.check.missing_profile import ReadFlavor
from accel_sched.commands.check.spelling import Proofread, profile_slips
from accel_sched.commands.check.supply import Supply
from accel_sched.commands.shared import query
from accel_sched.commands.shared.aliases import Aliases, Reading
from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.on_demand import Setup
from accel_sched.commands.shared.view import View
from accel_sched.fpga import profiles
from accel_sched.fpga.boot import Boot
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.own_profiles import OWN_PREFIXES
from accel_sched.fpga.request import RegionGroup
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group, Profile
from accel_sched.model.keys import UNKNOWN_NAME, Keyword, Problem, RequestedKey
from accel_sched.request import extra_specs, resolution


class Reviewer:
    """It needs no cloud, and checks only the keys and the catalog file."""

    def __init__(
        self,
        catalog: DirectCatalog,
        aliases: Aliases,
        on_demand: Setup,
        assumed_keys: Collection[str],
    ) -> None:
        """``assumed_keys`` are those of the catalog's topology keys that may not be the site's."""
        self._assumed_keys = assumed_keys
        self._catalog = catalog
        self._aliases = aliases
        self._on_demand = on_demand
        self._vocabulary = catalog.vocabulary
        self.validators = keys.Validators()
        # What could not be checked in the flavors so far.
        self.notes: set[str] = set()

    def findings(self, flavor: Flavor) -> list[Finding]:
        """Errors first."""
        proofread = Proofread(flavor.specs, self._vocabulary)
        found = [Finding.of(ERROR, problem) for problem in proofread.problems]
        specs, setup = proofread.specs, self._on_demand
        reviewed = list(self._review(flavor.name, specs, setup.is_on))
        if reviewed and not setup.is_on and DEVICE_PROFILE_KEY in specs:
            remaining = list(self._review(flavor.name, specs, on_demand=True))
            reviewed = [_naming_the_line(finding, remaining, setup) for finding in reviewed]
        found += [proofread.as_typed(_located(finding, specs)) for finding in reviewed]
        sources = [flavor.specs, *(self._catalog.profile_of(specs) or ())]
        found = [_sparing_other_keys(finding, sources) for finding in found]
        if all(finding.level != ERROR for finding in found):
            found += self._when_idle(flavor)
        return sorted(dict.fromkeys(found), key=lambda finding: finding.level != ERROR)

    def refusals(self, specs: Mapping[str, str]) -> list[Finding]:
        """Return the keys for which the scheduler refuses every host, even in a move."""
        profile, pci = self._catalog.profile_of(specs) or (), self._aliases.read(specs)
        groups = [*query.request_groups(specs, profile), *pci.groups]
        request = self._catalog.resolve(specs, groups, Boot(on_demand=self._on_demand.is_on))
        if not request.groups:  # A plain server is never refused for its keys.
            return []
        found = [Finding.of(ERROR, own) for own in request.problems if own.code != UNKNOWN_NAME]
        keys = extra_specs.parse(specs, {group.suffix for group in groups}, self._vocabulary)
        flavor = ReadFlavor(
            "", groups, keys.requested_keys, request, (), self._vocabulary.classes, self._on_demand
        )
        unenforced = device_keys.unenforced(flavor, self._aliases)
        return [*found, *(finding for finding in unenforced if finding.level == ERROR)]

    def _when_idle(self, flavor: Flavor) -> Iterable[Finding]:
        return ()

    def _sees(self, pci: Reading) -> bool:
        """Say whether the devices of the flavor's aliases can be looked for."""
        return False

    def _review(
        self, flavor_name: str, specs: Mapping[str, str], on_demand: bool
    ) -> Iterator[Finding]:
        profile = self._catalog.profile_of(specs)
        pci = self._aliases.read(specs)
        self.notes.update(
            filter(None, [pci.note * (not self._sees(pci)), *self._aliases.unchecked(specs)])
        )
        groups = [*query.request_groups(specs, profile or ()), *pci.groups]
        groups += _assumed_groups(specs) if profile is None else []
        groups += [Group("alias-0", {CYBORG_FPGA: 1})] if pci.is_unknown else []
        suffixes = {group.suffix for group in groups}
        accelerators = resolution.accelerator_groups(groups, self._vocabulary)
        requested_keys = extra_specs.parse(specs, suffixes, self._vocabulary).requested_keys
        requested_keys += profiles.parse(profile or (), accelerators).requested_keys

        request = self._catalog.resolve(specs, groups, Boot(on_demand=on_demand))
        problems = request.all_problems()
        problems += filter(None, [pci.problem, *self._aliases.refusals(specs)])
        found = [Finding.of(ERROR, problem) for problem in problems]
        found += [Finding.of(WARNING, problem) for problem in request.overruled]
        found += keys.findings(specs, suffixes, self._vocabulary)
        slips = [slip for group in profile or () for slip in profile_slips(group)]
        found += [Finding.of(ERROR, slip) for slip in slips]
        yield from found
        # A key that has to change anyway is not worth looking up.
        wrong = {finding.subject for finding in found if finding.level == ERROR}
        wrong.update(problem.key for problem in request.overruled)
        sound = {key: value for key, value in specs.items() if key not in wrong}
        refusals = (self.validators.refusal(key, value, suffixes) for key, value in sound.items())
        yield from (Finding.of(ERROR, refusal) for refusal in refusals if refusal)
        pci_suffixes, classes = {group.suffix for group in pci.groups}, self._vocabulary.classes
        flavor = ReadFlavor(
            flavor_name, groups, requested_keys, request, pci_suffixes, classes, self._on_demand
        )
        yield from device_keys.unenforced(flavor, self._aliases)
        yield from device_keys.lookalikes(specs, self._aliases)
        yield from racks.assumptions(request.together, self._assumed_keys)
        sound_keys = [requested for requested in requested_keys if requested.key not in wrong]
        looked_up = list(self._look_up(flavor, sound, profile, sound_keys))
        yield from looked_up
        has_devices = bool(flavor.devices() or request.groups)
        if has_devices and not (problems or slips or profile is None or pci.is_unknown):
            said = {(finding.subject, finding.code) for finding in looked_up}
            outcome = self._outcome(flavor, specs)
            yield from (
                finding for finding in outcome if (finding.subject, finding.code) not in said
            )

    def _outcome(self, flavor: ReadFlavor, specs: Mapping[str, str]) -> Iterator[Finding]:
        """Whether a server would get its devices and its functions."""
        return missing_profile.from_keys(flavor)

    def _look_up(
        self,
        flavor: ReadFlavor,
        specs: Mapping[str, str],
        profile: Profile | None,
        requested_keys: Sequence[RequestedKey],
    ) -> Iterator[Finding]:
        """Placement's own names are not at hand, so hold them to the standard ones."""
        unknown = (keys.unknown_name(key, value) for key, value in specs.items())
        yield from (Finding.of(ERROR, problem) for problem in unknown if problem)


class CloudReviewer(Reviewer):
    """It also checks a flavor against what placement, Glance and Cyborg have."""

    def __init__(self, view: View, assumed_keys: Sequence[str]) -> None:
        deployment, catalog = view.deployment, view.catalog(assumed_keys)
        super().__init__(catalog, deployment.aliases, deployment.on_demand, assumed_keys)
        known_keys = [key for key in self._vocabulary.topology_keys if key not in assumed_keys]
        self._racks = racks.Racks(view.aggregates, known_keys, self.notes)
        self._supply = Supply(view, catalog.vocabulary)
        self._binding = Binding(view.apis.glance)
        self._view = view

    @functools.cached_property
    def _hardware(self) -> Hardware:
        library = self._catalog.library if self._view.deployment.options.mark_regions else None
        return Hardware(self._view.providers, self._vocabulary, library)

    @functools.cached_property
    def _idle(self) -> IdleCloud:
        return IdleCloud(self._view, self._catalog)

    def _when_idle(self, flavor: Flavor) -> Iterable[Finding]:
        return self._idle.findings(flavor)

    def _sees(self, pci: Reading) -> bool:
        return self._view.sees_tracker and not pci.is_unknown

    def _outcome(self, flavor: ReadFlavor, specs: Mapping[str, str]) -> Iterator[Finding]:
        unattached = list(attachment.findings(flavor, specs, self._hardware))
        yield from unattached
        # What a device would hold matters only once the server gets one.
        if not any(finding.level == ERROR for finding in unattached):
            yield from functions.findings(flavor, self._hardware)
        yield from self._racks.findings(flavor, self._hardware)

    def _look_up(
        self,
        flavor: ReadFlavor,
        specs: Mapping[str, str],
        profile: Profile | None,
        requested_keys: Sequence[RequestedKey],
    ) -> Iterator[Finding]:
        name = specs.get(DEVICE_PROFILE_KEY, "")
        if profile is None:
            cause = "Cyborg has no device profile of this name"
            fix = "create it, or name one from: openstack accelerator device profile list"
            yield Finding.of(
                ERROR, Problem("unknown-profile", DEVICE_PROFILE_KEY, name, cause, fix)
            )
        elif name.startswith(OWN_PREFIXES):
            cause = "the conductor made this profile for itself, and deletes it once it is unused"
            fix = "create a profile of your own with the same groups"
            yield Finding(WARNING, cause, fix, "own-profile", DEVICE_PROFILE_KEY, name)
        for some_keys in (specs, *(profile or ())):
            yield from self._supply.key_findings(some_keys)
        for suffix in sorted({requested.suffix for requested in requested_keys}):
            yield from binding.both_ids(
                [requested for requested in requested_keys if requested.suffix == suffix]
            )
        for requested in requested_keys:
            if requested.keyword is not Keyword.DEVICE_MEMORY:
                yield from self._function_findings(flavor, requested)

    def _function_findings(self, flavor: ReadFlavor, requested: RequestedKey) -> Iterator[Finding]:
        known = self._catalog.knowledge([requested])
        library, subject = known.library, requested.subject
        loaded = flavor.loaded_on_demand(requested)
        if requested.key == profiles.FUNCTION_ID and not self._gets_an_image(loaded):
            yield from self._binding.by_function_id(requested, library)
            return
        if requested.keyword is Keyword.BITSTREAM:
            images = [str(subject)]
            found = library.by_image.get(images[0]) or known.other_images.get(images[0])
            carried = frozenset([found.function] if found else [])
        else:
            if isinstance(subject, Ident):
                label, carried = library.names.get(subject.id, subject.id), frozenset([subject])
            else:
                label, carried = str(subject), library.by_name.get(str(subject), frozenset())
            images = binding.images_of(carried, library)
            yield from self._supply.function_findings(requested, label, carried, library)
        if not loaded:  # The conductor chooses among a function's images itself.
            for function in carried:
                yield from binding.several_images(requested, function, library)
        needed = set(images) if requested.key == profiles.BITSTREAM_ID else set()
        for asked in (asked.function for _, asked in loaded if asked.function):
            # It passes over an image that Cyborg cannot load, which is no loss if another serves.
            needed.update(binding.allowed_images(asked) or images)
        # A site that lists its bitstreams in a file need not keep them in Glance.
        for image in images:
            if self._catalog.glance or image in needed:
                yield from self._binding.by_image(requested, image, image in needed)

    def _gets_an_image(self, loaded: Sequence[tuple[Group, RegionGroup]]) -> bool:
        """Say whether the conductor always puts an image in place of a profile's function id."""
        has_images = any(asked.function and asked.function.bitstreams for _, asked in loaded)
        loads = (fit for pair in loaded for fit in functions.loads_on_demand(*pair, self._hardware))
        return has_images and not any(fit.by_function_id for fit in loads)


def _naming_the_line(finding: Finding, remaining: Sequence[Finding], setup: Setup) -> Finding:
    """``remaining`` is what would be found if the conductor loaded on demand."""
    of_key = [other for other in remaining if other.subject == finding.subject]
    # The conductor copes with versions of a function, but they are no reason to set it up.
    is_versions = (finding.level, finding.code) == (WARNING, "several-images")
    if is_versions or finding.code in {other.code for other in of_key}:
        return finding
    may_work = not setup.is_known and all(other.level != ERROR for other in of_key)
    level = WARNING if may_work else finding.level
    return finding._replace(level=level, fix=f"{setup.fix}; or {finding.fix}")


def _sparing_other_keys(finding: Finding, sources: Sequence[Mapping[str, str]]) -> Finding:
    """``sources`` has the flavor's keys, and those of each group of its device profile."""
    own = next((source for source in sources if source.get(finding.subject) == finding.value), {})
    return finding._replace(fix=keys.without_overwriting(finding.fix, finding.subject, own))


def _located(finding: Finding, specs: Mapping[str, str]) -> Finding:
    """Say so if the key is not the flavor's own."""
    if DEVICE_PROFILE_KEY not in specs or specs.get(finding.subject, "") == finding.value:
        return finding
    cause = f"in device profile {specs[DEVICE_PROFILE_KEY]}, {finding.cause}"
    return finding._replace(cause=cause)


def _assumed_groups(specs: Mapping[str, str]) -> list[Group]:
    """Give a profile that cannot be read an FPGA wherever the flavor's keys expect one."""
    named = re.findall("device_profile_[0-9]+", " ".join(specs))
    return [Group(suffix, {CYBORG_FPGA: 1}) for suffix in sorted({"device_profile_0", *named})]
