"""Other people's text: made safe for a log line, a terminal or a spreadsheet, and corrected."""

import collections
import difflib
import functools
import heapq
import re
import unicodedata
from collections.abc import Iterable

# difflib is slow, so it sees only this many choices, and no word longer than this.
_SHORTLIST = 12
_LONG_WORD = 40
# How many entries of the index one word may visit.
_MAX_VISITS = 5000
# difflib's own default.
_MIN_SIMILARITY = 0.6

# A spreadsheet takes a cell that starts with this for text.
_TEXT_PREFIX = "'"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")


def printable(text: str) -> str:
    """Spell out line breaks, escape sequences and other control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def as_cell(text: str) -> str:
    """Return a CSV cell that no spreadsheet takes for a formula. ``from_cell`` undoes this."""
    return _TEXT_PREFIX + text if _needs_prefix(text) else text


def from_cell(cell: str) -> str:
    """Return the text that ``as_cell`` was given. Any other cell is returned as it is."""
    text = cell.removeprefix(_TEXT_PREFIX)
    return text if _needs_prefix(text) else cell


def _needs_prefix(text: str) -> bool:
    if _NEGATIVE_NUMBER.fullmatch(text):
        return False
    for character in text:
        # This turns a full-width or a small sign into the plain one.
        if unicodedata.normalize("NFKC", character).startswith(_FORMULA_STARTS):
            return True
        # A spreadsheet may trim blanks. Text that already has the prefix gets a second one, so
        # that it can be read back.
        if character.isprintable() and character not in (" ", _TEXT_PREFIX):
            return False
    return False


def nearest(word: str, choices: Iterable[str], count: int = 3) -> list[str]:
    """The choices that the word may be a misspelling of, the likeliest first."""
    shortlist = _shortlist(word, tuple(choices))
    if len(word) <= _LONG_WORD:
        return difflib.get_close_matches(word, shortlist, count, _MIN_SIMILARITY)
    similarity = {choice: _similarity(word, choice) for choice in shortlist}
    close = [choice for choice in shortlist if similarity[choice] >= _MIN_SIMILARITY]
    return heapq.nlargest(count, close, key=similarity.__getitem__)


def _shortlist(word: str, choices: tuple[str, ...]) -> list[str]:
    """The choices that share the most of the word's rarer trigrams."""
    if len(choices) <= _SHORTLIST:
        return sorted(choices)
    index = _index(choices)
    sharing = (index.get(piece, []) for piece in sorted(_trigrams(word)))
    shared: collections.Counter[str] = collections.Counter()
    visits = 0
    for some in sorted(sharing, key=len):
        if visits and visits + len(some) > _MAX_VISITS:
            break
        shared.update(some)
        visits += len(some)
    return [choice for choice, _ in shared.most_common(_SHORTLIST)]


# A catalog's names seldom change, and each request with a misspelt one comes here.
@functools.lru_cache(maxsize=2)
def _index(choices: tuple[str, ...]) -> dict[str, list[str]]:
    index = collections.defaultdict(list)
    # Among equals, the one with the least besides comes first.
    for choice in sorted(sorted(choices), key=len):
        for piece in _trigrams(choice):
            index[piece].append(choice)
    return index


def _trigrams(text: str) -> set[str]:
    """And its sorted letters, as a short word with two letters swapped keeps few trigrams."""
    padded = f"  {text}  "
    return {padded[n : n + 3] for n in range(len(padded) - 2)} | {"".join(sorted(text))}


def _similarity(word: str, choice: str) -> float:
    own, other = _trigrams(word), _trigrams(choice)
    shorter, longer = sorted((len(word), len(choice)))
    return 2 * len(own & other) / (len(own) + len(other)) * shorter / longer
