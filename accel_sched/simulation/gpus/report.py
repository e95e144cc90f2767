"""A comparison on GPU hosts as one HTML page."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Mapping

from accel_sched.pages.markup import figure
from accel_sched.simulation import layout
from accel_sched.simulation.gpus import charts
from accel_sched.simulation.gpus.run import Comparison, Run

# For the sizes that most servers have, the same in every report.
_COLOURS = {0: layout.GREY, 1: "#7fa8de", 2: "#4fa35a", 4: "#f2a03b", 8: "#b5305f"}


def page(runs: Comparison, source: str) -> str:
    """``source`` says where the servers came from."""
    servers = collections.Counter(landing.server.gpus for landing in runs.stock.landings)
    spare = itertools.cycle(layout.PALETTE[4:])
    colours = {size: _COLOURS.get(size) or next(spare) for size in sorted(servers)}
    figures = [
        _figure(runs, "GPU demand refused", lambda run: f"{run.refused_share:.1%}"),
        _figure(runs, "GPUs refused", lambda run: f"{run.refused_gpus:,}"),
        _figure(runs, "Servers refused", lambda run: f"{len(run.refused):,}"),
    ]
    return layout.page(
        __package__,
        source,
        servers=f"{sum(servers.values()):,}",
        hosts=f"{len(runs.stock.hosts):,}",
        gpus=f"{sum(host.gpus for host in runs.stock.hosts):,}",
        figures="\n".join(figures),
        legend=layout.legend(_legend(runs, colours)),
        hosts_chart=charts.hosts(runs, colours),
        refusals_chart=charts.refusals(runs),
        table=_table(runs, servers, colours),
    )


def _figure(runs: Comparison, name: str, value: Callable[[Run], str]) -> str:
    peers = f"stock Nova: {value(runs.stock)}; tuned: {value(runs.tuned)}"
    return figure(name, value(runs.plugin), peers)


def _legend(runs: Comparison, colours: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    """A server without GPUs is drawn only if it is refused."""
    refused = {server.gpus for run in runs for server in run.refused}
    yield from ((_size(size), colour) for size, colour in colours.items() if size or 0 in refused)
    yield "Free", charts.FREE


def _table(runs: Comparison, servers: Mapping[int, int], colours: Mapping[int, str]) -> str:
    refused = [collections.Counter(server.gpus for server in run.refused) for run in runs]
    rows = {
        layout.label(_size(size), colour): [counts[size] for counts in (servers, *refused)]
        for size, colour in colours.items()
    }
    return layout.table(["Size", "Servers", *(run.scheduler for run in runs)], rows)


def _size(gpus: int) -> str:
    return {0: "No GPU", 1: "1 GPU"}.get(gpus, f"{gpus} GPUs")
