"""The count for each flavor, from one reading of the cloud."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from accel_sched.commands.capacity import filling
from accel_sched.commands.capacity.replies import SharedReplies
from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.shared import on_demand, query
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.trial import Setting, Trial
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, View
from accel_sched.engine.diagnosis import Diagnosis
from accel_sched.engine.fetching import MAX_CANDIDATES
from accel_sched.errors import HttpError, NeedsProject, RefusedByNova, ServiceError
from accel_sched.model import causes
from accel_sched.model.groups import DEVICE_PROFILE_KEY
from accel_sched.model.keys import CARD, LINK
from accel_sched.request.boot_options import BootOptions

_UNSEEN = f"Its devices are in Nova's PCI tracker, which no API shows: {HOW_TO_SEE_ALL}."
_CUT = "Placement had more candidates than were read, so more may fit."
_STOPPED = f"Counting stopped at {filling.MAX_ON_A_HOST:,} servers on a host, so more may fit."


class Room(NamedTuple):
    # This is None where it cannot be known.
    fits: int | None
    limited_by: str
    code: str = ""


class Counter:
    """Counts the servers of each flavor, as if no other were booted."""

    def __init__(self, view: View, flavors: Iterable[Flavor], boot: BootOptions) -> None:
        deployment = view.deployment
        self._view = view
        self._catalog = view.catalog(keys_to_assume(flavors, deployment))
        self._placement = SharedReplies(view.apis.placement)
        self._setting = Setting.of(view, self._catalog, boot)
        self._on_demand = deployment.on_demand
        # These say what the counts leave out. They are a set that keeps its order.
        self.notes: dict[str, None] = {}
        self._glance_failure: ServiceError | None = None
        try:
            self._library = self._catalog.library
        except ServiceError as error:  # Only the flavors of FPGAs need Glance.
            self._glance_failure, self._catalog.glance = error, None
            self._library = self._catalog.library

    def has_accelerators(self, flavor: Flavor) -> bool:
        """A flavor whose alias or profile cannot be read may have some, and must not be hidden."""
        pci = self._view.deployment.aliases.read(flavor.specs)
        try:
            profile = self._catalog.profile_of(flavor.specs)
        except ServiceError:
            return True
        if pci.is_unknown or profile is None:
            return True
        groups = [*query.request_groups(flavor.specs, profile), *pci.groups]
        is_accelerator = self._catalog.vocabulary.classes.is_accelerator
        # On a compute node itself, a custom class is a licence or bare metal.
        return any(
            is_accelerator(name, nested=group in pci.groups)
            or name in self._census.accelerator_classes
            for group in groups
            for name in group.resources
        )

    def count(self, flavor: Flavor) -> Room:
        view, specs = self._view, flavor.specs
        pci = view.deployment.aliases.read(specs)
        try:
            profile = self._catalog.profile_of(specs)
        except ServiceError as error:
            return Room(None, str(error))
        if pci.problem:
            # An alias that these files lack may be in nova-api's.
            fits = None if pci.problem.code == "unknown-alias" else 0
            return Room(fits, f"Error in {pci.problem}", causes.FLAVOR)
        if pci.is_unknown or (pci.is_tracked and not view.sees_tracker):
            return Room(None, pci.note if pci.is_unknown else _UNSEEN)
        if profile is None:
            name = specs[DEVICE_PROFILE_KEY]
            return Room(0, f"Cyborg has no device profile named {name!r}.", causes.FLAVOR)
        try:
            request = view.request(flavor, profile, self._setting.boot)
        except NeedsProject as error:
            return Room(None, str(error))
        except RefusedByNova as error:
            return Room(0, str(error), error.code)
        # Nova's limit cuts a reply, and not the number of servers that boot one after another.
        request.queries = [asked.setting("limit", MAX_CANDIDATES) for asked in request.queries]
        trial = Trial(self._setting, specs, request, self._placement)
        cycle, fpgas = trial.cycle, self._catalog.vocabulary.classes.fpgas
        if self._glance_failure and not fpgas.isdisjoint(trial.accelerators.classes):
            return Room(None, str(self._glance_failure))
        if unknown := trial.accelerators.required_units - {
            LINK,
            CARD,
            *self._setting.hosts.topology.keys,
        }:
            return Room(
                None, f"It must stay in one {min(unknown)}, and the aggregates were not read."
            )
        try:
            trial.ask()
            cycle.fetch_everything()
        except HttpError as error:
            cause = trial.cause_of_error(error, view.cloud)
            return Room(0, cause.sentence, cause.code)
        return self._fill(trial)

    def _fill(self, trial: Trial) -> Room:
        # As servers fill the cloud, the scheduler comes to every region that has room.
        trial.confirm_regions(lambda confirmed, shown: True)
        filled = filling.fill(trial)
        self.notes.update(dict.fromkeys(trial.notes))
        is_cyborgs = any(group.cyborg_binds for group in trial.accelerators.groups)
        if is_cyborgs and not self._on_demand.is_known:
            self.notes[on_demand.ASSUMED_OFF] = None
        counts = [len(found.servers) for found in filled.values()]
        if any(counts) and (doubt := trial.request.doubt):
            return Room(None, f"It depends on {doubt}, which no API shows: {HOW_TO_SEE_ALL}.")
        if trial.was_cut or self._placement.is_capped:
            return Room(sum(counts), _CUT)
        if max(counts, default=0) >= filling.MAX_ON_A_HOST:
            return Room(sum(counts), _STOPPED)
        verdicts = {host: found.verdict for host, found in filled.items()}
        cause = Diagnosis(trial.cycle, self._view.cloud, verdicts).cause()
        return Room(
            sum(counts), f"Then {cause.reason}." if any(counts) else cause.sentence, cause.code
        )

    @functools.cached_property
    def _census(self) -> Census:
        return self._view.census(self._library)
