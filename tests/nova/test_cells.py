"""A second cell, whose database works, fails slowly, or hangs."""

import contextlib
import datetime
import pathlib
import sqlite3
import subprocess
import sys
import time
import uuid

import pytest
from nova import context, objects
from nova.scheduler import request_filter
from oslo_utils import timeutils

from accel_sched.engine import screening, verification
from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider
from tests.nova.busy_site import BusySite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, Mode, spread

# Nova 34 asks each cell for its computes' versions, and then for its hosts.
STOCKS_WAITS = 1 + hasattr(request_filter, "owner_nova_filter")
# The heartbeats outlast stock Nova's waits, and not one more.
SHORT_LIVED = f"[DEFAULT]\nservice_down_time = {40 * STOCKS_WAITS + 20}\n"
NEAR, FAR = ["near0", "near1", "near2"], ["far0", "far1", "far2"]
# Nova gives up on a cell after a minute, which is too long for a test.
PROGRAM = """
import sys
from accel_sched.commands.main import main
from accel_sched.commands.shared import deployment
load = deployment.Deployment.load_scheduler
def impatient(self):
    with deployment.extras.loading_nova():
        from nova import context
    def target(ctxt, cell, set_target=context.set_target_cell):
        print("asked", cell and cell.name, file=sys.stderr)
        set_target(ctxt, cell)
    context.CELL_TIMEOUT, context.set_target_cell = 7, target
    return load(self)
deployment.Deployment.load_scheduler = impatient
sys.exit(main())
"""


class TwoCells:
    """The hosts called far are in a cell with a database of its own. They pack better."""

    def __init__(self, cloud, mode, folder, busy_seconds):
        machines = [Machine(name, spread(GPU, 4 if name in NEAR else 2)) for name in NEAR + FAR]
        self.site = BusySite(cloud, mode, machines)
        [near] = objects.CellMappingList.get_all(cloud.context)
        self._near, self._far = near.database_connection[len("sqlite:///") :], folder / "far.db"
        with self._open(self._near) as source, self._open(self._far) as copy:
            source.backup(copy)
            for database, others in (source, "far%"), (copy, "near%"):
                for table in "compute_nodes", "services":
                    database.execute(f"DELETE FROM {table} WHERE host LIKE ?", [others])
        self.cell = objects.CellMapping(
            cloud.context,
            uuid=str(uuid.uuid4()),
            name="far",
            transport_url="none:///",
            database_connection=f"sqlite:///{self._far}?timeout={busy_seconds}",
        )
        self.cell.create()
        for host in FAR:
            mapping = objects.HostMapping.get_by_host(cloud.context, host)
            mapping.cell_mapping = self.cell
            mapping.save()

    def beat(self):
        with self._open(self._near) as database:
            database.execute("UPDATE services SET last_seen_up = ?", [str(timeutils.utcnow())])

    @contextlib.contextmanager
    def locked(self):
        with self._open(self._far) as database:
            database.execute("BEGIN EXCLUSIVE")
            yield

    def _open(self, path):
        return contextlib.closing(sqlite3.connect(path, isolation_level=None))


@pytest.fixture
def two_cells(cloud, tmp_path, monkeypatch):
    def build(mode=Mode.TRACKER, busy_seconds=0.05):
        made.append(TwoCells(cloud, mode, tmp_path, busy_seconds))
        made[0].site.restart(WEIGHERS)
        return made[0]

    made = []
    monkeypatch.setattr(context, "CELLS", [])  # Nova lists the cells once for each process.
    monkeypatch.setattr(screening, "FIRST_HOSTS", 2)  # Nova then loads hosts several times.
    monkeypatch.setattr(verification, "FIRST_PAUSE", 0)
    yield build
    cloud.reset()
    made[0].cell.destroy()


@pytest.fixture
def waits(monkeypatch):
    """Each question to the far cell is listed, and takes 40 seconds by the heartbeats' clock."""

    def target(ctxt, cell):
        if cell and cell.name == "far":
            asked.append(cell)
        return set_target(ctxt, cell)

    def now(with_timezone=False):
        return real_now(with_timezone) + datetime.timedelta(seconds=40 * len(asked))

    now.override_time = None  # An older oslo.utils reads this of whatever is called utcnow.
    asked, set_target, real_now = [], context.set_target_cell, timeutils.utcnow
    monkeypatch.setattr(context, "set_target_cell", target)
    monkeypatch.setattr(timeutils, "utcnow", now)
    return asked


def test_a_racer_is_seen_in_the_cell_of_its_host(two_cells):
    site = two_cells().site
    hosts = [site.choose(site.accept("gpu:2"))[0].host for _ in range(4)]
    assert (sorted(hosts[:3]), hosts[3] in NEAR) == (FAR, True)


