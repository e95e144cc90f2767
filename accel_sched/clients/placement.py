"""Placement's API, for the commands."""

from __future__ import annotations

import dataclasses
import email.utils
import random
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import os_resource_classes

from accel_sched.clients.survey import Surveyor
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fleet.candidates import Allocations
from accel_sched.fleet.identifiers import canonical_id, image_id
from accel_sched.fleet.providers import Inventory, Provider
from accel_sched.fleet.vocabulary import Vocabulary

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

T = TypeVar("T")

# Nova's scheduler asks for candidates at this microversion.
MICROVERSION = "1.36"
HEADERS = {"OpenStack-API-Version": f"placement {MICROVERSION}"}
# The first microversion with consumer types.
_CONSUMER_TYPES = {"OpenStack-API-Version": "placement 1.38"}

PIN_PREFIX = "CUSTOM_ACCEL_SCHED_PINNED_"

ATTEMPTS = 10
# The longest pause grows by this many seconds with each attempt.
_PAUSE = 0.05


class PlacementClient:
    """A write that names a generation fails with 409 if the provider has changed since."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._surveyor = Surveyor(self)

    def providers(self, name: str | None = None, in_tree: str | None = None) -> list[Provider]:
        """Every provider, that of a name, or the whole tree that has the provider ``in_tree``."""
        return self._list({"name": name, "in_tree": in_tree})

    def providers_with_free(self, resource_class: str) -> list[Provider]:
        return self._list({"resources": f"{resource_class}:1"})

    def providers_with_trait(self, trait: str) -> list[Provider]:
        """Placement answers 400 for a trait that it has not stored, which no provider has."""
        return self._list({"required": trait}, missing=[400])

    def provider(self, uuid: str) -> Provider:
        return _provider(self._call("GET", f"/resource_providers/{uuid}"))

    def last_change(self, uuid: str) -> tuple[str, float]:
        """Return the provider's name, and when a claim or a write last moved its generation on."""
        path = f"/resource_providers/{uuid}"
        record, headers = self._service.exchange("GET", path, headers=HEADERS)
        changed = email.utils.parsedate_to_datetime(headers["Last-Modified"])
        return record["name"], changed.timestamp()

    def read(self, provider: Provider, usages: bool = False) -> Provider | None:
        """Fill in a listed provider. None if it has been deleted since."""
        replies = {}
        for part in ("inventories", "traits", "usages") if usages else ("inventories", "traits"):
            path = f"/resource_providers/{provider.uuid}/{part}"
            replies[part] = self._call("GET", path, missing=[404])
            if replies[part] is None:
                return None
        return dataclasses.replace(
            provider,
            # This is the first reply's, so a write fails if any reply was already out of date.
            generation=replies["inventories"]["resource_provider_generation"],
            inventories={
                name: Inventory(*(fields[field] for field in Inventory._fields))
                for name, fields in replies["inventories"]["inventories"].items()
            },
            traits=frozenset(replies["traits"]["traits"]),
            used=replies["usages"]["usages"] if usages else {},
        )

    def classes_of(self, provider: Provider) -> frozenset[str]:
        """The classes of its inventories. Empty for a provider that has been deleted."""
        reply = self._call("GET", f"/resource_providers/{provider.uuid}/inventories", missing=[404])
        return frozenset(reply["inventories"] if reply else ())

    def traits_of(self, uuid: str) -> tuple[int, frozenset[str]]:
        """The provider's generation, and its traits."""
        reply = self._call("GET", f"/resource_providers/{uuid}/traits")
        return reply["resource_provider_generation"], frozenset(reply["traits"])

    def read_traits(self, provider: Provider) -> Provider:
        generation, traits = self.traits_of(provider.uuid)
        return dataclasses.replace(provider, generation=generation, traits=traits)

    def usages(self, uuid: str) -> dict[str, int]:
        return dict(self._call("GET", f"/resource_providers/{uuid}/usages")["usages"])

    def create_provider(self, provider: Provider) -> int:
        """Create it empty, and return its generation."""
        body = {
            "uuid": provider.uuid,
            "name": provider.name,
            "parent_provider_uuid": provider.parent,
        }
        return int(self._call("POST", "/resource_providers", body)["generation"])

    def delete_provider(self, uuid: str) -> None:
        self._call("DELETE", f"/resource_providers/{uuid}")

    def set_traits(self, uuid: str, generation: int, traits: Iterable[str]) -> int:
        """Replace them all, and return the new generation."""
        return self._replace(uuid, generation, "traits", sorted(traits))

    def change_traits(
        self, uuid: str, generation: int, old: Collection[str], new: Collection[str]
    ) -> int:
        """Create any traits that are new, write them if they differ, and return the generation."""
        added = set(new).difference(old)
        for trait in added:
            self.create_trait(trait)
        try:
            return generation if set(new) == set(old) else self.set_traits(uuid, generation, new)
        except HttpError as error:
            if added and error.status == 400:
                # A scheduler's sweep has deleted the new trait, which is one more lost race.
                raise HttpError(str(error), 409, error.code) from None
            raise

    def set_inventories(
        self, uuid: str, generation: int, inventories: Mapping[str, Inventory]
    ) -> int:
        """Replace them all, and return the new generation."""
        fields = {name: inventory._asdict() for name, inventory in inventories.items()}
        return self._replace(uuid, generation, "inventories", fields)

    def traits(self, in_use: bool = False) -> frozenset[str]:
        """Every trait that placement has stored, or only those that some provider has."""
        params = {"associated": "true"} if in_use else None
        return frozenset(self._call("GET", "/traits", params=params)["traits"])

    def create_trait(self, name: str) -> None:
        self._call("PUT", f"/traits/{name}")

    def delete_trait(self, name: str) -> None:
        """It may be gone already."""
        self._call("DELETE", f"/traits/{name}", missing=[404])

    def traits_beginning(self, prefix: str) -> list[str]:
        return list(self._call("GET", "/traits", params={"name": f"startswith:{prefix}"})["traits"])

    def pinned_images(self) -> frozenset[str]:
        """A pin is a trait that placement stores and no provider has, so it costs no query time."""
        stored = self.traits_beginning(PIN_PREFIX)
        return frozenset(filter(None, (image_id(t.removeprefix(PIN_PREFIX)) for t in stored)))

    def pin_images(self, images: Collection[str]) -> None:
        """Replace all pins with these."""
        pinned = self.pinned_images()
        for image in sorted(set(images) - pinned):
            self.create_trait(PIN_PREFIX + canonical_id(image))
        for image in sorted(pinned.difference(images)):
            self.delete_trait(PIN_PREFIX + canonical_id(image))

    def create_function_trait(self, function_id: str) -> None:
        """Store the trait that Cyborg will publish. Of two binds that both store it, one hangs."""
        self.create_trait(f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{function_id}")

    def resource_classes(self) -> frozenset[str]:
        listed = self._call("GET", "/resource_classes")["resource_classes"]
        return frozenset(entry["name"] for entry in listed)

    def create_resource_class(self, name: str) -> None:
        self._call("PUT", f"/resource_classes/{name}")

    def candidates(self, params: Mapping[str, str], limit: int | None = None) -> Any:
        """The reply as it is, with ``allocation_requests`` and ``provider_summaries``."""
        return self._call("GET", "/allocation_candidates", params={**params, "limit": limit})

    def host_summaries(self, with_free: str = os_resource_classes.MEMORY_MB) -> dict[str, Any]:
        """In one call, the whole tree of every provider that has any of this class left."""
        return dict(self.candidates({"resources": f"{with_free}:1"})["provider_summaries"])

    def survey(self, vocabulary: Vocabulary) -> list[Provider]:
        """Return every provider with its capacity, use and traits, in as few calls as can be.

        A tree that has neither an accelerator nor free memory may come back only as it is listed.
        Only the capacity of each inventory is exact, so do not write these back.
        """
        return self._surveyor.survey(vocabulary.classes)

    def allocations(self, consumer: str) -> Allocations:
        """Empty for a consumer that placement does not know."""
        shares = self._call("GET", f"/allocations/{consumer}")["allocations"]
        return {uuid: share["resources"] for uuid, share in shares.items()}

    def allocate(self, consumer: str, allocations: Allocations, project: str, user: str) -> None:
        """The consumer must have no allocations yet."""
        self._call("PUT", f"/allocations/{consumer}", _new_consumer(allocations, project, user))

    def allocate_typed(
        self, consumer: str, allocations: Allocations, owner: str, kind: str
    ) -> None:
        """Allocate to a new consumer that is no server. ``owner`` is its project and its user."""
        body = {**_new_consumer(allocations, owner, owner), "consumer_type": kind}
        self._service.request("PUT", f"/allocations/{consumer}", body, headers=_CONSUMER_TYPES)

    def count_consumers(self, project: str) -> int:
        params = {"project_id": project}
        reply = self._service.request("GET", "/usages", params=params, headers=_CONSUMER_TYPES)
        return sum(usage["consumer_count"] for usage in reply["usages"].values())

    def consumers_of(self, uuid: str) -> frozenset[str]:
        """Empty for a provider that has been deleted."""
        reply = self._call("GET", f"/resource_providers/{uuid}/allocations", missing=[404])
        return frozenset(reply["allocations"] if reply else ())

    def delete_allocations(self, consumer: str) -> None:
        self._call("DELETE", f"/allocations/{consumer}")

    def _list(self, params: Mapping[str, str | None], **options: Any) -> list[Provider]:
        reply = self._call("GET", "/resource_providers", params=params, **options)
        return [_provider(record) for record in reply["resource_providers"]] if reply else []

    def _replace(self, uuid: str, generation: int, part: str, value: Any) -> int:
        body = {"resource_provider_generation": generation, part: value}
        reply = self._call("PUT", f"/resource_providers/{uuid}/{part}", body)
        return int(reply["resource_provider_generation"])

    def _call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """A parameter whose value is None is not sent."""
        return self._service.request(method, path, body, headers=HEADERS, **options)


def retrying(attempt: Callable[[int], T], subject: str) -> T:
    """Call ``attempt(0)``, ``attempt(1)`` and so on, until an attempt meets no conflict."""
    for number in range(ATTEMPTS):
        time.sleep(random.uniform(0, _PAUSE * number))
        try:
            return attempt(number)
        except HttpError as error:
            if error.status not in (404, 409):  # Both mean that the tree is no longer as read.
                raise
            last = error
    raise ServiceError(f"gave up on {subject} after {ATTEMPTS} attempts; run this again: {last}")


def _new_consumer(allocations: Allocations, project: str, user: str) -> dict[str, Any]:
    return {
        "allocations": {uuid: {"resources": amounts} for uuid, amounts in allocations.items()},
        "consumer_generation": None,
        "project_id": project,
        "user_id": user,
    }


def _provider(record: Mapping[str, Any]) -> Provider:
    parent, root = record["parent_provider_uuid"], record["root_provider_uuid"]
    return Provider(record["uuid"], record["name"], parent, root, record["generation"])
