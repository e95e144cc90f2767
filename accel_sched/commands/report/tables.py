"""The summary's words and tables, for the terminal and the page alike."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from accel_sched.commands.report.summary import NOVA, OF_REGIONS, SIDES, STEERED, WOULD
from accel_sched.commands.shared.base import aligned
from accel_sched.engine import deciding
from accel_sched.model import causes
from accel_sched.text import printable

Document = Mapping[str, Any]

SIDE_NAMES = {STEERED: "accel-sched", NOVA: "Shadow: Nova", WOULD: "Shadow: accel-sched"}
MAX_ROWS = 20
NO_RECORDS = "These files have no records."
PER_DECISION = (
    "Shadow figures are per decision, not a replay: each starts from the fleet as Nova left it."
)
WHOLE_HOSTS = (
    "A host is whole if all of its accelerators of the class are free. A request counts only the "
    "hosts that placement offered it, and may not know that one is down."
)

_OF_SERVERS = {
    "placed": "Servers placed",
    "accelerated": "Placed with accelerators",
    "refused": "No valid host",
}
_OF_REGIONS = {
    "warm": "Warm regions",
    "cold": "Cold regions",
    "reloaded": "Regions reloaded with their function",
    "warm_share": "Warm share",
    "programmings": "Programmings by Cyborg",
    "overwrites": "Functions overwritten",
}
_TEXT_WIDTH = 96


class Line(NamedTuple):
    name: str
    figures: Sequence[float | None]
    # A detail gives a part of the last line above it that is no detail.
    is_detail: bool = False

    @property
    def cells(self) -> list[str]:
        return [
            "" if self.is_detail and figure is None else cell(figure) for figure in self.figures
        ]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Line]
    note: str = ""


def sides(summary: Document) -> list[str]:
    """Return the sides that made any decision."""
    return [side for side in SIDE_NAMES if summary[side]["placed"] or summary[side]["refused"]]


def has_regions(summary: Document) -> bool:
    return any(summary[side][key] for side in SIDES for key in OF_REGIONS)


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
    """Return the tables that have anything to say."""
    spared = summary["would_refuse_by_project"]
    every = [
        _totals(summary),
        Table(
            _cut("Functions", summary["functions"]),
            ["Function", "Warm", "Cold", "Reloaded", "Programmings", "Overwritten"],
            [Line(name, [*row.values()]) for name, row in summary["functions"].items()][:MAX_ROWS],
        ),
        Table(
            "No valid host",
            ["Cause", "Servers"],
            [Line(_cause(cause), [cause["servers"]]) for cause in summary["causes"]],
        ),
        _refused_by("flavor", summary["refused_by_flavor"]),
        _refused_by("function", summary["refused_by_function"]),
        Table(
            "Devices refused as unsafe or unfit",
            ["Cause", "Decisions"],
            [Line(code, [count]) for code, count in summary["refused_devices"].items()],
        ),
        Table(
            _cut("Shadow mode: servers that would have been refused", spared),
            ["Project and cause", "Servers"],
            [
                Line(f"{project}: {code}", [count])
                for project, codes in itertools.islice(spared.items(), MAX_ROWS)
                for code, count in codes.items()
            ],
        ),
        Table(
            "Whole hosts that requests left",
            ["Class", "Fewest", "Most", "Latest"],
            [Line(name, [*seen.values()]) for name, seen in summary["whole_hosts"].items()],
            WHOLE_HOSTS,
        ),
        *itertools.starmap(_batches, summary["batches"].items()),
    ]
    return [table for table in every if table.rows]


def text(summary: Document) -> Iterator[str]:
    if not summary["records"]:
        yield NO_RECORDS
        return
    yield span(summary)
    if decisions := shadow_decisions(summary):
        yield (
            f"In shadow mode accel-sched would have done better in {summary['would_do_better']:,} "
            f"of {decisions:,} decisions ({summary['would_do_better'] / decisions:.1%})."
        )
        yield PER_DECISION
    for table in of(summary):
        yield from ("", printable(table.title))
        rows = [["  " * row.is_detail + row.name, *row.cells] for row in table.rows]
        lines = [*aligned([table.header, *rows]), *textwrap.wrap(table.note, _TEXT_WIDTH)]
        yield from (f"  {line}".rstrip() for line in lines)


def _totals(summary: Document) -> Table:
    shown = sides(summary)
    names = _OF_SERVERS | _OF_REGIONS if has_regions(summary) else _OF_SERVERS
    rows = [Line(name, [summary[side][key] for side in shown]) for key, name in names.items()]
    return Table("Totals", ["", *(SIDE_NAMES[side] for side in shown)], rows)


def _refused_by(subject: str, refused: Document) -> Table:
    rows = []
    for name, counts in itertools.islice(refused.items(), MAX_ROWS):
        share = counts["refused"] / counts["servers"]
        rows.append(Line(name, [counts["refused"], counts["servers"], share]))
        rows += [Line(_cause(why), [why["servers"], None, None], True) for why in counts["causes"]]
    header = [subject.capitalize(), "Refused", "Requested", "Share"]
    return Table(_cut(f"No valid host, by {subject}", refused), header, rows)


def _batches(key: str, spans: Sequence[Document]) -> Table:
    batches = sum(span["batches"] for span in spans)
    rows = [
        Line(
            str(span["spanned"] or f"a host has no {key}"),
            [span["batches"], span["batches"] / batches, span["servers"]],
        )
        for span in spans
    ]
    return Table(f"Batches by {key}", ["Spanned", "Batches", "Share", "Servers"], rows)


def _cause(entry: Document) -> str:
    if not (code := entry["code"]):
        return deciding.cause_in_words(entry["cause"], entry["filter"])
    meaning = causes.MEANINGS.get(code, "a rule refused the hosts with room")
    which = f" ({entry['filter']})" if code == causes.FILTER else ""
    return f"{code}: {meaning}{which}"


def _cut(title: str, rows: Document) -> str:
    return f"{title}, the first {MAX_ROWS} of {len(rows):,}" if len(rows) > MAX_ROWS else title
