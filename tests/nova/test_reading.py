"""Reading the compute nodes' rows, and what a GPU boot runs to do so."""

import json
import logging
import pathlib
import sys
import threading
import traceback
import uuid

import pytest
from nova import objects

import accel_sched
from accel_sched.clients import rest
from accel_sched.model.query import CandidateQuery
from accel_sched.nova import pci, rows, runtime
from accel_sched.sandbox import Provider, host
from tests.flavors import gpu_host, spy_on_loads
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import Machine, Node
from tests.sites.pci import GPU, Mode, spread

PACKAGE = pathlib.Path(accel_sched.__file__).parent
MODES = [Mode.TRACKER, Mode.PLACEMENT]


def machines(count):
    return [Machine(f"h{n}", spread(GPU, 4), [Node(dedicated_cpus=8)] * 2) for n in range(count)]


@pytest.mark.parametrize("mode", MODES)
def test_a_row_reads_as_novas_own_objects_of_it_do(cloud, mode):
    site = GpuSite(cloud, mode, [*machines(2), Machine("plain")])
    site.boot("gpu:1", PINNED)
    states = cloud.scheduler.host_manager.get_host_states_by_uuids(cloud.context, None, None)
    novas = {state.uuid: pci.report_of(state) for state in states}
    assert {node.uuid: node.report for node in rows.nodes(cloud.context, None)} == novas
    assert sorted(sum(pool.free for pool in own.pools) for own in novas.values()) == [0, 3, 4]
    assert sorted(node.free_pinned_cpus for own in novas.values() for node in own.nodes)[-1] == 8


def test_a_services_columns_read_as_novas_own_object_of_it_does(cloud):
    cloud.reset(gpu_host("h0", 1), gpu_host("h1", 1))
    service = objects.Service.get_by_compute_host(cloud.context, "h0")
    service.report_count, service.uuid = service.report_count + 1, str(uuid.uuid4())
    service.save()
    novas = dict(objects.Service.get_by_compute_host(cloud.context, "h0"))
    (node,) = (node.uuid for node in rows.nodes(cloud.context, None) if node.host == "h0")
    assert novas["last_seen_up"].tzinfo
    assert rows.computes_and_services(cloud.context, [node])[1] == {"h0": novas}


@pytest.mark.parametrize("text", ["[]", '[{"count": 1}]', '{"count": 1}', "null"])
def test_pools_in_a_format_from_before_novas_objects_count_as_none(text):
    assert pci.stored_report(text, None, 1, 1).pools == ()


def test_a_worker_keeps_no_more_than_its_limit_of_pools():
    def text(number):
        fields = {"vendor_id": "10de", "product_id": "2330", "count": number, "tags": {}}
        return json.dumps({"nova_object.data": {"objects": [{"nova_object.data": fields}] * 63}})

    first = pci.stored_report(text(0), None, 1, 1).pools
    assert pci.stored_report(text(0), None, 1, 1).pools is first
    for number in range(1, pci.MAX_KNOWN_POOLS // 64 + 1):
        pci.stored_report(text(number), None, 1, 1)
    again = pci.stored_report(text(0), None, 1, 1).pools
    assert again == first and again is not first


def test_a_large_reply_is_the_same_with_its_equal_parts_shared(cloud, monkeypatch):
    """The provider of an agent has an empty list of traits, and an empty table of inventories."""
    with_agent = host("h4", Provider("h4.gpu0", {"PGPU": 1}), Provider("h4.agent"))
    cloud.reset(*(gpu_host(f"h{n}", 1 + n % 2) for n in range(4)), with_agent)
    cloud.occupy("h1.gpu0", {"PGPU": 1})
    query = CandidateQuery.parse("resources=VCPU:1,MEMORY_MB:1&resources1=PGPU:1")
    plain = runtime.shared().placement.find(query)
    monkeypatch.setattr(rest, "LARGE_REPLY", 0)
    shared = runtime.shared().placement.find(query)
    assert shared.summaries == plain.summaries
    assert sorted(map(json.dumps, shared.candidates)) == sorted(map(json.dumps, plain.candidates))
    assert len({id(summary["resources"]) for summary in shared.summaries.values()}) == 4
    traits = [summary["traits"] for summary in shared.summaries.values()]
    assert len(set(map(id, traits))) == len(set(map(tuple, traits)))


def test_nova_loads_a_few_hosts_for_a_gpu_and_those_without_one_for_a_plain_server(
    cloud, monkeypatch
):
    plain = [Machine(f"plain{n}") for n in range(12)]
    sizes = [Machine(f"h{n}", spread(GPU, 1 + n)) for n in range(20)]
    site = GpuSite(cloud, Mode.TRACKER, [*sizes, *plain])
    loads = spy_on_loads(cloud, monkeypatch)
    assert site.boot("").host.startswith("plain")
    assert site.boot("gpu:1").host == "h0"
    assert list(map(sorted, loads)) == [sorted(m.name for m in plain), [f"h{n}" for n in range(8)]]


def test_each_step_logs_what_it_did(cloud, caplog):
    site = GpuSite(cloud, Mode.PLACEMENT, machines(2))
    caplog.set_level(logging.DEBUG, "accel_sched")
    site.boot("gpu:1", PINNED)
    steps = [r.getMessage().split()[0] for r in caplog.records if r.name.startswith("accel_sched")]
    assert list(dict.fromkeys(steps)) == [
        "Placement",
        "Read",
        "Ranking",
        "Screened",
        "Verified",
        "Claim",
        "Decided",
        "Server",
    ]


def is_in_background(frame):
    """Under eventlet, the profiler also sees the green threads that refresh the catalog."""
    stack = (pathlib.Path(own.f_code.co_filename) for own, _ in traceback.walk_stack(frame))
    outermost = [file for file in stack if PACKAGE in file.parents][-1]
    return outermost.name == "background.py"


@pytest.mark.parametrize("mode", MODES)
def test_a_gpu_boot_runs_few_files_and_none_about_fpgas(cloud, mode):
    site, files = GpuSite(cloud, mode, [*machines(3), Machine("plain")]), set()
    site.boot("gpu:1")
    spec = site.request_spec("gpu:1")

    def note(frame, *_):
        file = pathlib.Path(frame.f_code.co_filename)
        if file not in files and PACKAGE in file.parents and not is_in_background(frame):
            files.add(file)

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        cloud.schedule(spec)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    ours = {file.relative_to(PACKAGE).as_posix() for file in files}
    ours.add("nova/rows.py")  # Nova may run this in a thread that is older than the profiler.
    # A new rule brings a file of its own, and must not fail this test.
    ran = sorted(name for name in ours if not name.startswith(("sandbox/", "rules/")))
    assert 30 < len(ran) <= 53, " ".join(ran)
    assert [name for name in ran if name.startswith("fpga/")] == ["fpga/rules.py"]
