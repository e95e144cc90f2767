"""The catalog file: bitstreams that the operator lists by hand."""

from accel_sched import files
from accel_sched.files import Entry
from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.identifiers import canonical_name, image_id

MAX_MEBIBYTES = 4
SCHEMA = files.load_schema(__package__)


def read(path: str, vocabulary: Vocabulary) -> list[Bitstream]:
    document = files.read_yaml(path, MAX_MEBIBYTES)
    document.check(SCHEMA)
    bitstreams = []
    functions: dict[str, Ident] = {}
    for entry in document["bitstreams"]:
        found = _bitstream(entry, vocabulary)
        if found.image and functions.setdefault(found.image, found.function) != found.function:
            raise entry.error(f"an earlier entry gives image {found.image} another function")
        bitstreams.append(found)
    return bitstreams


def _bitstream(entry: Entry, vocabulary: Vocabulary) -> Bitstream:
    function = vocabulary.typed_function(_text(entry["function"]))
    if not function:
        raise entry["function"].unexpected("a function trait or a hexadecimal id")
    image = _text(entry["image"])
    if image and not image_id(image):
        raise entry["image"].unexpected("a UUID")
    name = canonical_name(_text(entry["name"]))
    region_types = (_region_type(item, vocabulary) for item in entry["region_types"].one_or_many())
    return Bitstream(function, image_id(image), name or None, frozenset(region_types))


def _region_type(entry: Entry, vocabulary: Vocabulary) -> Ident:
    region_type = vocabulary.typed_region_type(_text(entry))
    if not region_type:
        raise entry.unexpected("a region trait or a hexadecimal id")
    return region_type


def _text(entry: Entry) -> str:
    return "" if entry.value in (None, "~", "null") else str(entry.value).strip()
