"""From a path to bytes, or to a YAML or JSON document. A size limit is never optional."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import yaml

from accel_sched.errors import BadInput
from accel_sched.files.entry import Entry
from accel_sched.text import printable

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import BaseLoader
else:  # The same, many times as fast.
    from yaml import CBaseLoader as BaseLoader

# Real files nest five deep.
MAX_DEPTH = 32


def read_yaml(path: str, max_mebibytes: int) -> Entry:
    """Lists, dicts and strings. Every scalar stays as typed, so ``0123`` is not 83."""
    data = read_bytes(path, max_mebibytes)
    try:
        _check_size(data, max_mebibytes * 2**18)
        return Entry(yaml.load(data, _Loader), path)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if cause.endswith("cannot start any token"):
            cause += " (a tab, or a value that needs quotes?)"
        raise _refusal(path, f"{line}{cause}") from None
    except yaml.YAMLError as error:
        raise _refusal(path, f"not UTF-8 text: {' '.join(str(error).split())}") from None


def read_json(path: str, max_mebibytes: int, numbers_as_text: bool = False) -> Entry:
    """``read_yaml`` would refuse JSON's escapes for emoji and the like."""
    data = read_bytes(path, max_mebibytes)
    number = str if numbers_as_text else None
    try:
        value = json.loads(data, parse_int=number, parse_float=number, parse_constant=number)
        return Entry(value, path)
    except (ValueError, RecursionError) as error:
        raise _refusal(path, f"not JSON: {error}") from None


def read_bytes(path: str, max_mebibytes: int) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(max_mebibytes * 2**20 + 1)
    except OSError as error:
        raise _refusal(path, str(error.strerror)) from None
    if len(data) > max_mebibytes * 2**20:
        raise _refusal(path, f"larger than the limit of {max_mebibytes} MiB")
    return data


def _refusal(path: str, cause: str) -> BadInput:
    return BadInput(printable(f"{path}: {cause}"))


class _Loader(BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, which would silently replace the first; honour ``<<``."""
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise _error(f"{key.value!r} appears twice", key.start_mark)
            seen.add(key.value)
        merged = mapping.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise _error("'<<' takes a mapping", node.start_mark)
            mapping = {**source, **mapping}
        return mapping


def _check_size(data: bytes, max_nodes: int) -> None:
    """Aliases of aliases can make a small file huge, and deep nesting overflows the stack."""
    nodes = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchored[anchor] = nodes - start
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise _error(f"nested more than {MAX_DEPTH} deep", event.start_mark)
        if nodes > max_nodes:
            raise _error(f"more than the limit of {max_nodes} values", event.start_mark)


def _error(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
