"""What a scheduler with the given configuration would make of the plugin."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import nova.conf
from oslo_config import cfg

from accel_sched import conf
from accel_sched.clients.compute import Compute
from accel_sched.clients.rest import NoSuchService
from accel_sched.errors import Error
from accel_sched.tools import configuration
from accel_sched.tools.doctor import aggregates, loading, ranking, reading_order, services
from accel_sched.tools.findings import ERROR, OK, WARNING, Finding

CONF = nova.conf.CONF


def diagnose(files: Sequence[str], operators_nova: Callable[[], Compute] | None) -> list[Finding]:
    """A finding's code is the name of its check. A check that fails does not stop the rest.

    ``operators_nova`` lists the aggregates if the scheduler's own credentials cannot.
    """
    configuration.parse(CONF, files)
    conf.load(CONF)
    fleet, of_aggregates = _read_aggregates(operators_nova)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "files": lambda: reading_order.findings(files),
        "nova": loading.nova_release,
        "options": loading.options,
        "weighers": loading.weighers,
        "filters": loading.filters,
        "aggregates": lambda: of_aggregates,
        "multipliers": lambda: ranking.multipliers(fleet or [aggregates.Hosts()]),
        "host-subset": ranking.host_subset,
        "fleet": services.fleet,
        "glance": services.glance,
        "cyborg": services.cyborg,
    }
    return [found._replace(code=name) for name in checks for found in _run(checks[name])]


def _run(check: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except (Error, cfg.Error) as failure:
        yield Finding(ERROR, str(failure))


def _read_aggregates(
    operators_nova: Callable[[], Compute] | None,
) -> tuple[list[aggregates.Hosts], list[Finding]]:
    try:
        by_node = services.aggregates(operators_nova)
        summaries = services.host_summaries() if by_node else {}
    except (Error, cfg.Error) as failure:
        # The scheduler itself reads them from its database, so this is no fault of its set-up.
        level = OK if isinstance(failure, NoSuchService) else WARNING
        cause = f"Multipliers in aggregates are not checked: {str(failure).rstrip('.')}."
        return [], [Finding(level, cause, "Name a cloud that may list them with --os-cloud.")]
    fleet = aggregates.group_hosts(by_node, summaries, conf.vocabulary(CONF.accel_sched))
    return fleet, list(aggregates.findings(fleet))
