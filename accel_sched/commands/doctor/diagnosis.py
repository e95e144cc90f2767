"""What a scheduler with the given configuration would make of the plugin."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import nova.conf
from oslo_config import cfg

from accel_sched import conf
from accel_sched.clients.compute import Compute
from accel_sched.commands.doctor import conductor, loading, pci, pools, racks, ranking, services
from accel_sched.commands.shared import configuration, flavors, projects
from accel_sched.commands.shared.aggregates import Aggregates
from accel_sched.commands.shared.deployment import Deployment
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.commands.shared.flavors import Flavor
from accel_sched.commands.shared.view import SchedulerView
from accel_sched.engine.fleet import Fleet
from accel_sched.errors import Error, NoSuchService
from accel_sched.fpga.fleet import read_fleet
from accel_sched.model.classes import CYBORG_FPGA

CONF = nova.conf.CONF


def diagnose(deployment: Deployment) -> list[Finding]:
    """A finding's code is the name of its check. A check that fails does not stop the rest."""
    files, setup = deployment.config_files, deployment.on_demand
    # This lists the aggregates and flavors if the scheduler's own credentials cannot.
    operators_nova = (lambda: deployment.cloud.nova) if deployment.names_a_cloud else None
    configuration.parse(CONF, files)
    conf.load(CONF)
    fleet, unread = _read_fleet()
    aggregates, unlisted = _read_aggregates(operators_nova)
    known_flavors = _read_flavors(operators_nova)
    uses_tracker = pci.uses_tracker(known_flavors)
    by_node = aggregates.with_multipliers()
    hosts = ranking.group_hosts(by_node, fleet, uses_tracker)
    plain_hosts = ranking.plain_hosts(by_node, fleet) if hosts else []
    # If the fleet shows no accelerators, assume regions, which need more of the set-up.
    has_regions = not hosts or any(some.have_regions for some in hosts)
    needs_records = not hosts or CYBORG_FPGA in fleet.accelerator_classes
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "files": lambda: loading.reading_order(files),
        "nova": loading.nova_release,
        "options": loading.options,
        "weighers": loading.weighers,
        "filters": loading.filters,
        "aliases": lambda: pci.findings(deployment.aliases, known_flavors),
        "shadow": loading.shadow,
        "aggregates": lambda: unlisted or ranking.aggregate_values(hosts),
        "multipliers": lambda: ranking.multipliers(hosts or [ranking.Hosts()], plain_hosts),
        "host-subset": ranking.host_subset,
        "fleet": lambda: unread or services.devices(fleet, uses_tracker),
        "racks": lambda: _racks(aggregates, unlisted, known_flavors, fleet, hosts),
        "pools": lambda: _pools(deployment, None if unlisted else aggregates),
        "folding": loading.retired_options,
        "glance": lambda: services.glance(has_regions),
        "cyborg": lambda: services.cyborg(has_regions, needs_records),
        "conductor": lambda: conductor.findings(setup, fleet),
    }
    return [found._replace(code=name) for name in checks for found in _run(checks[name])]


def _run(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except (Error, cfg.Error) as failure:
        yield Finding(ERROR, str(failure))


def _racks(
    aggregates: Aggregates,
    unlisted: Sequence[Finding],
    known_flavors: Sequence[Flavor],
    fleet: Fleet,
    hosts: Sequence[ranking.Hosts],
) -> Iterator[Finding]:
    if not CONF.accel_sched.topology_keys:
        yield Finding(OK, "topology_keys is empty, so racks are not considered.")
    elif unlisted:
        yield Finding(WARNING, "Racks are not checked, because the aggregates were not read.")
    else:
        yield from racks.in_aggregates(aggregates, fleet, hosts or [ranking.Hosts()])
    yield from racks.in_flavors(known_flavors)


def _pools(deployment: Deployment, listed: Aggregates | None) -> Iterator[Finding]:
    """Nova's databases are read only if its API has not listed the aggregates, or for sizes."""
    if not deployment.reads_databases:
        if listed:
            yield from pools.findings(listed.listed, None)
        else:
            yield Finding(OK, "Pools are not checked, because the aggregates were not read.")
        return
    view = functools.cache(lambda: SchedulerView(deployment))
    try:
        aggregates = listed or view().aggregates()
        yield from pools.findings(aggregates.listed, lambda: projects.of_cloud(view())[1])
    except Error as failure:
        yield Finding(WARNING, f"Pools are not checked: {str(failure).rstrip('.')}.")


def _read_fleet() -> tuple[Fleet, list[Finding]]:
    try:
        return services.fleet(), []
    except (Error, cfg.Error) as failure:
        return read_fleet({}, conf.vocabulary(CONF.accel_sched)), [Finding(ERROR, str(failure))]


def _read_aggregates(
    operators_nova: Callable[[], Compute] | None,
) -> tuple[Aggregates, list[Finding]]:
    try:
        return services.ask_nova(Aggregates.read, operators_nova), []
    except (Error, cfg.Error) as failure:
        # The scheduler itself reads them from its database, so this is no fault of its set-up.
        level = OK if isinstance(failure, NoSuchService) else WARNING
        cause = f"Multipliers in aggregates are not checked: {str(failure).rstrip('.')}."
        fix = "Name a cloud that may list them with --os-cloud."
        return Aggregates(), [Finding(level, cause, fix)]


def _read_flavors(operators_nova: Callable[[], Compute] | None) -> list[Flavor]:
    """They only add to the checks, and the scheduler itself never asks Nova's API for them."""
    try:
        return services.ask_nova(flavors.list_all, operators_nova)
    except (Error, cfg.Error):
        return []
