"""accel-sched unmark"""

from __future__ import annotations

import argparse
import collections
import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from accel_sched import hostlist
from accel_sched.clients.concurrency import fan_out
from accel_sched.clients.cyborg import Cyborg
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.errors import BadInput, HttpError, NoSuchService, ServiceError
from accel_sched.fpga.marks import marks_in
from accel_sched.fpga.own_profiles import OWN_PREFIXES, OwnProfiles
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.hostlist import natural_order
from accel_sched.model.providers import Provider
from accel_sched.text import nearest, printable

# Each boot on a region changes its generation.
ATTEMPTS = 10


class Unmark(TextListing):
    """Remove the marks that say which image each region was given, and delete their traits.

    Without a NAME it also deletes the keeper's pins, and the conductor's unused device profiles.
    Set [accel_sched] mark_regions = false first: while it is on, they protect running servers.
    """

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "names",
            metavar="NAME",
            nargs="*",
            help="A region, a card or a host, by its name in placement, or a hostlist of them "
            "(default: every region).",
        )
        parser.add_argument(
            "--dry-run", action="store_true", help="Show what would go, and write nothing."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        names = [name for text in parsed_args.names for name in hostlist.expand(text)]
        if parsed_args.names and not names:
            raise BadInput("NAME is empty; leave it out to unmark every region")
        placement = self.deployment.cloud.placement
        marked = select(with_marks(placement), names)
        if parsed_args.dry_run:
            self.notes.append(f"Regions to unmark: {len(marked)}. Nothing was written.")
        else:
            fan_out(lambda provider: remove(placement, provider), marked, "region")
            delete_traits(placement, expect_none_left=not names)
            self.notes.append(f"Regions unmarked: {len(marked)}.")
        if not names:
            cyborg = Cyborg(self.deployment.cloud.cyborg)
            self.notes += delete_pins(placement, parsed_args.dry_run)
            self.notes += delete_profiles(cyborg, parsed_args.dry_run)
        return ("Provider", "Mark"), [
            (provider.name, trait)
            for provider in marked
            for trait in sorted(mark.trait for mark in marks_in(provider.traits))
        ]

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return ("  ".join(row) for row in rows)


def with_marks(placement: RegionPlacement) -> list[Provider]:
    """List every provider, with its marks as its only traits."""
    traits = [mark.trait for mark in marks_in(placement.traits(in_use=True))]
    marks = collections.defaultdict(set)
    for trait, holders in zip(traits, fan_out(placement.providers_with_trait, traits, "mark")):
        for provider in holders:
            marks[provider.uuid].add(trait)
    return [dataclasses.replace(p, traits=frozenset(marks[p.uuid])) for p in placement.providers()]


def select(providers: Sequence[Provider], names: Collection[str]) -> list[Provider]:
    """The marked ones that these regions, cards and hosts stand for; with no names, all."""
    uuids = {provider.name: provider.uuid for provider in providers}
    for name in names:
        if name not in uuids:
            fix = "".join(f"; did you mean {close}?" for close in nearest(name, uuids, 1))
            raise BadInput(printable(f"placement has no provider named {name}{fix}"))
    named = {uuids[name] for name in names}
    chosen = (p for p in providers if not names or named & {p.uuid, p.parent, p.root})
    marked = (provider for provider in chosen if marks_in(provider.traits))
    return sorted(marked, key=lambda provider: natural_order(provider.name))


def remove(placement: RegionPlacement, provider: Provider) -> None:
    try:
        for _ in range(ATTEMPTS):
            if placement.set_marks(provider.uuid, *placement.traits_of(provider.uuid), marks=()):
                return
    except HttpError as error:
        if error.status == 404:  # It has been deleted, and its marks with it.
            return
        raise
    raise ServiceError(printable(f"{provider.name} keeps changing; run this again"))


def delete_traits(placement: RegionPlacement, expect_none_left: bool) -> None:
    placement.delete_unused_marks(most=None)
    if expect_none_left and (left := marks_in(placement.traits())):
        raise ServiceError(
            f"placement still has traits of marks: {len(left)}. Either these credentials may not "
            "delete traits, or a scheduler or a keeper is still marking regions"
        )


def delete_pins(placement: RegionPlacement, dry_run: bool) -> Iterator[str]:
    """Yield what was done, in words."""
    if pinned := placement.pinned_images():
        if not dry_run:
            placement.pin_images(())
        yield f"Pins {_deleted(dry_run)}: {len(pinned)}."


def delete_profiles(cyborg: Cyborg, dry_run: bool) -> Iterator[str]:
    """Yield what was done, in words. Cyborg keeps a profile while a server's request uses it."""
    if not (ours := _own_profiles(cyborg)):
        return
    profiles = OwnProfiles(cyborg)
    unused = set(profiles.unused(spared_for=0))
    if not dry_run:
        profiles.delete_unused(spared_for=0)
        if left := unused.intersection(profiles.unused(spared_for=0)):
            raise ServiceError(
                f"Cyborg still has unused device profiles of the conductor's: {len(left)}. "
                "Deleting them needs the role admin"
            )
    if unused:
        yield f"The conductor's device profiles {_deleted(dry_run)}: {len(unused)}."
    if in_use := ours - unused:
        yield f"The conductor's device profiles that stay while servers use them: {len(in_use)}."


def _own_profiles(cyborg: Cyborg) -> set[str]:
    try:
        listed = cyborg.profiles()
    except NoSuchService:
        return set()
    except HttpError as error:
        # Credentials with a fixed endpoint, such as admin_token, give that one for every service.
        if error.status != 404:
            raise
        return set()
    return {profile.name for profile in listed if profile.name.startswith(OWN_PREFIXES)}


def _deleted(dry_run: bool) -> str:
    return "to delete" if dry_run else "deleted"
