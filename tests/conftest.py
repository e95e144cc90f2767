import gc
import importlib.util
import io
import json
import logging
import os
import pathlib
import sys
import types

import hypothesis
import pytest

# "make quick" sets this. Importing Nova then fails, as if it were not installed.
if os.environ.get("TEST_WITHOUT_NOVA"):
    sys.modules["nova"] = None

# The sandbox comes first, because an older Nova patches sockets and threads for eventlet.
if importlib.util.find_spec("nova"):
    from accel_sched import sandbox
    from accel_sched.sandbox.placement_process import PlacementProcess
    from tests import sqlite_pool

    sqlite_pool.install()
    PlacementProcess.script = pathlib.Path(__file__).with_name("hasty_placement.py")

from accel_sched.commands import main
from tests.services import Services

# Every service here is on this machine. Otherwise each call would look for a proxy.
os.environ["no_proxy"] = "127.0.0.1"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Python would spend much of the run in searching Nova's modules and the tests for garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def _sandbox():
    with sandbox.Sandbox() as shared:
        yield shared


@pytest.fixture
def cloud(_sandbox, caplog):
    """An empty cloud with a fresh scheduler, which has the one line of configuration."""
    caplog.set_level(logging.INFO, "accel_sched")
    _sandbox.reset()
    # Traits outlast a fleet, as they do in a cloud, and the next test must not meet them.
    with _sandbox.placement._database.begin() as connection:
        connection.exec_driver_sql("DELETE FROM traits WHERE name GLOB 'CUSTOM_*'")
    _sandbox.restart(sandbox.WEIGHERS)
    yield _sandbox
    # The plugin hides its own faults from Nova; they must not hide from the tests.
    records = caplog.get_records("call")
    assert not [r for r in records if r.exc_info and r.name.startswith("accel_sched")]


@pytest.fixture
def services():
    started = Services()
    yield started
    started.close()


@pytest.fixture
def os_cloud(cloud, services, tmp_path, monkeypatch):
    """Point the commands at the sandbox's placement and at the stand-in services."""
    entry = {
        "auth_type": "admin_token",
        "auth": {"endpoint": cloud.placement.url, "token": "admin"},
        "token": "admin",  # openstacksdk 4.0 loses a token that is only under auth.
        "compute_endpoint_override": f"{services.url}/compute",
        "identity_endpoint_override": f"{services.url}/identity",
        "image_endpoint_override": f"{services.url}/image",
        "accelerator_endpoint_override": f"{services.url}/accelerator",
    }
    services.list_nodes = lambda: [root.uuid for root in cloud._hosts.values()]
    clouds_file = tmp_path / "clouds.yaml"
    clouds_file.write_text(json.dumps({"clouds": {"sandbox": entry}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(clouds_file))
    monkeypatch.setenv("OS_CLOUD", "sandbox")


@pytest.fixture
def scheduler_cli(cloud, cli, monkeypatch):
    """Like ``cli``, with the sandbox scheduler's nova.conf, to which Nova is already connected."""
    monkeypatch.setattr("accel_sched.nova.dry_run.connect", lambda: None)
    return lambda *arguments: cli("--config-file", cloud.config_file, *arguments)


@pytest.fixture
def gpu_rows(scheduler_cli):
    """Run a command about the flavor named gpu, and return the rows that it lists."""
    return lambda command, *flags: json.loads(
        scheduler_cli(command, "gpu", *flags, "-f", "json").out
    )


@pytest.fixture
def cli():
    """Run accel-sched in this process; returns its ``status``, ``out`` and ``err``."""

    def run(*arguments):
        root = logging.getLogger()
        handlers, level = root.handlers[:], root.level
        out, err = io.StringIO(), io.StringIO()
        try:
            status = main.App(stdout=out, stderr=err).run([str(a) for a in arguments])
        finally:
            root.handlers[:] = handlers
            root.setLevel(level)
        return types.SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())

    return run
