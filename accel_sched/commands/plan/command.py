"""accel-sched plan"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from accel_sched.commands.plan import search
from accel_sched.commands.plan.states import Server, State
from accel_sched.commands.plan.steps import COLUMNS, Step, Steps
from accel_sched.commands.shared import boot_flags, flavors
from accel_sched.commands.shared.base import Rows, TextListing
from accel_sched.commands.shared.view import HOW_TO_SEE_ALL, SchedulerView
from accel_sched.errors import BadInput
from accel_sched.model import causes
from accel_sched.text import nearest, printable

if TYPE_CHECKING:
    from accel_sched.commands.plan.world import CloudWorld

LOG = logging.getLogger(__name__)

MAX_COUNT = 100
_PASSING = "It is on its way there, or its move from there has yet to be confirmed."
_UNPROVEN = "The search reached its limit, so a longer plan may exist."


class Plan(TextListing):
    """Print the fewest moves that empty hosts or make room for a flavor. Nothing is changed."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        goal = parser.add_mutually_exclusive_group(required=True)
        goal.add_argument("--empty", metavar="HOST", nargs="+", help="The hosts to empty.")
        goal.add_argument("--room-for", metavar="FLAVOR", help="A flavor's name or id.")
        parser.add_argument(
            "--count", metavar="N", type=int, help="Servers of the flavor to fit (default: 1)."
        )
        boot_flags.add_arguments(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        count = 1 if parsed_args.count is None else parsed_args.count
        if parsed_args.empty and (
            parsed_args.count is not None or boot_flags.are_given(parsed_args)
        ):
            raise BadInput(
                "each server moves by its own request, so --empty takes no flag of a boot"
            )
        if not 1 <= count <= MAX_COUNT:
            raise BadInput(f"--count {count}: it must be from 1 to {MAX_COUNT}")
        if not self.deployment.reads_databases:
            raise BadInput(f"only Nova's database has the servers' requests: {HOW_TO_SEE_ALL}")
        LOG.info("Reading the hosts and their servers...")
        view = SchedulerView(self.deployment)
        if parsed_args.empty:
            rows = self._empty(view, parsed_args.empty)
        else:
            rows = self._make_room(view, parsed_args, count)
        self._world.questions.close()  # This takes the progress bar off the screen.
        self.notes += view.notes
        return COLUMNS, rows

    def as_text(self, rows: Iterable[Any]) -> Iterator[str]:
        for step in rows:
            known = self._world.roster.residents.get(step.server)
            server = f"{step.server} ({known.name})" if known and known.name else step.server
            if step.to:
                yield f"{step.number}. {step.method} {server} from {step.source} to {step.to}"
                yield from (f"   {step.reason}", f"   $ {step.command}", "")
            else:
                yield from (f"-- {server} stays on {step.source}", f"   {step.reason}", "")

    def _read(self, view: SchedulerView, closed: Sequence[str] = ()) -> CloudWorld:
        from accel_sched.commands.plan.world import CloudWorld

        self._world = CloudWorld(view, closed)
        LOG.info("Looking for moves (hosts: %d)...", len(self._world.free))
        return self._world

    def _empty(self, view: SchedulerView, names: Sequence[str]) -> list[Step]:
        hosts = list(dict.fromkeys(host for name in names for host in _nodes_named(view, name)))
        world = self._read(view, hosts)
        outcome = search.plan(world, [own for host in hosts for own in world.movable(host)])
        steps = Steps(world, outcome.state.moves, "Its host is to be emptied.")
        moved = {move.server for move in outcome.state.moves}
        staying = [own for host in hosts for own in world.servers(host) if own not in moved]
        rows = list(steps.rows())
        rows += [steps.staying(own, world.why_not(own, outcome.state)) for own in staying]
        passing = (own for host in hosts for own in world.roster.passing(host))
        rows += [steps.staying(own, _PASSING) for own in passing]
        self.failed = not all(row.to for row in rows)
        self.notes += [*steps.notes(), *[_UNPROVEN] * outcome.is_unproven]
        if not rows:
            self.notes.append("There is no server to move.")
        elif enabled := [h for h in hosts if not view.cloud.nodes[h].is_disabled]:
            self.notes.append(
                f"To keep new servers off {world.roster.name_of(enabled[0])}"
                f"{' and the others' * (len(enabled) > 1)}, first run openstack compute service "
                "set --disable HOST nova-compute."
            )
        return rows

    def _make_room(
        self, view: SchedulerView, parsed_args: argparse.Namespace, count: int
    ) -> list[Step]:
        flavor = flavors.find(view.flavors(), parsed_args.room_for)
        boot = boot_flags.read(parsed_args, view)
        world = self._read(view)
        outcome = search.plan(world, world.new_servers(flavor, boot, count))
        steps = Steps(world, outcome.state.moves, f"It makes room for {flavor.name}.")
        rows = list(steps.rows())
        self.notes += [*steps.notes(), *[_UNPROVEN] * outcome.is_unproven]
        if not outcome.left:
            self.notes += ["There is room already, so nothing needs to move."] * (not rows)
            return rows
        self.failed, fitting = True, count - len(outcome.left)
        cause = world.cause(outcome.left[0], outcome.state)
        more = f"more than {fitting} of the {count} servers" if fitting else flavor.name
        self.notes.append(f"No moves make room for {more} ({cause.code}): {cause.reason}.")
        if cause.code != causes.NO_SUCH_HOST:
            blocking = _in_the_way(world, outcome.left[0], outcome.state)
            rows += [steps.staying(server, reason) for server, reason in blocking]
        return rows


def _nodes_named(view: SchedulerView, name: str) -> list[str]:
    states = view.states.values()
    if found := [state.uuid for state in states if name in (state.host, state.nodename)]:
        return found
    close = "".join(
        f"; the nearest is {own!r}" for own in nearest(name, {s.host for s in states}, 1)
    )
    unseen = "" if view.has_every_host else f" ({' '.join(view.notes)})"
    raise BadInput(printable(f"Nova has no compute host named {name!r}{close}{unseen}"))


def _in_the_way(world: CloudWorld, wanted: Server, state: State) -> Iterator[tuple[Server, str]]:
    """On the host that is nearest to having room, yield the servers that would have to go."""
    for server in search.nearest_clearing(world, wanted, state):
        spots = [state.spot(host) for host in world.free if host != server.host]
        if spot := next(world.accepting(server, spots, state), None):
            state = state.after(server, spot.host)
        else:
            yield server, world.why_not(server, state)
