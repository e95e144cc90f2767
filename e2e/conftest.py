"""Fixtures for tests against the control plane, which starts once for the whole run."""

import contextlib
import functools
import json
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from controlplane import logs
from controlplane.cloud import Cloud
from controlplane.services import CONDUCTORS, ControlPlane
from controlplane.tenant import Tenant
from controlplane.workspace import Workspace

LOGS = Path(__file__).parent.parent / "build" / "e2e" / "logs"
FIGURES = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def control_plane():
    """The services that all tests share. ``control_plane.scheduler()`` runs a scheduler."""
    with (
        tempfile.TemporaryDirectory(prefix="accel-sched-e2e-") as state,
        contextlib.closing(Workspace(Path(state), LOGS)) as workspace,
    ):
        control_plane = ControlPlane(workspace)
        try:
            control_plane.start()
            yield control_plane
        finally:
            control_plane.stop()


@pytest.fixture(scope="session", autouse=True)
def conductor(request, control_plane):
    """The conductor that the test's marker names, which runs until a test names another."""
    # The seam waits for the agent's report of each load, as the keeper and ``load`` do.
    reporting = control_plane.cards.reporting(after_loads=request.param == "seam")
    with control_plane.conductor(request.param), reporting:
        yield


@pytest.fixture(scope="session")
def cloud(control_plane):
    """Images, device profiles, flavors, servers and devices."""
    return Cloud(control_plane)


@pytest.fixture
def tenant(control_plane, cloud):
    """Boots servers, and knows what each one's card really held."""
    return Tenant(control_plane, cloud)


@pytest.fixture
def no_wrong_function(tenant):
    """Fail the test if a server started on a wrong function, or had an image loaded under it."""
    yield
    assert tenant.wrong_starts() == []
    assert tenant.overwrites() == []


@pytest.fixture(scope="session")
def run_as(control_plane):
    """Run a command such as ``openstack`` as a user, and return its CompletedProcess."""

    def run(user, *command):
        return control_plane.processes.run(*command, check=False, OS_CLOUD=user)

    return run


@pytest.fixture(scope="session")
def as_admin(run_as):
    return functools.partial(run_as, "admin")


@pytest.fixture(scope="session")
def rows(as_admin):
    """Run one of our commands, check its exit status, and return its table."""

    def run(*arguments, status=0):
        result = as_admin("accel-sched", *arguments, "-f", "json")
        assert result.returncode == status, result.stdout + result.stderr
        return json.loads(result.stdout)

    return run


@pytest.fixture(scope="session")
def report(pytestconfig):
    """Add a line to the figures that are printed at the end of the run."""
    return pytestconfig.stash[FIGURES].append


def pytest_addoption(parser):
    parser.addoption("--soak-seed", type=int, default=1, help="chooses the soak's events")
    parser.addoption("--soak-rounds", type=int, default=2, help="a round takes about a minute")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("conductor")
    metafunc.parametrize("conductor", marker.args if marker else ["seam"], indirect=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Group the tests by their conductor, so that each conductor starts only once."""
    items.sort(key=lambda item: list(CONDUCTORS).index(item.callspec.params["conductor"]))


def pytest_sessionstart(session):
    session.config.stash[FIGURES] = []
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir(parents=True)
    # Pytest tears fixtures down after Ctrl-C, but these would end it on the spot.
    for signum in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(signum, signal.default_int_handler)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if exitstatus == pytest.ExitCode.TESTS_FAILED:
        for log in sorted(LOGS.glob("*.log")):
            terminalreporter.section(f"the end of {log.name}", sep="-")
            terminalreporter.line("\n".join(logs.tail(log)))
    terminalreporter.section("control plane")
    for line in [*config.stash[FIGURES], f"logs: {LOGS}"]:
        terminalreporter.line(line)
