"""Counters and timings for statsd. No name has anything from a request in it."""

from __future__ import annotations

import collections
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from accel_sched import background
from accel_sched.model.decision import Decision
from accel_sched.records.record import RecordedRequest, counted_as

# Seconds between two lookups of the host's name, and after one that failed.
LOOKUP_INTERVAL = 300
RETRY_INTERVAL = 10


class Statsd:
    """Sends one datagram for each request, and never waits: not for room, and not for DNS."""

    def __init__(self, host: str, port: int, prefix: str, warn: Callable[[str], None]) -> None:
        self._host, self._port, self._prefix, self._warn = host, port, prefix, warn
        # The family and the address.
        self._found: tuple[int, Any] | None = None
        self._next_lookup = float("-inf")

    def send(self, request: RecordedRequest, decisions: Sequence[Decision]) -> None:
        counted = collections.Counter(name for made in decisions for name in _counters(made))
        metrics = [f"{name}:{count}|c" for name, count in counted.items()]
        metrics.append(f"request_time:{1000 * request.seconds:.0f}|ms")
        datagram = "\n".join(f"{self._prefix}.{metric}" for metric in metrics).encode()
        if time.monotonic() < self._next_lookup:
            self._send(datagram)
        else:
            self._next_lookup = time.monotonic() + LOOKUP_INTERVAL
            background.start(lambda: self._look_up_and_send(datagram))

    def _look_up_and_send(self, datagram: bytes) -> None:
        try:
            # The arguments go by position, because eventlet's version names them differently.
            found = socket.getaddrinfo(self._host, self._port, socket.AF_UNSPEC, socket.SOCK_DGRAM)
        except Exception as error:  # Nobody else would see it in this thread.
            self._next_lookup = time.monotonic() + RETRY_INTERVAL
            self._warn(str(error))
        else:
            # UDP cannot tell which address has the listener, and most listen on IPv4.
            family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
            self._found = family, address
        self._send(datagram)

    def _send(self, datagram: bytes) -> None:
        if not self._found:
            return
        family, address = self._found
        try:
            with socket.socket(family, socket.SOCK_DGRAM) as sender:
                sender.setblocking(False)
                sender.sendto(datagram, address)
        except OSError as error:
            self._warn(str(error))


def _counters(made: Decision) -> Iterator[str]:
    if made.choice is None:
        yield f"refused.{made.cause}".replace("-", "_")
    else:
        yield "placed.accelerated" if made.choice.devices else "placed.plain"
        for device in made.choice.devices:
            yield from (f"regions.{name}" for name in counted_as(device))
    yield from ["lost_claims"] * made.lost_claims
    if made.shadow:
        yield "shadow.decisions"
    if made.would_do_better:
        yield "shadow.would_do_better"
