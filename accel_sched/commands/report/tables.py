"""The summary's words and tables, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from accel_sched.commands.report.summary import NOVA, STEERED, WOULD
from accel_sched.commands.shared.columns import aligned
from accel_sched.schedule.decision import CAUSES

Document = Mapping[str, Any]

SIDE_NAMES = {STEERED: "accel-sched", NOVA: "Shadow: Nova", WOULD: "Shadow: accel-sched"}
MAX_FUNCTIONS = 20
PER_DECISION = (
    "Shadow figures are per decision, not a replay: each starts from the fleet as Nova left it."
)

_TOTALS = {
    "placed": "Servers placed",
    "accelerated": "Placed with accelerators",
    "refused": "No valid host",
    "warm": "Warm regions",
    "cold": "Cold regions",
    "reloaded": "Regions reloaded with their function",
    "warm_share": "Warm share",
    "programmings": "Programmings by Cyborg",
    "overwrites": "Functions overwritten",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    # A name, and then figures.
    rows: Sequence[Sequence[str]]


def sides(summary: Document) -> list[str]:
    """Return the sides that made any decision."""
    return [side for side in SIDE_NAMES if summary[side]["placed"] or summary[side]["refused"]]


def span(summary: Document) -> str:
    first, last = (summary[end][:19].replace("T", " ") for end in ("first", "last"))
    return f"Records: {summary['records']:,}, from {first} to {last} UTC"


def shadow_decisions(summary: Document) -> int:
    return int(summary[NOVA]["placed"] + summary[NOVA]["refused"])


def cell(figure: float | None) -> str:
    if figure is None:
        return "-"
    return f"{figure:.1%}" if isinstance(figure, float) else f"{figure:,}"


def of(summary: Document) -> list[Table]:
    shown, functions = sides(summary), summary["functions"]
    some = f", the first {MAX_FUNCTIONS} of {len(functions):,}" * (len(functions) > MAX_FUNCTIONS)
    every = [
        Table(
            "Totals",
            ["", *(SIDE_NAMES[side] for side in shown)],
            [[name, *(cell(summary[s][key]) for s in shown)] for key, name in _TOTALS.items()],
        ),
        Table(
            f"Functions{some}",
            ["Function", "Warm", "Cold", "Reloaded", "Programmings", "Overwritten"],
            [[name, *map(cell, row.values())] for name, row in functions.items()][:MAX_FUNCTIONS],
        ),
        Table(
            "No valid host",
            ["Cause", "Servers"],
            [[CAUSES.get(cause, cause), cell(n)] for cause, n in summary["no_valid_host"].items()],
        ),
        Table(
            "Devices refused as unsafe or unfit",
            ["Cause", "Decisions"],
            [[code, cell(count)] for code, count in summary["refused_devices"].items()],
        ),
    ]
    return [table for table in every if table.rows]


def text(summary: Document) -> Iterator[str]:
    if not summary["records"]:
        yield "These files have no records."
        return
    yield span(summary)
    if decisions := shadow_decisions(summary):
        yield (
            f"In shadow mode accel-sched would have done better in {summary['would_do_better']:,} "
            f"of {decisions:,} decisions ({summary['would_do_better'] / decisions:.1%})."
        )
        yield PER_DECISION
    for table in of(summary):
        yield from ("", table.title)
        yield from (f"  {line}" for line in aligned([table.header, *table.rows]))
