"""A comparison on GPU hosts as one HTML page, with its charts."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from accel_sched.hostlist import natural_order
from accel_sched.pages import plots, templates
from accel_sched.pages.templates import Headline, Row
from accel_sched.simulation import drawing
from accel_sched.simulation.drawing import TimeAxis
from accel_sched.simulation.gpus import workload
from accel_sched.simulation.gpus.run import Comparison, Run
from accel_sched.simulation.gpus.workload import GpuServer, Host

# The sizes that most servers have get the same colours in every report.
_COLOURS = {0: plots.GREY, 1: "#7fa8de", 2: "#4fa35a", 4: "#f2a03b", 8: "#b5305f"}

_FREE = "#e9edf0"
_MAX_HOST_LABELS = 32
# The rows between two hosts.
_GAP = 1.0
# Inches.
_ROW, _REFUSALS = 0.05, 0.6


def page(runs: Comparison, source: str) -> str:
    """``source`` says where the servers came from."""
    servers = collections.Counter(landing.server.gpus for landing in runs.stock.landings)
    spare = itertools.cycle(plots.PALETTE[4:])
    colours = {size: _COLOURS.get(size) or next(spare) for size in sorted(servers)}
    headlines = [
        _headline(runs, "GPU demand refused", lambda run: f"{run.refused_share:.1%}"),
        _headline(runs, "GPUs refused", lambda run: f"{run.refused_gpus:,}"),
        _headline(runs, "Servers refused", lambda run: f"{len(run.refused):,}"),
    ]
    hosts, asking = runs.stock.hosts, [landing.server for landing in runs.stock.landings]
    has_batches = runs.stock.has_racks and any(run.racks_spanned for run in runs)
    if has_batches:
        headlines.append(_headline(runs, "Batches in one rack", lambda run: run.in_one_rack))
    return templates.render(
        "simulation/gpus/report.html",
        source=source,
        servers=f"{sum(servers.values()):,}",
        hosts=f"{len(hosts):,}",
        gpus=f"{sum(host.gpus for host in hosts):,}",
        racks=len({(host.rack, host.spine) for host in hosts if host.rack}),
        models=len(workload.models_in(hosts)),
        caveats=list(workload.caveats(hosts, asking)),
        headlines=headlines,
        legend=_legend(runs, colours),
        hosts_chart=_hosts_chart(runs, colours),
        refusals_chart=_refusals_chart(runs),
        schedulers=[run.scheduler for run in runs],
        size_rows=_size_rows(runs, servers, colours),
        model_rows=_model_rows(runs, asking) if workload.models_in(asking) else [],
        rack_rows=_rack_rows(runs) if has_batches else [],
    )


def _headline(runs: Comparison, name: str, value: Callable[[Run], str]) -> Headline:
    peers = f"stock Nova: {value(runs.stock)}; tuned: {value(runs.tuned)}"
    return Headline(name, value(runs.plugin), peers)


def _legend(runs: Comparison, colours: Mapping[int, str]) -> Iterator[tuple[str, str]]:
    """A server without GPUs is drawn only if it is refused."""
    refused = {server.gpus for run in runs for server in run.refused}
    yield from ((_size(size), colour) for size, colour in colours.items() if size or 0 in refused)
    yield "Free", _FREE


def _size_rows(
    runs: Comparison, servers: Mapping[int, int], colours: Mapping[int, str]
) -> list[Row]:
    refused = [collections.Counter(server.gpus for server in run.refused) for run in runs]
    return [
        Row(_size(size), [f"{n[size]:,}" for n in (servers, *refused)], colour)
        for size, colour in colours.items()
    ]


def _model_rows(runs: Comparison, servers: Sequence[GpuServer]) -> list[Row]:
    asked, *refused = (
        collections.Counter(server.models for server in some if server.gpus)
        for some in (servers, *(run.refused for run in runs))
    )
    return [
        Row(" or ".join(models) or "Any", [f"{n[models]:,}" for n in (asked, *refused)])
        for models in sorted(asked)
    ]


def _rack_rows(runs: Comparison) -> list[Row]:
    spans = [collections.Counter(run.racks_spanned) for run in runs]
    refused = [{server.batch for server in run.refused if server.gpus} - {0} for run in runs]
    rows = [
        Row("1 rack" if racks == 1 else f"{racks} racks", [f"{n[racks]:,}" for n in spans])
        for racks in sorted(set().union(*spans))
    ]
    return [*rows, Row("Refused", [f"{len(batches):,}" for batches in refused])]


def _size(gpus: int) -> str:
    return {0: "No GPU", 1: "1 GPU"}.get(gpus, f"{gpus} GPUs")


@plots.styled
def _hosts_chart(runs: Comparison, colours: Mapping[int, str]) -> str:
    """A row for each GPU, coloured by the size of its server, under the servers refused."""
    time, tops = _time(runs), _tops(runs.stock.hosts)
    height = min(max(_ROW * sum(host.gpus + _GAP for host in runs.stock.hosts), 1), 10)
    figure = drawing.new_figure(height + _REFUSALS + 1)
    grid = figure.subplots(
        2, len(runs), sharex=True, sharey="row", height_ratios=(_REFUSALS, height)
    )
    for above, below, run in zip(*grid, runs):
        above.set_title(f"{run.scheduler}: {run.refused_share:.1%} refused")
        _draw_refusals(above, time, run, colours)
        _draw_hosts(below, time, run, colours, tops)
        time.draw(below)
    grid[0][0].set_ylabel("Refused")
    return plots.svg(figure, "hosts")


def _refusals_chart(runs: Comparison) -> str:
    series = {
        run.scheduler: (line, [(server.start, server.gpus) for server in run.refused])
        for run, line in zip(runs, (drawing.STOCK, drawing.THIRD, drawing.PLUGIN))
    }
    return drawing.totals("refusals", _time(runs), series)


def _time(runs: Comparison) -> TimeAxis:
    """Once the last server has come, nothing is left to decide."""
    return TimeAxis.over(landing.server.start for landing in runs.stock.landings)


def _tops(fleet: Sequence[Host]) -> dict[int, float]:
    """The first row of each host that has GPUs, by rack, by size and by model."""

    def place(number: int) -> tuple[object, ...]:
        host = fleet[number]
        return natural_order(host.spine), natural_order(host.rack), -host.gpus, host.models

    order = sorted((n for n, host in enumerate(fleet) if host.gpus), key=place)
    return dict(zip(order, itertools.accumulate((fleet[n].gpus + _GAP for n in order), initial=0)))


def _draw_refusals(axes: Axes, time: TimeAxis, run: Run, colours: Mapping[int, str]) -> None:
    """A stem for each server, as high as it has GPUs."""
    refused = sorted(run.refused, key=lambda server: -server.gpus)
    places, sizes = [time.place(s.start) for s in refused], [s.gpus for s in refused]
    fills = [colours[size] for size in sizes]
    axes.vlines(places, 0, sizes, colors=fills, linewidth=1)
    axes.scatter(places, sizes, s=9, c=fills, clip_on=False, zorder=3)
    largest = max(*colours, 1)
    axes.set_ylim(0, largest * 1.1)
    axes.set_yticks([0, largest])
    axes.tick_params(axis="x", length=0)


def _draw_hosts(
    axes: Axes, time: TimeAxis, run: Run, colours: Mapping[int, str], tops: Mapping[int, float]
) -> None:
    middles = {n: top + (run.hosts[n].gpus - 1) / 2 for n, top in tops.items()}
    right = time.place(math.inf)
    bars = [drawing.bar(middle, 0, right, run.hosts[n].gpus / 2) for n, middle in middles.items()]
    fills = [_FREE] * len(bars)
    for server, host, first, count in _blocks(run):
        left, right = time.place(server.start), time.place(server.end)
        bars.append(drawing.bar(tops[host] + first + (count - 1) / 2, left, right, count / 2))
        fills.append(colours[server.gpus])
    axes.add_collection(PolyCollection(bars, facecolors=fills, edgecolors="white", linewidths=0.3))
    for above, below in zip(tops, list(tops)[1:]):
        if run.hosts[above].location != run.hosts[below].location:
            axes.axhline(tops[below] - (1 + _GAP) / 2, color=plots.INK, linewidth=0.8)
    labelled = list(middles)[:: math.ceil(len(middles) / _MAX_HOST_LABELS)]
    axes.set_yticks([middles[n] for n in labelled], [run.hosts[n].name for n in labelled])
    axes.tick_params(axis="y", length=0, labelsize=8)
    axes.set_ylim(max(top + run.hosts[n].gpus for n, top in tops.items()), -_GAP)
    axes.spines["left"].set_visible(False)


def _blocks(run: Run) -> Iterator[tuple[GpuServer, int, int, int]]:
    """A server, its host, and the first and the number of neighbouring rows that it gets.

    The chart does not tell a host's GPUs apart, so a server is one block wherever its rows allow.
    """
    free_from = [[-math.inf] * host.gpus for host in run.hosts]
    for server, host in run.landings:
        if host is None:
            continue
        rows, left = free_from[host], server.gpus
        free = [row for row, time in enumerate(rows) if time <= server.start]
        neighbours = itertools.groupby(enumerate(free), key=lambda pair: pair[1] - pair[0])
        gaps = [[row for _, row in pairs] for _, pairs in neighbours]
        for gap in sorted(gaps, key=lambda gap: len(gap) < server.gpus):
            if count := min(left, len(gap)):
                rows[gap[0] : gap[0] + count] = [server.end] * count
                left -= count
                yield server, host, gap[0], count
