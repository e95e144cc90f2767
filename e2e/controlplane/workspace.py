"""Where a control plane lives: its folders, ports, configuration and environment."""

import os
import secrets
import socket
import string
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent
LOOPBACK = "127.0.0.1"
APIS = ("keystone", "glance", "placement", "nova", "cyborg", "neutron")
LISTENERS = ("mariadb", "epmd", "erlang", "rabbitmq", *APIS)


class Workspace:
    def __init__(self, state: Path, logs: Path):
        self.state = state
        self.logs = logs
        self.etc = state / "etc"
        self.clouds = self.etc / "clouds.yaml"
        self.cards = state / "cards"
        self.program_calls = logs / "program-calls.jsonl"
        self.builds = state / "builds"
        self.guest_events = logs / "guest-events.jsonl"
        self.password = secrets.token_hex(16)
        self._reservations = {name: _reserve_port() for name in LISTENERS}

        self.etc.mkdir()
        self.cards.mkdir()
        self.builds.mkdir()
        self.clouds.write_text("clouds:\n")
        self.program_calls.touch()
        self.guest_events.touch()

    def close(self):
        for reservation in self._reservations.values():
            reservation.close()

    def port(self, listener):
        return self._reservations[listener].getsockname()[1]

    def address(self, listener):
        return f"{LOOPBACK}:{self.port(listener)}"

    def url(self, api):
        return f"http://{self.address(api)}"

    def render(self, template, *, to=None, **values):
        """Fill in one of the templates in etc/, and return the new file's path."""
        values |= {name: self.address(name) for name in LISTENERS}
        values |= {"state": self.state, "prefix": sys.prefix, "password": self.password}
        # Many sections of many files name the same service user.
        values["credentials"] = _fill("credentials.inc", values).strip()
        path = self.etc / (to or template)
        path.write_text(_fill(template, values))
        return path

    def add_cloud(self, name, user, project):
        """Add an entry to clouds.yaml."""
        entry = self.render("cloud.inc", cloud=name, user=user, project=project).read_text()
        with self.clouds.open("a") as clouds:
            clouds.write(entry)

    @property
    def environment(self):
        """Built from nothing, so that no OS_* or proxy variable leads to another cloud."""
        programs = [str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"]
        return {
            "PATH": os.pathsep.join(programs),
            "HOME": str(self.state),
            "TMPDIR": str(self.state),
            "LANG": "C.UTF-8",
            "PYTHONPATH": os.pathsep.join(map(str, [PACKAGE.parent, PACKAGE / "startup"])),
            "PYTHONUNBUFFERED": "1",
            "OS_CLIENT_CONFIG_FILE": str(self.clouds),
            # For the shims.
            "CARDS": str(self.cards),
            "PROGRAM_CALLS": str(self.program_calls),
            "BUILDS": str(self.builds),
            "GUEST_EVENTS": str(self.guest_events),
        }


def _fill(template, values):
    return string.Template((PACKAGE / "etc" / template).read_text()).substitute(values)


def _reserve_port():
    # While this socket is bound the kernel offers its port to nobody else. Since it
    # never listens, a server that also sets SO_REUSEADDR can still bind the port.
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((LOOPBACK, 0))
    return reservation
