"""accel-sched inventory drain, and undrain"""

import argparse

from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.errors import BadInput


class _SetDrained(Listing):
    drained: bool

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "names",
            metavar="NAME",
            nargs="+",
            help="A host, a device or a region, by its name in placement, or a hostlist of them. "
            "It includes whatever inventory apply or Cyborg made under it.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.clients.rest import fan_out
        from accel_sched.fleet import hostlist
        from accel_sched.inventory import drain

        names = [name for text in parsed_args.names for name in hostlist.expand(text)]
        if not names:
            raise BadInput("NAME is empty; name a host, a device or a region")
        placement = self.deployment.cloud.placement
        chosen = drain.select(placement, names, self.drained)
        found = fan_out(lambda p: drain.set_drained(placement, p, self.drained), chosen, "provider")
        return ("Provider", "Resource Class", "Total", "Reserved", "Used"), [
            (p.name, name, inventory.total, inventory.reserved, p.used.get(name, 0))
            for p in filter(None, found)
            for name, inventory in sorted(drain.inventories_of(p).items())
        ]


class Drain(_SetDrained):
    """Keep new servers off accelerators, by reserving all of them. Running servers stay."""

    drained = True


class Undrain(_SetDrained):
    """Offer drained accelerators to the scheduler again."""

    drained = False
