"""A server starts only once the agent has read its function from the card."""

import threading
import time
import types

import pytest
from nova import objects
from nova.compute import rpcapi, task_states, vm_states

from accel_sched import sandbox
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fpga import records
from accel_sched.nova import conductor, late_starts
from tests.flavors import function_id, our_log
from tests.nova import cyborg
from tests.nova.test_conductor import in_background
from tests.nova.whole_site import GENERIC, Server

GZIP = {"function_name:gzip": "required"}


@pytest.fixture
def site(site, monkeypatch):
    """Its agents report only when a test says so, and ``looks`` has each look at a report."""
    site.restart("[quota]\nrecheck_quota = false")
    site.cyborg.reports_after_loads = False
    site.looks, site.booting, reads_back = [], {}, records.reads_back

    def look(region, deployable, vocabulary):
        site.looks.append(deployable)
        return reads_back(region, deployable, vocabulary)

    def cast(context, method, instance, accel_uuids, **_):
        site._compute(site.booting[instance.uuid], accel_uuids)

    client = types.SimpleNamespace(can_send_version=lambda _: True, cast=cast)
    client.prepare = lambda **_: client
    monkeypatch.setattr(rpcapi.ComputeAPI, "router", types.SimpleNamespace(client=lambda _: client))
    monkeypatch.setattr(records, "reads_back", look)
    return site


def report(site):
    with site.cyborg.lock:
        site.cyborg.report()


def let_the_agents_time_pass(site):
    with site.cyborg.lock:
        site.cyborg.report()
        for device in site.cyborg.devices.values():
            device.updated = device.updated and device.updated - records.AGENT_REPORTS_WITHIN - 1


def until_it_waits(site, build):
    """Return once the conductor has looked at a card again and again, or has let the server go."""
    before = len(site.looks)
    site.wait_for(lambda: build.done() or len(site.looks) > before + 2)


class Boot:
    """Servers that go through the whole of Nova's method for a boot, up to its casts."""

    def __init__(self, site, count, profile="any", specs=GZIP):
        self._site, self.servers = site, {}
        builds = [self._build_request(profile, specs, count) for _ in range(count)]
        site.booting.update(self.servers)
        self.request = in_background(
            site.conductor.schedule_and_build_instances,
            site.cloud.context,
            builds,
            [server.spec for server in self.servers.values()],
            *({}, None, [], None, objects.BlockDeviceMappingList()),
        )

    def got(self):
        """Return what each server that has reached nova-compute got there."""
        sent = (server for server in self.servers.values() if server.status != "NO HOST")
        return sorted(server.got or server.status for server in sent)

    def _build_request(self, profile, specs, count):
        context = self._site.cloud.context
        spec = cyborg.request_spec(self._site.cloud, profile, specs, num_instances=count)
        spec.flavor.id, spec.flavor.vcpu_weight = 1, 0
        spec.security_groups = objects.SecurityGroupList(objects=[])
        owner = {"project_id": "project", "user_id": "user"}
        instance = objects.Instance(
            context,
            uuid=spec.instance_uuid,
            flavor=spec.flavor.obj_clone(),
            system_metadata={},
            vm_state=vm_states.BUILDING,
            task_state=task_states.SCHEDULING,
            **owner,
        )
        self.servers[instance.uuid] = Server(instance, spec)
        mapping = {"instance_uuid": instance.uuid, "cell_mapping": None, **owner}
        objects.InstanceMapping(context, **mapping).create()
        build = objects.BuildRequest(
            context, instance_uuid=instance.uuid, project_id="project", instance=instance
        )
        build.create()
        return build


