import logging
import socket
from unittest import mock

import pytest

from accel_sched.commands.exporter import command, gauges
from accel_sched.commands.exporter.gauges import Source
from accel_sched.commands.shared import projects
from accel_sched.commands.shared.census import Census
from accel_sched.commands.shared.findings import Finding
from accel_sched.errors import ServiceError
from accel_sched.fpga.bitstreams import Library
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.sandbox.hardware import FPGA
from tests.commands.gpu_sites import machine
from tests.flavors import function_id
from tests.nova.pool_site import POOL, A, C, pool_site
from tests.sites.gpu_site import GpuSite
from tests.sites.pci import GPU, Mode

GZIP, AES = function_id("gzip"), function_id("aes")
ALL_UP = {("source_up", name): 1 for name in ("catalog", "flavors", "fleet", "capacity", "audit")}


def test_the_gauges_are_served_on_loopback_and_names_stay_text(fleet, services, start_exporter):
    services.add_flavor("small", {"resources:PGPU": "1"}, ram=2048)
    odd = 'a"} 1\naccel_sched_regions{state="\\'
    services.add_image({"accel:function_id": function_id("odd"), "accel:function_name": odd})
    exporter = start_exporter()
    assert exporter.address.startswith("127.0.0.1:")
    expected = {
        ("regions", "blank"): 1,
        ("regions", "idle"): 1,
        ("regions", "busy"): 1,
        ("regions", "suspect"): 0,
        ("function_copies", GZIP, "gzip", "idle"): 1,
        ("function_copies", GZIP, "gzip", "busy"): 1,
        ("function_free_slots", GZIP, "gzip"): 1,
        ("function_copies", AES, "aes", "idle"): 0,
        ("function_free_slots", function_id("odd"), odd.replace("\n", "\\n")): 0,
        ("devices_capacity", FPGA): 3,
        ("devices_used", FPGA): 1,
        ("devices_free", "PGPU"): 2,
        ("devices_stranded", "PGPU"): 0,
        ("whole_hosts", "PGPU"): 1,
        ("whole_link_groups", "PGPU"): 1,
        ("flavor_fits", "gpu"): 0,
        ("flavor_fits", "small"): 2,
        ("audit_findings", "wrong-mark", "error"): 0,
    }
    found = exporter.scrape_until(ALL_UP)
    assert {key: found.get(key) for key in expected} == expected
    assert ("devices_stranded", FPGA) not in found
    # The fleet's NICs, disk and lease are no accelerators.
    assert {key[1] for key in found if key[0] == "devices_capacity"} == {FPGA, "PGPU"}


def test_an_outage_stops_neither_scrapes_nor_the_other_gauges(
    fleet, cloud, services, start_exporter
):
    services.fault = "hang"
    exporter = start_exporter("--interval=0.3", "--audit-interval=0")
    assert {name for name, *_ in exporter.scrape()} == {"source_last_success_timestamp_seconds"}
    services.fault = None
    services.released.set()
    exporter.scrape_until({("source_up", "fleet"): 1})

    services.fault = 503
    exporter.scrape_until({("source_up", "catalog"): 0, ("source_up", "flavors"): 0})
    cloud.occupy("a.r1", {FPGA: 1})
    found = exporter.scrape_until({("function_copies", GZIP, "gzip", "busy"): 2})
    assert found["devices_stranded", "PGPU"] == 2
    assert not [key for key in found if "audit" in key]
    assert exporter.stop().count("Cannot read the catalog: Glance answered 503") == 1


def test_the_schedulers_configuration_alone_shows_the_pci_tracker(
    cloud, start_command, monkeypatch
):
    site = GpuSite(cloud, Mode.TRACKER, [machine("a", 4), machine("b", 4), machine("dead", 4)])
    cloud.force_down("dead")
    site.boot("gpu:1")
    cloud.add_flavor("whole", {"pci_passthrough:alias": "gpu:4"})
    monkeypatch.delenv("OS_CLOUD")
    exporter = start_command("--config-file", cloud.config_file, "exporter", "--port=0")
    found = exporter.scrape_until({("flavor_fits", "whole"): 1, ("source_up", "fleet"): 1})
    assert found["devices_free", GPU.resource_class] == 7
    assert ("devices_capacity", GPU.resource_class) not in found


