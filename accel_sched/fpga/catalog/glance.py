"""Bitstreams among Glance's images."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from accel_sched.errors import ServiceError
from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.profiles import FUNCTION_ID
from accel_sched.model.identifiers import canonical_id, canonical_name, image_id

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

# Glance's own largest page.
PAGE_SIZE = 1000
MAX_IMAGES = 100_000
# More than those images need, because a site can make pages smaller.
MAX_PAGES = 200
# Seconds after which a listing asks for no further page.
MAX_LISTING_TIME = 60

# Cyborg puts an image's accel:function_id into a trait, and fails after programming if it cannot.
_PUBLISHABLE = re.compile("[A-Za-z0-9_]+")


class Glance:
    def __init__(self, service: Service, trusted_projects: Collection[str] = ()) -> None:
        self._service = service
        self._trusted_projects = trusted_projects

    def trusted_bitstreams(self) -> list[Bitstream]:
        """Ask only for what counts: a tenant can make any number of other images."""
        queries = [{"visibility": "public"}]
        queries += [{"visibility": "all", "owner": owner} for owner in self._trusted_projects]
        images = (image for query in queries for image in self.images(query))
        return [found for i in images if self._trusts(i) and (found := self.bitstream_in(i))]

    def bitstream(self, image: str) -> Bitstream | None:
        found = self.image(image)
        return self.bitstream_in(found) if found else None

    def image(self, image: str) -> Any:
        """Glance's record, or None. Only a UUID is ever put in the path."""
        uuid = image_id(image)
        return self._service.get(f"/images/{uuid}", missing=[403, 404]) if uuid else None

    def images_with(self, name: str, value: str) -> list[dict[str, Any]]:
        """As Cyborg asks: by a property as it is spelled, in any state, and the first page only."""
        return list(self._service.get("/images", {name: value})["images"])

    def images(self, query: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        """The active images that match, over every page."""
        params = {**query, "status": "active", "limit": str(PAGE_SIZE)}
        deadline = time.monotonic() + MAX_LISTING_TIME
        count = 0
        for _ in range(MAX_PAGES):
            page = self._service.get("/images", params)
            yield from page["images"]
            if not page["images"] or not page.get("next"):
                return
            if page["images"][-1]["id"] == params.get("marker"):
                raise ServiceError("Glance repeats a page of its list of images")
            # The marker, not the link, which lacks the prefix of a Glance behind a proxy.
            params["marker"] = page["images"][-1]["id"]
            count += len(page["images"])
            if count > MAX_IMAGES:
                raise ServiceError(f"Glance lists more than the limit of {MAX_IMAGES} images")
            if time.monotonic() > deadline:
                raise ServiceError(f"Glance did not list its images in {MAX_LISTING_TIME} seconds")
        raise ServiceError(
            f"Glance's list goes on past the limit of {MAX_PAGES} pages; is its api_limit_max low?"
        )

    def bitstream_in(self, image: Mapping[str, Any]) -> Bitstream | None:
        # The function gets no vendor: Cyborg's trait names its driver instead.
        function = canonical_id(_property(image, "function_id", "function_uuid"))
        if not function or image["status"] != "active":
            return None
        publishable = bool(_PUBLISHABLE.fullmatch(str(image.get(FUNCTION_ID, ""))))
        if not self._trusts(image):
            return Bitstream(Ident(function), image["id"], publishable=publishable)
        name = canonical_name(_property(image, "function_name"))
        region_type = canonical_id(_property(image, "region_uuid", "region_id"))
        region_types = frozenset({Ident(region_type)} if region_type else ())
        vendor = _property(image, "vendor") or None
        return Bitstream(
            Ident(function), image["id"], name or None, region_types, vendor, publishable
        )

    def _trusts(self, image: Mapping[str, Any]) -> bool:
        return image["visibility"] == "public" or image.get("owner") in self._trusted_projects


def _property(image: Mapping[str, Any], *names: str) -> str:
    values = (image.get(prefix + name) for name in names for prefix in ("accel:", ""))
    return str(next(filter(None, values), ""))
