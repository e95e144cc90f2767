"""Boots servers, and sets what each asked for beside what its card really held."""

from __future__ import annotations

import math
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from controlplane.cards import CARDS, TYPE_A, TYPE_B
from controlplane.cloud import GENERIC_PROFILE
from controlplane.processes import ControlPlaneError


class Function(NamedTuple):
    name: str
    id: str
    images: dict[str, str]  # by region type


class Workload(NamedTuple):
    """One way to ask for a function."""

    flavor: str
    function: str  # the id of the function that its servers need
    image: str | None = None  # the very bitstream, if they need one
    hints: dict | None = None
    guest_image: str | None = None


def unique(name):
    """All tests share one cloud."""
    return f"{name}-{uuid.uuid4().hex[:6]}"


class Tenant:
    def __init__(self, control_plane, cloud):
        self._wait_for = control_plane.processes.wait_for
        self._cloud = cloud
        self._workloads = {}

    def function(self, name):
        """Upload a new function, with a bitstream for each region type."""
        return self.new_version(Function(unique(name), uuid.uuid4().hex, {}))

    def new_version(self, function):
        upload = self._cloud.create_bitstream
        images = {
            region_type: upload(unique(function.name), function.name, function.id, region_type)
            for region_type in (TYPE_A, TYPE_B)
        }
        return function._replace(images=images)

    def by_name(self, function):
        specs = {f"function_name:{function.name}": "required"}
        return Workload(self._generic_flavor(function, specs), function.id)

    def by_hint(self, function):
        hints = {"function_name": function.name}
        return Workload(self._generic_flavor(function), function.id, hints=hints)

    def by_guest_image(self, function):
        image = self._cloud.create_image(
            unique("guest"), {"accel:function_name": function.name}, visibility="community"
        )
        return Workload(self._generic_flavor(function), function.id, guest_image=image)

    def by_function_id(self, function):
        keys = {"accel:function_id": function.id}
        return Workload(self._cloud.create_profile_flavor(unique(function.name), keys), function.id)

    def by_bitstream(self, function):
        image = function.images[TYPE_A]
        keys = {"accel:bitstream_id": image}
        flavor = self._cloud.create_profile_flavor(unique(function.name), keys)
        return Workload(flavor, function.id, image)

    def workload(self, name, function=None):
        """Upload one bitstream, of a new function unless an id is given, and ask for that image."""
        function = function or uuid.uuid4().hex
        image = self._cloud.create_bitstream(unique(name), f"f{function[:6]}", function)
        return self.by_bitstream(Function(name, function, {TYPE_A: image}))

    def request(self, workload, name=None):
        request = self._cloud.request(
            workload.flavor, name, hints=workload.hints, image=workload.guest_image
        )
        self._workloads[request.id] = workload
        return request

    def request_batch(self, workload, count):
        requests = self._cloud.request_batch(workload.flavor, count)
        self._workloads.update({request.id: workload for request in requests})
        return requests

    def request_together(self, workloads):
        with ThreadPoolExecutor(len(workloads)) as pool:
            return list(pool.map(self.request, workloads))

    def request_failing(self, workload):
        """Ask for a server whose first spawn fails, and wait until that spawn is being held.

        Return the request and the host, or None for the host if the server never got that far.
        """
        builds, name = self._cloud.builds, unique("failing")
        builds.fail(name, hold=True)
        request = self.request(workload, name)
        self._wait_for("the spawn", lambda: builds.failed_on(name) or not self._building(request))
        return request, builds.failed_on(name)

    def boot(self, workload, name=None):
        return self._cloud.active(self.request(workload, name))

    def burst(self, workload, count):
        """No load ends until each server has been given a region."""
        cards, devices = self._cloud.cards, self._cloud.devices
        cards.set_programming(*CARDS, seconds=math.inf)
        began = time.time()
        requests = self.request_together(count * [workload])

        def have_claims():
            return all(devices.held_by(r.id) or not self._building(r) for r in requests)

        self._wait_for("the claims", have_claims)

        def finish_a_load():
            # In turn, because Cyborg fails a bind that makes a trait at the same time as another.
            calls = [call for call in cards.program_calls() if call.start > began]
            recorded = devices.recorded_images()
            if all(recorded[call.device] == call.image for call in calls if call.end):
                for call in [call for call in calls if not call.end][:1]:
                    cards.finish(call)
            return not any(map(self._building, requests))

        self._wait_for("the burst", finish_a_load)
        cards.set_programming(*CARDS)
        return [self._cloud.active(request) for request in requests]

    def burst_of_loads(self, workload, count):
        """Ask for each server when the last one's load has begun, as it does without the seam."""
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
            servers.append(self._cloud.active(request))
        cards.set_programming(*CARDS)
        return servers

    def stays(self, server=None):
        """Those of one server, or of all of this tenant's."""
        ids = [server.id] if server else self._workloads
        return [stay for stay in self._cloud.builds.stays() if stay.server in ids]

    def wrong_starts(self):
        """Each stay that began on anything but what the server asked for."""
        return [
            stay
            for stay in self.stays()
            for workload in [self._workloads[stay.server]]
            if stay.function != workload.function or workload.image not in (None, stay.image)
        ]

    def overwrites(self):
        """Each call of program() under a server that started on another image."""
        stays = [stay for stay in self.stays() if stay.card]
        return [
            (call, stay)
            for call in self._cloud.cards.program_calls()
            for stay in stays
            if call.device == stay.card.name
            and call.image != stay.image
            and call.start < stay.end
            and stay.start < (call.end or math.inf)
        ]

    def _generic_flavor(self, function, specs=None):
        specs = {"accel:device_profile": GENERIC_PROFILE, **(specs or {})}
        return self._cloud.create_flavor(unique(function.name), specs)

    def _building(self, request):
        return self._cloud.view(request)["status"] == "BUILD"

    def _next_load(self, request):
        if not self._building(request):
            raise ControlPlaneError(f"no load began for {self._cloud.view(request)}")
        calls = self._cloud.cards.program_calls()
        return next((call for call in calls if call.start > request.time), None)
