"""A plan in an operator's words: the commands to type, what each costs, and where to wait."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from accel_sched.commands.plan.states import Move, Server
from accel_sched.model import moves
from accel_sched.model.groups import DEVICE_PROFILE_KEY

if TYPE_CHECKING:
    from accel_sched.commands.plan.world import CloudWorld

COLUMNS = ("Step", "Server", "From", "To", "Method", "Command", "Reason")

# These microversions are the first at which the scheduler checks a host that is named.
_COMMANDS = {
    moves.LIVE_MIGRATE: (
        "openstack --os-compute-api-version 2.30 server migrate --live-migration --host {to}"
        "{wait} {server}"
    ),
    moves.MIGRATE: (
        "openstack --os-compute-api-version 2.56 server migrate --host {to} --wait {server} && "
        "openstack server resize confirm {server}"
    ),
    # The client fails if nova-compute has begun the offload by itself, so the status is polled.
    moves.SHELVE: (
        "openstack server shelve --offload --wait {server}; timeout 600 sh -c 'until openstack "
        "server show -f value -c status {server} | grep -q OFFLOADED; do sleep 5; done' && "
        "openstack --os-compute-api-version 2.91 server unshelve --host {to} --wait {server}"
    ),
}
_COSTS = {
    moves.LIVE_MIGRATE: "The server keeps running, and pauses for a moment.",
    moves.MIGRATE: (
        "The server is off while its disks are copied, and then boots again. It loses what was in "
        "its RAM and in its devices."
    ),
    moves.SHELVE: (
        "The server is off while its root disk goes to Glance and back, and then boots, even if it "
        "was stopped. It loses what was in its RAM, in its devices and on its ephemeral disks."
    ),
}
_PERIODIC = "next periodic update (update_resources_interval, 60 seconds by default)"


class Step(NamedTuple):
    number: int | None
    server: str
    source: str
    to: str
    method: str
    command: str
    reason: str


class Steps:
    """Turns the search's moves into the command's rows and notes."""

    def __init__(self, world: CloudWorld, made: Sequence[Move], goal: str) -> None:
        """``goal`` says why a server leaves its host, unless that is to make way for another."""
        self._roster, self._hosts, self._goal = world.roster, world.hosts, goal
        self._moves = [move for move in made if move.server.host]
        self._new_hosts = dict.fromkeys(move.to for move in made if not move.server.host)

    def rows(self) -> Iterator[Step]:
        for number, move in enumerate(self._moves, 1):
            server, method = move.server, self._roster.method(*move) or ""
            source, to = (self._roster.name_of(host or "") for host in (server.host, move.to))
            # The client would wait for ever for a paused server to become active.
            wait = "" if self._roster.residents[server.id].is_paused else " --wait"
            command = _COMMANDS[method].format(to=shlex.quote(to), server=server.id, wait=wait)
            reason = " ".join(self._reasons(number, move, method))
            yield Step(number, server.id, source, to, method, command, reason)

    def staying(self, server: Server, reason: str) -> Step:
        return Step(None, server.id, self._roster.name_of(server.host or ""), "", "", "", reason)

    def notes(self) -> Iterator[str]:
        used = {self._roster.method(*move) for move in self._moves}
        yield from (f"{method}: {_COSTS[method]}" for method in moves.METHODS if method in used)
        waits = (host for host in self._new_hosts if self._must_wait(host, self._moves))
        if names := ", ".join(map(self._roster.name_of, waits)):
            yield f"An old host frees its devices late. Boot only after the {_PERIODIC} of {names}."

    def _reasons(self, number: int, move: Move, method: str) -> Iterator[str]:
        later = enumerate(self._moves[number:], number + 1)
        way_for = next((step for step, other in later if other.to == move.server.host), None)
        yield f"It makes way for step {way_for}." if way_for else self._goal
        resident = self._roster.residents[move.server.id]
        if resident.flavor["extra_specs"].get(DEVICE_PROFILE_KEY):
            yield "Nova cannot migrate a server that has a Cyborg device."
        if resident.has_owners_secret and method == moves.MIGRATE:
            yield "The key manager must let you read its TPM's secret, or it will not start again."
        if self._must_wait(move.to, self._moves[: number - 1]):
            yield f"First wait for the {_PERIODIC} of {self._roster.name_of(move.to)}."
        if resident.is_paused and method == moves.LIVE_MIGRATE:
            yield "Then wait until it is PAUSED again."

    def _must_wait(self, host: str, earlier: Sequence[Move]) -> bool:
        """Say whether an earlier move has left the host with something that it frees late."""
        return any(
            self._roster.method(*move) != moves.LIVE_MIGRATE or self._hosts.has_devices(move.server)
            for move in earlier
            if move.server.host == host
        )
