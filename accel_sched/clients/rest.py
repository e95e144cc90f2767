"""JSON calls to one OpenStack service, with every failure as a one-line error."""

from __future__ import annotations

import concurrent.futures
import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from keystoneauth1 import adapter, exceptions
from keystoneauth1.identity import generic

from accel_sched.clients import deadlines
from accel_sched.errors import ServiceError
from accel_sched.text import printable

T = TypeVar("T")
R = TypeVar("R")

# This is below the ten connections that the HTTP library pools for each host.
CONCURRENT_REQUESTS = 8

_VERSION_AT_END = re.compile(r"(/v\d+(\.\d+)?)?/*$")


class NoSuchService(ServiceError):
    """The cloud's service catalog does not list it."""


class HttpError(ServiceError):
    def __init__(self, message: str, status: int, code: str | None) -> None:
        super().__init__(message)
        self.status = status
        # Placement's, such as "placement.concurrent_update".
        self.code = code


class Service:
    def __init__(
        self,
        name: str,
        client: adapter.Adapter,
        version_path: str = "",
        headers: Mapping[str, str] | None = None,
        time_limit: float | None = None,
    ) -> None:
        """``version_path``, such as "/v2", replaces whatever version ends the endpoint.

        ``time_limit`` is the seconds that a call may take in all, with its sign-in and retries.
        """
        self._time_limit = time_limit
        self.name = name
        self._client = client
        self._version_path = version_path
        self._headers = {"Accept": "application/json", **(headers or {})}

    def sign_in(self) -> None:
        """Get a token now, so that a failure of Keystone is not taken for this service's."""
        session = self._client.session
        try:
            if isinstance(session.auth, generic.BaseGenericPlugin):
                # keystoneauth deadlocks if Keystone's list of versions needs a token.
                url = str(session.auth.auth_url)
                if session.get(url, authenticated=False, raise_exc=False).status_code == 401:
                    raise ServiceError(printable(f"auth_url {url} answers 401; is it Keystone?"))
            with self._limited("Keystone"):
                session.get_auth_headers()
        except (exceptions.ClientException, OSError) as error:
            raise ServiceError(printable(f"Keystone: {error}")) from None

    def token(self) -> str:
        """The caller's own, for a service that asks for it as a service token too."""
        try:
            return str(self._client.get_token())
        except (exceptions.ClientException, OSError) as error:
            raise ServiceError(printable(f"Keystone: {error}")) from None

    def get(self, path: str, params: Any = None, missing: Collection[int] = ()) -> Any:
        return self.request("GET", path, params=params, missing=missing)

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Any = None,
        missing: Collection[int] = (),
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """The decoded reply; None if it is empty or its status is among ``missing``."""
        return self.exchange(method, path, body, params, missing, headers)[0]

    def exchange(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Any = None,
        missing: Collection[int] = (),
        headers: Mapping[str, str] | None = None,
    ) -> tuple[Any, Mapping[str, str]]:
        """Make a request, and return the reply's headers too."""
        try:
            with self._limited(self.name):
                reply = self._client.request(
                    self._endpoint() + path,
                    method,
                    json=body,
                    params=params,
                    headers={**self._headers, **(headers or {})},
                    raise_exc=False,
                )
        except (exceptions.EndpointNotFound, exceptions.EmptyCatalog):
            raise NoSuchService(f"{self.name} is not in the cloud's service catalog") from None
        except (exceptions.ClientException, OSError) as error:
            raise ServiceError(printable(f"{self.name}: {error}")) from None
        if reply.status_code in missing:
            return None, reply.headers
        said = f"{self.name} answered {reply.status_code} to {method} {path}"
        if not reply.ok:
            detail, code = _cause(reply)
            raise HttpError(printable(f"{said}: {detail}"), reply.status_code, code)
        if not reply.content:
            return None, reply.headers
        with contextlib.suppress(ValueError):
            if isinstance(document := reply.json(), dict):
                return document, reply.headers
        raise ServiceError(printable(f"{said}, but not in JSON as its API has it"))

    def _limited(self, name: str) -> contextlib.AbstractContextManager[None]:
        if self._time_limit is None:
            return contextlib.nullcontext()
        return deadlines.limit(self._time_limit, name)

    def _endpoint(self) -> str:
        endpoint = self._client.endpoint_override or self._client.get_endpoint()
        if not endpoint:
            raise exceptions.EndpointNotFound()
        if self._version_path:
            return _VERSION_AT_END.sub(self._version_path, endpoint, count=1)
        return endpoint.rstrip("/")


def _cause(reply: Any) -> tuple[str, str | None]:
    try:
        error = reply.json()["errors"][0]
        return " ".join(error["detail"].split()), error.get("code")
    except (ValueError, LookupError, TypeError, AttributeError):
        return str(reply.reason), None


def fan_out(call: Callable[[T], R], items: Sequence[T], unit: str) -> list[R]:
    """Call for each item concurrently, and show the progress."""
    pool = concurrent.futures.ThreadPoolExecutor(CONCURRENT_REQUESTS)
    try:
        return list(progress(pool.map(call, items), len(items), unit))
    finally:
        pool.shutdown(cancel_futures=True)


def progress(items: Iterable[T], total: int, unit: str) -> Iterable[T]:
    """Show a progress bar while the items are used, if standard error is a terminal."""
    import tqdm

    return tqdm.tqdm(items, total=total, unit=unit, disable=None, leave=False)
