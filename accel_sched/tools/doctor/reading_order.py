"""Whether the files that were named are read as the site means them to be."""

import os
from collections.abc import Iterator, Sequence

from accel_sched import conf
from accel_sched.tools import configuration
from accel_sched.tools.findings import OK, WARNING, Finding

_SECTIONS = (conf.GROUP, "filter_scheduler", "scheduler")


def findings(files: Sequence[str]) -> Iterator[Finding]:
    """Nothing here shows how the scheduler is started, so say when that matters."""
    yield Finding(OK, f"Read in this order, and the last wins: {', '.join(files)}.")
    as_read = _last_values(files)
    for index, path in enumerate(files):
        drop_ins = configuration.files_in(f"{path}.d")
        read_later = {os.path.abspath(later) for later in files[index:]}
        if read_later.issuperset(map(os.path.abspath, drop_ins)):
            continue
        readable = [drop_in for drop_in in drop_ins if os.access(drop_in, os.R_OK)]
        for (section, name), value in _last_values(readable).items():
            if as_read.get((section, name)) != value:
                yield Finding(
                    WARNING,
                    f"{path}.d sets [{section}] {name} = {value}, which has no effect when the "
                    "scheduler is started with these arguments.",
                    "If it is started with none, run this with --default-config.",
                )


def _last_values(files: Sequence[str]) -> dict[tuple[str, str], str]:
    return {
        (section.lower(), name): value
        for path in files
        for section, name, value in configuration.settings_in(path)
        # Its lines add up, whatever their order.
        if section.lower() in _SECTIONS and name != "available_filters"
    }
