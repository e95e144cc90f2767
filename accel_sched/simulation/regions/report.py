"""A comparison on FPGA regions as one HTML page, with its charts."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from accel_sched.pages import plots, templates
from accel_sched.pages.plots import GREY, PALETTE
from accel_sched.pages.templates import Headline, Row
from accel_sched.simulation import clock, drawing
from accel_sched.simulation.drawing import TimeAxis
from accel_sched.simulation.regions.run import Comparison, Run
from accel_sched.simulation.regions.workload import REGIONS_PER_HOST

_MAX_HOST_LABELS = 16
# Half the thickness of a bar, in rows.
_IN_USE, _IDLE, _MARK = 0.38, 0.1, 0.5


def page(runs: Comparison, source: str, slots: int, seconds_per_reprogram: float | None) -> str:
    """``source`` says where the servers came from."""
    servers = collections.Counter(landing.server.function for landing in runs.stock.landings)
    ranked = [function for function, _ in servers.most_common()]
    # A keep file may name functions that no server asks for.
    ranked += [load.function for load in runs.runs[-1].background_loads]
    colours = dict.fromkeys(ranked, GREY)
    colours.update(zip(list(colours), PALETTE))
    columns = _columns(runs, servers)
    return templates.render(
        "simulation/regions/report.html",
        source=source,
        servers=f"{sum(servers.values()):,}",
        functions=f"{len(servers):,}",
        regions=f"{len(runs.stock.regions):,}",
        slots=slots,
        headlines=_headlines(runs, seconds_per_reprogram),
        has_keeper=runs.kept is not None,
        legend=_legend(colours),
        regions_chart=_regions_chart(runs, colours),
        waits_chart=_waits_chart(runs),
        header=["Function", *columns],
        rows=[
            Row(function, [f"{n[function]:,}" for n in columns.values()], colour)
            for function, colour in colours.items()
        ],
    )


def _headlines(runs: Comparison, seconds_per_reprogram: float | None) -> Iterator[Headline]:
    stock, plugin, kept = runs
    yield Headline("Reprogrammings", f"{plugin.waited:,}", f"stock Nova: {stock.waited:,}")
    yield Headline("Warm share", f"{plugin.warm_share:.0%}", f"stock Nova: {stock.warm_share:.0%}")
    if seconds_per_reprogram:
        saved = clock.in_words(runs.waits_avoided(plugin) * seconds_per_reprogram)
        yield Headline("Time saved", saved, f"at {seconds_per_reprogram:g} s a reprogramming")
    if kept:
        loads = f"after {len(kept.background_loads):,} background loads"
        yield Headline("Waited, with keeper", f"{kept.waited:,}", loads)
    if stock.disturbed or plugin.disturbed:
        yield Headline("Disturbed", f"{plugin.disturbed:,}", f"stock Nova: {stock.disturbed:,}")
    if any(run.refused for run in runs.runs):
        others = f"stock Nova: {stock.refused:,}" + (f"; keeper: {kept.refused:,}" if kept else "")
        yield Headline("Found no region", f"{plugin.refused:,}", others)


def _legend(colours: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield from list(colours.items())[: len(PALETTE)]
    if len(colours) > len(PALETTE):
        yield f"{len(colours) - len(PALETTE):,} more", GREY


def _columns(
    runs: Comparison, servers: collections.Counter[str]
) -> dict[str, collections.Counter[str]]:
    columns = {"Servers": servers}
    for run in runs.runs:
        waited = (landing.server.function for landing in run.landings if landing.waited)
        columns[run.scheduler] = collections.Counter(waited)
    if runs.kept:
        loaded = (load.function for load in runs.kept.background_loads)
        columns["Background loads"] = collections.Counter(loaded)
    return columns


@plots.styled
def _regions_chart(runs: Comparison, colours: Mapping[str, str]) -> str:
    """A row for each region, in the colour of what it holds."""
    figure, time = drawing.new_figure(min(1.2 + len(runs.stock.regions) / 11, 12)), _time(runs)
    for axes, run in zip(figure.subplots(1, len(runs.runs), sharey=True), runs.runs):
        axes.set_title(run.scheduler)
        time.draw(axes)
        _draw_regions(axes, time, run, colours)
        _host_axis(axes, len(run.regions))
    return plots.svg(figure, "regions")


def _waits_chart(runs: Comparison) -> str:
    series = {
        run.scheduler: (
            line,
            [(landing.server.start, 1) for landing in run.landings if landing.waited],
        )
        for run, line in zip(runs.runs, (drawing.STOCK, drawing.PLUGIN, drawing.THIRD))
    }
    return drawing.totals("waits", _time(runs), series)


def _time(runs: Comparison) -> TimeAxis:
    return TimeAxis.over(
        t for landing in runs.stock.landings for t in (landing.server.start, landing.server.end)
    )


def _draw_regions(axes: Axes, time: TimeAxis, run: Run, colours: Mapping[str, str]) -> None:
    rows = {region: row for row, region in enumerate(run.regions)}
    bars, fills, marks = [], [], []
    for region, function, start, end in _contents(run):
        bars.append(drawing.bar(rows[region], time.place(start), time.place(end), _IDLE))
        fills.append(colours[function])
    for server, found, waited in run.landings:
        if found:
            row, left = rows[found], time.place(server.start)
            bars.append(drawing.bar(row, left, time.place(server.end), _IN_USE))
            fills.append(colours[server.function])
            marks += [(left, row - _MARK, row + _MARK)] * waited
    axes.add_collection(PolyCollection(bars, facecolors=fills, linewidths=0))
    if marks:
        axes.vlines(*zip(*marks), color=plots.INK, linewidth=1.1, clip_on=False)
    dots = [(time.place(load.start), rows[load.region]) for load in run.background_loads]
    if dots:
        axes.plot(*zip(*dots), "o", ms=3.2, mfc="white", mec=plots.INK, mew=0.7, clip_on=False)


def _contents(run: Run) -> Iterator[tuple[str, str, float, float]]:
    """A region and a function, from the start of its load to that of the next."""
    loads = collections.defaultdict(list)
    for server, region, waited in run.landings:
        if region and waited:
            loads[region].append((server.start, server.function))
    for start, region, function in run.background_loads:
        loads[region].append((start, function))
    for region, found in loads.items():
        found.sort(key=lambda load: load[0])
        ends = [*(start for start, _ in found[1:]), math.inf]
        for (start, function), end in zip(found, ends):
            yield region, function, start, end


def _host_axis(axes: Axes, rows: int) -> None:
    step = REGIONS_PER_HOST * math.ceil(rows / REGIONS_PER_HOST / _MAX_HOST_LABELS)
    firsts = range(0, rows, step)
    middles = [(first + min(first + REGIONS_PER_HOST, rows) - 1) / 2 for first in firsts]
    axes.set_yticks(middles, [f"host{first // REGIONS_PER_HOST + 1}" for first in firsts])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(rows - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
