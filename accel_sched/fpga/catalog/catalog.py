"""The catalog file, Glance and Cyborg together: all that it takes to understand a request."""

from __future__ import annotations

import abc
import time
from collections.abc import Collection, Mapping, Sequence

from accel_sched.fpga import profiles, resolution
from accel_sched.fpga.bitstreams import Knowledge
from accel_sched.fpga.boot import Boot, function_keys
from accel_sched.fpga.request import RegionRequest
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group, Profile
from accel_sched.model.keys import Parsed, RequestedKey
from accel_sched.request import extra_specs
from accel_sched.request.resolution import accelerator_groups

_FLAVOR_ALONE = Boot()


class Catalog(abc.ABC):
    """A deadline is a ``time.monotonic`` value after which not to wait for a service."""

    def __init__(self, vocabulary: Vocabulary, wait: float = 0) -> None:
        self.vocabulary = vocabulary
        self._wait = wait

    @abc.abstractmethod
    def profile(self, name: str, deadline: float, fresh: bool = False) -> Profile | None: ...

    @abc.abstractmethod
    def knowledge(
        self, requested_keys: Sequence[RequestedKey], deadline: float, images: Collection[str] = ()
    ) -> Knowledge:
        """Also look for these ``images``, which may be newer than what is known."""

    @abc.abstractmethod
    def pinned_images(self, deadline: float) -> frozenset[str]: ...

    def resolve(
        self,
        specs: Mapping[str, str],
        groups: Sequence[Group],
        boot: Boot = _FLAVOR_ALONE,
        marked_images: Collection[str] = (),
    ) -> RegionRequest:
        deadline = time.monotonic() + self._wait
        parsed = extra_specs.parse(specs, {group.suffix for group in groups}, self.vocabulary)
        accelerators = accelerator_groups(groups, self.vocabulary)
        names = {**boot.port_profiles, "": specs.get(DEVICE_PROFILE_KEY, "")}
        unread = self._read_profiles(names, accelerators, parsed, deadline)

        def resolved(pinned: frozenset[str] = frozenset()) -> RegionRequest:
            keys = parsed.requested_keys if accelerators else []
            knowledge = self.knowledge(keys, deadline, pinned.union(marked_images))
            knowledge.pinned = pinned
            return resolution.resolve(
                groups, parsed, knowledge, self.vocabulary, unread, boot.on_demand
            )

        request = resolved()
        if keys := self._servers_own_keys(request, boot):
            parsed.requested_keys.extend(keys)
            request = resolved()
        functions = (group.function for group in request.groups if group.cyborg_binds)
        takes_any_image = any(function and not function.image for function in functions)
        if takes_any_image and (pinned := self.pinned_images(deadline)):
            request = resolved(pinned)
        return request

    def _read_profiles(
        self,
        names: Mapping[str, str],
        groups: Sequence[Group],
        parsed: Parsed,
        deadline: float,
    ) -> set[str]:
        """Add the profiles' keys, and return the suffixes of the groups whose profile is unknown.

        ``names`` has the profile of each port, and the flavor's under the empty name.
        """
        unread: set[str] = set()
        from_profiles = [group for group in groups if group.profile_index is not None]
        for port in dict.fromkeys(group.port for group in from_profiles):
            own = [group for group in from_profiles if group.port == port]
            # Profiles are deleted and made again under one name, and then load another image.
            may_load = any(CYBORG_FPGA in group.resources for group in own)
            name = names.get(port)
            profile = self.profile(name, deadline, fresh=may_load) if name else None
            if profile is None and (name or port):
                unread.update(group.suffix for group in own)
            found = profiles.parse(profile or (), own)
            parsed.requested_keys.extend(found.requested_keys)
            parsed.problems.extend(found.problems)
        return unread

    def _servers_own_keys(self, request: RegionRequest, boot: Boot) -> list[RequestedKey]:
        """An FPGA group that names no function takes one from the hint, or from the guest image."""
        fpgas = self.vocabulary.classes.fpgas
        unnamed = [
            group.suffix
            for group in request.groups
            if not (group.function or group.is_port or fpgas.isdisjoint(group.classes))
        ]
        keys = function_keys(boot.function_names, unnamed)
        if unnamed and not keys and boot.guests_function:
            keys = function_keys([boot.guests_function()], unnamed)
        return keys
