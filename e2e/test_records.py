"""Shadow mode and then the real thing, as the decision log tells them."""

import csv
import json
import uuid
from typing import NamedTuple

import pytest
from controlplane.cards import CARDS, SHARED, SINGLE, ProgramCall
from controlplane.cloud import Server
from controlplane.tenant import Tenant


class Run(NamedTuple):
    decision_log: str
    servers: list[Server]
    program_calls: list[ProgramCall]
    marks: list[str]


# The tests of other modules run between the two classes.
@pytest.fixture(scope="session")
def run_workload(control_plane, cloud):
    tenant = Tenant(control_plane, cloud)
    gzip, aes = tenant.workload("gzip"), tenant.workload("aes")
    function = uuid.uuid4().hex
    cloud.create_bitstream("by-id", "by-id", function)
    by_id = cloud.create_profile_flavor("by-id", {"accel:function_id": function})

    def run(name, *, shadow=False):
        cloud.reset(*SINGLE)
        decision_log = str(control_plane.workspace.logs / f"decisions-{name}.jsonl")
        with control_plane.scheduler(name, decision_log=decision_log):
            for workload in gzip, aes, gzip:
                cloud.delete(tenant.boot(workload))
            servers = [tenant.boot(aes, name="explained")]
            # Left to itself Cyborg programs each of these, though the second finds its function.
            for _ in range(2):
                cloud.delete(cloud.boot(by_id))
            # And each of these, as no load has ended when the next server comes.
            cloud.devices.offer(SHARED[0])
            servers += (tenant.burst_of_loads if shadow else tenant.burst)(gzip, 3)
            servers.append(tenant.boot(gzip))
            assert cloud.settled(cloud.request(gzip.flavor, "refused"))["status"] == "ERROR"
        marks = [mark for card in CARDS for mark in cloud.devices.show(card).marks]
        return Run(decision_log, servers, cloud.cards.program_calls(), marks)

    return run


@pytest.fixture(scope="module")
def report_of(as_admin):
    def run(decision_log):
        result = as_admin("accel-sched", "report", decision_log, "-f", "json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    return run


@pytest.mark.conductor("shadow")
class TestShadowMode:
    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, run_workload):
        return run_workload("shadow", shadow=True)

    def test_no_mark_is_written(self, run):
        assert run.marks == []

    def test_report_counts_the_drivers_programmings(self, run, report_of):
        figures = report_of(run.decision_log)

        assert (figures["placed"], figures["refused"]) == (10, 1)
        assert figures["shadow_nova"]["programmings"] == len(run.program_calls)

    def test_why_says_that_nova_chose(self, run, rows):
        found = rows("why", "explained", run.decision_log)

        assert [row["Host"] for row in found if row["Role"] == "Nova chose"] == [
            run.servers[0].host
        ]


class TestTheRealThing:
    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, run_workload):
        return run_workload("steering")

    def test_regions_are_marked(self, run):
        assert len(run.marks) == 3

    def test_report_counts_the_drivers_programmings(self, run, report_of):
        figures = report_of(run.decision_log)

        assert (figures["placed"], figures["refused"]) == (10, 1)
        # One for each of the three images, and one for the burst.
        assert figures["programmings"] == len(run.program_calls) == 4

    def test_why_explains_a_server_by_its_name(self, run, rows):
        (card,) = run.servers[0].cards
        (other,) = set(SINGLE) - {card}

        found = {row["Role"]: row for row in rows("why", "explained", run.decision_log)}

        assert (found["chosen"]["Host"], found["chosen"]["Verdict"]) == (card.host, "warm")
        assert card.name in found["chosen"]["Reason"]
        assert other.name in found["runner-up"]["Reason"]

    def test_why_explains_no_valid_host(self, run, rows):
        assert "no valid host" in [row["Role"] for row in rows("why", "refused", run.decision_log)]

    def test_a_trace_has_the_ends_of_the_deleted_servers(self, run, as_admin, tmp_path):
        trace = tmp_path / "trace.csv"

        result = as_admin("accel-sched", "report", run.decision_log, "--trace", str(trace))

        assert result.returncode == 0, result.stderr
        ended = [bool(row["end"]) for row in csv.DictReader(trace.read_text().splitlines())]
        # The last is the refused server. Most servers like it still run, so it gets no end.
        assert ended == [True, True, True, False, True, True, False, False, False, False, False]
