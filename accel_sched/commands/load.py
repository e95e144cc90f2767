"""accel-sched load"""

from __future__ import annotations

import argparse
import itertools
import logging

from accel_sched import hostlist
from accel_sched.clients.concurrency import progress
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.errors import BadInput, Error
from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.keeper import manual, snapshot
from accel_sched.fpga.keeper.manual import ManualLoad
from accel_sched.text import printable

LOG = logging.getLogger(__name__)


class Load(Listing):
    """Program idle regions through Cyborg, one after another, with servers kept off meanwhile."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "regions",
            metavar="REGION",
            nargs="+",
            help="A region, by its name or uuid in placement, or a hostlist of names.",
        )
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument(
            "--function", metavar="NAME", help="Give each region the image of it that fits."
        )
        what.add_argument("--image", metavar="ID", default="", help="Give each this very image.")
        parser.add_argument(
            "--dry-run", action="store_true", help="Say what would be loaded, and change nothing."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        names = [name for text in parsed_args.regions for name in hostlist.expand(text)]
        if not names:
            raise BadInput("REGION is empty; name a region, as accel-sched status shows it")
        site, library = self.deployment.site(), self.deployment.catalog().library
        job = manual.ManualLoad(site, library, parsed_args.function, parsed_args.image, LOG)
        rows = []
        seen = snapshot.take(site, library)
        for uuid in manual.select(seen, names):
            name, result = seen.name(uuid), "refused"
            bitstream, detail = None, ""
            try:
                first, bitstream = job.choose(uuid)
                if first != bitstream:
                    detail = f"by way of image {first.image}, or Cyborg would skip it"
                result = "would load" if parsed_args.dry_run else "failed"
                if not parsed_args.dry_run:
                    for step in dict.fromkeys([first, bitstream]):
                        self._load(job, uuid, name, step)
                    result = "loaded"
            except Error as error:
                self.failed, detail = True, str(error)
            label = (bitstream.name or bitstream.function.id) if bitstream else ""
            rows.append((name, label, bitstream.image if bitstream else "", result, detail))
        return ("Region", "Function", "Image", "Result", "Detail"), rows

    def _load(self, job: ManualLoad, uuid: str, name: str, bitstream: Bitstream) -> None:
        looks = iter(progress(itertools.count(), None, "look"))
        try:
            job.load(uuid, bitstream, looks.__next__)
        except KeyboardInterrupt:
            message = "%s may stay held until a keeper or audit --fix ends the load"
            LOG.warning(message, printable(name))
            raise
