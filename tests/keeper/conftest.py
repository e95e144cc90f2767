import json
import logging
import os
import pathlib
import time
import uuid

import pytest

from accel_sched.clients.placement import PlacementClient
from accel_sched.clients.rest import Service
from accel_sched.commands import main
from accel_sched.commands.audit import auditing
from accel_sched.commands.shared.deployment import Deployment
from accel_sched.fpga import failures, marks, records
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.keeper import holds, hosts, loader, manual, service, snapshot
from tests.fake_cyborg import Cyborg

TYPES = {"a": "A" * 32, "b": "B" * 32}


class Clock:
    """Stands for the time module. A sleep takes no time, and lets Cyborg program and report."""

    def __init__(self):
        self.now = time.time()
        self.before_sleep, self.on_sleep = [], []

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        for action in self.before_sleep:
            action()
        self.now += seconds
        for action in self.on_sleep:
            action()


class Rig:
    """Hosts a and b, whose regions are of one type each, and gzip and fft built for both."""

    def __init__(self, cloud, services, cyborg, clock, cli, folder):
        self.cloud, self.services, self.cyborg, self.clock = cloud, services, cyborg, clock
        self.placement = cloud.placement.client
        self.cli, self.file = cli, folder / "keep.yaml"
        self.images = {}
        # By provider and generation, this is the clock's time when that change was made.
        self._changes = {}
        for name in ("gzip", "fft"):
            for kind in TYPES:
                self.upload(f"{name}-{kind}")

    def reset(self, *regions, slots=1):
        from accel_sched import sandbox

        self.cloud.reset(*map(sandbox.host, TYPES))
        self.cyborg.devices.clear()
        self.cyborg.programmed.clear()
        self._changes.clear()
        self.set_dead()
        for name in regions:
            traits = "CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{TYPES[name[0]]}"
            self.cyborg.add_device(name[0], name, *traits, slots=slots)

    def set_dead(self, *names):
        roots = (provider for provider in self.placement.providers() if not provider.parent)
        self.services.hypervisors = {
            root.uuid: {"state": "down" if root.name in names else "up"} for root in roots
        }

    def note_changes(self):
        for provider in self.placement.providers():
            self._changes.setdefault((provider.uuid, provider.generation), self.clock.now)

    def last_change(self, provider_uuid):
        """Placement's own answer would be by the real clock."""
        provider = self.placement.provider(provider_uuid)
        return provider.name, self._changes.get(
            (provider.uuid, provider.generation), self.clock.now
        )

    def silence_agents(self):
        self.clock.on_sleep.remove(self.cyborg.report)

    def failures(self, region):
        return failures.count_in(self.provider(region).traits)

    def upload(self, label, **properties):
        """``label`` is function-type, or function-type-version."""
        name, kind, *_ = label.split("-")
        usual = {
            "accel:function_name": name,
            "accel:function_id": uuid.uuid5(uuid.NAMESPACE_URL, name).hex.upper(),
            "accel:region_uuid": TYPES[kind],
        }
        self.images[label] = self.services.add_image(usual | properties)
        self.services.images.insert(0, self.services.images.pop())  # Glance lists newest first.
        return self.images[label]

    def write(self, text):
        self.file.write_text(f"version: 1\n{text}")
        return self.file

    def keep(self, text, *flags):
        return self.cli("keep", self.write(text), "--once", *flags)

    def keeper(self, text):
        site = Deployment(main.App().parser.parse_args([])).site()
        log = logging.getLogger("accel_sched.commands.keep")

        def library():
            return Library(site.glance.trusted_bitstreams())

        return service.Keeper(site, str(self.write(text)), library, log)

    def run(self, keeper, seconds, step=20):
        for _ in range(seconds // step):
            keeper.step()
            self.clock.sleep(step)

    def load(self, region, label):
        result = self.cli("load", region, "--image", self.images[label])
        assert result.status == 0, result

    def occupy(self, region, label=None, specs=None):
        """A server, with its allocation and its bound request."""
        server = str(uuid.uuid4())
        self.placement.allocate(server, {self.provider(region).uuid: {"FPGA": 1}}, "p", "u")
        flavor = {"extra_specs": {"accel:device_profile": f"for-{server}", **(specs or {})}}
        record = {"id": server, "name": "web", "status": "ACTIVE", "flavor": flavor}
        self.services.servers.append(record)
        self.cyborg.bind_for(server, region, self.images.get(label))
        self.cyborg.profiles[f"for-{server}"][0]["resources:FPGA"] = "1"
        self.cyborg.finish_programming()
        return server

    def vacate(self, server):
        [request] = (r for r in self.cyborg.requests.values() if r["instance_uuid"] == server)
        self.cyborg.delete(request)
        self.placement.delete_allocations(server)

    def provider(self, region):
        return self.placement.read(self.cyborg.devices[region].provider, usages=True)

    def hardware(self):
        """What each device that is not blank really has."""
        labels = {image: label for label, image in self.images.items()}
        return {name: labels[d.image] for name, d in self.cyborg.devices.items() if d.image}

    def marks(self, region):
        images = {mark.image for mark in marks.marks_in(self.provider(region).traits)}
        return [label for label, image in self.images.items() if image in images]

    def drained(self):
        return [n for n in self.cyborg.devices if self.provider(n).inventories["FPGA"].reserved]

    def held(self):
        return self.placement.count_consumers(holds.OWNER)

    def leftovers(self):
        """Holds, the profiles and requests of loads, and attach handles that nothing has."""
        found = [name for name in self.cyborg.profiles if name.startswith("accel-sched")]
        for name, device in self.cyborg.devices.items():
            provider = self.provider(name)
            if device.handles + provider.used["FPGA"] != provider.inventories["FPGA"].total:
                found.append(f"a handle of {name}")
        return found + ["a hold"] * self.held()

    def audit(self, *flags):
        rows = json.loads(self.cli("audit", "-f", "json", *flags).out)
        return [f"{row['Provider']} {row['Level']} {row['Code']}" for row in rows]


@pytest.fixture
def rig(cloud, services, os_cloud, cli, tmp_path, monkeypatch):
    clock = Clock()
    # A hook of before_each_call must see the calls one by one.
    monkeypatch.setattr("accel_sched.clients.concurrency.CONCURRENT_REQUESTS", 1)
    for module in (auditing, holds, hosts, loader, manual, records, service, snapshot):
        monkeypatch.setattr(module, "time", clock)
    cyborg = Cyborg(cloud.placement.client, services.images, clock.time)
    cyborg.reports_after_loads = False
    clock.on_sleep += [cyborg.finish_programming, cyborg.report]
    clouds = pathlib.Path(os.environ["OS_CLIENT_CONFIG_FILE"])
    clouds.write_text(clouds.read_text().replace(f"{services.url}/accelerator", cyborg.url))
    made = Rig(cloud, services, cyborg, clock, cli, tmp_path)
    clock.before_sleep.append(made.note_changes)
    monkeypatch.setattr(PlacementClient, "last_change", staticmethod(made.last_change))
    yield made
    # The sandbox's next test must not find this one's pins.
    made.placement.pin_images([])
    cyborg.close()


@pytest.fixture
def before_each_call(cloud, monkeypatch):
    """Give it a function of the method and the path, to run before each call of a command's."""
    real, hooks = Service.request, []

    def request(self, method, path, *arguments, **options):
        if hooks and self is not cloud.placement.api:
            hook = hooks.pop()  # Its own calls go by unseen.
            try:
                hook(method, path)
            finally:
                hooks.append(hook)
        return real(self, method, path, *arguments, **options)

    def install(hook):
        hooks[:] = [hook] if hook else []

    monkeypatch.setattr(Service, "request", request)
    return install
