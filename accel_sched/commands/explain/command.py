"""accel-sched explain"""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.explain import own_request
from accel_sched.commands.explain.explanation import Explainer
from accel_sched.commands.explain.rows import COLUMNS, as_text
from accel_sched.commands.shared import boot_flags, flavors
from accel_sched.commands.shared.aggregates import HostSettings
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.trial import Setting
from accel_sched.commands.shared.view import View
from accel_sched.errors import BadInput
from accel_sched.request.boot_options import BootOptions

_LEFT_OUT = (
    "This leaves out the workers' demand history. Of hosts that share a rank, the scheduler takes "
    "the first, or the first of a random 32."
)
_MORE_LEFT_OUT = (
    "This leaves out Nova's other filters and weighers, and the workers' demand history."
)
_IN_SHADOW = "[accel_sched] shadow is on, so Nova places servers without regard to any of this."


class Explain(TextListing):
    """Rank the hosts and devices for a flavor as the scheduler would, and say why."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("flavor", metavar="FLAVOR", nargs="?", help="A name or an id.")
        parser.add_argument(
            "--server",
            metavar="SERVER",
            help="The name or id of a server, whose own request takes the place of a flavor.",
        )
        parser.add_argument(
            "--host",
            metavar="HOST",
            help="With --server, the host that its boot or move names, which Nova does not store.",
        )
        flavors.add_arguments(parser)
        boot_flags.add_arguments(parser)
        parser.add_argument(
            "--count",
            metavar="N",
            type=int,
            help="Servers in the request (default: 1, or all that were refused with --server).",
        )
        parser.add_argument(
            "--candidates",
            metavar="FILE",
            help="A saved reply of GET /allocation_candidates, to use in place of placement's. "
            "Without a flavor, no cloud is contacted.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        name, saved, server = parsed_args.flavor, parsed_args.candidates, parsed_args.server
        changes, hints = flavors.read_arguments(parsed_args), boot_flags.read_hints(parsed_args)
        _check(parsed_args, bool(name or changes or saved))
        deployment = self.deployment
        view = View.of(deployment) if name or not saved else None
        count = parsed_args.count
        if view and server:
            flavor, boot, count, notes = own_request.read(view, server, parsed_args.host, count)
            self.notes += notes
        else:
            flavor = flavors.find(view.flavors(), name) if view and name else flavors.Flavor()
            flavor = changes.applied_to(flavor)
            boot = (
                boot_flags.read(parsed_args, view)
                if view and not saved
                else BootOptions(hints=hints)
            )
        setting = self._setting(view, flavor, boot, is_saved=bool(saved))
        setup = deployment.on_demand
        explainer = Explainer(flavor, count or 1, setting, deployment.aliases, setup)
        if view and not saved:
            found = explainer.live(view)
        else:
            found = explainer.saved(saved, has_cloud=bool(view))
        self.notes += [*found.notes, *(view.notes if view else ())]
        if any(row.rank for row in found.choices):
            has_novas = view and view.sees_tracker and not saved
            self.notes += [*setting.hosts.notes, _LEFT_OUT if has_novas else _MORE_LEFT_OUT]
        if deployment.options.shadow:
            self.notes.append(_IN_SHADOW)
        self.failed = not found.fits
        return COLUMNS, found.choices

    def _setting(
        self, view: View | None, flavor: flavors.Flavor, boot: BootOptions, is_saved: bool
    ) -> Setting:
        deployment, options = self.deployment, self.deployment.options
        assumed = keys_to_assume([flavor], deployment)
        if view:
            return Setting.of(view, view.catalog(assumed), boot, is_live=not is_saved)
        catalog, hosts = deployment.catalog(True, assumed), HostSettings(options, None)
        return Setting(catalog, hosts, str, options.mark_regions, deployment.on_demand.is_on, boot)

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return as_text(list(rows))


def _check(parsed_args: argparse.Namespace, has_flavor: bool) -> None:
    if parsed_args.server and (has_flavor or boot_flags.are_given(parsed_args)):
        raise BadInput("--server has a request of its own, so give no flavor and no flag of a boot")
    if not (has_flavor or parsed_args.server):
        raise BadInput("give a flavor, --server SERVER, --property KEY=VALUE or --candidates FILE")
    if parsed_args.host is not None and not (parsed_args.server and parsed_args.host):
        raise BadInput("--host takes a host's name, and is for --server")
    if parsed_args.count is not None and parsed_args.count < 1:
        raise BadInput(f"--count {parsed_args.count}: a request has at least one server")
    narrows = parsed_args.availability_zone, parsed_args.image, parsed_args.project
    if parsed_args.candidates and any((*narrows, parsed_args.boot_from_volume)):
        raise BadInput("a saved reply has settled the zone, the image, the project and the disk")