@pytest.mark.parametrize("is_resizing", [False, True], ids=["leaked", "resizing"])
def test_a_server_of_another_cell_is_on_its_way_only_in_a_resize(two_cells, cloud, is_resizing):
    site = two_cells().site
    path = f"/allocations/{site.run_on('near0', 'gpu:2')}"
    record = cloud.placement.api.get(path)
    if is_resizing:  # The migration then holds the old host.
        record["allocations"].clear()
    record["allocations"][Provider("far0").uuid] = {"resources": {"VCPU": 1, "MEMORY_MB": 2048}}
    cloud.placement.api.request("PUT", path, record)
    request = site.accept("gpu:1", ignore_hosts=[*NEAR, *FAR[1:]])
    assert [server.host for server in site.choose(request)] == ([] if is_resizing else ["far0"])


@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
@pytest.mark.parametrize(
    ("aliases", "count", "policy"),
    [("", 1, None), ("gpu:1", 1, None), ("gpu:2", 3, None), ("gpu:1", 2, "anti-affinity")],
)
def test_a_request_waits_no_more_than_stock(two_cells, waits, mode, aliases, count, policy):
    cells = two_cells(mode)
    site = cells.site
    for nova_conf in STOCK, WEIGHERS:
        site.restart(nova_conf + SHORT_LIVED)
        # Stock Nova cannot put two servers of a batch on one host's devices in placement.
        request = site.accept(aliases, count=count, group=policy and site.server_group(policy))
        waits.clear()
        cells.beat()
        with cells.locked():
            chosen = site.choose(request)
        assert len(waits) == STOCKS_WAITS
        if nova_conf is WEIGHERS:
            assert [server.host in NEAR for server in chosen] == [True] * count
        site.answer(request, [])
        for server in chosen:
            site.delete(server)


@pytest.mark.parametrize("is_upgraded", [True, False])
def test_a_request_that_starts_again_does_not_wait_again(
    two_cells, waits, monkeypatch, is_upgraded
):
    cells = two_cells()
    if not is_upgraded:  # Nova 34 then asks for the computes' versions on every try.
        monkeypatch.setattr(request_filter, "MIN_COMPUTE_VERSION_OWNER_TRAIT", 999, raising=False)
    cells.site.accept()  # Another server is being scheduled, so a refusal gets a second look.
    cells.site.cloud.placement.requests()
    with cells.locked():
        assert not cells.site.choose(cells.site.accept("gpu:5"))
    questions = [call for call in cells.site.cloud.placement.requests() if "candidates" in call]
    assert (len(questions), len(waits)) == (2, STOCKS_WAITS)


def test_a_move_within_the_failing_cell_waits_no_more_than_stock(two_cells, waits):
    cells = two_cells(Mode.PLACEMENT, busy_seconds=1.2)
    spec = cells.site.request_spec("gpu:1")
    spec.requested_destination = objects.Destination(cell=cells.cell)
    with cells.locked(), pytest.raises(NoValidHost):
        cells.site.schedule(spec)
    assert len(waits) <= STOCKS_WAITS


@pytest.mark.parametrize(
    ("arguments", "said"), [("capacity -f value", "gpu 12 "), ("explain gpu", "1. near")]
)
def test_a_command_answers_for_the_other_cells_and_exits(two_cells, arguments, said):
    """The far cell hangs for longer than the test waits, and the wait outlasts a heartbeat."""
    cells = two_cells(busy_seconds=600)
    cloud = cells.site.cloud
    cloud.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1"})
    cells.site.restart(f"{WEIGHERS}[DEFAULT]\nreport_interval = 1\nservice_down_time = 5\n")
    command = [sys.executable, "-c", PROGRAM, "--config-file", cloud.config_file]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    here = {"PYTHONPATH": str(pathlib.Path(__file__).parents[2])}
    with cells.locked(), subprocess.Popen([*command, *arguments.split()], env=here, **pipes) as run:
        try:
            for _ in range(450):
                cells.beat()
                time.sleep(0.2)
                if run.poll() is not None:
                    out, err = run.communicate()
                    break
            else:
                pytest.fail("the command hangs")
        finally:
            run.kill()
    assert (said in out, "Cell far did not answer" in out + err) == (True, True), out + err
    assert (err.count("asked far"), run.returncode) == (1, 0), err


def test_explain_moves_a_server_only_within_its_cell(two_cells, scheduler_cli):
    server = two_cells().site.run_on("near0", "gpu:1")
    listed = scheduler_cli("explain", "--server", server, "-f", "value", "-c", "Host", "-c", "Code")
    ruled_out = {line.split()[0] for line in listed.out.splitlines() if "named_host" in line}
    assert ruled_out == {"near0", *FAR}
