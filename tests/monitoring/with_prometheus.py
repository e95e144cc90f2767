"""For ``make monitoring``, which fetches Prometheus, so named that pytest does not collect it."""

import json
import pathlib
import re
import socket
import subprocess
import time

import pytest
import requests
import yaml
from nova import objects

HERE = pathlib.Path(__file__).parent
ETC = HERE.parents[1] / "etc" / "monitoring"
RULES = yaml.safe_load((ETC / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ETC / "dashboard.json").read_text())["panels"]


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_configuration_and_its_rules():
    promtool("check", "config", ETC / "prometheus.yml")


def test_each_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", HERE / "alerts.yml")
    [tests] = yaml.safe_load((HERE / "alerts.yml").read_text())["tests"]
    assert [one["alertname"] for one in tests["alert_rule_test"]] == [r["alert"] for r in RULES]


@pytest.fixture
def exporter(cloud, fleet, start_command):
    """Only with the scheduler's configuration does it know the pools."""
    pool = objects.Aggregate(cloud.context, name="all")
    pool.metadata = {"accel_sched:limit": "2", f"accel_sched:guarantee:{'a' * 32}": "1"}
    pool.create()
    started = start_command("--config-file", cloud.config_file, "exporter", "--port=0")
    started.scrape_until({("source_up", name): 1 for name in ("fleet", "capacity", "audit")})
    yield started
    pool.destroy()


@pytest.fixture
def keeper(start_keeper):
    started = start_keeper()
    started.scrape_until({("keeper_shortfall", "gzip"): 1})
    return started


@pytest.fixture
def query(exporter, keeper, tmp_path):
    """Asks a Prometheus that has the shipped configuration, and has scraped both commands."""
    config = yaml.safe_load((ETC / "prometheus.yml").read_text())
    config["rule_files"] = [str(ETC / name) for name in config["rule_files"]]
    for job, target in zip(config["scrape_configs"], (exporter, keeper)):
        job.update(scrape_interval="1s", static_configs=[{"targets": [target.address]}])
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = [f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path / 'data'}"]
    server = subprocess.Popen(["prometheus", f"--config.file={tmp_path}/prometheus.yml", *flags])

    def ask(expression):
        reply = requests.get(f"http://{address}/api/v1/query", {"query": expression}, timeout=30)
        reply.raise_for_status()
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]

    def has_scraped():
        try:
            return ask('up{job=~"accel-sched|accel-sched-keeper"}') == [1, 1]
        except requests.RequestException:
            return False

    try:
        deadline = time.monotonic() + 120
        while not has_scraped():
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.5)
        yield ask
    finally:
        server.terminate()
        server.wait()


def test_prometheus_has_data_for_each_panel_and_each_alert(exporter, keeper, query):
    promtool("check", "metrics", text=keeper.text)
    promtool("check", "metrics", text=exporter.text)
    assert query('accel_sched_devices_stranded{resource_class="PGPU"}') == [2]
    panels = [target["expr"] for panel in PANELS for target in panel["targets"]]
    selectors = re.findall(r"accel_sched_\w+(?:{.*?})?", " ".join(r["expr"] for r in RULES))
    assert panels and selectors
    assert [expression for expression in panels + selectors if not query(expression)] == []
