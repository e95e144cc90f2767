"""The catalog file: bitstreams that the operator lists by hand."""

from typing import Any

from accel_sched import yamlfile
from accel_sched.errors import BadInput
from accel_sched.model.bitstreams import Bitstream
from accel_sched.model.identifiers import Ident, canonical_name, image_id
from accel_sched.model.text import nearest
from accel_sched.model.vocabulary import Vocabulary

VERSION = "1"
MAX_MEBIBYTES = 4
MAX_ENTRIES = 10_000

_ENTRY_FIELDS = ("function", "name", "image", "region_types")


def read(path: str, vocabulary: Vocabulary) -> list[Bitstream]:
    document = yamlfile.load(path, MAX_MEBIBYTES)
    where = path
    bitstreams = []
    functions: dict[str, Ident] = {}
    try:
        for number, entry in enumerate(_entries(document), 1):
            name = entry.get("name") if isinstance(entry, dict) else None
            where = f"{path}: bitstream {number}" + (f" ({name!r})" if name else "")
            found = _bitstream(entry, vocabulary)
            if found.image and functions.setdefault(found.image, found.function) != found.function:
                raise BadInput(f"an earlier entry gives image {found.image} another function")
            bitstreams.append(found)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    return bitstreams


def _entries(document: Any) -> list[Any]:
    _check_fields(document, ("version", "bitstreams"))
    if document.get("version") != VERSION:
        raise BadInput(f"version is {document.get('version')!r}; write 'version: {VERSION}'")
    entries = document.get("bitstreams") or []
    if not isinstance(entries, list):
        raise BadInput("bitstreams is not a list; begin each entry with '- '")
    if len(entries) > MAX_ENTRIES:
        raise BadInput(f"more than the limit of {MAX_ENTRIES} bitstreams")
    return entries


def _bitstream(entry: Any, vocabulary: Vocabulary) -> Bitstream:
    _check_fields(entry, _ENTRY_FIELDS)
    function_text, name, image = (_text(entry.get(f, ""), f) for f in _ENTRY_FIELDS[:3])
    function = vocabulary.typed_function(function_text)
    if not function:
        raise BadInput(f"function {function_text!r} is not a function trait or hexadecimal id")
    if image and not image_id(image):
        raise BadInput(f"image {image!r} is not a UUID")
    listed = entry.get("region_types") or []
    region_types = set()
    for item in listed if isinstance(listed, list) else [listed]:
        region_type = vocabulary.typed_region_type(_text(item, "region_types"))
        if not region_type:
            raise BadInput(f"region type {item!r} is not a region trait or hexadecimal id")
        region_types.add(region_type)
    return Bitstream(
        function, image_id(image), canonical_name(name) or None, frozenset(region_types)
    )


def _check_fields(mapping: Any, fields: tuple[str, ...]) -> None:
    if not isinstance(mapping, dict):
        raise BadInput(f"expected the fields {', '.join(fields)}")
    for field in mapping:
        if field not in fields:
            choices = " or ".join(nearest(field.lower(), fields, 1) or fields)
            raise BadInput(f"unknown field {field!r}; write {choices}")


def _text(value: Any, field: str) -> str:
    if not isinstance(value, str):
        raise BadInput(f"{field} is not a single value")
    return "" if value in ("~", "null") else value.strip()
