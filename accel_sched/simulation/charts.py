"""The report's charts, as SVG elements.

No name from a trace comes here, since matplotlib would read ``$`` and ``_`` in it as markup.
"""

import collections
import io
import math
import re
from collections.abc import Iterator, Mapping

import matplotlib.style
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from accel_sched.simulation import durations
from accel_sched.simulation.run import Comparison, Landing, Run
from accel_sched.simulation.workload import REGIONS_PER_HOST

_INK, _STOCK, _PLUGIN, _RULE = "#1f2933", "#b4532a", "#0b7a75", "#d9dee3"
_MAX_HOST_LABELS = 16
# Half the thickness of a bar, in rows.
_IN_USE, _IDLE, _MARK = 0.38, 0.1, 0.5
# The time axis goes on a little, so that the last event shows.
_OVERRUN = 1.02
# Inches.
_WIDTH = 11
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 10,
    "figure.constrained_layout.wspace": 0.04,
    "axes.edgecolor": _RULE,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
# The defaults first, in place of whatever the user's matplotlibrc says.
_styled = matplotlib.style.context(["default", _STYLE])


@_styled
def regions(runs: Comparison, colours: Mapping[str, str]) -> str:
    """A row for each region, in the colour of what it holds."""
    height = min(1.2 + len(runs.stock.regions) / 11, 12)
    figure = Figure((_WIDTH, height), layout="constrained")
    for axes, run in zip(figure.subplots(1, 2, sharey=True), runs):
        axes.set_title(run.scheduler)
        _time_axis(axes, run)
        _draw_regions(axes, run, colours)
        _host_axis(axes, len(run.regions))
    return _svg(figure, "regions")


@_styled
def reprogrammings(runs: Comparison) -> str:
    figure = Figure((_WIDTH, 2.3), layout="constrained")
    axes = figure.subplots()
    for run, colour, dashes in zip(runs, (_STOCK, _PLUGIN), ("--", "-")):
        first, last = run.span
        starts = [first, *(one.server.start for one in run.landings if one.reprogrammed), last]
        counts = [*range(run.reprogrammings + 1), run.reprogrammings]
        times = [_elapsed(start, run.span) for start in starts]
        axes.step(times, counts, dashes, where="post", color=colour, label=run.scheduler)
    _time_axis(axes, runs.stock)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color=_RULE)
    axes.legend(loc="upper left", framealpha=1, edgecolor="none")
    return _svg(figure, "reprogrammings")


def _draw_regions(axes: Axes, run: Run, colours: Mapping[str, str]) -> None:
    span = run.span
    bars, fills, marks = [], [], []
    for row, landing, replaced in _tenancies(run):
        server = landing.server
        start, end, until = (_elapsed(t, span) for t in (server.start, server.end, replaced))
        bars += [_bar(row, start, end, _IN_USE), _bar(row, end, until, _IDLE)]
        fills += [colours[server.function]] * 2
        if landing.reprogrammed:
            marks.append((start, row - _MARK, row + _MARK))
    axes.add_collection(PolyCollection(bars, facecolors=fills, linewidths=0))
    axes.vlines(*zip(*marks), color=_INK, linewidth=1.1, clip_on=False)


def _tenancies(run: Run) -> Iterator[tuple[int, Landing, float]]:
    """Each placed server with its region's row, and the time when the next came there."""
    by_region = collections.defaultdict(list)
    for landing in run.landings:
        by_region[landing.region].append(landing)
    for row, region in enumerate(run.regions):
        landings = by_region[region]
        next_starts = [*(landing.server.start for landing in landings[1:]), math.inf]
        for landing, replaced in zip(landings, next_starts):
            yield row, landing, replaced


def _bar(row: int, left: float, right: float, half: float) -> list[tuple[float, float]]:
    top, bottom = row - half, row + half
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _elapsed(time: float, span: tuple[float, float]) -> float:
    """A place on the time axis."""
    length = (span[1] - span[0]) * _OVERRUN or 1
    return min(time - span[0], length) / durations.unit_for(span[1] - span[0])[0]


def _time_axis(axes: Axes, run: Run) -> None:
    first, last = run.span
    axes.set_xlim(0, _elapsed(math.inf, run.span))
    axes.set_xlabel(f"{durations.unit_for(last - first)[1].capitalize()} since the first server")


def _host_axis(axes: Axes, rows: int) -> None:
    step = REGIONS_PER_HOST * math.ceil(rows / REGIONS_PER_HOST / _MAX_HOST_LABELS)
    firsts = range(0, rows, step)
    middles = [(first + min(first + REGIONS_PER_HOST, rows) - 1) / 2 for first in firsts]
    axes.set_yticks(middles, [f"host{first // REGIONS_PER_HOST + 1}" for first in firsts])
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(rows - 0.4, -0.6)
    axes.spines["left"].set_visible(False)


def _svg(figure: Figure, name: str) -> str:
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata=no_metadata, transparent=True)
    element = "".join(text.getvalue().partition("<svg")[1:])
    # Each figure numbers its groups from 1, and a page's ids must be unique.
    return re.sub('<g id="[^"]*"', "<g", element)
