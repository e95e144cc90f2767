"""How often Cyborg programs a device, under stock Nova and under the plugin."""

from pathlib import Path
from typing import NamedTuple

import pytest
from controlplane import logs
from controlplane.cards import SINGLE, ProgramCall
from controlplane.cloud import Server
from controlplane.devices import BLANK

# Cyborg makes a trait of the id, and fails on hyphens.
FUNCTIONS = {
    "a": ("fft", "3c1f6a0e9b7d4c52a8e1f04d6b2c9a71"),
    "b": ("aes", "f7df405cbd7acf7222f144b0b93acd18"),
}

# Irregular, because a scheduler that merely takes turns among hosts would ace "abab...".
SEQUENCE = "abaababbabab"


class Run(NamedTuple):
    servers: list[Server]
    program_calls: list[ProgramCall]
    scheduler_log: Path


# The tests of other modules run between the two that use these.
@pytest.fixture(scope="session")
def flavors(cloud):
    """For each function, a flavor whose device profile names its bitstream."""
    flavors = {}
    for letter, (name, function) in FUNCTIONS.items():
        image = cloud.create_bitstream(name, name, function)
        flavors[letter] = cloud.create_profile_flavor(name, {"accel:bitstream_id": image})
    return flavors


@pytest.fixture(scope="module")
def run_sequence(control_plane, cloud, flavors, report):
    def run(name, *, plugin):
        cloud.reset(*SINGLE)
        assert [cloud.devices.show(card) for card in SINGLE] == [BLANK, BLANK]

        servers = []
        with control_plane.scheduler(name, plugin=plugin) as log:
            for letter in SEQUENCE:
                servers.append(cloud.boot(flavors[letter]))
                cloud.delete(servers[-1])

        calls = cloud.cards.program_calls()
        report(f"{name}: {len(calls)} calls of program() for {len(servers)} boots")
        return Run(servers, calls, log)

    return run


@pytest.fixture(scope="module")
def stock(run_sequence):
    return run_sequence("stock", plugin=False)


@pytest.fixture(scope="module")
def plugin(run_sequence):
    return run_sequence("accel-sched", plugin=True)


@pytest.mark.conductor("stock")
def test_stock_nova_programs_a_bitstream_more_than_once(stock):
    assert len(stock.program_calls) > len(FUNCTIONS)


def test_the_plugin_programs_each_bitstream_once(plugin):
    assert [call.bitstream for call in plugin.program_calls] == ["fft", "aes"]


def test_the_plugin_logs_no_warning_or_traceback(plugin):
    records = logs.of_plugin(plugin.scheduler_log)

    assert records, "the plugin logged nothing, or the log's format has changed"
    assert [record for record in records if record.level != "INFO"] == []
    assert "Traceback" not in plugin.scheduler_log.read_text()


def test_the_plugin_logs_one_line_for_each_server(plugin):
    records = logs.of_plugin(plugin.scheduler_log)

    for server in plugin.servers:
        assert [record.level for record in records if server.request_id in record.text] == ["INFO"]
