"""One HTML page, with nothing to fetch and no script."""

import html
import importlib.resources
import string
from collections.abc import Iterable, Sequence

from accel_sched.text import printable

# More than these cannot be told apart.
PALETTE = (
    *("#4477c2", "#f28e2b", "#4fa35a", "#dc4f54", "#9a6fc4", "#3fb8c0"),
    *("#e8c63a", "#ef8fbf", "#96664a", "#a5cf52", "#a3307f", "#98c2f0"),
)
GREY = "#9aa0a6"


def page(title: str, body: str) -> str:
    """``title`` is text, and ``body`` is HTML."""
    frame = importlib.resources.files(__package__).joinpath("frame.html").read_text("utf-8")
    return string.Template(frame).substitute(title=text(title), body=body)


def figure(name: str, value: str, remark: str) -> str:
    """A headline figure, for a ``dl`` element."""
    return f'<div><dt>{name}</dt><dd class="value">{value}</dd><dd>{remark}</dd></div>'


def text(words: str) -> str:
    return html.escape(printable(words))


def from_template(package: str, source: str, **fields: str) -> str:
    """The package's report.html. ``source`` is text, and the fields are HTML."""
    template = importlib.resources.files(package).joinpath("report.html").read_text("utf-8")
    body = string.Template(template).substitute(fields, source=text(source))
    return page(f"accel-sched: {source}", body)


def label(name: str, colour: str) -> str:
    swatch = f'<span class="swatch" style="background: {colour}"></span>'
    return f"{swatch}<bdi>{text(name)}</bdi>"


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """From names and their colours."""
    return _element("ul", (f"<li>{label(*entry)}</li>" for entry in entries))


def table(header: Sequence[str], rows: Iterable[tuple[str, Iterable[str]]]) -> str:
    """Each row has a heading and its cells. All of them are HTML."""
    head = _element("tr", (f"<th>{name}</th>" for name in header))
    lines = (
        _element("tr", [f'<th scope="row">{name}</th>', *(f"<td>{cell}</td>" for cell in cells)])
        for name, cells in rows
    )
    return _element("table", [_element("thead", [head]), _element("tbody", lines)])


def _element(tag: str, children: Iterable[str]) -> str:
    return "\n".join([f"<{tag}>", *children, f"</{tag}>"])
