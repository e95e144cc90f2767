import re
import subprocess
import sys
import time
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from accel_sched.sandbox import Provider, fpga_host, host
from accel_sched.sandbox.hardware import FPGA
from tests.cli.companions import companions
from tests.flavors import function_id

_MAIN = "import sys; from accel_sched.cli.main import main; sys.exit(main())"


class Exporter:
    """The command, in a process of its own."""

    def __init__(self, *arguments):
        command = [sys.executable, "-c", _MAIN, "exporter", "--port=0", *arguments]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.greeting = self._process.stderr.readline()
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
        self._process.terminate()
        return "" if self._process.stderr.closed else self._process.communicate()[1]


@pytest.fixture
def start_exporter(os_cloud):
    started = []

    def start(*arguments):
        started.append(Exporter(*arguments))
        return started[-1]

    yield start
    for exporter in started:
        exporter.stop()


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
