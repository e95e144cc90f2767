"""What placement, Glance and Cyborg answer to the scheduler's own credentials."""

import contextlib
from collections.abc import Iterator

import nova.conf
from keystoneauth1 import exceptions, loading

from accel_sched import conf
from accel_sched.clients import endpoints
from accel_sched.clients.cyborg import list_profiles
from accel_sched.clients.glance import Glance
from accel_sched.clients.placement import Placement
from accel_sched.clients.rest import HttpError, NoSuchService, Service
from accel_sched.errors import BadInput, ServiceError
from accel_sched.model.providers import Fleet
from accel_sched.tools.findings import OK, WARNING, Finding

CONF = nova.conf.CONF

# Seconds, unless [placement] sets its own. One reply describes the whole cloud.
_PLACEMENT_TIMEOUT = 60


def fleet() -> Iterator[Finding]:
    # The summaries cover each host's whole tree, so they count the busy regions too.
    with _explaining("placement", "placement"):
        everything = Fleet(_placement().host_summaries(), conf.vocabulary(CONF.accel_sched))
        regions = len(everything.read_regions())
    limit = CONF.scheduler.max_placement_results
    size = f"FPGA regions in placement: {regions}; max_placement_results is {limit}"
    if not regions:
        yield Finding(
            WARNING, "Placement has no FPGA regions.", "Is their class in fpga_resource_classes?"
        )
    elif regions <= limit:
        yield Finding(OK, f"{size}.")
    elif CONF.accel_sched.warm_first:
        yield Finding(OK, f"{size}, and warm_first looks past it.")
    else:
        yield Finding(
            WARNING, f"{size}, so warm ones can be cut off.", "Set [accel_sched] warm_first = true"
        )


def glance() -> Iterator[Finding]:
    options = CONF.accel_sched
    if not options.use_glance:
        yield Finding(OK, "use_glance is off.")
        return
    try:
        with _explaining("Glance", options.auth_section):
            images = Glance(_service("glance"), options.trusted_image_projects)
            yield Finding(
                OK, f"Glance answers; trusted bitstreams: {len(images.trusted_bitstreams())}."
            )
    except NoSuchService as failure:
        yield Finding(
            WARNING, f"{failure}, so only catalog_file names functions.", "Check [glance]."
        )


def cyborg() -> Iterator[Finding]:
    try:
        with _explaining("Cyborg", CONF.accel_sched.auth_section):
            profiles = list_profiles(_service("cyborg"))
            yield Finding(OK, f"Cyborg answers; device profiles: {len(profiles)}.")
    except NoSuchService as failure:
        yield Finding(WARNING, f"{failure}, so it will program no cold region.", "Check [cyborg].")


def _placement() -> Placement:
    _require_credentials("placement")
    credentials = loading.load_auth_from_conf_options(CONF, "placement")
    session = loading.load_session_from_conf_options(CONF, "placement", auth=credentials)
    session.timeout = session.timeout or _PLACEMENT_TIMEOUT
    client = loading.load_adapter_from_conf_options(CONF, "placement", session=session)
    service = Service("placement", client)
    service.sign_in()
    return Placement(service)


def _service(section: str) -> Service:
    service = endpoints.service(CONF, section)
    _require_credentials(CONF.accel_sched.auth_section)
    service.sign_in()
    return service


def _require_credentials(section: str) -> None:
    if not (CONF[section].auth_type or CONF[section].auth_section):
        raise BadInput(f"[{section}] has no auth_type, so the scheduler has no credentials.")


@contextlib.contextmanager
def _explaining(service: str, auth_section: str) -> Iterator[None]:
    try:
        yield
    except HttpError as failure:
        if failure.status not in (401, 403):
            raise
        raise ServiceError(f"{failure}. Check the user and roles of [{auth_section}].") from None
    except exceptions.ClientException as failure:
        raise BadInput(f"[{auth_section}]: {failure}") from None
    except (AttributeError, LookupError, TypeError):
        raise ServiceError(f"{service}'s endpoint answers, but not as {service} does.") from None
