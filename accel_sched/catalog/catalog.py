"""The catalog file, Glance and Cyborg together: all that it takes to understand a request."""

import abc
import time
from collections.abc import Mapping, Sequence

from accel_sched.catalog.cache import PATIENCE
from accel_sched.model import extra_specs, profiles, resolution
from accel_sched.model.bitstreams import Knowledge, Profile
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from accel_sched.model.intent import Intent
from accel_sched.model.vocabulary import Vocabulary
from accel_sched.model.wishes import Wish


class Catalog(abc.ABC):
    """A deadline is a ``time.monotonic`` value after which not to wait for a service."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    @abc.abstractmethod
    def profile(self, name: str, deadline: float) -> Profile | None: ...

    @abc.abstractmethod
    def knowledge(self, wishes: Sequence[Wish], deadline: float) -> Knowledge: ...

    def intent(self, specs: Mapping[str, str], groups: Sequence[Group]) -> Intent:
        deadline = time.monotonic() + PATIENCE
        parsed = extra_specs.parse(specs, {group.suffix for group in groups}, self.vocabulary)
        accelerators = resolution.accelerator_groups(groups, self.vocabulary)
        profile_unread = False
        if specs.get(DEVICE_PROFILE_KEY) and any(g.profile_index is not None for g in accelerators):
            profile = self.profile(specs[DEVICE_PROFILE_KEY], deadline)
            profile_unread = profile is None
            from_profile = profiles.parse(profile or (), accelerators)
            parsed.wishes.extend(from_profile.wishes)
            parsed.problems.extend(from_profile.problems)
        knowledge = self.knowledge(parsed.wishes if accelerators else [], deadline)
        return resolution.resolve(groups, parsed, knowledge, self.vocabulary, profile_unread)
