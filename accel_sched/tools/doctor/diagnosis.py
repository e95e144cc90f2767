"""What a scheduler with the given nova.conf would make of the plugin, for ``doctor``."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import nova.conf
from oslo_config import cfg

from accel_sched import conf
from accel_sched.errors import Error
from accel_sched.tools.doctor import loading, ranking, services
from accel_sched.tools.findings import ERROR, Finding

CONF = nova.conf.CONF

_CHECKS: dict[str, Callable[[], Iterable[Finding]]] = {
    "nova": loading.nova_release,
    "options": loading.options,
    "weighers": loading.weighers,
    "filters": loading.filters,
    "multipliers": ranking.multipliers,
    "host-subset": ranking.host_subset,
    "fleet": services.fleet,
    "glance": services.glance,
    "cyborg": services.cyborg,
}


def diagnose(config_files: Sequence[str]) -> Iterator[Finding]:
    """A finding's code is the name of its check. A check that fails does not stop the rest."""
    conf.load(conf.read_files(CONF, config_files))
    for name, check in _CHECKS.items():
        try:
            for finding in check():
                yield finding._replace(code=name)
        except (Error, cfg.Error) as failure:
            yield Finding(ERROR, str(failure), code=name)
