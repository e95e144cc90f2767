"""A limit on the whole of a call.

A socket's timeout starts again with each byte, so it never ends a reply that drips. Here a timer
shuts the connection down, which wakes a native thread and a green one alike.
"""

from __future__ import annotations

import contextlib
import contextvars
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

from keystoneauth1 import session
from urllib3 import connection, connectionpool

from accel_sched.errors import ServiceError


class _Call:
    """Uses one connection at a time: perhaps to Keystone, and then to the service."""

    def __init__(self) -> None:
        self.expired = False
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None

    def use(self, connected: socket.socket) -> None:
        self.release()
        with self._lock:
            if self.expired:
                connected.close()
                raise TimeoutError
            # A copy, because TLS takes over the original.
            self._socket = socket.fromfd(connected.fileno(), connected.family, connected.type)

    def expire(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self.expired = True
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)

    def release(self) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = None


_CALL: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


@contextlib.contextmanager
def limit(seconds: float, service: str) -> Iterator[None]:
    """End, after so long, what this thread asks of a session that was given to ``enforce``."""
    call, deadline = _Call(), time.monotonic() + seconds
    timer = threading.Timer(seconds, call.expire)
    timer.daemon = True
    timer.start()
    token = _CALL.set(call)
    try:
        yield
    finally:
        _CALL.reset(token)
        timer.cancel()
        call.release()
        # Whatever else happened, since a reply that was cut short can look whole.
        if call.expired or time.monotonic() >= deadline:
            raise ServiceError(f"{service} did not finish its answer in {seconds:g} seconds")


def enforce(on: session.Session) -> None:
    for transport in on.session.adapters.values():
        pools: Any = transport
        pools.poolmanager.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}


class _HttpConnection(connection.HTTPConnection):
    def _new_conn(self) -> socket.socket:
        """Watch the socket before the TLS handshake, which can drip too."""
        connected = super()._new_conn()
        if call := _CALL.get():
            call.use(connected)
        return connected

    def putrequest(self, *args: Any, **kwargs: Any) -> None:
        """Watch a connection that was kept from an earlier call."""
        if self.sock and (call := _CALL.get()):
            call.use(self.sock)
        super().putrequest(*args, **kwargs)


class _HttpsConnection(_HttpConnection, connection.HTTPSConnection):
    pass


class _HttpPool(connectionpool.HTTPConnectionPool):
    ConnectionCls = _HttpConnection


class _HttpsPool(connectionpool.HTTPSConnectionPool):
    ConnectionCls = _HttpsConnection
