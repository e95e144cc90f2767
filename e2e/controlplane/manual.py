"""The commands that a page of the manual tells its reader to type."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

COMMAND = re.compile(r"^ +\$ ((?:.*\\\n)*.*)$", re.MULTILINE)
# Of a top-level section. A table's rules have spaces in them.
HEADING = re.compile(r"^(\w.*)\n=+$", re.MULTILINE)


def commands(page):
    """Those of each section, by its title."""
    _, *parts = HEADING.split((ROOT / page).read_text())
    return {title: COMMAND.findall(text) for title, text in zip(parts[::2], parts[1::2])}
