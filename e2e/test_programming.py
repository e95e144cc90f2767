"""How often Cyborg programs a device, under stock Nova and under the plugin."""

from pathlib import Path
from typing import NamedTuple

import pytest
from controlplane import logs
from controlplane.cloud import Server

# Cyborg makes a trait of the id, and fails on hyphens.
FUNCTIONS = {
    "a": {"accel:function_name": "gzip", "accel:function_id": "d8424dc4a4a3c413f89e433683f9040b"},
    "b": {"accel:function_name": "aes", "accel:function_id": "f7df405cbd7acf7222f144b0b93acd18"},
}

# Irregular, because a scheduler that merely takes turns among hosts would ace "abab...".
SEQUENCE = "abaababbabab"


class Run(NamedTuple):
    servers: list[Server]
    program_calls: list[dict]
    scheduler_log: Path


@pytest.fixture(scope="module")
def flavors(cloud):
    """For each function, a flavor whose device profile names its bitstream."""
    flavors = {}
    for letter, properties in FUNCTIONS.items():
        name = properties["accel:function_name"]
        image = cloud.create_image(name, properties)
        cloud.create_device_profile(name, {"resources:FPGA": "1", "accel:bitstream_id": image})
        flavors[letter] = cloud.create_flavor(name, {"accel:device_profile": name})
    return flavors


@pytest.fixture(scope="module")
def run_sequence(control_plane, cloud, flavors, report):
    def run(name, *, plugin):
        cloud.blank_devices()
        assert list(cloud.devices().values()) == 2 * [{"bitstream_id": None, "functions": []}]
        earlier_calls = len(cloud.program_calls())

        servers = []
        with control_plane.scheduler(name, plugin=plugin) as log:
            for letter in SEQUENCE:
                servers.append(cloud.boot(flavors[letter]))
                cloud.delete(servers[-1])

        calls = cloud.program_calls()[earlier_calls:]
        report(f"{name}: {len(calls)} calls of program() for {len(servers)} boots")
        return Run(servers, calls, log)

    return run


@pytest.fixture(scope="module")
def stock(run_sequence):
    return run_sequence("stock", plugin=False)


@pytest.fixture(scope="module")
def plugin(run_sequence):
    return run_sequence("accel-sched", plugin=True)


def test_stock_nova_programs_a_bitstream_more_than_once(stock):
    assert len(stock.program_calls) > len(FUNCTIONS)


def test_the_plugin_programs_each_bitstream_once(plugin):
    assert [call["bitstream"] for call in plugin.program_calls] == ["gzip", "aes"]


def test_the_plugin_logs_no_warning_or_traceback(plugin):
    records = logs.records(plugin.scheduler_log, "accel_sched")

    assert records, "the plugin logged nothing, or the log's format has changed"
    assert [record for record in records if record.level != "INFO"] == []
    assert "Traceback" not in plugin.scheduler_log.read_text()


def test_the_plugin_logs_one_line_for_each_server(plugin):
    records = logs.records(plugin.scheduler_log, "accel_sched")

    for server in plugin.servers:
        assert [record.level for record in records if server.request_id in record.text] == ["INFO"]
