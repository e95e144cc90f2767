"""Placement's API."""

from __future__ import annotations

import dataclasses
import email.utils
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import os_resource_classes
import tenacity

from accel_sched.errors import HttpError, ServiceError
from accel_sched.model.candidates import Allocations, Reply
from accel_sched.model.providers import Inventory, Provider
from accel_sched.model.query import CandidateQuery, Params

if TYPE_CHECKING:
    from accel_sched.clients.rest import Service

T = TypeVar("T")

# Nova's scheduler asks for candidates at this microversion.
MICROVERSION = "1.36"
HEADERS = {"OpenStack-API-Version": f"placement {MICROVERSION}"}
# The first microversion with consumer types.
_CONSUMER_TYPES = {"OpenStack-API-Version": "placement 1.38"}

# The first microversion with any-of traits. Its candidates are the same as 1.36's.
_ANY_TRAITS = {"OpenStack-API-Version": "placement 1.39"}

ATTEMPTS = 10
# The pauses between attempts are random. They begin below this many seconds, and grow tenfold.
_PAUSE = 0.05


class PlacementClient:
    """A write that names a generation fails with 409 if the provider has changed since."""

    def __init__(self, service: Service) -> None:
        self._service = service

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

    def find(self, query: CandidateQuery) -> Reply:
        reply = self._service.request(
            "GET",
            "/allocation_candidates",
            params=list(query.params),
            headers=_ANY_TRAITS,
            shrink=_Sharing().share,
        )
        return Reply(reply["allocation_requests"], reply["provider_summaries"])

    def providers_matching(self, params: Params) -> set[str]:
        """Return the uuids of the providers that could each serve one request group alone."""
        path = "/resource_providers"
        reply = self._service.request("GET", path, params=list(params), headers=_ANY_TRAITS)
        return {provider["uuid"] for provider in reply["resource_providers"]}

    def consumers(self, provider: str) -> dict[str, Mapping[str, int]]:
        """Return the amounts that each consumer holds of the provider."""
        held = self._call("GET", f"/resource_providers/{provider}/allocations")["allocations"]
        return {consumer: share["resources"] for consumer, share in held.items()}

    def reduce_allocations(
        self, consumer: str, reduce: Callable[[Allocations], Allocations]
    ) -> None:
        def attempt(_: int) -> None:
            record = self._call("GET", f"/allocations/{consumer}")
            held = {uuid: share["resources"] for uuid, share in record["allocations"].items()}
            if (left := reduce(held)) != held:
                body = {
                    key: record[key] for key in ("consumer_generation", "project_id", "user_id")
                }
                body["allocations"] = {
                    uuid: {"resources": amounts} for uuid, amounts in left.items()
                }
                self._call("PUT", f"/allocations/{consumer}", body)

        # The evacuations from one host all write to that host's provider, and so they conflict.
        retrying(attempt, f"the allocations of {consumer}")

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


class _Sharing:
    """Makes the equal parts of a large reply one object, which leaves a third of its memory."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}
        self._lists: dict[tuple[str, ...], list[str]] = {}
        self._objects: dict[tuple[object, ...], dict[str, Any]] = {}

    def share(self, parsed: dict[str, Any]) -> dict[str, Any]:
        """JSON's objects come here from the inside out, so their own parts are shared already."""
        for name, value in parsed.items():
            self._words.setdefault(name, name)  # A uuid is a key before it is a value.
            if isinstance(value, str):
                parsed[name] = self._words.setdefault(value, value)
            elif isinstance(value, list) and all(isinstance(word, str) for word in value[:1]):
                words = tuple([self._words.setdefault(word, word) for word in value])
                parsed[name] = [*words]
                if name in ("traits", ""):  # The unsuffixed group lists the host.
                    parsed[name] = self._lists.setdefault(words, parsed[name])
        # Only amounts and inventories are often repeated. Other objects have a uuid in them.
        is_by_class = all(map(str.isupper, parsed))
        if is_by_class or "capacity" in parsed or parsed.keys() == {"resources"}:
            parts = [(k, v if isinstance(v, int) else id(v)) for k, v in parsed.items()]
            return self._objects.setdefault(tuple(parts), parsed)
        return parsed


def retrying(attempt: Callable[[int], T], subject: str) -> T:
    """Call ``attempt(0)``, ``attempt(1)`` and so on, until an attempt meets no conflict."""
    numbers = itertools.count()
    retry = tenacity.Retrying(
        # Both statuses mean that the tree is no longer as it was read.
        retry=tenacity.retry_if_exception(lambda error: getattr(error, "status", 0) in (404, 409)),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_random_exponential(multiplier=_PAUSE, max=10 * _PAUSE),
    )
    try:
        result: T = retry(lambda: attempt(next(numbers)))
    except tenacity.RetryError as error:
        cause = f"run this again: {error.last_attempt.exception()}"
        raise ServiceError(f"gave up on {subject} after {ATTEMPTS} attempts; {cause}") from None
    return result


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
