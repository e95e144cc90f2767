"""A comparison as one HTML page, with nothing to fetch and no script."""

from __future__ import annotations

import collections
import html
import importlib.resources
import string
from collections.abc import Iterator, Mapping

from accel_sched.model.text import printable
from accel_sched.simulation import charts, durations
from accel_sched.simulation.run import Comparison

# For the most wanted functions. More than these cannot be told apart.
_PALETTE = (
    *("#4477c2", "#f28e2b", "#4fa35a", "#dc4f54", "#9a6fc4", "#3fb8c0"),
    *("#e8c63a", "#ef8fbf", "#96664a", "#a5cf52", "#a3307f", "#98c2f0"),
)
_OTHERS = "#9aa0a6"


def page(runs: Comparison, source: str, seconds_per_reprogram: float | None) -> str:
    """``source`` says where the servers came from."""
    servers = collections.Counter(landing.server.function for landing in runs.stock.landings)
    ranked = [function for function, _ in servers.most_common()]
    colours = dict.fromkeys(ranked, _OTHERS) | dict(zip(ranked, _PALETTE))
    template = importlib.resources.files(__package__).joinpath("report.html").read_text("utf-8")
    return string.Template(template).substitute(
        source=_text(source),
        servers=f"{servers.total():,}",
        functions=f"{len(servers):,}",
        regions=f"{len(runs.stock.regions):,}",
        figures="\n".join(_figures(runs, seconds_per_reprogram)),
        legend="\n".join(_legend(colours)),
        regions_chart=charts.regions(runs, colours),
        reprogrammings_chart=charts.reprogrammings(runs),
        function_rows="\n".join(_function_rows(runs, servers, colours)),
    )


def _figures(runs: Comparison, seconds_per_reprogram: float | None) -> Iterator[str]:
    stock, plugin = runs
    yield _figure(
        "Reprogrammings", f"{plugin.reprogrammings:,}", f"stock Nova: {stock.reprogrammings:,}"
    )
    yield _figure("Warm share", f"{plugin.warm_share:.0%}", f"stock Nova: {stock.warm_share:.0%}")
    if seconds_per_reprogram:
        saved = durations.in_words(runs.avoided * seconds_per_reprogram)
        yield _figure("Time saved", saved, f"at {seconds_per_reprogram:g} s a reprogramming")
    if stock.unplaced or plugin.unplaced:
        yield _figure("Found no region", f"{plugin.unplaced:,}", f"stock Nova: {stock.unplaced:,}")


def _figure(name: str, value: str, remark: str) -> str:
    return f'<div><dt>{name}</dt><dd class="value">{value}</dd><dd>{remark}</dd></div>'


def _legend(colours: Mapping[str, str]) -> Iterator[str]:
    for function, colour in list(colours.items())[: len(_PALETTE)]:
        yield f"<li>{_label(function, colour)}</li>"
    if len(colours) > len(_PALETTE):
        yield f"<li>{_label(f'{len(colours) - len(_PALETTE):,} more', _OTHERS)}</li>"


def _function_rows(
    runs: Comparison, servers: collections.Counter[str], colours: Mapping[str, str]
) -> Iterator[str]:
    loads = [
        collections.Counter(one.server.function for one in run.landings if one.reprogrammed)
        for run in runs
    ]
    for function, colour in colours.items():
        cells = "".join(f"<td>{counts[function]:,}</td>" for counts in (servers, *loads))
        yield f'<tr><th scope="row">{_label(function, colour)}</th>{cells}</tr>'


def _label(name: str, colour: str) -> str:
    return f'<span class="swatch" style="background: {colour}"></span><bdi>{_text(name)}</bdi>'


def _text(text: str) -> str:
    return html.escape(printable(text))