class TestOneServer:
    @pytest.mark.parametrize("slots", [1, 2])
    @pytest.mark.parametrize(("profile", "specs"), [("any", GZIP), ("gzip-a", {})])
    def test_it_waits_for_the_agents_report(self, site, slots, profile, specs):
        site.reset("a1", slots=slots)
        build = in_background(site.boot, profile, specs)
        until_it_waits(site, build)
        assert not build.done()
        report(site)
        assert build.result().got == "gzip-a"

    @pytest.mark.parametrize("before", [None, "aes-a"])
    def test_a_quiet_failure_starts_no_server_and_the_next_goes_elsewhere(
        self, site, caplog, before
    ):
        site.reset("a1", "a2")
        site.cyborg.reports_after_loads = True
        if before:
            site.preload("a1", before)
        site.cyborg.devices["a1"].fault = "returns false"
        build = in_background(lambda: site.by_name("gzip", on="a1"))
        until_it_waits(site, build)
        let_the_agents_time_pass(site)
        assert (build.result().status, site.states()) == ("ERROR", [])
        assert records.NOT_READ_BACK in our_log(caplog, "ERROR")[0]
        assert site.by_name("gzip").region == "a2"

    def test_stock_nova_starts_it_on_the_empty_card(self, site):
        site.restart(plugin=sandbox.STOCK)
        site.without_seam()
        site.reset("a1")
        site.cyborg.devices["a1"].fault = "returns false"
        assert site.boot("gzip-a").got == "None"

    @pytest.mark.parametrize(("fault", "got"), [(None, "gzip-a"), ("returns false", None)])
    def test_one_that_joins_an_unread_load_waits_for_it_too(self, site, fault, got):
        site.reset("a1", slots=2)
        site.cyborg.devices["a1"].fault = fault
        assert site.by_name("gzip", "preferred").status == "ACTIVE"
        build = in_background(site.by_name, "gzip")
        until_it_waits(site, build)
        assert not build.done()
        let_the_agents_time_pass(site)
        assert (build.result().got, len(site.loads())) == (got, 1)

    def test_a_region_that_was_read_long_ago_costs_no_further_look(self, site):
        site.reset("a1")
        site.delete(site.by_name("gzip", "preferred"))
        let_the_agents_time_pass(site)
        assert (site.by_name("gzip").got, site.looks) == ("gzip-a", [])

    def test_an_image_that_is_loaded_again_after_a_power_cycle_is_waited_for(self, site):
        site.reset("a1")
        site.upload("fft-a")  # Cyborg loads by function id only if one image has that id.
        site.cyborg.profiles["by-id"] = [{**GENERIC, "accel:function_id": function_id("fft")}]
        emptied = site.cyborg.devices["a1"]
        emptied.record, emptied.updated = site.images["fft-a"], time.time()
        let_the_agents_time_pass(site)
        build = in_background(site.boot, "by-id")
        until_it_waits(site, build)
        report(site)
        assert build.result().got == "fft-a"

    def test_a_server_that_is_deleted_meanwhile_leaves_no_bound_request(self, site, caplog):
        site.reset("a1")
        boot = Boot(site, 1)
        until_it_waits(site, boot.request)
        site.cloud.placement.client.delete_allocations(*boot.servers)
        boot.request.result()
        assert (site.states(), "was deleted" in our_log(caplog, "ERROR")[0]) == ([], True)

    def test_a_driver_that_reads_no_card_is_believed(self, site):
        site.reset("a1")
        site.cyborg.devices["a1"].traits = ()
        assert site.boot("gzip-a").got == "gzip-a"

    @pytest.mark.parametrize(("fault", "got"), [(None, "gzip-a"), ("returns false", None)])
    def test_while_glance_is_down_the_function_is_the_one_that_cyborg_published(
        self, site, fault, got
    ):
        site.reset("a1")
        site.services.fault = 500
        site.cyborg.devices["a1"].fault = fault
        build = in_background(site.boot, "gzip-a")
        until_it_waits(site, build)
        assert not build.done()
        let_the_agents_time_pass(site)
        assert build.result().got == got


