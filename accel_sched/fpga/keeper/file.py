"""The keep file: which functions to keep warm, and with which images."""

from __future__ import annotations

from typing import NamedTuple

from accel_sched import files
from accel_sched.files import Entry
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.profiles import FUNCTION_ID
from accel_sched.model.identifiers import canonical_name, image_id
from accel_sched.text import nearest

MAX_MEBIBYTES = 1
SCHEMA = files.load_schema(__package__)

UNPUBLISHABLE = f"needs the property {FUNCTION_ID}, without hyphens, or Cyborg's bind never ends"


class KeptFunction(NamedTuple):
    name: str
    # How many idle regions are to hold it.
    idle: int = 0
    # If there are any, no other image of the function is loaded, and these replace the others.
    images: tuple[str, ...] = ()


class KeepFile(NamedTuple):
    functions: tuple[KeptFunction, ...] = ()
    follow_demand: bool = False
    max_loading: int = 1


def read(path: str, library: Library) -> KeepFile:
    """Every name and image in the result is one that the library has."""
    document = files.read_yaml(path, MAX_MEBIBYTES)
    document.check(SCHEMA)
    functions = []
    names: dict[str, str] = {}
    for entry in document["functions"]:
        function = _function(entry, library)
        ids = {found.id for found in library.by_name[function.name]}
        if repeated := ids & names.keys():
            earlier = names[min(repeated)]
            raise entry.error(f"the earlier entry for {earlier} is the same function; keep one")
        names.update(dict.fromkeys(ids, function.name))
        functions.append(function)
    return KeepFile(
        tuple(functions),
        str(document["follow_demand"].value).lower() in ("true", "yes", "on"),
        int(document["max_loading"].value or KeepFile().max_loading),
    )


def unknown_name(name: str, library: Library) -> str | None:
    """Why no image can be loaded under this name, if none can."""
    if name not in library.by_name:
        close = nearest(name, library.by_name, 1)
        fix = f"did you mean {close[0]}?" if close else "give a public image that function_name"
        return f"no bitstream is named {name!r}; {fix}"
    if not any(found.image for f in library.by_name[name] for found in library.carrying(f)):
        return f"the catalog names no image of {name!r}, so Cyborg cannot load it"
    if not library.loadable(library.by_name[name]):
        return f"an image of {name!r} {UNPUBLISHABLE}"
    return None


def unknown_image(image: str, library: Library) -> str | None:
    """Why this image cannot be loaded, if it cannot."""
    if found := library.by_image.get(image):
        return None if found.publishable else f"image {image} {UNPUBLISHABLE}"
    return (
        f"the catalog has no image with the id {image}; it must be active, have "
        "accel:function_id, and be public or a trusted project's"
    )


def _function(entry: Entry, library: Library) -> KeptFunction:
    name = canonical_name(entry["name"].value)
    if cause := unknown_name(name, library):
        raise entry["name"].error(cause)
    if not (entry["idle"] or entry["image"]):
        raise entry.error("give it idle, image or both")
    images = (_image(item, name, library) for item in entry["image"].one_or_many())
    return KeptFunction(name, int(entry["idle"].value or 0), tuple(dict.fromkeys(images)))


def _image(entry: Entry, name: str, library: Library) -> str:
    image = image_id(entry.value)
    if not image:
        raise entry.unexpected("an image's UUID")
    if cause := unknown_image(image, library):
        raise entry.error(cause)
    function = library.by_image[image].function
    if function not in library.by_name[name]:
        carried = library.names.get(function.id, function.id)
        raise entry.error(f"image {image} carries {carried}, not {name}")
    return image
