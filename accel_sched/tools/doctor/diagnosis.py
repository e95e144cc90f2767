"""What a scheduler with the given configuration would make of the plugin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import nova.conf
from oslo_config import cfg

from accel_sched import conf
from accel_sched.clients.compute import Aggregate, Compute
from accel_sched.clients.rest import NoSuchService
from accel_sched.errors import Error
from accel_sched.fleet.classes import CYBORG_FPGA
from accel_sched.fleet.fleet import Fleet
from accel_sched.tools import configuration
from accel_sched.tools.doctor import conductor, loading, ranking, services
from accel_sched.tools.findings import ERROR, OK, WARNING, Finding
from accel_sched.tools.on_demand import Setup

CONF = nova.conf.CONF


def diagnose(
    files: Sequence[str], setup: Setup, operators_nova: Callable[[], Compute] | None
) -> list[Finding]:
    """A finding's code is the name of its check. A check that fails does not stop the rest.

    ``operators_nova`` lists the aggregates if the scheduler's own credentials cannot.
    """
    configuration.parse(CONF, files)
    conf.load(CONF)
    fleet, unread = _read_fleet()
    by_node, unlisted = _read_aggregates(operators_nova)
    hosts = ranking.group_hosts(by_node, fleet)
    # If the fleet shows no accelerators, assume regions, which need more of the set-up.
    has_regions = not hosts or any(some.have_regions for some in hosts)
    needs_records = not hosts or CYBORG_FPGA in fleet.accelerator_classes
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "files": lambda: loading.reading_order(files),
        "nova": loading.nova_release,
        "options": loading.options,
        "weighers": loading.weighers,
        "filters": loading.filters,
        "shadow": loading.shadow,
        "aggregates": lambda: unlisted or ranking.aggregate_values(hosts),
        "multipliers": lambda: ranking.multipliers(hosts or [ranking.Hosts()]),
        "host-subset": ranking.host_subset,
        "fleet": lambda: unread or services.devices(fleet),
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


def _read_fleet() -> tuple[Fleet, list[Finding]]:
    try:
        return services.fleet(), []
    except (Error, cfg.Error) as failure:
        return Fleet({}, conf.vocabulary(CONF.accel_sched)), [Finding(ERROR, str(failure))]


def _read_aggregates(
    operators_nova: Callable[[], Compute] | None,
) -> tuple[dict[str, list[Aggregate]], list[Finding]]:
    try:
        return services.multiplier_aggregates(operators_nova), []
    except (Error, cfg.Error) as failure:
        # The scheduler itself reads them from its database, so this is no fault of its set-up.
        level = OK if isinstance(failure, NoSuchService) else WARNING
        cause = f"Multipliers in aggregates are not checked: {str(failure).rstrip('.')}."
        return {}, [Finding(level, cause, "Name a cloud that may list them with --os-cloud.")]
