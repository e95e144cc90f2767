"""The fake FPGA cards. Their state is in files, which the agents and the tests share."""

from __future__ import annotations

import contextlib
import fcntl
import json
import time
import uuid
from pathlib import Path
from typing import NamedTuple

HOSTS = ("compute1", "compute2")

# Region types. The first is that of a real Arria 10 card.
TYPE_A = "9926ab6d6c925a68aabca7d84c545738"
TYPE_B = "69528db6eb31577a8c3668f9faa081f6"


class Card(NamedTuple):
    host: str
    bus: str
    slots: int
    region_type: str

    def address(self, function):
        return f"0000:{self.bus}:00.{function}"

    @property
    def virtual_functions(self):
        return range(1, self.slots + 1) if self.slots > 1 else ()

    @property
    def name(self):
        """Of its deployable and its provider. Cyborg takes that of the last PCI function."""
        return f"{self.host}_{self.address(max(self.virtual_functions, default=0))}"


SHARED = tuple(Card(host, "3b", 4, TYPE_A) for host in HOSTS)
SINGLE = tuple(Card(host, "5e", 1, TYPE_A) for host in HOSTS)
OTHER_TYPE = tuple(Card(host, "af", 1, TYPE_B) for host in HOSTS)
CARDS = SHARED + SINGLE + OTHER_TYPE


def card_at(host, bus):
    (card,) = (card for card in CARDS if (card.host, card.bus) == (host, bus))
    return card


class Bitstream(NamedTuple):
    """What an image's data says. Like a real one, it names its function and its region type."""

    name: str
    function: str | None = None
    region_type: str | None = None

    def dumps(self):
        return json.dumps(self._asdict())


class ProgramCall(NamedTuple):
    device: str
    image: str
    bitstream: str  # its name
    start: float
    end: float | None = None  # None while it lasts
    succeeded: bool = False
    by_keeper: bool = False  # or by ``load``, rather than for a server


class Cards:
    def __init__(self, folder: Path, calls: Path):
        self._folder = folder
        self._calls = calls
        self._reporting = folder / "reporting"

    def set_programming(self, *cards, seconds=0, failure=None):
        """Say how program() goes on these cards, also for a call that has begun.

        ``failure`` is "returns False" or "raises". With ``seconds=math.inf`` a call lasts until
        this is called again, or ``finish`` is.
        """
        assert failure in (None, "returns False", "raises")
        for card in cards:
            self._write(card, "programming", {"seconds": seconds, "failure": failure})

    def finish(self, call):
        self._finish_request(call).touch()

    def contents(self, card):
        """The Bitstream that is really in the card, whatever Cyborg believes, or None."""
        contents = self._read(card, "contents")
        return contents and Bitstream(*contents["bitstream"])

    def image(self, card):
        """The id of the image from which those contents came, or None."""
        contents = self._read(card, "contents")
        return contents and contents["image"]

    def erase(self, card):
        self._write(card, "contents", None)

    def program_calls(self):
        """Every call of the driver's program(), in the order in which they began."""
        # A call is written when it begins, and again when it ends.
        calls = [ProgramCall(**json.loads(line)) for line in self._calls.read_text().splitlines()]
        return list({(call.device, call.start): call for call in calls}.values())

    def forget_program_calls(self):
        self._calls.write_text("")

    def program(self, card, image, data, *, by_keeper):
        """The driver's side."""
        bitstream = Bitstream(**json.loads(data))
        call = ProgramCall(card.name, image, bitstream.name, time.time(), by_keeper=by_keeper)
        self._record(call)
        while True:
            settings = self._read(card, "programming")
            if time.time() - call.start >= settings["seconds"]:
                break
            if self._finish_request(call).exists():
                break
            time.sleep(0.05)
        # Intel's tool refuses a bitstream that was built for another region type.
        succeeded = not settings["failure"] and bitstream.region_type in (None, card.region_type)
        with self.no_report():
            if succeeded:
                self._write(card, "contents", {"image": image, "bitstream": bitstream})
            if self._reporting.exists():
                self.report_request(card.host).touch()
        self._record(call._replace(end=time.time(), succeeded=succeeded))
        if settings["failure"] == "raises":
            raise OSError(f"{card.name} does not answer")
        return succeeded

    def report_request(self, host):
        """While this file exists, the host's agent owes Cyborg a report of its devices."""
        return self._folder / f"{host}.report"

    @contextlib.contextmanager
    def reporting(self, after_loads):
        """Say for the length of the block whether an agent reports soon after each load."""
        before = self._reporting.exists()
        self._set_reporting(after_loads)
        try:
            yield
        finally:
            self._set_reporting(before)

    @contextlib.contextmanager
    def no_report(self):
        """Keep every other report out of the block, and the end of every other load."""
        with (self._folder / "lock").open("w") as lock:
            # A blocking call would stop all of an agent's green threads.
            while True:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.05)
            yield

    def _set_reporting(self, after_loads):
        if after_loads:
            self._reporting.touch()
        else:
            self._reporting.unlink(missing_ok=True)

    def _finish_request(self, call):
        return self._folder / f"{call.device}.{call.start}.finish"

    def _record(self, call):
        with self._calls.open("a") as calls:
            calls.write(json.dumps(call._asdict()) + "\n")

    def _read(self, card, what):
        return json.loads((self._folder / f"{card.name}.{what}").read_text())

    def _write(self, card, what, value):
        # A rename, so that no reader sees half of it.
        draft = self._folder / str(uuid.uuid4())
        draft.write_text(json.dumps(value))
        draft.replace(self._folder / f"{card.name}.{what}")
