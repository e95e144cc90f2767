"""A comparison on FPGA regions as one HTML page."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping

from accel_sched.pages.markup import figure
from accel_sched.simulation import durations, layout
from accel_sched.simulation.layout import GREY, PALETTE
from accel_sched.simulation.regions import charts
from accel_sched.simulation.regions.run import Comparison


def page(runs: Comparison, source: str, slots: int, seconds_per_reprogram: float | None) -> str:
    """``source`` says where the servers came from."""
    servers = collections.Counter(landing.server.function for landing in runs.stock.landings)
    ranked = [function for function, _ in servers.most_common()]
    # A keep file may name functions that no server asks for.
    ranked += [load.function for load in runs.runs[-1].background_loads]
    colours = dict.fromkeys(ranked, GREY)
    colours.update(zip(list(colours), PALETTE))
    return layout.page(
        __package__,
        source,
        servers=f"{sum(servers.values()):,}",
        functions=f"{len(servers):,}",
        regions=f"{len(runs.stock.regions):,}",
        slots=str(slots),
        figures="\n".join(_figures(runs, seconds_per_reprogram)),
        ring=", and a ring is a load by the keeper" if runs.kept else "",
        legend=layout.legend(_legend(colours)),
        regions_chart=charts.regions(runs, colours),
        waits_chart=charts.waits(runs),
        table=_table(runs, servers, colours),
    )


def _figures(runs: Comparison, seconds_per_reprogram: float | None) -> Iterator[str]:
    stock, plugin, kept = runs
    yield figure("Reprogrammings", f"{plugin.waited:,}", f"stock Nova: {stock.waited:,}")
    yield figure("Warm share", f"{plugin.warm_share:.0%}", f"stock Nova: {stock.warm_share:.0%}")
    if seconds_per_reprogram:
        saved = durations.in_words(runs.waits_avoided(plugin) * seconds_per_reprogram)
        yield figure("Time saved", saved, f"at {seconds_per_reprogram:g} s a reprogramming")
    if kept:
        loads = f"after {len(kept.background_loads):,} background loads"
        yield figure("Waited, with keeper", f"{kept.waited:,}", loads)
    if stock.disturbed or plugin.disturbed:
        yield figure("Disturbed", f"{plugin.disturbed:,}", f"stock Nova: {stock.disturbed:,}")
    if any(run.refused for run in runs.runs):
        others = f"stock Nova: {stock.refused:,}" + (f"; keeper: {kept.refused:,}" if kept else "")
        yield figure("Found no region", f"{plugin.refused:,}", others)


def _legend(colours: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    yield from list(colours.items())[: len(PALETTE)]
    if len(colours) > len(PALETTE):
        yield f"{len(colours) - len(PALETTE):,} more", GREY


def _table(runs: Comparison, servers: collections.Counter[str], colours: Mapping[str, str]) -> str:
    columns = {"Servers": servers}
    for run in runs.runs:
        waited = (one.server.function for one in run.landings if one.waited)
        columns[run.scheduler] = collections.Counter(waited)
    if runs.kept:
        loaded = (load.function for load in runs.kept.background_loads)
        columns["Background loads"] = collections.Counter(loaded)
    rows = {
        layout.label(function, colour): [counts[function] for counts in columns.values()]
        for function, colour in colours.items()
    }
    return layout.table(["Function", *columns], rows)
