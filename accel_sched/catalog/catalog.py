"""The catalog file, Glance and Cyborg together: all that it takes to understand a request."""

from __future__ import annotations

import abc
import time
from collections.abc import Mapping, Sequence

from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request import extra_specs, profiles, resolution
from accel_sched.request.accelerators import AcceleratorRequest
from accel_sched.request.bitstreams import Knowledge, Profile
from accel_sched.request.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.request.keys import RequestedKey


class Catalog(abc.ABC):
    """A deadline is a ``time.monotonic`` value after which not to wait for a service."""

    def __init__(self, vocabulary: Vocabulary, wait: float = 0) -> None:
        self.vocabulary = vocabulary
        self._wait = wait

    @abc.abstractmethod
    def profile(self, name: str, deadline: float, fresh: bool = False) -> Profile | None: ...

    @abc.abstractmethod
    def knowledge(self, requested_keys: Sequence[RequestedKey], deadline: float) -> Knowledge: ...

    def resolve(
        self, specs: Mapping[str, str], groups: Sequence[Group], fresh_profile: bool = False
    ) -> AcceleratorRequest:
        """``fresh_profile`` asks Cyborg again, as profiles are remade under one name."""
        deadline = time.monotonic() + self._wait
        parsed = extra_specs.parse(specs, {group.suffix for group in groups}, self.vocabulary)
        accelerators = resolution.accelerator_groups(groups, self.vocabulary)
        profile_unread = False
        if specs.get(DEVICE_PROFILE_KEY) and any(g.profile_index is not None for g in accelerators):
            profile = self.profile(specs[DEVICE_PROFILE_KEY], deadline, fresh_profile)
            profile_unread = profile is None
            from_profile = profiles.parse(profile or (), accelerators)
            parsed.requested_keys.extend(from_profile.requested_keys)
            parsed.problems.extend(from_profile.problems)
        knowledge = self.knowledge(parsed.requested_keys if accelerators else [], deadline)
        return resolution.resolve(groups, parsed, knowledge, self.vocabulary, profile_unread)
