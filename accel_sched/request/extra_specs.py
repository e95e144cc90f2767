"""The parser of our flavor keys."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

from accel_sched import amounts
from accel_sched.errors import BadInput
from accel_sched.model.identifiers import canonical_name, image_id
from accel_sched.model.keys import CARD, LINK, Keyword, Parsed, Problem, RequestedKey, Together
from accel_sched.text import nearest, printable

OTHERS = "others"
# Only after "others", so that a site's own key of this name stays its own.
TOGETHER = "together"
KEYWORDS = tuple(keyword.value for keyword in Keyword)
STRENGTHS = ("required", "preferred")
# A flavor with a function and a memory key for each of eight devices has 16.
MAX_KEYS = 256

_DIGITS = re.compile("[0-9]*")


class Vocabulary(Protocol):
    """The site's own words that a key may use."""

    topology_keys: tuple[str, ...]

    def typed_function(self, text: str) -> object | None: ...


class _Mistake(Exception):
    """Arguments: code, cause, fix."""


def parse(
    extra_specs: Mapping[str, str], suffixes: Collection[str], vocabulary: Vocabulary
) -> Parsed:
    """Read every key that is ours. ``suffixes`` names the request's groups."""
    parsed = Parsed([], [])
    for key, value in sorted(extra_specs.items()):
        for found in _parse_key(key, value, suffixes, vocabulary):
            if len(parsed.requested_keys) + len(parsed.together) + len(parsed.problems) == MAX_KEYS:
                cause = f"the flavor asks for more than {MAX_KEYS} things of its accelerators"
                return Parsed([], [Problem("too-many", key, value, cause, "remove some")])
            if isinstance(found, RequestedKey):
                parsed.requested_keys.append(found)
            elif isinstance(found, Together):
                parsed.together.append(found)
            else:
                parsed.problems.append(found)
    return parsed


def split_key(key: str, suffixes: Collection[str]) -> tuple[str, str, str | None] | None:
    """Our key's keyword, suffix and what follows its colon; None for someone else's key."""
    head, colon, rest = key.partition(":")
    head = head.strip()
    for word in (*KEYWORDS, OTHERS):
        suffix = head[len(word) :].strip()
        if head[: len(word)].lower() == word and (_DIGITS.fullmatch(suffix) or suffix in suffixes):
            return word, suffix, rest if colon else None
    return None


def together_units(vocabulary: Vocabulary) -> dict[str, str]:
    """Return what others:together may name, by its spelling in lower case."""
    return {unit.lower(): unit for unit in (LINK, CARD, *vocabulary.topology_keys)}


def _parse_key(
    key: str, value: str, suffixes: Collection[str], vocabulary: Vocabulary
) -> Iterator[RequestedKey | Together | Problem]:
    parts = split_key(key, suffixes)
    if parts is None:
        return
    word, suffix, rest = parts
    if word == OTHERS:
        # The CLI cuts "others1:function:F=required" at the "=", so join it again.
        text = value if rest is None else f"{rest}={value}"
        items = [_split_item(item) for item in text.split(",") if item.strip()] or [("", "", "")]
    elif rest is not None:
        items = [(word, rest, value)]
    elif suffix or word != Keyword.FUNCTION or _resembles_our_key(value, vocabulary):
        fix = f"write {word}{suffix}:{_example(word)}=required"
        yield Problem("missing-argument", key, value, "the key has no colon and argument", fix)
        return
    else:  # A plain "function=web" is how sites match aggregate metadata.
        return
    for keyword_text, argument, strength in items:
        try:
            if keyword_text.strip().lower() == TOGETHER:
                unit = _unit(argument.strip().lower(), suffix, vocabulary)
                required = _is_required(strength, f"{OTHERS}:{TOGETHER}:{unit}")
                yield Together(unit, required, key, value)
                continue
            keyword = _keyword(keyword_text, f"{suffix}:{argument.strip()}={strength.strip()}")
            subject = _subject(keyword, argument.strip(), suffix, vocabulary)
            required = _is_required(strength, f"{keyword.value}{suffix}:{argument.strip()}")
            yield RequestedKey(keyword, subject, required, suffix, key, value)
        except _Mistake as mistake:
            code, cause, fix = mistake.args
            yield Problem(code, key, value, cause, fix)


