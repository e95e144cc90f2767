"""What records say of accelerators, whole hosts and racks, through the scheduler."""

import contextlib

import pytest

from accel_sched.records import facts
from accel_sched.records.record import Accelerators, Place, Span, WholeHosts
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host, host
from tests.decisions import gpus, load, recording_to
from tests.flavors import function_id, wanting
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, NIC, OTHER_GPU, Mode, spread

A100, A10 = GPU.resource_class, OTHER_GPU.resource_class
DEVICES = spread(GPU, 2) + spread(NIC, 1)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log"


def last(log, boot, *args, **fields):
    """Boot, and return the last record, whether there was a host or not."""
    with contextlib.suppress(NoValidHost):
        boot(*args, **fields)
    return load(log)[0][-1]


@pytest.mark.parametrize(
    ("mode", "shadow"), [*((mode, False) for mode in Mode), (Mode.TRACKER, True)]
)
def test_a_record_has_the_gpus_asked_for_and_the_whole_hosts_left(cloud, log, mode, shadow):
    machines = [Machine(name, DEVICES) for name in ("used", "a", "b")]
    machines.append(Machine("other", spread(OTHER_GPU, 2)))
    site = GpuSite(cloud, mode, machines, WEIGHERS + recording_to(log, f"shadow = {shadow}"))
    site.occupy("used", DEVICES[0])
    records = [last(log, site.boot, "gpu:2,nic:1") for _ in range(3)]
    assert [one.decision.choice is None for one in records] == [False, False, True]
    assert {one.request.accelerators for one in records} == {(gpus(2, A100),)}
    a100, nic = f"PCI alias: 2 {A100}", f"PCI alias: 1 {NIC.resource_class}"
    assert [one.decision.asked for one in records] == [(a100,), (a100,), (a100, nic)]
    whole = [one.request.whole_hosts for one in records[:2]]
    assert whole == [(WholeHosts(A100, 1),), (WholeHosts(A100, 0),)]
    plain = last(log, site.boot).request
    assert (plain.accelerators, plain.whole_hosts) == ((), ())


def test_a_request_that_saw_too_little_has_no_whole_hosts(cloud, log):
    machines = [Machine(name, DEVICES) for name in "ab"]
    site = GpuSite(cloud, Mode.PLACEMENT, machines, WEIGHERS + recording_to(log))
    too_large = last(log, site.boot, "gpu:1", ram=10**7)
    too_many = last(log, site.boot_many, 3, "gpu:2")
    move = last(log, site.boot, "gpu:1", ignore_hosts=["a"])
    assert [one.request.whole_hosts for one in (too_large, too_many, move)] == [()] * 3
    assert too_large.request.accelerators == (gpus(1, A100),)
    assert too_large.decision.asked == (f"PCI alias: 1 {A100}",)


def test_an_alias_of_two_models_has_both_even_when_one_has_run_out(cloud, log):
    aliases = f"[pci]\n{GPU.alias_line('any')}{OTHER_GPU.alias_line('any')}"
    machines = Machine("a", spread(GPU, 2)), Machine("b", spread(OTHER_GPU, 2))
    site = GpuSite(cloud, Mode.TRACKER, machines, WEIGHERS + aliases + recording_to(log))
    asked = {last(log, site.boot, "any:2").request.accelerators for _ in range(3)}
    assert asked == {(gpus(2, A100, A10),)}


def test_a_sites_own_class_is_unconfirmed_unless_a_host_shows_what_it_is(cloud, log):
    nic = Provider("a.nic", {"CUSTOM_CX6": 1}, ["CUSTOM_PHYSNET_1"])
    gpu = Provider("a.gpu", {"CUSTOM_H100": 2})
    cloud.reset(host("a", gpu, nic, inventory={"CUSTOM_LICENCE": 1}))
    cloud.restart(WEIGHERS + recording_to(log))
    flavor = {"resources:CUSTOM_LICENCE": "1", "resources1:CUSTOM_H100": "2"}
    flavor.update({"resources2:CUSTOM_CX6": "1", "group_policy": "none"})
    placed, refused = (last(log, cloud.boot, flavor) for _ in range(2))
    assert (placed.decision.cause, refused.decision.cause) == (None, "no-candidates")
    expected = (Accelerators(("CUSTOM_H100",), 2, 1, False, None),)
    assert placed.request.accelerators == expected
    unconfirmed = {
        (*one.resource_classes, one.is_confirmed) for one in refused.request.accelerators
    }
    assert {("CUSTOM_H100", False), ("CUSTOM_CX6", False)} <= unconfirmed
    assert not any(is_confirmed for _, is_confirmed in unconfirmed)
    assert not refused.request.is_bare_metal
    ironic = {"resources:CUSTOM_LICENCE": "1", "resources:VCPU": "0", "resources:MEMORY_MB": "0"}
    assert last(log, cloud.boot, ironic).request.is_bare_metal


def test_a_refused_server_has_its_regions_and_their_function(cloud, log):
    cloud.reset(fpga_host("a", "gzip"))
    cloud.restart(WEIGHERS + recording_to(log))
    one = wanting("gzip")
    two = {**one, **{key.replace("1:", "2:"): value for key, value in one.items()}}
    refused = last(log, cloud.boot, {**two, "group_policy": "isolate"})
    name, gzip = "CUSTOM_ACCELERATOR_FPGA", function_id("gzip")
    assert refused.request.accelerators == (Accelerators((name,), 2, 2, True, gzip),)
    assert refused.decision.asked == (f"groups 1, 2: each 1 {name} with {gzip}",)
    assert (refused.decision.choice, refused.request.whole_hosts) == (None, ())


def test_each_record_of_a_batch_has_its_hosts_location_and_the_batchs_span(cloud, log):
    # Each spine has a rack 1, and no host has a row.
    machines = [Machine(name, DEVICES, location={"rack": "1", "spine": name}) for name in "ab"]
    nova_conf = WEIGHERS + recording_to(log, "topology_keys = rack,row,spine")
    GpuSite(cloud, Mode.TRACKER, machines, nova_conf).boot_many(3, "gpu:1")
    records, _ = load(log)
    assert [one.index for one in records] == [0, 1, 2]
    for one in records:
        spine = Place("spine", one.decision.choice.host)
        assert one.location == (Place("rack", "1"), Place("row", None), spine)
        assert one.request.spans == (Span("rack", 2), Span("row", None), Span("spine", 2))


@pytest.mark.parametrize("options", ["", "[accel_sched]\nstatsd_host = 127.0.0.1\n"])
def test_without_a_log_no_boot_pays_for_them(cloud, monkeypatch, options):
    monkeypatch.setattr("accel_sched.records.statsd.Statsd.send", lambda *_: None)
    monkeypatch.setattr(facts, "accelerators", lambda *_: pytest.fail("counted"))
    cloud.reset(fpga_host("a", "gzip"))
    cloud.restart(WEIGHERS + options)
    assert cloud.boot(wanting("gzip")).host == "a"
