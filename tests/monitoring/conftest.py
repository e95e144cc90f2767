import functools
import json
import re
import subprocess
import sys
import time
import urllib.request
import uuid

import pytest
from prometheus_client.parser import text_string_to_metric_families

from accel_sched.model import providers
from accel_sched.model.classes import CYBORG_FPGA
from accel_sched.sandbox import Provider, fpga_host, function_trait, host
from accel_sched.sandbox.hardware import FPGA
from tests.commands.companions import companions
from tests.flavors import function_id

_MAIN = "import sys; from accel_sched.commands.main import main; sys.exit(main())"


class Exporter:
    """A command that serves metrics, in a process of its own."""

    def __init__(self, *arguments):
        command = [sys.executable, "-c", _MAIN, *arguments]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.greeting = self.process.stderr.readline()
        self.address = ":".join(re.findall(r"on (\S+), port (\d+)", self.greeting)[0])

    def scrape(self):
        """Each value, by the metric's name without its prefix, and then its labels' values."""
        with urllib.request.urlopen(f"http://{self.address}/metrics", timeout=10) as reply:
            self.text = reply.read().decode()
        return {
            (name.removeprefix("accel_sched_"), *(labels[key] for key in sorted(labels))): value
            for family in text_string_to_metric_families(self.text)
            for name, labels, value, *_ in family.samples
        }

    def scrape_until(self, expected):
        deadline = time.monotonic() + 60
        while not expected.items() <= (found := self.scrape()).items():
            assert time.monotonic() < deadline, found
            time.sleep(0.1)
        return found

    def stop(self):
        """Returns the rest of its log."""
        self.process.terminate()
        return "" if self.process.stderr.closed else self.process.communicate()[1]


@pytest.fixture
def start_command(os_cloud):
    started = []

    def start(*arguments):
        started.append(Exporter(*arguments))
        return started[-1]

    yield start
    for exporter in started:
        exporter.stop()


@pytest.fixture
def start_exporter(start_command):
    return functools.partial(start_command, "exporter", "--port=0")


@pytest.fixture
def start_keeper(fleet, cloud, services, start_command, tmp_path):
    """Its only region is busy with an image of gzip that is not pinned, so it loads nothing."""

    def start():
        [root] = cloud.placement.client.providers(name="a")
        region = providers.Provider(
            str(uuid.uuid3(uuid.NAMESPACE_DNS, "card")), "card", root.uuid, root.uuid
        )
        generation = cloud.placement.client.create_provider(region)
        inventories = {CYBORG_FPGA: providers.Inventory(1)}
        generation = cloud.placement.client.set_inventories(region.uuid, generation, inventories)
        cloud.placement.client.change_traits(region.uuid, generation, [], [function_trait("gzip")])
        cloud.placement.client.allocate(
            str(uuid.uuid4()), {region.uuid: {CYBORG_FPGA: 1}}, "p", "u"
        )
        properties = {"accel:function_id": function_id("gzip"), "accel:function_name": "gzip"}
        kept = {"name": "gzip", "idle": 1, "image": services.add_image(properties)}
        (tmp_path / "keep.yaml").write_text(json.dumps({"version": 1, "functions": [kept]}))
        return start_command("keep", tmp_path / "keep.yaml", "--metrics-port=0", "--interval=0.2")

    yield start
    cloud.placement.client.pin_images([])


@pytest.fixture
def fleet(cloud, services, monkeypatch):
    """Regions that are not Cyborg's, and two GPUs with too little RAM beside them."""
    gpus = [Provider(f"gpu{n}", {"PGPU": 1}, ["CUSTOM_LINK_GROUP_0"]) for n in range(2)]
    cloud.reset(
        fpga_host("a", "gzip", "gzip", None), host("gpus", *gpus, *companions("gpus"), ram=4096)
    )
    cloud.occupy("a.r0", {FPGA: 1})
    for name in ("gzip", "aes"):
        services.add_image({"accel:function_id": function_id(name), "accel:function_name": name})
    services.add_flavor("gpu", {"resources:PGPU": "1"}, ram=8192)
    usual = services.answer
    lists = {"deployables": {"deployables": []}, "accelerator_requests": {"arqs": []}}
    monkeypatch.setattr(
        services, "answer", lambda path, query: lists.get(path.split("/")[-1]) or usual(path, query)
    )
