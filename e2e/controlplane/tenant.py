"""Boots servers, and remembers who was on which card when, to set beside the driver's record."""

import math
import time
import uuid
from typing import NamedTuple

from controlplane.cards import CARDS, Card
from controlplane.processes import ControlPlaneError


class Workload(NamedTuple):
    flavor: str
    image: str  # the bitstream that its servers need


class Stay(NamedTuple):
    """From before the scheduler chose the card until after the server has left it."""

    server: str
    card: Card
    image: str
    start: float
    end: float = math.inf


class Tenant:
    def __init__(self, control_plane, cloud):
        self._wait_for = control_plane.processes.wait_for
        self._cloud = cloud
        self._images = {}
        self._stays = []

    def workload(self, name, function=None):
        """Upload a bitstream, of a new function unless one is given, and make it a flavor."""
        name = f"{name}-{uuid.uuid4().hex[:6]}"
        function = function or uuid.uuid4().hex
        image = self._cloud.create_bitstream(name, f"f{function[:6]}", function)
        flavor = self._cloud.create_profile_flavor(name, {"accel:bitstream_id": image})
        return Workload(flavor, image)

    def request(self, workload, name=None):
        request = self._cloud.request(workload.flavor, name)
        self._images[request.id] = workload.image
        return request

    def active(self, request):
        server = self._cloud.active(request)
        image = self._images[server.id]
        self._stays += [Stay(server.id, card, image, request.time) for card in server.cards]
        return server

    def boot(self, workload, name=None):
        return self.active(self.request(workload, name))

    def delete(self, server):
        self._cloud.delete(server)
        self.left(server)

    def left(self, server):
        self._stays = [
            stay._replace(end=min(stay.end, time.time())) if stay.server == server.id else stay
            for stay in self._stays
        ]

    def burst(self, workload, count):
        """Ask for each server when the last one's load has begun. No load ends before that."""
        cards = self._cloud.cards
        cards.set_programming(*CARDS, seconds=math.inf)
        requests, loads = [], []
        for _ in range(count):
            requests.append(self.request(workload))
            loads.append(self._wait_for("a load", lambda: self._next_load(requests[-1])))
        # In turn, because Cyborg fails a bind whose update of the traits meets another's.
        servers = []
        for request, load in zip(requests, loads):
            cards.finish(load)
            servers.append(self.active(request))
        cards.set_programming(*CARDS)
        return servers

    def overwrites(self):
        """Each call of program() under a server of another image."""
        return [
            (call, stay)
            for call in self._cloud.cards.program_calls()
            for stay in self._stays
            if call.device == stay.card.name
            and call.image != stay.image
            and call.start < stay.end
            and stay.start < (call.end or math.inf)
        ]

    def _next_load(self, request):
        if self._cloud.view(request)["status"] != "BUILD":
            raise ControlPlaneError(f"no load began for {self._cloud.view(request)}")
        calls = self._cloud.cards.program_calls()
        return next((call for call in calls if call.start > request.time), None)
