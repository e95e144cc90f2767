"""One reply from placement for all the flavors that ask for the same kind of device.

Such flavors differ in their CPUs, RAM and disk. So placement is asked about the least of each, and
its candidates are then resized for each flavor.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

import os_resource_classes as orc

from accel_sched.engine.ports import PlacementReads
from accel_sched.model.candidates import Candidate, Reply
from accel_sched.model.classes import HOST_CLASSES
from accel_sched.model.query import CandidateQuery, Params, format_amounts

# A PCI alias gives its groups a new suffix in each request. A lone group is asked for as this.
_SUFFIX = "1"


class SharedReplies:
    def __init__(self, placement: PlacementReads) -> None:
        self._find = functools.cache(placement.find)
        self._list = functools.cache(placement.providers_matching)
        # Whether placement's own max_allocation_candidates has left hosts out of a reply.
        self.is_capped = False

    def providers_matching(self, params: Params) -> set[str]:
        return self._list(params)

    def find(self, query: CandidateQuery) -> Reply:
        numbered = query.groups().keys() - {""}
        amounts = query.amounts("")
        sizes = {name: amount for name, amount in amounts.items() if name in HOST_CLASSES}
        is_shared_out = any(HOST_CLASSES & query.amounts(group).keys() for group in numbered)
        if len(numbered) > 1 or query.values("same_subtree") or is_shared_out or not sizes:
            return self._find(query)
        suffix = min(numbered, default=None)
        least = format_amounts({**amounts, **dict.fromkeys(sizes, 1)})
        common = query.without_groups(numbered).setting("resources", least)
        if suffix:
            for name, value in query.groups()[suffix]:
                common = common.adding(name + _SUFFIX, value)
        common = common.setting("group_policy", None)
        reply = self._find(CandidateQuery(tuple(sorted(common.params))))
        if not numbered and amounts == sizes:
            self.is_capped |= not self._hosts_that_suit(common) <= reply.summaries.keys()
        if self.is_capped or self._has_storage_in_steps(sizes):
            return self._find(query)
        resized = (self._resized(candidate, sizes, suffix) for candidate in reply.candidates)
        candidates = list(filter(None, resized))
        if reply.candidates and not candidates:  # A cap may have left only the small hosts.
            return self._find(query)
        return Reply(candidates, reply.summaries)

    def _hosts_that_suit(self, query: CandidateQuery) -> set[str]:
        """A list of providers has no cap. It misses only the hosts that use shared storage."""
        names = {"resources": "resources", "member_of": "member_of", "required": "required"}
        names["root_required"] = "required"
        return self._list(tuple(sorted((names[k], v) for k, v in query.params if k in names)))

    def _has_storage_in_steps(self, sizes: Mapping[str, int]) -> bool:
        """Shared storage may have a min_unit or a step_size, and so refuse to give just 1 GiB."""
        if orc.DISK_GB not in sizes:
            return False
        asked, least = (
            self._list((("resources", f"{orc.DISK_GB}:{size}"),))
            for size in (sizes[orc.DISK_GB], 1)
        )
        return not asked <= least

    def _resized(
        self, candidate: Candidate, sizes: Mapping[str, int], suffix: str | None
    ) -> Candidate | None:
        """Only placement knows whether a provider allows an amount, as max_unit may forbid it."""
        allocations = dict(candidate["allocations"])
        for provider, held in candidate["allocations"].items():
            if own := {name: sizes[name] for name in held["resources"] if name in sizes}:
                if provider not in self._list((("resources", format_amounts(own)),)):
                    return None
                allocations[provider] = {"resources": {**held["resources"], **own}}
        mappings = {suffix if key else key: some for key, some in candidate["mappings"].items()}
        return {"allocations": allocations, "mappings": mappings}
