"""accel-sched status"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable
from typing import Any

from accel_sched.commands.shared import projects
from accel_sched.commands.shared.base import Rows, TextListing, aligned
from accel_sched.commands.shared.census import Census, Devices
from accel_sched.commands.shared.view import TRACKER_UNSEEN, View
from accel_sched.commands.status import overview
from accel_sched.commands.status.cards import Cards
from accel_sched.errors import ServiceError
from accel_sched.fpga.catalog.direct import DirectCatalog

LOG = logging.getLogger(__name__)

PROJECT_COLUMNS = ("Pool", "Project", "Used", "Limit", "Guarantee")

_LOST = (
    "Devices that have left the PCI tracker: {}. A card may have failed or been taken out, or "
    "[pci] device_spec has changed. They show until nova-manage db archive_deleted_rows."
)
_NO_TOTALS = (
    "For some hosts Nova's PCI tracker lists only the free devices. So there are no totals, and "
    "such a host counts as whole only while it runs no server."
)


class Status(TextListing):
    """Show hosts, cards and regions, each function's copies, and what is free of each class."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        only = parser.add_mutually_exclusive_group()
        only.add_argument(
            "--functions", action="store_true", help="Show only the copies of each function."
        )
        only.add_argument(
            "--devices",
            action="store_true",
            help="Show only the free and the stranded devices of each resource class.",
        )
        only.add_argument(
            "--projects",
            action="store_true",
            help="Show only each project's accelerators, with its limit and guarantee, by pool.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        view = View.of(self.deployment)
        if parsed_args.projects:
            return self._projects(view)
        providers, catalog = view.providers, view.catalog()
        library = self.deployment.library_or_file(catalog)
        census = view.census(library)
        cards = Cards(view.pci_devices, providers, census, self.deployment.aliases)
        tree = overview.Overview(providers, census, library.names, cards)
        functions = overview.function_rows(census, library.names)
        self._lines = list(tree.lines())
        if not self._lines:
            seen = " and the PCI tracker have" if view.sees_tracker else " has"
            self.notes.append(f"Placement{seen} no accelerators.")
        aliases = self.deployment.aliases
        if not (view.sees_tracker or aliases.in_placement) and (aliases.lines or not self._lines):
            self.notes.append(TRACKER_UNSEEN)
        tracked = (stock for host in census.fleet.hosts for stock in census.tracked(host).values())
        self.notes += [_NO_TOTALS] * any(stock.total is None for stock in tracked)
        self.notes += [_LOST.format(cards.lost)] * bool(cards.lost)
        self.notes += view.notes
        if parsed_args.functions:
            self._lines = list(overview.function_lines(functions))
            return overview.FUNCTION_COLUMNS, functions
        if parsed_args.devices:
            devices = self._devices(view, catalog, census)
            self._lines = list(overview.device_lines(devices))
            return overview.DEVICE_COLUMNS, devices
        if functions:
            self._lines += ["", *overview.function_lines(functions)]
        # Where there are only regions, the table of copies already says what is free.
        has_others = census.accelerator_classes - catalog.vocabulary.classes.fpgas
        if has_others and parsed_args.formatter == "text":
            self._lines += ["", *overview.device_lines(self._devices(view, catalog, census))]
        return overview.COLUMNS, tree.rows()

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines

    def _projects(self, view: View) -> Rows:
        shares, totals = projects.of_cloud(view)
        shown = ((share.pool or "(no pool)", *share[1:]) for share in shares)
        cells = (["-" if cell is None else cell for cell in row] for row in shown)
        self._lines = list(aligned([PROJECT_COLUMNS, *cells], "l")) if shares else []
        self.notes += [] if shares else ["No project holds an accelerator."]
        for own in totals:
            said = f"Pool {own.pool}: {own.free} of {own.installed} free"
            said += f"; whole hosts: {own.whole_hosts}"
            said += f"; owed under guarantees: {own.owed}" * bool(own.owed)
            said += f", of which {own.shortfall} cannot be met now" * bool(own.shortfall)
            self.notes.append(f"{said}.")
        self.notes += view.notes
        return PROJECT_COLUMNS, shares

    def _devices(self, view: View, catalog: DirectCatalog, census: Census) -> list[Devices]:
        try:
            found = view.shapes(view.flavors(), catalog)
        except ServiceError as error:
            LOG.warning("not counting stranded devices: %s", error)
            return census.devices()
        if found.unread:
            self.notes.append(
                f"Stranded leaves out flavors whose PCI alias is unknown: {len(found.unread)}, "
                f"such as {found.unread[0]}. Give the --config-file with nova-api's [pci] alias."
            )
        return census.devices(found.known)
