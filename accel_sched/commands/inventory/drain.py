"""accel-sched inventory drain, and undrain"""

import argparse
import functools

from accel_sched import hostlist
from accel_sched.clients.concurrency import fan_out
from accel_sched.commands.shared.base import Listing, Rows
from accel_sched.drains import drain
from accel_sched.errors import BadInput
from accel_sched.model import ownership

_IN_USE = (
    "Servers keep the drained devices that they have. Placement before 14.0 (2025.2) may refuse "
    "to migrate or resize such a server; there, shelve and unshelve it."
)
_STAYS = {
    drain.Stays.BY_ITSELF: "Drained or reserved apart from this drain, and left so: {}. To offer "
    "one again, undrain it by name.",
    drain.Stays.DISABLED: "Disabled in Cyborg, and left so: {}. To offer one again, enable it "
    "there, or undrain it by name.",
    drain.Stays.MAYBE_UNCLEAN: "For one-time use, and left reserved: {}. Once one is clean, "
    "undrain it by name.",
    drain.Stays.UNKNOWN: "Nothing says why these are reserved, so they are left so: {}. Name those "
    "that are to be offered again: accel-sched inventory undrain NAME...",
}
_NEEDS_PCI_IN_PLACEMENT = (
    "A drained PCI device is avoided only if [filter_scheduler] pci_in_placement is on. "
    "Give the scheduler's --config-file to have that checked."
)
_IGNORES_PLACEMENT = (
    "nothing was drained: [filter_scheduler] pci_in_placement is off, so Nova would go on giving "
    "out a PCI device that is reserved in placement. Turn that option on, or do without it. "
    + drain.WITHOUT_PLACEMENT
)


class _SetDrained(Listing):
    drained: bool

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "names",
            metavar="NAME",
            nargs="+",
            help="A host, a device or a region, by its name in placement, or a hostlist of them. "
            "It includes whatever inventory apply or Cyborg made under it, and a host includes "
            "its PCI accelerators. A PCI device is named like gpu01_0000:81:00.0.",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        names = [name for text in parsed_args.names for name in hostlist.expand(text)]
        if not names:
            raise BadInput("NAME is empty; name a host, a device or a region")
        placement, classes = self.deployment.cloud.placement, self.deployment.vocabulary.classes
        targets = drain.select(placement, names, self.drained, classes)
        if self.drained and any(ownership.is_novas_pci(target.provider) for target in targets):
            self._check_scheduler_asks_placement()
        change = functools.partial(drain.drain if self.drained else drain.undrain, placement)
        outcomes = list(filter(None, fan_out(change, targets, "provider")))
        rows = [
            (p.name, name, inventory.total, inventory.reserved, p.used.get(name, 0))
            for p, _ in outcomes
            for name, inventory in sorted(drain.inventories_of(p).items())
        ]
        if self.drained and any(used for *_, used in rows):
            self.notes.append(_IN_USE)
        for reason, note in _STAYS.items():
            if left := [provider.name for provider, stays in outcomes if stays is reason]:
                self.notes.append(note.format(" ".join(left)))
        self.failed = any(stays is drain.Stays.UNKNOWN for _, stays in outcomes)
        return ("Provider", "Resource Class", "Total", "Reserved", "Used"), rows

    def _check_scheduler_asks_placement(self) -> None:
        if not self.deployment.config_files:
            self.notes.append(_NEEDS_PCI_IN_PLACEMENT)
        elif not self.deployment.nova_option("filter_scheduler", "pci_in_placement"):
            raise BadInput(_IGNORES_PLACEMENT)


class Drain(_SetDrained):
    """Keep new servers off accelerators, by reserving all of them. Running servers stay."""

    drained = True


class Undrain(_SetDrained):
    """Offer drained accelerators to the scheduler again.

    A device that was drained by itself, or that Cyborg has disabled, has to be named.
    """

    drained = False
