"""Ordered lists of names, such as ``node[01-04,09]-ib``, and sets of ids (Flux RFC 29 and 22)."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from accel_sched.errors import BadInput

MAX_NAMES = 100_000

# Printable ASCII but for space, comma and the square brackets.
_TEXT = r"[!-+\--Z\\^-~]*"
_EXPRESSION = re.compile(rf"\s*({_TEXT})(?:\[([^\]]*)\]({_TEXT}))?\s*(?:,|\Z)")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")
_NUMBER = re.compile("[0-9]{1,18}")


def expand(hostlist: str) -> list[str]:
    names = list(itertools.islice(_names_in(hostlist), MAX_NAMES + 1))
    if len(names) > MAX_NAMES:
        raise BadInput(f"{hostlist!r} stands for more than the limit of {MAX_NAMES} names")
    return names


def compress(names: Sequence[str]) -> str:
    """A short hostlist that expands to exactly these names."""
    for name in names:
        if not name or not re.fullmatch(_TEXT, name):
            raise BadInput(f"{name!r} cannot be written in a hostlist")
    expressions = []
    start = 0
    while start < len(names):
        # Which number varies is not known: node1.rack2 may go on to node2.rack2 or node1.rack3.
        runs = [_run(names, start, number) for number in _NUMBER.finditer(names[start])]
        length, expression = max(runs, default=(1, ""))
        expressions.append(expression if length > 1 else names[start])
        start += length
    return ",".join(expressions)


def idset(ids: Iterable[int]) -> str:
    return _ranges(sorted(set(ids)), width=0)


def natural_order(name: str) -> str:
    """A sort key that puts node9 before node10."""
    return _NUMBER.sub(lambda number: number[0].zfill(18), name) + " " + name


def _names_in(hostlist: str) -> Iterator[str]:
    position = 0
    while position < len(hostlist):
        found = _EXPRESSION.match(hostlist, position)
        if not found:
            raise BadInput(f"{hostlist!r} is neither a name nor a hostlist, such as node[01-16]")
        prefix, ids, suffix = found.groups()
        if ids is not None:
            yield from (prefix + number + suffix for number in _numbers_in(ids))
        elif prefix:
            yield prefix
        position = found.end()


def _numbers_in(ids: str) -> Iterator[str]:
    width = None
    for text in ids.split(","):
        found = _RANGE.fullmatch(text)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise BadInput(f"{text!r} is neither a number nor a rising range, such as 01-16")
        if width is None:  # The first id's padding holds for the whole list.
            width = _padding(found[1])
        for number in range(int(found[1]), int(found[2] or found[1]) + 1):
            yield str(number).zfill(width or _padding(found[1]))


def _run(names: Sequence[str], start: int, first: re.Match[str]) -> tuple[int, str]:
    """How many names from ``start`` on differ in this number alone, and their expression."""
    prefix, suffix = first.string[: first.start()], first.string[first.end() :]
    width = _padding(first[0])
    numbers = []
    for index in range(start, len(names)):
        digits = names[index].removeprefix(prefix).removesuffix(suffix)
        if not _NUMBER.fullmatch(digits):
            break
        if names[index] != prefix + str(int(digits)).zfill(width) + suffix:
            break
        numbers.append(int(digits))
    return len(numbers), f"{prefix}[{_ranges(numbers, width)}]{suffix}"


def _ranges(numbers: Iterable[int], width: int) -> str:
    ranges = []
    for _, run in itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        first, *rest = (str(number).zfill(width) for _, number in run)
        ranges.append(f"{first}-{rest[-1]}" if rest else first)
    return ",".join(ranges)


def _padding(digits: str) -> int:
    return len(digits) if digits.startswith("0") else 0
