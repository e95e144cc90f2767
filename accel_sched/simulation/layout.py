"""The HTML that the reports of both kinds of replay share."""

import importlib.resources
import string
from collections.abc import Iterable, Mapping, Sequence

from accel_sched.pages import markup

# More than these cannot be told apart.
PALETTE = (
    *("#4477c2", "#f28e2b", "#4fa35a", "#dc4f54", "#9a6fc4", "#3fb8c0"),
    *("#e8c63a", "#ef8fbf", "#96664a", "#a5cf52", "#a3307f", "#98c2f0"),
)
GREY = "#9aa0a6"


def page(package: str, source: str, **fields: str) -> str:
    """The package's report.html. ``source`` is text, and the fields are HTML."""
    template = importlib.resources.files(package).joinpath("report.html").read_text("utf-8")
    body = string.Template(template).substitute(fields, source=markup.text(source))
    return markup.page(f"accel-sched: {source}", body)


def label(name: str, colour: str) -> str:
    swatch = f'<span class="swatch" style="background: {colour}"></span>'
    return f"{swatch}<bdi>{markup.text(name)}</bdi>"


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """From names and their colours."""
    return _element("ul", (f"<li>{label(*entry)}</li>" for entry in entries))


def table(header: Sequence[str], rows: Mapping[str, Iterable[int]]) -> str:
    """``rows`` are by their first cell, which is HTML."""
    head = _element("tr", (f"<th>{name}</th>" for name in header))
    lines = (
        _element("tr", [f'<th scope="row">{name}</th>', *(f"<td>{n:,}</td>" for n in counts)])
        for name, counts in rows.items()
    )
    return _element("table", [_element("thead", [head]), _element("tbody", lines)])


def _element(tag: str, children: Iterable[str]) -> str:
    return "\n".join([f"<{tag}>", *children, f"</{tag}>"])
