"""Reaching Glance and Cyborg with what nova.conf already says."""

from __future__ import annotations

import os
from typing import Any

from keystoneauth1 import exceptions, loading, plugin, session
from oslo_config import cfg
from requests import utils
from urllib3.util import ssl_

from accel_sched.clients import deadlines
from accel_sched.clients.rest import Service
from accel_sched.errors import BadInput, ServiceError

# Glance and Cyborg both have this version.
VERSION_PATH = "/v2"
# Seconds for the whole of a call, unless the section sets its own. No request waits this long.
TIMEOUT = 10
# A longer timeout in [glance] is meant for downloads.
MAX_TIMEOUT = 60


def service(config: cfg.ConfigOpts, section: str) -> Service:
    """The API of Nova's ``glance`` or ``cyborg`` section. Nothing is called yet.

    The credentials are another section's, and only that one says how Keystone is reached.
    """
    options = config[section]
    timeout = min(options.timeout or TIMEOUT, MAX_TIMEOUT)
    credentials = _credentials(config)
    auth_section = config.accel_sched.auth_section
    # The service gets their token, so it goes unchecked only if their section allows that too.
    insecure = options.insecure and (config[auth_section].insecure or not credentials)
    api = _session(config, section, timeout, insecure=insecure)
    if credentials:
        api.auth = _SignIn(credentials, _session(config, auth_section, timeout))
    # Whoever may vouch for Keystone, which gets the password, may vouch for who gets the token.
    if api.verify is True and config[auth_section].cafile:
        _also_trust(api, config, auth_section)
    client = loading.load_adapter_from_conf_options(config, section, session=api)
    if "api_servers" in options and options.api_servers:  # Nova prefers it too.
        client.endpoint_override = options.api_servers[0]
    return Service(section.capitalize(), client, VERSION_PATH, time_limit=timeout)


class _SignIn(plugin.BaseAuthPlugin):
    """Credentials with a session of their own, which has their section's TLS settings.

    They are handed no other session, because any call of theirs may sign in again.
    """

    def __init__(self, credentials: plugin.BaseAuthPlugin, keystone: session.Session) -> None:
        super().__init__()
        self._credentials = credentials
        self._keystone = keystone

    def get_token(self, *_: Any, **__: Any) -> str | None:
        return self._credentials.get_token(self._keystone)

    def get_headers(self, *_: Any, **__: Any) -> dict[str, str] | None:
        try:
            return self._credentials.get_headers(self._keystone)
        except exceptions.MissingAuthPlugin:  # Its list of versions needs a token.
            raise ServiceError("auth_url answers 401; is it Keystone?") from None

    def get_endpoint(self, *_: Any, **kwargs: Any) -> str | None:
        self.get_headers()  # The token brings the service catalog.
        return self._credentials.get_endpoint(self._keystone, **kwargs)

    def get_connection_params(self, *_: Any, **__: Any) -> Any:
        return self._credentials.get_connection_params(self._keystone)

    def invalidate(self) -> bool:
        return self._credentials.invalidate()


def _session(config: cfg.ConfigOpts, section: str, timeout: float, **tls: bool) -> session.Session:
    made = loading.load_session_from_conf_options(config, section, timeout=timeout, **tls)
    deadlines.enforce(made)
    return made


def _also_trust(api: session.Session, config: cfg.ConfigOpts, section: str) -> None:
    """Trust that section's authority beside the usual ones."""
    # They must be named, or else requests 2.32 would not add them to a context of ours.
    usual = os.getenv("REQUESTS_CA_BUNDLE") or os.getenv("CURL_CA_BUNDLE")
    api.verify = usual or utils.DEFAULT_CA_BUNDLE_PATH
    path = config[section].cafile
    transport: Any = api.session.adapters["https://"]
    settings = transport.poolmanager.connection_pool_kw
    context = settings.setdefault("ssl_context", ssl_.create_urllib3_context())
    try:
        context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
    except OSError as error:
        where = f"{', '.join(config.config_file)}: [{section}] cafile"
        raise BadInput(f"{where}: cannot read {path}: {error}") from None


def _credentials(config: cfg.ConfigOpts) -> plugin.BaseAuthPlugin | None:
    section = config.accel_sched.auth_section
    if section not in config or "auth_type" not in config[section]:
        loading.register_auth_conf_options(config, section)
    for option in loading.get_session_conf_options():
        if option.dest not in config[section]:
            config.register_opt(option, section)
    where = f"{', '.join(config.config_file)}: [accel_sched] auth_section: [{section}]"
    try:
        credentials = loading.load_auth_from_conf_options(config, section)
    except (exceptions.ClientException, cfg.Error) as error:
        raise BadInput(f"{where}: {error}") from None
    # Nova itself says what is wrong with a [placement] that has none.
    if credentials is None and section != "placement":
        raise BadInput(f"{where} has no auth_type")
    return credentials
