"""Other people's text, made safe for a log line or a terminal."""

import difflib
from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out line breaks, escape sequences and other control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def nearest(word: str, choices: Iterable[str], count: int = 3) -> list[str]:
    return difflib.get_close_matches(word, sorted(choices), count)
