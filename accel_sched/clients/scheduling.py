"""Placement's API, for the scheduler's own calls."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping

from accel_sched.clients.placement import PlacementClient, retrying
from accel_sched.errors import HttpError
from accel_sched.fleet.candidates import Allocations, Reply
from accel_sched.fleet.marks import PREFIX, Mark, parse, replacing
from accel_sched.request.query import CandidateQuery, Params

# The first microversion with any-of traits. Its candidates are the same as 1.36's.
_ANY_TRAITS = {"OpenStack-API-Version": "placement 1.39"}
# One sweep deletes at most this many of the marks that no provider has.
MAX_DELETED_MARKS = 20


class SchedulingPlacement(PlacementClient):
    def find(self, query: CandidateQuery) -> Reply:
        path, params = "/allocation_candidates", list(query.params)
        reply = self._service.request("GET", path, params=params, headers=_ANY_TRAITS)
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

    def set_marks(
        self, uuid: str, generation: int, traits: Collection[str], marks: Collection[Mark]
    ) -> bool:
        """Return False if another writer came first."""
        try:
            self.change_traits(uuid, generation, traits, replacing(traits, marks))
        except HttpError as error:
            if error.status != 409:
                raise
            return False
        return True

    def delete_unused_marks(self, most: int | None = MAX_DELETED_MARKS) -> None:
        params = {"name": f"startswith:{PREFIX}", "associated": "false"}
        unused = self._call("GET", "/traits", params=params)["traits"]
        for trait in list(filter(parse, unused))[:most]:
            with contextlib.suppress(HttpError):  # Someone has used or deleted it since.
                self._call("DELETE", f"/traits/{trait}")

    def custom_traits(self) -> list[str]:
        return list(self._call("GET", "/traits", params={"name": "startswith:CUSTOM_"})["traits"])

    def some_provider_has(self, any_of: Iterable[str]) -> bool:
        return bool(self.providers_matching((("required", f"in:{','.join(any_of)}"),)))
