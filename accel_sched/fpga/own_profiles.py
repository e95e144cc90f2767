"""The device profiles that the conductor makes. Cyborg keeps names unique, which settles races."""

from __future__ import annotations

import contextlib
import hashlib
import json
import time
from collections.abc import Iterator

from accel_sched.clients.cyborg import Cyborg
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fpga.profiles import BITSTREAM_ID
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.model.groups import Profile

COPY_PREFIX = "accel-sched-copy-"
TURN_PREFIX = "accel-sched-turn-"
OWN_PREFIXES = (COPY_PREFIX, TURN_PREFIX)

# All are in seconds. A turn lasts for a load, and for the calls around it.
TURN_MARGIN = 60
POLL_INTERVAL = 1.0
SPARED_FOR = 3600


class OwnProfiles:
    def __init__(self, cyborg: Cyborg) -> None:
        self._cyborg = cyborg

    def copy(self, groups: Profile) -> tuple[str, bool]:
        """Return the name of a profile with these groups, and whether it had to be made."""
        digest = hashlib.sha256(json.dumps(groups, sort_keys=True).encode()).hexdigest()
        name = COPY_PREFIX + digest[:32]
        is_new = not self._cyborg.profiles(name)
        if is_new:
            self._create(name, groups)
        return name, is_new

    @contextlib.contextmanager
    def turn(self, region: str, longest_load: float) -> Iterator[None]:
        """Wait until no other conductor is loading the region, and keep them waiting meanwhile.

        It only spares a second load of the same image, so without a turn the caller goes ahead.
        """
        name, has_turn = TURN_PREFIX + region, False
        with contextlib.suppress(ServiceError):
            has_turn = self._take_turn(name, longest_load + TURN_MARGIN)
        try:
            yield
        finally:
            if has_turn:
                with contextlib.suppress(ServiceError):  # It is taken for abandoned in time.
                    self._cyborg.delete_profile(name)

    def unused(self, spared_for: float = SPARED_FOR) -> list[str]:
        """Return the old profiles of ours that no request uses, and whose images no region has."""
        now = time.time()
        ours = (
            profile for profile in self._cyborg.profiles() if profile.name.startswith(OWN_PREFIXES)
        )
        if not (old := [profile for profile in ours if now - profile.created >= spared_for]):
            return []
        in_use = {request.profile for request in self._cyborg.requests()}
        loaded = {card.image for card in self._cyborg.deployables().values() if card.image}
        return [
            profile.name
            for profile in old
            if profile.name not in in_use
            if not (
                spared_for and any(group.get(BITSTREAM_ID) in loaded for group in profile.groups)
            )
        ]

    def delete_unused(self, spared_for: float = SPARED_FOR) -> None:
        for name in self.unused(spared_for):
            with contextlib.suppress(HttpError):  # A request has come to use it.
                self._cyborg.delete_profile(name)

    def _take_turn(self, name: str, longest_turn: float) -> bool:
        deadline = time.monotonic() + longest_turn
        while time.monotonic() < deadline:
            taken = self._cyborg.profiles(name)
            if not taken and self._create(name, ({f"resources:{CYBORG_FPGA}": "1"},)):
                return True
            if taken and time.time() - taken[0].created > longest_turn:
                self._cyborg.delete_profile(name)  # Its conductor has died.
            else:
                time.sleep(POLL_INTERVAL)
        return False

    def _create(self, name: str, groups: Profile) -> bool:
        """Return False if another conductor came first."""
        try:
            self._cyborg.create_profile(name, groups)
        except HttpError as error:
            # Which status Cyborg gives for a name that is taken depends on its database.
            if error.status != 409 and not self._cyborg.profiles(name):
                raise
            return False
        return True
