"""Checking a document, with errors that name the file, the entry and the field."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib.resources
import itertools
import json
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import jsonschema

from accel_sched.errors import BadInput
from accel_sched.text import nearest, printable

# A file may be wrong in a million places, and counting them all would take minutes.
_MAX_COUNTED = 100


def load_schema(package: str) -> Any:
    """The package's ``schema.json``."""
    return json.loads(importlib.resources.files(package).joinpath("schema.json").read_bytes())


@dataclasses.dataclass(frozen=True)
class Entry:
    """A value in a document, and the way to it."""

    value: Any
    where: str

    def __getitem__(self, key: str | int) -> Entry:
        """The entry below this one. That of an absent field has the value None."""
        if isinstance(key, str):
            return Entry((self.value or {}).get(key), f"{self.where}: {key}")
        item = self.value[key]
        name = item.get("name") if isinstance(item, dict) else None
        label = f" ({name[:60]})" if name and isinstance(name, str) else ""
        return Entry(item, f"{self.where}[{key}]{label}")

    def __iter__(self) -> Iterator[Entry]:
        return (self[index] for index in range(len(self.value or ())))

    def __bool__(self) -> bool:
        return self.value is not None

    def one_or_many(self) -> list[Entry]:
        """The items of a list that may be written without brackets when it has only one."""
        return [self] if self.value and isinstance(self.value, str) else list(self)

    def error(self, cause: str) -> BadInput:
        return BadInput(printable(f"{self.where}: {cause}"))

    def unexpected(self, expected: str) -> BadInput:
        found = "nothing" if self.value in (None, "") else reprlib.repr(self.value)
        return self.error(f"expected {expected}; found {found}")

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Say where, for a parser that knows only what is wrong."""
        try:
            yield
        except BadInput as error:
            raise self.error(str(error)) from None

    def check(self, schema: Mapping[str, Any]) -> None:
        """Each part of the schema says what it expects in its ``description``."""
        version = schema.get("properties", {}).get("version")
        if version and isinstance(self.value, dict) and self["version"]:
            # Alone and first: another version's fields would all be reported as mistakes.
            self["version"].check(version)
        errors = jsonschema.Draft7Validator(schema).iter_errors(self.value)
        # One value can break several rules, and should count once.
        found = {str(self._explain(e)): None for e in itertools.islice(errors, _MAX_COUNTED)}
        if found:
            first, *others = found
            at_least = "at least " if next(errors, None) else ""
            raise BadInput(f"{first} (and {at_least}{len(others)} more)" if others else first)

    def _explain(self, error: Any) -> BadInput:
        entry = self
        for key in error.absolute_path:
            entry = entry[key]
        if error.validator in ("required", "additionalProperties"):
            known = error.schema["properties"]
            unknown = [key for key in entry.value if key not in known]
            # A misspelt field is both unknown and missing; the first is the better clue.
            if unknown and error.schema.get("additionalProperties") is False:
                typed = unknown[0]
                close = nearest(typed.lower(), known, 1) or nearest(typed.upper(), known, 1)
                fix = f"did you mean {close[0]}?" if close else f"use {', '.join(known)}"
                return entry[typed].error(f"unknown field; {fix}")
            missing = next(key for key in error.validator_value if key not in entry.value)
            return entry[missing].error("missing")
        if error.validator == "maxItems":
            return entry.error(f"more than the limit of {error.validator_value} entries")
        return entry.unexpected(error.schema["description"])
