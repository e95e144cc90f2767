"""Reaching Glance and Cyborg with what nova.conf already says."""

from keystoneauth1 import exceptions, loading
from oslo_config import cfg

from accel_sched.clients.rest import Service
from accel_sched.errors import BadInput

# Seconds, unless the section sets its own. Only background threads wait this long.
TIMEOUT = 10


def service(config: cfg.ConfigOpts, section: str) -> Service:
    """The API of Nova's ``glance`` or ``cyborg`` section. Nothing is called yet."""
    options = config[section]
    session = loading.load_session_from_conf_options(config, section, auth=_credentials(config))
    session.timeout = session.timeout or TIMEOUT
    client = loading.load_adapter_from_conf_options(config, section, session=session)
    if "api_servers" in options and options.api_servers:  # Nova prefers it too.
        client.endpoint_override = options.api_servers[0]
    return Service(section.capitalize(), client, "/v2")


def _credentials(config: cfg.ConfigOpts) -> object:
    section = config.accel_sched.auth_section
    if section not in config or "auth_type" not in config[section]:
        loading.register_auth_conf_options(config, section)
    where = f"{', '.join(config.config_file)}: [accel_sched] auth_section: [{section}]"
    try:
        credentials = loading.load_auth_from_conf_options(config, section)
    except (exceptions.ClientException, cfg.Error) as error:
        raise BadInput(f"{where}: {error}") from None
    # Nova itself says what is wrong with a [placement] that has none.
    if credentials is None and section != "placement":
        raise BadInput(f"{where} has no auth_type")
    return credentials
