"""The cards as Cyborg and placement see them."""

from __future__ import annotations

import functools
from typing import NamedTuple

from controlplane import backends
from controlplane.cards import CARDS

FUNCTION_PREFIX = "CUSTOM_FPGA_FUNCTION_ID_INTEL_"
MARK_PREFIX = "CUSTOM_ACCEL_SCHED_"
PIN_PREFIX = f"{MARK_PREFIX}PINNED_"


class Device(NamedTuple):
    bitstream_id: str | None  # Cyborg's record of the image
    functions: list[str]  # ids, from the traits
    marks: list[str]
    used: int


BLANK = Device(None, [], [], 0)


def mark_of(image):
    return f"{MARK_PREFIX}IMAGE_{image.replace('-', '').upper()}"


def pin_of(image):
    return f"{PIN_PREFIX}{image.replace('-', '').upper()}"


class Devices:
    def __init__(self, control_plane):
        self._control_plane = control_plane
        self._api = control_plane.api
        self._cards = control_plane.cards

    def show(self, card):
        traits = self.traits(card)
        return Device(
            self._deployables()[card.name]["bitstream_id"],
            [t.removeprefix(FUNCTION_PREFIX).lower() for t in traits if FUNCTION_PREFIX in t],
            [trait for trait in traits if trait.startswith(MARK_PREFIX)],
            self._get(card, "usages")["usages"]["FPGA"],
        )

    def recorded_images(self):
        """Cyborg's record of each card's image, by the card's name."""
        return {name: found["bitstream_id"] for name, found in self._deployables().items()}

    def pins(self):
        return set(
            self._api.placement.get(f"/traits?name=startswith:{PIN_PREFIX}").json()["traits"]
        )

    def holds(self):
        """The usages of the keepers' project, which are empty unless a load holds a region."""
        return self._api.placement.get("/usages?project_id=accel-sched").json()["usages"]

    def provider(self, card):
        return self._providers[card]

    def held_by(self, consumer):
        """The cards on which it has an allocation, once for each slot."""
        allocations = self._api.placement.get(f"/allocations/{consumer}").json()["allocations"]
        return [
            card
            for card, provider in self._providers.items()
            if provider in allocations
            for _ in range(allocations[provider]["resources"]["FPGA"])
        ]

    def traits(self, card):
        return sorted(self._get(card, "traits")["traits"])

    def set_traits(self, card, traits):
        for trait in set(traits) - set(self.traits(card)):
            self._api.placement.put(f"/traits/{trait}")
        self._put(card, "traits", {**self._get(card, "traits"), "traits": list(traits)})

    def power_cycle(self, card):
        """The card is empty, and its agent says so. Cyborg's record and any mark remain."""
        # Cyborg takes away only a trait that it had from the agent.
        self._control_plane.report_devices()
        self._cards.erase(card)
        self._control_plane.report_devices()

    def let_reports_fall_due(self):
        """Age Cyborg's records past the five minutes that an agent has to read a card."""
        aged = "UPDATE cyborg.deployables SET updated_at = updated_at - INTERVAL 10 MINUTE"
        backends.sql(self._control_plane.workspace, self._control_plane.processes, aged)

    def offer(self, *cards):
        """Reserve every card but these."""
        for card in CARDS:
            inventory = self._get(card, "inventories/FPGA")
            inventory["reserved"] = 0 if card in cards else card.slots
            self._put(card, "inventories/FPGA", inventory)

    def blank(self):
        """Make every card as new."""
        for card in CARDS:
            self._cards.erase(card)
        self._control_plane.report_devices()
        # Cyborg's API can load a bitstream but not forget one, nor free what a hung bind holds.
        backends.sql(
            self._control_plane.workspace,
            self._control_plane.processes,
            "UPDATE cyborg.deployables SET bitstream_id = NULL;"
            "DELETE FROM cyborg.extended_accelerator_requests;"
            "UPDATE cyborg.attach_handles SET in_use = 0",
        )
        for card in CARDS:
            learnt = (FUNCTION_PREFIX, MARK_PREFIX)
            self.set_traits(card, [t for t in self.traits(card) if not t.startswith(learnt)])
        for pin in self.pins():
            self._api.placement.delete(f"/traits/{pin}")
        self._cards.forget_program_calls()

    @functools.cached_property
    def _providers(self):
        deployables = self._deployables()
        return {card: deployables[card.name]["rp_uuid"] for card in CARDS}

    def _deployables(self):
        found = self._api.accelerator.get("/deployables").json()["deployables"]
        return {deployable["name"]: deployable for deployable in found}

    def _get(self, card, what):
        return self._api.placement.get(f"/resource_providers/{self.provider(card)}/{what}").json()

    def _put(self, card, what, body):
        self._api.placement.put(f"/resource_providers/{self.provider(card)}/{what}", json=body)
