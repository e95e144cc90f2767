"""What would go wrong when Cyborg loads a bitstream."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from accel_sched.commands.shared.findings import ERROR, WARNING, Finding
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.catalog.glance import Glance
from accel_sched.fpga.identifiers import Ident, overlap
from accel_sched.fpga.profiles import BITSTREAM_ID, FUNCTION_ID
from accel_sched.fpga.request import FunctionRequest
from accel_sched.model.identifiers import canonical_id
from accel_sched.model.keys import Keyword, RequestedKey

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

_AFTER_PROGRAMMING = "Cyborg's bind would fail after it has programmed the device"


class Binding:
    def __init__(self, glance: Service) -> None:
        self._glance = Glance(glance)
        self._image = functools.cache(self._glance.image)
        self._images_with = functools.cache(self._glance.images_with)

    def by_image(
        self, requested: RequestedKey, image_id: str, is_loaded: bool
    ) -> Iterator[Finding]:
        """Errors if Cyborg is to load the image; otherwise warnings, for the day that it is."""
        level = ERROR if is_loaded else WARNING
        image = self._image(image_id)
        if not image or image["status"] != "active":
            state = f"is {image['status']}, not active" if image else "is not in Glance"
            cause, fix = f"image {image_id} {state}", "name an active image by its id"
            is_needed = requested.keyword is Keyword.BITSTREAM and requested.required
            yield Finding.of(
                ERROR if is_needed else level, requested.problem("no-image", cause, fix)
            )
        elif not image.get(FUNCTION_ID):
            known = self._glance.bitstream_in(image)
            cause = f"image {image_id} has no {FUNCTION_ID}, so {_AFTER_PROGRAMMING}"
            fix = _set_function_id(image, known.function.id if known else "FUNCTION_ID")
            yield Finding.of(level, requested.problem("no-function-id", cause, fix))
        elif "-" in image[FUNCTION_ID]:
            cause = f"the {FUNCTION_ID} of image {image_id} has hyphens, so {_AFTER_PROGRAMMING}"
            fix = _set_function_id(image, image[FUNCTION_ID].replace("-", ""))
            yield Finding.of(level, requested.problem("hyphenated-id", cause, fix))

    def by_function_id(self, requested: RequestedKey, library: Library) -> Iterator[Finding]:
        if "-" in requested.value:
            cause = f"the id has hyphens, so {_AFTER_PROGRAMMING}"
            fix = f"write {FUNCTION_ID}={requested.value.replace('-', '')}, here and on the image"
            yield Finding.of(ERROR, requested.problem("hyphenated-id", cause, fix))
        found = self._images_with(FUNCTION_ID, requested.value)
        images = [image["id"] for image in found]
        known = images or images_of([Ident(canonical_id(requested.value))], library)
        fix = f"write {BITSTREAM_ID}={known[0] if len(known) == 1 else 'IMAGE_ID'} in its place"
        if not images:
            cause = f"Cyborg needs an image whose {FUNCTION_ID} is spelled just so, and finds none"
            yield Finding.of(ERROR, requested.problem("no-image", cause, fix))
        elif images[1:]:
            cause = f"Cyborg needs one image with this function, and finds {', '.join(images)}"
            yield Finding.of(ERROR, requested.problem("several-images", cause, fix))
        else:
            cause = "Cyborg programs a function id every time, but skips an image that is loaded"
            yield Finding.of(WARNING, requested.problem("by-function-id", cause, fix))
            if found[0]["status"] != "active":
                yield from self.by_image(requested, images[0], is_loaded=True)


def images_of(functions: Iterable[Ident], library: Library) -> list[str]:
    return sorted(
        {b.image for function in functions for b in library.carrying(function) if b.image}
    )


def allowed_images(function: FunctionRequest) -> list[str]:
    """Return the images among which the conductor chooses."""
    return sorted(
        function.pinned or {bitstream.image for bitstream in function.bitstreams if bitstream.image}
    )


def several_images(requested: RequestedKey, function: Ident, library: Library) -> Iterator[Finding]:
    """Images for different region types are no versions of each other."""
    uploaded = [bitstream for bitstream in library.carrying(function) if bitstream.image]
    rivals = (pair for pair in itertools.combinations(uploaded, 2) if _fit_one_region(*pair))
    if images := sorted({str(bitstream.image) for pair in rivals for bitstream in pair}):
        cause = f"images {', '.join(images)} carry one function, and its trait does not say which"
        fix = (
            "keep mark_regions on, pin the new image in a keep file, and keep the old image active "
            "until accel-sched status shows it on no region"
        )
        yield Finding.of(WARNING, requested.problem("several-images", cause, fix))


def both_ids(requested_keys: Sequence[RequestedKey]) -> Iterator[Finding]:
    """The keys are those of one group of a device profile."""
    by_key = {requested.key: requested for requested in requested_keys}
    if BITSTREAM_ID in by_key and FUNCTION_ID in by_key:
        cause = f"Cyborg refuses to bind a group that has {BITSTREAM_ID} too"
        yield Finding.of(ERROR, by_key[FUNCTION_ID].problem("two-ids", cause, "remove the key"))


def _fit_one_region(first: Bitstream, other: Bitstream) -> bool:
    types = first.region_types, other.region_types
    return not all(types) or overlap(*types)


def _set_function_id(image: Mapping[str, Any], function_id: str) -> str:
    return f"run: openstack image set --property {FUNCTION_ID}={function_id} {image['id']}"
