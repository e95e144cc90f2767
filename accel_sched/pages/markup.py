"""One HTML page, with nothing to fetch and no script."""

import html
import importlib.resources
import string

from accel_sched.text import printable


def page(title: str, body: str) -> str:
    """``title`` is text, and ``body`` is HTML."""
    frame = importlib.resources.files(__package__).joinpath("frame.html").read_text("utf-8")
    return string.Template(frame).substitute(title=text(title), body=body)


def figure(name: str, value: str, remark: str) -> str:
    """A headline figure, for a ``dl`` element."""
    return f'<div><dt>{name}</dt><dd class="value">{value}</dd><dd>{remark}</dd></div>'


def text(words: str) -> str:
    return html.escape(printable(words))
