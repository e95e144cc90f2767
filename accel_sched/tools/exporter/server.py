"""The exporter's listener, and its rounds of reading."""

from __future__ import annotations

import http.server
import socket
import time
from collections.abc import Callable

import prometheus_client

from accel_sched.catalog import background
from accel_sched.errors import BadInput
from accel_sched.text import printable
from accel_sched.tools.exporter.collector import Collector

# Seconds that a client may stay silent.
_TIMEOUT = 10


def listen(address: str, port: int, collector: Collector) -> http.server.HTTPServer:
    ours = prometheus_client.CollectorRegistry()
    ours.register(collector)

    class Handler(prometheus_client.MetricsHandler):
        registry, timeout = ours, _TIMEOUT

    class Server(http.server.ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        return Server((address, port), Handler)
    except OSError as error:
        cause = f"cannot listen on {address}, port {port}: {error.strerror}"
        raise BadInput(printable(cause)) from None


def keep_calling(refresh: Callable[[], None], interval: float) -> None:
    """In the background, from now on. A slow service gets the whole interval as a rest."""

    def run() -> None:
        while True:
            refresh()
            time.sleep(interval)

    background.start(run)
