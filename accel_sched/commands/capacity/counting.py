"""The count for each flavor, from one reading of the cloud."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from accel_sched.clients.cyborg import Cyborg
from accel_sched.commands.capacity import filling, limits
from accel_sched.commands.capacity.replies import SharedReplies
from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.explain.causes import why_none
from accel_sched.commands.shared import on_demand, query
from accel_sched.commands.shared.aggregates import HostSettings
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.flavors import Flavor, Hints
from accel_sched.commands.shared.trial import CyborgLists, Setting, Trial
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, View
from accel_sched.engine.fetching import MAX_CANDIDATES
from accel_sched.errors import BadInput, HttpError, NeedsProject, ServiceError
from accel_sched.model.groups import DEVICE_PROFILE_KEY
from accel_sched.model.keys import CARD, LINK
from accel_sched.model.ownership import is_ironic_node

_UNSEEN = f"Its devices are in Nova's PCI tracker, which no API shows: {HOW_TO_SEE_ALL}."
_CUT = "Placement had more candidates than were read, so more may fit."


class Room(NamedTuple):
    # This is None where it cannot be known.
    fits: int | None
    limited_by: str


class Counter:
    """Counts the servers of each flavor, as if no other were booted."""

    def __init__(
        self,
        view: View,
        flavors: Iterable[Flavor],
        project: str | None = None,
        hints: Hints | None = None,
    ) -> None:
        deployment = view.deployment
        self._view = view
        self._project, self._hints = project, hints or {}
        self._catalog = view.catalog(keys_to_assume(flavors, deployment))
        self._placement = SharedReplies(view.apis.placement)
        self._cyborg = CyborgLists(view.apis.placement, Cyborg(view.apis.cyborg))
        self._hosts = HostSettings(deployment.options, view.aggregates)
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
            return Room(fits, f"Error in {pci.problem}")
        if pci.is_unknown or (pci.is_tracked and not view.sees_tracker):
            return Room(None, pci.note if pci.is_unknown else _UNSEEN)
        if profile is None:
            return Room(0, f"Cyborg has no device profile named {specs[DEVICE_PROFILE_KEY]!r}.")
        try:
            request = view.request(flavor, profile, self._project, self._hints)
        except BadInput as error:
            return Room(None if isinstance(error, NeedsProject) else 0, str(error))
        census = self._census
        # Nova's limit cuts a reply, and not the number of servers that boot one after another.
        request.queries = [one.setting("limit", MAX_CANDIDATES) for one in request.queries]
        trial = Trial(self._setting, specs, request, self._placement)
        cycle, fpgas = trial.cycle, self._catalog.vocabulary.classes.fpgas
        if self._glance_failure and not fpgas.isdisjoint(trial.accelerators.classes):
            return Room(None, str(self._glance_failure))
        if unknown := trial.accelerators.required_units - {LINK, CARD, *self._hosts.topology.keys}:
            return Room(
                None, f"It must stay in one {min(unknown)}, and the aggregates were not read."
            )
        try:
            trial.ask()
            cycle.fetch_everything()
        except HttpError as error:
            if error.status != 400:
                raise
            causes = why_none(view.apis.placement, trial) or [str(error)]
            return Room(0, f"Placement refuses the query: {'; '.join(causes)}.")
        if cycle.refuses_flavor:
            return Room(0, f"Error in {cycle.problems[0]}")
        # As servers fill the cloud, the scheduler comes to every region that has room.
        trial.confirm_regions(lambda confirmed, shown: True)
        filled = filling.fill(trial)
        self.notes.update(dict.fromkeys(trial.notes))
        is_cyborgs = any(group.cyborg_binds for group in trial.accelerators.groups)
        if is_cyborgs and not self._on_demand.is_known:
            self.notes[on_demand.ASSUMED_OFF] = None
        was_cut = trial.was_cut or self._placement.is_capped
        limit = _CUT if was_cut else limits.describe(trial, census, filled, self._unread_hosts)
        return Room(sum(len(found.servers) for found in filled.values()), limit)

    @functools.cached_property
    def _census(self) -> Census:
        return self._view.census(self._library)

    @functools.cached_property
    def _unread_hosts(self) -> int:
        bare = (one for one in self._view.providers if not (one.parent or one.inventories))
        return sum(not (self._view.is_down(one.uuid) or is_ironic_node(one)) for one in bare)

    @functools.cached_property
    def _setting(self) -> Setting:
        view, marks = self._view, self._view.deployment.options.mark_regions
        return Setting(
            self._catalog,
            self._hosts,
            view.name_of,
            marks,
            self._on_demand.is_on,
            self._hints,
            self._project,
            self._cyborg,
        )
