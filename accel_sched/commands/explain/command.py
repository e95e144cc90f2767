"""accel-sched explain"""

import argparse
from collections.abc import Iterable
from typing import Any

from accel_sched.commands.check.racks import keys_to_assume
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.errors import BadInput


class Explain(TextListing):
    """Rank the hosts and devices for a flavor as the scheduler would, and say why."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument("flavor", metavar="FLAVOR", nargs="?", help="A name or an id.")
        parser.add_argument(
            "--property",
            metavar="KEY=VALUE",
            action="append",
            default=[],
            help="A key to add to the flavor, or to use without one. May repeat.",
        )
        parser.add_argument(
            "--hint",
            metavar="function_name=NAME",
            action="append",
            default=[],
            help="The scheduler hint that names the function where the flavor names none. "
            "It stands for a guest image's accel:function_name too.",
        )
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
        from accel_sched.clients.cyborg import Cyborg
        from accel_sched.commands.explain import explanation, rows
        from accel_sched.commands.explain.hosts import HostSettings
        from accel_sched.commands.shared import flavors, on_demand

        name, saved = parsed_args.flavor, parsed_args.candidates
        specs = flavors.parse_properties(parsed_args.property)
        if not (name or specs or saved):
            raise BadInput("give a flavor, --property KEY=VALUE or --candidates FILE")
        if parsed_args.count < 1:
            raise BadInput(f"--count {parsed_args.count}: a request has at least one server")
        function_names = [_function_name(hint) for hint in parsed_args.hint]
        options = self.deployment.options
        cloud = self.deployment.cloud if name or not saved else None
        flavor = flavors.Flavor()
        if cloud and name:
            flavor = flavors.find(flavors.list_all(cloud.nova), name)
        flavor = flavor.with_specs(specs)
        assumed_keys = keys_to_assume([flavor], self.deployment)
        hosts = HostSettings(options, cloud.nova if cloud else None)
        explainer = explanation.Explainer(
            flavor,
            parsed_args.count,
            self.deployment.catalog(not cloud, assumed_keys),
            hosts,
            options.mark_regions,
            self.deployment.aliases,
            on_demand.read(self.deployment.config_files, self.deployment.nova_option),
            function_names,
        )
        if cloud and not saved:
            limit = self.deployment.nova_option("scheduler", "max_placement_results")
            found = explainer.live(cloud.placement, Cyborg(cloud.cyborg), limit)
        else:
            found = explainer.saved(saved, cloud.placement if cloud else None)
        self.notes += found.notes
        if found.choices:
            self.notes += [*hosts.notes, *explanation.LEFT_OUT]
        if options.shadow:
            self.notes.append(explanation.IN_SHADOW)
        self.failed = not found.fits
        return rows.COLUMNS, found.choices

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        from accel_sched.commands.explain.rows import as_text

        return as_text(list(rows))


def _function_name(hint: str) -> str:
    from accel_sched.request.boot import HINT

    key, _, name = hint.partition("=")
    if key != HINT or not name.strip():
        raise BadInput(f"--hint {hint!r} is not {HINT}=NAME, the only hint that the plugin reads")
    return name
