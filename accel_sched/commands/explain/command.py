"""accel-sched explain"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

from accel_sched.clients.cyborg import Cyborg
from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.explain.explanation import Explainer
from accel_sched.commands.explain.rows import COLUMNS, as_text
from accel_sched.commands.shared import flavors
from accel_sched.commands.shared.aggregates import HostSettings
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.trial import CyborgLists, Setting
from accel_sched.commands.shared.view import View
from accel_sched.errors import BadInput

_LEFT_OUT = "This leaves out Nova's {}weighers, and the workers' demand history."
_TIES = "In the scheduler, Nova's weighers settle ties. Up to 32 equal hosts fill in one order."
_IN_SHADOW = "[accel_sched] shadow is on, so Nova places servers without regard to any of this."


class Explain(TextListing):
    """Rank the hosts and devices for a flavor as the scheduler would, and say why."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("flavor", metavar="FLAVOR", nargs="?", help="A name or an id.")
        flavors.add_arguments(parser)
        parser.add_argument(
            "--count", metavar="N", type=int, default=1, help="Servers in the request (default: 1)."
        )
        parser.add_argument(
            "--candidates",
            metavar="FILE",
            help="A saved reply of GET /allocation_candidates, to use in place of placement's. "
            "Without a flavor, no cloud is contacted.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        name, saved = parsed_args.flavor, parsed_args.candidates
        changes = flavors.read_arguments(parsed_args)
        if not (name or changes or saved):
            raise BadInput("give a flavor, --property KEY=VALUE or --candidates FILE")
        if parsed_args.count < 1:
            raise BadInput(f"--count {parsed_args.count}: a request has at least one server")
        hints = flavors.read_hints(parsed_args)
        deployment, options = self.deployment, self.deployment.options
        view = View.of(deployment) if name or not saved else None
        flavor = flavors.find(view.flavors(), name) if view and name else flavors.Flavor()
        flavor = changes.applied_to(flavor)
        setup = deployment.on_demand
        assumed = keys_to_assume([flavor], deployment)
        setting = Setting(
            view.catalog(assumed)
            if view
            else deployment.catalog(offline=True, assumed_keys=assumed),
            HostSettings(options, view.aggregates if view else None),
            view.name_of if view else str,
            options.mark_regions,
            setup.is_on,
            hints,
            parsed_args.project,
            CyborgLists(view.apis.placement, Cyborg(view.apis.cyborg))
            if view and not saved
            else None,
        )
        explainer = Explainer(flavor, parsed_args.count, setting, deployment.aliases, setup)
        is_filtered = bool(view and view.sees_tracker and not saved)
        if view and not saved:
            found = explainer.live(view)
        else:
            found = explainer.saved(saved, has_cloud=bool(view))
        self.notes += [*found.notes, *(view.notes if view else ())]
        if found.choices:
            left_out = _LEFT_OUT.format("own " if is_filtered else "other filters and ")
            self.notes += [*setting.hosts.notes, left_out, _TIES]
        if options.shadow:
            self.notes.append(_IN_SHADOW)
        self.failed = not found.fits
        return COLUMNS, found.choices

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return as_text(list(rows))
