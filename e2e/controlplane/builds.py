"""What the fake hypervisors did and are to do. Like the cards, they share files with the tests."""

from __future__ import annotations

import contextlib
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


class Failure(NamedTuple):
    """A build or an evacuation that a compute gave up, whatever became of its server later."""

    server: str
    host: str
    error: str


class Builds:
    def __init__(self, folder: Path, events: Path):
        self._folder = folder
        self._events = events
        self._delay = folder / "delay"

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

    @contextlib.contextmanager
    def delaying_claims(self):
        """Until the block ends, each build and evacuation waits just before its compute's claim."""
        self._delay.touch()
        try:
            yield
        finally:
            self._delay.unlink()

    def is_delayed(self, server):
        return self._file(server, "delayed").exists()

    def failures(self):
        """Every Failure, in order."""
        events = self._read("failure")
        return [Failure(event["server"], event["host"], event["error"]) for event in events]

    def stays(self):
        """Every Stay, in the order in which they began."""
        cards = {card.name: card for card in CARDS}
        stays, running = [], {}
        for event in self._read("spawn", "destroy", "death"):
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

    def delay_if_asked(self, server):
        delayed = self._file(server, "delayed")
        while self._delay.exists():
            delayed.touch()
            time.sleep(0.05)
        delayed.unlink(missing_ok=True)

    def failed(self, host, server, error):
        self._record(event="failure", host=host, server=server, error=str(error))

    def spawned(self, host, server, devices):
        """Each device is a card's name, with the image and the function that it holds."""
        self._record(event="spawn", host=host, server=server, devices=devices)

    def destroyed(self, host, server):
        self._record(event="destroy", host=host, server=server)

    def _file(self, name, what):
        return self._folder / f"{name}.{what}"

    def _read(self, *kinds):
        events = map(json.loads, self._events.read_text().splitlines())
        return [event for event in events if event["event"] in kinds]

    def _record(self, **event):
        with self._events.open("a") as events:
            events.write(json.dumps({"time": time.time(), **event}) + "\n")
