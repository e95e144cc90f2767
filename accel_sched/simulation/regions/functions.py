"""A made-up bitstream for each function of a replay."""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterable

from accel_sched import sandbox
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request.bitstreams import Bitstream, Library


def image_of(function: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, function))


def library(functions: Iterable[str]) -> Library:
    """Each fits every region."""
    meaning = Vocabulary().meaning
    idents = {name: meaning(sandbox.function_trait(name)).function for name in functions}
    return Library(Bitstream(one, image_of(name), name) for name, one in idents.items() if one)


def catalog_file(functions: Iterable[str]) -> str:
    """From it the scheduler learns which function each image carries."""
    entries = [{"function": sandbox.function_trait(f), "image": image_of(f)} for f in functions]
    return json.dumps({"version": 1, "bitstreams": entries})