class TestAFailingCyborg:
    @pytest.fixture
    def errors(self, site, monkeypatch):
        """Once a region is programmed, each reading of its record raises the next of these."""
        client, waiting = conductor.shared().cyborg, []
        deployable = client.deployable

        def read(name):
            if site.loads() and waiting:
                raise waiting.pop()
            return deployable(name)

        monkeypatch.setattr(client, "deployable", read)
        site.reset("a1")
        site.cyborg.reports_after_loads = True
        return waiting

    def test_an_outage_that_ends_fails_no_build(self, site, errors):
        errors += [ServiceError("Cyborg answered 503")] * 3
        assert (site.by_name("gzip").got, errors) == ("gzip-a", [])

    def test_one_that_lasts_starts_no_server(self, site, errors, monkeypatch, caplog):
        monkeypatch.setattr(records, "AGENT_REPORTS_WITHIN", 0)
        errors += [ServiceError("Cyborg answered 503")] * 3
        assert site.boot("gzip-a").status == "ERROR"
        assert "could not be read back" in our_log(caplog, "ERROR")[0]

    @pytest.mark.parametrize("error", [HttpError("refused", 403, None), ZeroDivisionError()])
    @pytest.mark.parametrize(
        ("profile", "specs", "got"), [("gzip-a", {}, "gzip-a"), ("any", GZIP, None)]
    )
    def test_a_fault_of_ours_stops_no_boot_that_stock_nova_would_load(
        self, site, errors, caplog, error, profile, specs, got
    ):
        errors.append(error)
        assert (site.boot(profile, specs).got, errors) == (got, [])
        caplog.clear()


class TestBatches:
    @pytest.mark.parametrize(
        ("regions", "slots"), [(["a1", "a2", "a3", "a4"], 1), (["a1", "a2"], 2)]
    )
    def test_one_report_serves_them_all(self, site, regions, slots):
        site.reset(*regions, slots=slots)
        boot = Boot(site, 4)
        site.wait_for(lambda: site.states() == ["Bound"] * 4 or boot.request.done())
        until_it_waits(site, boot.request)
        assert (boot.got(), boot.request.done()) == ([], False)
        report(site)
        boot.request.result()
        assert (boot.got(), len(site.loads())) == (["gzip-a"] * 4, len(regions))

    def test_its_regions_are_programmed_side_by_side(self, site):
        site.reset("a1", "a2", "a3")
        site.cyborg.reports_after_loads = True
        site.programming.clear()
        boot = Boot(site, 3)
        site.wait_for(lambda: site.states() == ["BindStarted"] * 3)
        site.programming.set()
        boot.request.result()
        assert boot.got() == ["gzip-a"] * 3

    @pytest.mark.parametrize("broken", ["a1", "a2", "a3"])
    def test_a_quiet_failure_neither_fails_nor_holds_up_the_others(self, site, broken):
        site.reset("a1", "a2", "a3")
        site.cyborg.reports_after_loads = True
        site.cyborg.devices[broken].fault = "returns false"
        boot = Boot(site, 3)
        site.wait_for(lambda: len(boot.got()) >= 2 and len(site.loads()) == 3)
        let_the_agents_time_pass(site)
        boot.request.result()
        assert boot.got() == ["ERROR", "gzip-a", "gzip-a"]

    def test_a_busy_worker_frees_its_threads_and_still_waits_for_the_report(
        self, site, monkeypatch
    ):
        monkeypatch.setattr(late_starts, "_staying", threading.Semaphore(0))
        site.reset("a1", "a2")
        site.cyborg.devices["a1"].fault = "returns false"
        boots = []
        for _ in range(2):
            boots.append(Boot(site, 1))
            boots[-1].request.result()
        site.wait_for(lambda: len(site.loads()) == 2)
        assert [boot.got() for boot in boots] == [[], []]
        let_the_agents_time_pass(site)
        site.wait_for(lambda: all(boot.got() for boot in boots))
        assert sorted(boot.got() for boot in boots) == [["ERROR"], ["gzip-a"]]

    def test_a_cast_that_fails_is_logged_and_ends_the_request(self, site, monkeypatch, caplog):
        site.reset("a1")
        site.cyborg.reports_after_loads = True
        monkeypatch.setattr(site, "_compute", lambda *_: 1 / 0)
        Boot(site, 1).request.result()
        assert "could not be sent" in our_log(caplog, "ERROR")[0]
        caplog.clear()