def test_each_projects_use_and_each_pools_shortfall_are_served(cloud, start_command, monkeypatch):
    keys = {"limit": 6, f"guarantee:{A}": 6}
    pool_site(cloud, Mode.TRACKER, keys, a=3, b=0, outside=1)
    monkeypatch.delenv("OS_CLOUD")
    exporter = start_command("--config-file", cloud.config_file, "exporter", "--port=0")
    found = exporter.scrape_until({("source_up", "projects"): 1})
    assert {key: value for key, value in found.items() if key[0].startswith(("pool", "proj"))} == {
        ("project_used", POOL, A): 0,
        ("project_used", POOL, C): 3,
        ("project_used", "", C): 1,
        ("project_limit", POOL, A): 6,
        ("project_limit", POOL, C): 6,
        ("project_guarantee", POOL, A): 6,
        ("pool_free", POOL): 5,
        ("pool_whole_hosts", POOL): 1,
        ("pool_guarantee_shortfall", POOL): 1,
    }


def test_the_fleet_is_served_while_the_projects_cannot_be_read(monkeypatch):
    view = mock.Mock(notes=[], census=lambda _: Census({}, Vocabulary(), None))
    view.catalog().library, view.shapes().known = Library(), ()
    monkeypatch.setattr(projects, "of_cloud", mock.Mock(side_effect=ServiceError("down")))
    collector = gauges.Collector(lambda: view, None, False, logging.getLogger("test"))
    collector.refresh_fleet()
    found = {gauge.name: gauge.samples for gauge in collector.collect()}
    down = [own.labels["source"] for own in found["accel_sched_source_up"] if not own.value]
    assert down == ["projects"] and found["accel_sched_regions"]


@pytest.mark.parametrize("outage", ["database", "cell"])
def test_a_reading_that_would_lose_the_pci_tracker_fails(outage):
    def load_scheduler():
        if is_out and outage == "database":
            raise ServiceError("Nova's database cannot be read")
        databases = mock.Mock(silent_names=["cell1"] * is_out)
        return mock.Mock(databases=databases, disabled_cells=[], unmapped_hosts=[])

    is_out = False
    views = command._Views(mock.Mock(load_scheduler=load_scheduler))
    assert views.next().sees_tracker
    is_out = True
    with pytest.raises(ServiceError, match=outage):
        views.next()


def test_a_source_keeps_its_last_reading_and_logs_each_change_once(caplog):
    outcomes = iter([1, ServiceError("down"), KeyError("odd reply"), 2])

    def read():
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    caplog.set_level(logging.INFO)
    source, seen = Source("fleet", read, logging.getLogger("test")), []
    for _ in range(4):
        source.refresh()
        seen.append((source.value, source.is_up))
    assert seen == [(1, True), (1, False), (1, False), (2, True)]
    assert caplog.messages == ["Cannot read the fleet: down", "Reading the fleet works again."]


def test_findings_are_counted_by_code():
    findings = [Finding("error", "", "", code) for code in ["wrong-mark"] * 2 + ["unmarked"]]
    samples = gauges.of_audit(findings).samples
    counted = {(s.labels["code"], s.labels["level"]): s.value for s in samples if s.value}
    assert counted == {("wrong-mark", "error"): 2, ("unmarked", "warning"): 1}


def test_a_port_that_is_taken_gives_one_line(os_cloud, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("exporter", "--port", taken.getsockname()[1])
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert "Address already in use" in result.err


@pytest.mark.parametrize(
    "flag", ["--port=70000", "--interval=nan", "--audit-interval=-1", "--capacity-interval=-1"]
)
def test_a_value_out_of_range_is_named(cli, flag):
    assert cli("exporter", flag).err.startswith(f"{flag.split('=')[0]} must be")
