"""What placement, Nova's API, Glance and Cyborg answer to the scheduler's own credentials."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import nova.conf
from keystoneauth1 import adapter, exceptions, loading

from accel_sched import conf
from accel_sched.clients import endpoints
from accel_sched.clients.compute import Compute
from accel_sched.clients.cyborg import Cyborg, list_profiles
from accel_sched.clients.placement import PlacementClient
from accel_sched.clients.rest import Service
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.engine.fleet import Fleet
from accel_sched.errors import BadInput, Error, HttpError, NoSuchService, ServiceError
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.fleet import read_fleet, regions_in
from accel_sched.fpga.own_profiles import OWN_PREFIXES

T = TypeVar("T")

CONF = nova.conf.CONF

# Seconds, unless [placement] sets its own. One reply describes the whole cloud.
_PLACEMENT_TIMEOUT = 60


def fleet() -> Fleet:
    with _explaining("placement", "placement"):
        placement = PlacementClient(_signed_in("placement", _placement_adapter()))
        summaries, vocabulary = placement.host_summaries(), conf.vocabulary(CONF.accel_sched)
        shown = (provider for provider in placement.providers() if provider.uuid in summaries)
        vocabulary.classes.pci.learn_from_names((p, summaries[p.uuid]["resources"]) for p in shown)
        return read_fleet(summaries, vocabulary)


def ask_nova(read: Callable[[Compute], T], operators_nova: Callable[[], Compute] | None) -> T:
    try:
        with _explaining("Nova", "placement"):
            return read(_nova())
    except Error:
        if operators_nova is None:
            raise
    return read(operators_nova())


def glance(has_regions: bool) -> Iterator[Finding]:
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
        yield _missing(failure, "only catalog_file names functions", "glance", has_regions)


def cyborg(has_regions: bool, needs_records: bool) -> Iterator[Finding]:
    """The scheduler asks for Cyborg's record of a region only if it is of class FPGA."""
    section = CONF.accel_sched.auth_section
    try:
        with _explaining("Cyborg", section):
            api = _service("cyborg")
            profiles = sum(not name.startswith(OWN_PREFIXES) for name in list_profiles(api))
            yield Finding(OK, f"Cyborg answers; device profiles: {profiles}.")
            if needs_records:
                yield _deployables(Cyborg(api), section)
    except NoSuchService as failure:
        yield _missing(failure, "it will program no cold region", "cyborg", has_regions)


def _deployables(api: Cyborg, section: str) -> Finding:
    try:
        count = len(api.deployables())
    except HttpError as failure:
        if failure.status != 403:
            raise
        cause = f"{failure}, so the scheduler cannot ask what a region holds."
        return Finding(ERROR, cause, f"Give the user of [{section}] the role admin.")
    return Finding(
        OK,
        f"The user of [{section}] may list deployables: {count}.",
        "To see every project's binds, and to make the conductor's device profiles, it needs the "
        "role admin, which is not checked here.",
    )


def _missing(failure: NoSuchService, loss: str, section: str, has_regions: bool) -> Finding:
    if not has_regions:
        return Finding(OK, f"{failure}, and no FPGA region needs it.")
    return Finding(WARNING, f"{failure}, so {loss}.", f"Check [{section}].")


def _nova() -> Compute:
    """nova.conf has no section for Nova's own API, so look for it as for placement."""
    placement = _placement_adapter()
    client = adapter.Adapter(
        placement.session,
        service_type="compute",
        interface=placement.interface,
        region_name=placement.region_name,
    )
    return Compute(_signed_in("Nova", client))


def _placement_adapter() -> adapter.Adapter:
    _require_credentials("placement")
    credentials = loading.load_auth_from_conf_options(CONF, "placement")
    session = loading.load_session_from_conf_options(CONF, "placement", auth=credentials)
    session.timeout = session.timeout or _PLACEMENT_TIMEOUT
    return loading.load_adapter_from_conf_options(CONF, "placement", session=session)


def _signed_in(name: str, client: adapter.Adapter) -> Service:
    service = Service(name, client)
    service.sign_in()
    return service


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


def devices(fleet: Fleet, uses_tracker: bool) -> Iterator[Finding]:
    # The summaries cover each host's whole tree, so they count the busy ones too.
    regions = len(regions_in(fleet.hosts.values()))
    providers = {device.provider for device in fleet.accelerators()}
    others = len(providers) - regions
    in_placement = CONF.filter_scheduler.pci_in_placement
    if others:
        yield Finding(OK, f"Accelerators in placement that are no FPGA regions: {others}.")
    elif not (regions or uses_tracker):
        fix = "Is their class in fpga_resource_classes or accelerator_resource_classes"
        if in_placement:
            fix += ", and is [pci] report_in_placement on?"
        else:
            fix += "? PCI devices need not be in placement, but no alias was found for any."
        yield Finding(WARNING, "Placement has no FPGA regions, and no other accelerators.", fix)
    if regions:
        yield Finding(OK, f"FPGA regions in placement: {regions}.")
    if uses_tracker:
        yield Finding(
            OK,
            "pci_in_placement is off, so the plugin packs by Nova's PCI tracker, which this "
            "command cannot see. The plugin picks the host, and nova-compute picks the devices.",
        )
