"""The summary as one HTML page."""

from __future__ import annotations

from collections.abc import Iterator

from accel_sched.pages import markup
from accel_sched.tools.report import charts, tables
from accel_sched.tools.report.tables import Document, Table, cell

_METHOD = """<h2>Method</h2>
<p>Each record is one decision for one server. A region is warm if it has the function and nothing
loads it again. Cyborg programs a cold region, any region for a profile with
<code>accel:function_id</code>, and a region that a server joins during its load. A load by the
site's own tools is a cold region, and no programming. Times are in UTC.</p>"""


def render(summary: Document) -> str:
    return markup.page("decisions", "\n".join(_body(summary)))


def _body(summary: Document) -> Iterator[str]:
    yield "<h1>What the scheduler decided</h1>"
    if not summary["records"]:
        yield "<p>These files have no records.</p>"
        return
    yield f"<p>{tables.span(summary)}</p>"
    yield from ("<dl>", *_figures(summary), "</dl>")
    if tables.shadow_decisions(summary):
        yield f"<p>{tables.PER_DECISION}</p>"
    each = f"in each {_length(summary['period_seconds'])}"
    if summary["warm_share"] is not None:
        yield _chart(f"Warm share {each}", charts.warm_share(summary))
    for key, title in ("programmings", "Programmings"), ("refused", "Servers with no valid host"):
        if summary[key]:
            yield _chart(f"{title} {each}", charts.counts(summary, key))
    yield from map(_table, tables.of(summary))
    yield _METHOD


def _figures(summary: Document) -> Iterator[str]:
    if decisions := tables.shadow_decisions(summary):
        better = summary["would_do_better"]
        remark = f"{better:,} of {decisions:,} decisions"
        yield markup.figure("Would do better", cell(better / decisions), remark)
    warm = f"warm regions: {summary['warm']:,}"
    yield markup.figure("Warm share", cell(summary["warm_share"]), warm)
    overwrites = f"functions overwritten: {summary['overwrites']:,}"
    yield markup.figure("Programmings", cell(summary["programmings"]), overwrites)
    placed = f"servers placed: {summary['placed']:,}"
    yield markup.figure("No valid host", cell(summary["refused"]), placed)


def _length(seconds: int) -> str:
    units = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
    unit = next(unit for unit in units if seconds % units[unit] == 0)
    return unit if seconds == units[unit] else f"{seconds // units[unit]} {unit}s"


def _chart(title: str, svg: str) -> str:
    return f'<h2>{title}</h2>\n<figure role="img" aria-label="{title}">\n{svg}</figure>'


def _table(table: Table) -> str:
    header = "".join(f"<th>{name}</th>" for name in table.header)
    rows = "\n".join(
        f'<tr><th scope="row"><bdi>{markup.text(name)}</bdi></th>'
        f"{''.join(f'<td>{figure}</td>' for figure in figures)}</tr>"
        for name, *figures in table.rows
    )
    return (
        f"<h2>{table.title}</h2>\n"
        f"<table>\n<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}\n</tbody>\n</table>"
    )
