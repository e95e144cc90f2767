"""Rendering an HTML page that has nothing to fetch and no script."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from accel_sched.text import printable


class Headline(NamedTuple):
    """One of the large figures at the top of a page."""

    name: str
    value: str
    remark: str


class Row(NamedTuple):
    name: str
    cells: Sequence[str]
    # The colour that stands for the name in the page's charts.
    colour: str | None = None


def render(template: str, **fields: object) -> str:
    """``template`` is a path within this package. Each field is escaped where it is shown."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("accel_sched", "."),
        autoescape=True,
        finalize=_spell_out_control_characters,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(fields)


def _spell_out_control_characters(value: object) -> object:
    """Jinja's own markup is a subclass of ``str``, and keeps its line breaks."""
    return printable(value) if type(value) is str else value
