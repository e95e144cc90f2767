"""accel-sched capacity"""

from __future__ import annotations

import argparse
import shlex

from accel_sched.clients.concurrency import progress
from accel_sched.commands.capacity.counting import Counter
from accel_sched.commands.shared import boot_flags, flavors
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, View
from accel_sched.model.causes import DEVICES_SCATTERED

COLUMNS = ("Flavor", "Fits", "Limited By", "Code")

_UNNAMED = Flavor(name="(unnamed)", vcpus=1)
_LEFT_OUT = (
    "This goes by placement and by which hosts are up, and cannot see a filter of the site's own. "
    f"To run Nova's filters, {HOW_TO_SEE_ALL}."
)
_IN_SHADOW = "[accel_sched] shadow is on, so Nova also takes devices that this count refuses."


class Capacity(Listing):
    """Say how many more servers of each flavor would boot, and what stops the next."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "flavors",
            metavar="FLAVOR",
            nargs="*",
            help="A name or an id (default: every flavor that has accelerators).",
        )
        flavors.add_arguments(parser)
        boot_flags.add_arguments(parser)
        # A sentence in a column would otherwise run off the screen.
        parser.set_defaults(fit_width=True)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        changes = flavors.read_arguments(parsed_args)
        boot_flags.read_hints(parsed_args)  # A slip shows before the cloud is read.
        view = View.of(self.deployment)
        names = dict.fromkeys(parsed_args.flavors)
        if names:
            listed = view.flavors()
            chosen = [changes.applied_to(flavors.find(listed, name)) for name in names]
        else:
            chosen = [changes.applied_to(_UNNAMED)] if changes else view.flavors()
        counter = Counter(view, chosen, boot_flags.read(parsed_args, view))
        if not (names or changes):
            chosen = list(filter(counter.has_accelerators, chosen))
        rows = [
            (flavor.name, *counter.count(flavor))
            for flavor in progress(chosen, len(chosen), "flavor")
        ]
        if not rows:
            self.notes.append("No flavor has accelerators. Name a flavor to count it all the same.")
        elif not names and changes and None in (changes.vcpus, changes.ram):
            size = chosen[0]
            self.notes.append(
                f"Each server has {size.vcpus} vCPU and {size.ram_mebibytes} MiB of RAM. "
                "Give both --vcpus and --ram for its real size."
            )
        scattered = [(fits, name) for name, fits, _, code in rows if code == DEVICES_SCATTERED]
        if scattered and not changes:
            fits, name = min(scattered)
            more = f" --count {fits + 1}" if fits else ""
            more += ", with the same flags." * boot_flags.are_given(parsed_args)
            self.notes.append(
                f"Moves may help: accel-sched plan --room-for {shlex.quote(name)}{more}"
            )
        if len(rows) > 1:
            self.notes.append("Each flavor is counted as if no other were booted.")
        self.notes += [*view.notes, *counter.notes]
        self.notes += [_LEFT_OUT] * (not view.sees_tracker)
        self.notes += [_IN_SHADOW] * self.deployment.options.shadow
        return COLUMNS, rows