def _split_item(item: str) -> tuple[str, str, str]:
    requested, _, strength = item.partition("=")
    keyword, _, argument = requested.partition(":")
    return keyword, argument, strength


def _resembles_our_key(value: str, vocabulary: Vocabulary) -> bool:
    words = [word.strip() for word in value.split("=")]
    function = vocabulary.typed_function(words[0])
    # Short words such as "db" and "cafe" are hexadecimal too.
    return words[-1].lower() in STRENGTHS or bool(function and len(words[0]) > 8)


def _keyword(text: str, rest_of_key: str) -> Keyword:
    word = text.strip().lower()
    if word in KEYWORDS:
        return Keyword(word)
    choices = (*KEYWORDS, TOGETHER)
    fix = f"write KEYWORD:ARGUMENT=required, with one of {', '.join(choices)}"
    for close in nearest(word, choices, 1):
        fix = f"write {f'{OTHERS}:' if close == TOGETHER else ''}{printable(close + rest_of_key)}"
    raise _Mistake("unknown-keyword", f"{text.strip()!r} is not a keyword", fix)


def _unit(text: str, suffix: str, vocabulary: Vocabulary) -> str:
    units = together_units(vocabulary)
    if text not in units:
        close = nearest(text, units, 1)
        fix = "write " + " or ".join(f"{OTHERS}:{TOGETHER}:{unit}" for unit in close or units)
        if text and not close:
            fix += ", or add it to topology_keys for nova-api, nova-conductor and nova-scheduler"
        cause = f"{text!r} is not {LINK}, {CARD} or one of [accel_sched] topology_keys"
        raise _Mistake("bad-together", cause, fix)
    if suffix:
        cause = f"{TOGETHER} is about all of a server's accelerators, not one group's"
        fix = f"write {OTHERS}:{TOGETHER}:{text}, without a suffix"
        raise _Mistake("bad-together", cause, fix)
    return units[text]


def _subject(keyword: Keyword, argument: str, suffix: str, vocabulary: Vocabulary) -> object:
    example = f"{keyword.value}{suffix}:{_example(keyword.value)}"
    if not argument:
        raise _Mistake("missing-argument", f"{keyword.value} names nothing", f"write {example}")
    if keyword is Keyword.FUNCTION_NAME:
        return canonical_name(argument)
    if keyword is Keyword.DEVICE_MEMORY:
        try:
            return amounts.parse_mebibytes(argument)
        except BadInput as error:
            raise _Mistake("bad-amount", str(error), f"write it like {example}") from None
    if keyword is Keyword.BITSTREAM:
        if image := image_id(argument):
            return image
        raise _Mistake("bad-image-id", f"{argument!r} is not a UUID", "give the image's id")
    if function := vocabulary.typed_function(argument):
        return function
    raise _Mistake(
        "bad-function",
        f"{argument!r} is neither a function trait nor a hexadecimal id",
        f"write {example}, or function_name{suffix}:NAME for a name",
    )


def _is_required(text: str, key: str) -> bool:
    strength = text.strip().lower()
    if strength not in STRENGTHS:
        choices = nearest(strength, STRENGTHS, 1) or STRENGTHS
        fix = f"write {printable(key)}=" + " or =".join(choices)
        raise _Mistake("bad-strength", f"{text.strip()!r} is not a strength", fix)
    return strength == "required"


def _example(word: str) -> str:
    return {
        "function": "CUSTOM_FPGA_FUNCTION_<id>",
        "function_name": "NAME",
        "bitstream": "IMAGE_ID",
        "device_memory": "16GB",
    }[word]
