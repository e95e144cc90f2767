"""What the fake hypervisors did and are to do. Like the cards, they share files with the tests."""

from __future__ import annotations

import json
import math
import time
from pathlib import Path
from typing import NamedTuple

from controlplane.cards import CARDS, Card


class Stay(NamedTuple):
    """A guest's time on one card, from its spawn until it was destroyed or its host died."""

    server: str
    card: Card | None  # None if the guest was given no device
    image: str | None  # what the card really held at the spawn
    function: str | None
    start: float
    end: float = math.inf


class Builds:
    def __init__(self, folder: Path, events: Path):
        self._folder = folder
        self._events = events

    def fail(self, name, host=None, *, hold=False):
        """Fail the named server's next spawn, on this host or on any, so that Nova reschedules.

        With ``hold`` the spawn lasts until ``release``. Its alternates are chosen by then.
        """
        if hold:
            self._file(name, "hold").touch()
        self._file(name, "fail").write_text(host or "")

    def failed_on(self, name):
        """The host on which its spawn has failed or is being held, or None."""
        failed = self._file(name, "failed")
        return (failed.exists() and failed.read_text()) or None

    def release(self, name="*"):
        for hold in self._folder.glob(f"{name}.hold"):
            hold.unlink()

    def stays(self):
        """Every Stay, in the order in which they began."""
        cards = {card.name: card for card in CARDS}
        stays, running = [], {}
        for event in map(json.loads, self._events.read_text().splitlines()):
            host, server, now = event["host"], event.get("server"), event["time"]
            if event["event"] == "spawn":
                for card, image, function in event["devices"] or [(None, None, None)]:
                    running[len(stays)] = host
                    stays.append(Stay(server, cards.get(card), image, function, now))
                continue
            for index in [index for index, where in running.items() if where == host]:
                if event["event"] == "death" or stays[index].server == server:
                    stays[index] = stays[index]._replace(end=now)
                    del running[index]
        return stays

    def host_died(self, host):
        self._record(event="death", host=host)

    def fail_if_asked(self, host, name):
        """The hypervisor's side, as are the methods below."""
        order = self._file(name, "fail")
        if not order.exists() or order.read_text() not in ("", host):
            return
        order.unlink()
        self._file(name, "failed").write_text(host)
        while self._file(name, "hold").exists():
            time.sleep(0.05)
        raise OSError(f"{host} cannot spawn {name}")

    def spawned(self, host, server, devices):
        """Each device is a card's name, with the image and the function that it holds."""
        self._record(event="spawn", host=host, server=server, devices=devices)

    def destroyed(self, host, server):
        self._record(event="destroy", host=host, server=server)

    def _file(self, name, what):
        return self._folder / f"{name}.{what}"

    def _record(self, **event):
        with self._events.open("a") as events:
            events.write(json.dumps({"time": time.time(), **event}) + "\n")
