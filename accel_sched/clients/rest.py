"""JSON calls to one OpenStack service, with every failure as a one-line error."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from keystoneauth1 import adapter, exceptions
from keystoneauth1.identity import generic

from accel_sched.clients import deadlines
from accel_sched.errors import HttpError, NoSuchService, ServiceError
from accel_sched.text import printable

# This many characters are the candidates of about 3,000 hosts.
LARGE_REPLY = 8 * 2**20
_VERSION_AT_END = re.compile(r"(/v\d+(\.\d+)?)?/*$")


class Service:
    """One service's API, reached through a keystoneauth adapter."""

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
        shrink: Callable[[dict[str, Any]], object] | None = None,
    ) -> Any:
        """The decoded reply; None if it is empty or its status is among ``missing``."""
        return self.exchange(method, path, body, params, missing, headers, shrink)[0]

    def exchange(
        self,
        method: str,
        path: str,
        body: Any = None,
        params: Any = None,
        missing: Collection[int] = (),
        headers: Mapping[str, str] | None = None,
        shrink: Callable[[dict[str, Any]], object] | None = None,
    ) -> tuple[Any, Mapping[str, str]]:
        """Make a request, and return the reply's headers too.

        Each object of a large reply goes through ``shrink``, which takes time and saves memory.
        """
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
        text, reply_headers = reply.content.decode(errors="replace"), reply.headers
        del reply  # A large reply must not be in memory twice.
        with contextlib.suppress(ValueError):
            hook = shrink if len(text) > LARGE_REPLY else None
            if isinstance(document := json.loads(text, object_hook=hook), dict):
                return document, reply_headers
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
