"""Take a fleet where a server fits, break one thing, and find that thing named as the cause."""

import json
import pathlib
import random
import re
import threading
import uuid
from unittest.mock import Mock

import pytest
from nova import objects
from nova.scheduler.client import report
from oslo_db import exception as db_exception

from accel_sched.engine import supply
from accel_sched.engine.options import Judge
from accel_sched.errors import ServiceError
from accel_sched.model import causes
from accel_sched.model.providers import Inventory
from accel_sched.nova import whole_fleet
from accel_sched.nova.placement import RequestPlacement
from accel_sched.records import reading
from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider, host
from accel_sched.sandbox.hardware import FPGA, aggregates, function_trait
from tests.flavors import function_id, our_log, wanting
from tests.nova.busy_site import BusySite
from tests.sites.gpu_site import PINNED
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, GPU_VF, NIC, OTHER_GPU, Device, Mode, spread

OURS, THEIRS = "a" * 32, "b" * 32
NOVAS_MESSAGE = "There are not enough hosts available"
NODE = Node(shared_cpus=16, dedicated_cpus=16, ram=128 * GIB)
LINES = (
    "[scheduler]\nlimit_tenants_to_placement_aggregate = true\n"
    "[filter_scheduler]\nenabled_filters = ComputeFilter,AggregateInstanceExtraSpecsFilter,"
    "ServerGroupAntiAffinityFilter,PciPassthroughFilter,NUMATopologyFilter\n"
    "[accel_sched]\ntopology_keys = rack\n"
)
BOTH = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)


class Scene:
    """The server fits on the roomy hosts. The others have too few GPUs free, or none at all."""

    def __init__(self, cloud, mode, seed, log, monkeypatch):
        self.cloud, self.chance, self.log = cloud, random.Random(seed), log
        self.patch = monkeypatch.setattr
        self.gpus = self.chance.randint(2, 3)
        self.aliases, self.specs = f"gpu:{self.gpus}", {}
        self.fields = {"vcpus": self.chance.randint(6, 8), "ram": self.chance.randint(8, 40) * GIB}
        # These say the same to a command. They are None if no flag can.
        self.flags, self.limit = [], None
        here = {"availability_zone": "east", "filter_tenant_id": OURS, "rack": "r1"}
        there = {"availability_zone": "west", "tier": "gold"}
        self.roomy = [
            Machine(f"roomy-{n}", spread(GPU, self.chance.choice([6, 8])), [NODE] * 2, there)
            for n in range(self.chance.randint(2, 3))
        ]
        self.busy = [
            Machine(f"busy-{n}", spread(GPU, 8) + spread(NIC, 2), [NODE] * 2, here)
            for n in range(self.chance.randint(1, 2))
        ]
        plain = [Machine(f"plain-{n}", location=here) for n in range(self.chance.randint(0, 2))]
        self.machines = [*self.roomy, *self.busy, *plain]
        lines = f"{WEIGHERS}{LINES}decision_log = {log}\n"
        self.site = BusySite(cloud, mode, self.machines, lines)
        for machine in self.busy:
            self.site.occupy(machine.name, *machine.devices[:8])

    def spec(self):
        return self.site.request_spec(self.aliases, self.specs, **self.fields)

    def fill(self, **amounts):
        for machine in self.roomy:
            self.cloud.occupy(machine.name, amounts)


def no_such_host(scene):
    if scene.chance.random() < 0.5:
        scene.aliases = "gpu:9"
    else:
        scene.fields["ram"] = 300 * GIB


def devices_in_use(scene):
    for spare, machine in zip([scene.gpus - 1, 0, 0], scene.roomy):
        scene.site.occupy(machine.name, *machine.devices[spare:])


def devices_scattered(scene):
    for machine in scene.roomy:
        scene.site.occupy(machine.name, *machine.devices[scene.gpus - 1 :])


def named_host(scene):
    scene.fields["ignore_hosts"] = [machine.name for machine in scene.roomy]
    scene.flags = ["--availability-zone=:busy-0"]


def zone(scene):
    scene.fields["availability_zone"] = "east"
    scene.flags = ["--availability-zone=east"]


def project(scene):
    scene.fields["project_id"] = OURS
    scene.flags = [f"--project={OURS}"]


def aggregate(scene):
    trees = [machine.provider_tree() for machine in scene.machines]
    [rack] = (own for own in aggregates(trees) if own.key == "rack")
    scene.fields["requested_destination"] = destination = objects.Destination()
    destination.require_aggregates([rack.uuid])
    scene.flags = None


def traits(scene):
    choices = [
        ("HW_CPU_X86_AVX512F", "required"),
        ("COMPUTE_SOCKET_PCI_NUMA_AFFINITY", "forbidden"),
    ]
    trait, strength = scene.chance.choice([*choices, ("CUSTOM_NEVER_STORED", "required")])
    scene.specs[f"trait:{trait}"] = strength


def hosts_down(scene):
    for machine in scene.roomy:
        scene.cloud.force_down(machine.name)


def ram(scene):
    scene.fill(MEMORY_MB=256 * GIB - scene.chance.choice([0, GIB]))


def cpus(scene):
    scene.fill(VCPU=32 - scene.chance.randint(0, 5))


def disk(scene):
    scene.fill(DISK_GB=host("any").inventory["DISK_GB"])


def resources(scene):
    scene.aliases += ",nic:1"


def placement(scene):
    client = scene.cloud.placement.client
    for machine in scene.roomy:
        root = client.read(client.provider(Provider(machine.name).uuid))
        limited = {**root.inventories, "VCPU": Inventory(32, max_unit=2)}
        client.set_inventories(root.uuid, root.generation, limited)


def filter(scene):
    scene.specs["aggregate_instance_extra_specs:tier"] = "silver"


def server_group(scene):
    members = [scene.site.occupy(machine.name) for machine in scene.roomy]
    scene.fields["instance_group"] = scene.site.group("anti-affinity", *members)
    scene.flags = None


def numa(scene):
    scene.specs.update(PINNED)
    for machine in scene.roomy:
        for node in 0, 1:
            scene.site.occupy(machine.name, vcpus=11, pinned_to=node)


def device_memory(scene):
    scene.specs["device_memory:16GB"] = "required"
    # Under the tracker the key cannot be enforced, which is an error of the flavor's.
    return causes.FLAVOR if scene.site.mode is Mode.TRACKER else None


def together(scene):
    scene.specs["others:together:rack"] = "required"


def limit(scene):
    scene.limit = scene.gpus - 1
    scene.site.set_keys("tier-gold", {"accel_sched:limit": scene.limit})


def guarantee(scene):
    scene.site.set_keys("tier-gold", {f"accel_sched:guarantee:{THEIRS}": 24})


def whole_hosts(scene):
    scene.site.set_keys("tier-gold", {"accel_sched:whole_hosts": 3})


def pool_unread(scene):
    scene.site.set_keys("tier-gold", {"accel_sched:limit": 100})
    scene.patch("accel_sched.nova.tenants._open_moves", Mock(side_effect=db_exception.DBError()))
    scene.flags = None


def claims_lost(scene):
    scene.patch("accel_sched.engine.verification.pause", lambda _: None)
    scene.patch(report.SchedulerReportClient, "claim_resources", lambda *_, **__: False)
    scene.flags = None


def flavor(scene):
    scene.specs["others:together:link"] = "x" * 255


BREAKS = [
    *(no_such_host, devices_in_use, devices_scattered, named_host, zone, project, aggregate),
    *(traits, hosts_down, ram, cpus, disk, resources, placement, filter, server_group, numa),
    *(device_memory, together, limit, guarantee, whole_hosts, pool_unread, claims_lost, flavor),
]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "decisions.jsonl"


@pytest.fixture
def refuse(cloud, log):
    """Return the cause in the record, once the tenant's message has been held to the rules."""

    def run(spec, count=1):
        cloud.placement.requests()
        with pytest.raises(NoValidHost) as refusal:
            cloud.schedule(spec, count)
        cause = list(reading.read([str(log)], pytest.fail))[-1].decision.diagnosis
        message = refusal.value.format_message()
        assert message == f"No valid host was found. {cause.for_tenant}"
        assert len(message) <= 255
        assert not re.search(f"roomy|busy|plain|west|neighbour|{THEIRS}", message)
        return cause

    return run


@BOTH
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("break_it", BREAKS)
def test_the_thing_that_is_broken_is_the_cause(
    cloud, log, refuse, scheduler_cli, monkeypatch, caplog, break_it, seed, mode
):
    scene = Scene(cloud, mode, f"{break_it.__name__}{seed}", log, monkeypatch)
    scene.site.delete(*cloud.schedule(scene.spec()))
    code = break_it(scene) or break_it.__name__

    cause = refuse(scene.spec())
    assert cause.code == code, cause
    assert f"has no host ({code}): " in our_log(caplog, "INFO")[-1]
    assert not re.search(r" [ .]", cause.for_tenant), "a word is missing"
    # The only figure that the tenant is told is their own.
    assert set(re.findall(r"\d+", cause.for_tenant)) <= {
        *re.findall(r"\d+", scene.aliases),
        str(scene.limit),
    }
    if scene.flags is not None:
        specs = {"pci_passthrough:alias": scene.aliases, **scene.specs}
        cloud.add_flavor("f", specs, scene.fields["vcpus"], scene.fields["ram"])
        explained, counted = (
            json.loads(scheduler_cli(command, "f", "-f", "json", *scene.flags).out)[-1]
            for command in ("explain", "capacity")
        )
        assert (explained["Code"], explained["Reason"]) == (code, cause.reason)
        assert (counted["Fits"], counted["Code"], counted["Limited By"]) == (
            0,
            code,
            cause.sentence,
        )


@pytest.fixture
def logged(cloud, log):
    return f"{WEIGHERS}[accel_sched]\ndecision_log = {log}\n"


def test_a_function_that_no_region_can_have_is_named(cloud, logged, refuse):
    cloud.restart(logged)
    cloud.reset(host("roomy", Provider("card", {FPGA: 1}, [function_trait("aes")])))
    cause = refuse(cloud.request_spec(wanting("gzip")))
    assert cause.code == causes.FUNCTION
    assert f"cannot provide the function {function_id('gzip')} now" in cause.for_tenant


def test_of_two_functions_the_tenant_is_not_told_only_the_one_at_hand(
    cloud, logged, refuse, tmp_path
):
    catalog = tmp_path / "catalog.yaml"
    entries = [{"name": name, "function": function_id(name)} for name in ("aes", "gzip")]
    catalog.write_text(json.dumps({"version": 1, "bitstreams": entries}))
    cloud.restart(f"{logged}catalog_file = {catalog}\n")
    cards = (Provider(name, {FPGA: 1}, [function_trait("aes")]) for name in "ab")
    cloud.reset(host("roomy", *cards))
    assert (
        "the functions aes and gzip"
        in refuse(cloud.request_spec(wanting("aes", "gzip"))).for_tenant
    )

    # A move is excused for a name that is not known, so that is not its cause.
    specs = {**wanting("aes"), "function_name1:lost": "required", "device_memory7:1GB": "required"}
    cause = refuse(cloud.request_spec(specs, ignore_hosts=["source"]))
    assert cause.reason.startswith("error in 'device_memory7:1GB'")


@BOTH
@pytest.mark.parametrize("more", [{}, {"trait:CUSTOM_NEVER_STORED": "required"}])
def test_an_error_in_the_flavor_is_the_cause_while_no_host_is_on_offer(
    cloud, logged, refuse, gpu_rows, mode, more
):
    site = BusySite(cloud, mode, [Machine("busy", spread(GPU, 1))], logged)
    site.lodge("busy", 1)
    specs = {"device_memory:lots": "required", **more}
    cloud.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1", **specs})
    cause = refuse(site.request_spec("gpu:1", specs))
    assert cause.reason.startswith("error in 'device_memory:lots'")
    assert gpu_rows("explain")[-1]["Reason"] == cause.reason
    assert gpu_rows("capacity")[-1]["Limited By"] == cause.sentence


def test_a_plain_server_without_a_licence_is_not_refused_for_its_keys(cloud, logged, gpu_rows):
    licensed = host("licensed")
    licensed.inventory["CUSTOM_LICENCE"] = 1
    cloud.reset(licensed)
    specs = {"resources:CUSTOM_LICENCE": "1", "device_memory:lots": "required"}
    cloud.add_flavor("gpu", specs)
    cloud.boot(specs)
    assert gpu_rows("explain")[-1]["Code"] == causes.RESOURCES


@pytest.mark.parametrize(("count", "advice"), [(2, "Delete or shelve"), (3, "Ask for")])
def test_a_batch_is_told_to_delete_servers_only_if_that_could_help(
    cloud, logged, refuse, count, advice
):
    site = BusySite(
        cloud, Mode.TRACKER, [Machine("h", spread(GPU, 8), location={"p": "a"})], logged
    )
    site.set_keys("p-a", {"accel_sched:limit": 2})
    site.lodge("h", 1, "ours")
    cause = refuse(site.request_spec("gpu:1", project_id="ours"), count)
    assert f"would pass it. {advice}" in cause.for_tenant


def test_devices_of_the_class_that_miss_the_alias_are_named(cloud, logged, refuse):
    cards = spread(GPU_VF, 2, count=2)
    whole_card = Device(GPU_VF._replace(dev_type="type-PF"), 0x10)
    site = BusySite(cloud, Mode.PLACEMENT, [Machine("roomy", [*cards, whole_card])], logged)
    site.occupy("roomy", cards[0], cards[0])
    cause = refuse(site.request_spec("gpu-vf:2", {"group_policy": "isolate"}))
    assert cause.code == causes.ALIAS


def test_every_code_is_tried_here_and_is_in_the_manual():
    tried = {break_it.__name__ for break_it in BREAKS} | {causes.FUNCTION, causes.ALIAS}
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "causes.rst").read_text()
    assert (
        tried
        == causes.MEANINGS.keys()
        == set(re.findall(r"^[\d ]*``(\w+)``  *[A-Z]", manual, re.M))
    )


@BOTH
def test_an_alias_of_the_wrong_type_is_told_what_the_hosts_have(cloud, logged, refuse, mode):
    cards = [Device(GPU._replace(dev_type="type-PF"), bus) for bus in (1, 2)]
    site = BusySite(cloud, mode, [Machine("roomy", cards)], logged)
    cause = refuse(site.request_spec("gpu:1"))
    assert (cause.code, cause.reason) == (
        causes.NO_SUCH_HOST,
        f"no PCI device matches the alias gpu; there are 2 {GPU.resource_class} of device_type "
        "type-PF",
    )


@BOTH
def test_an_alias_whose_devices_are_all_taken_is_not_said_to_be_wrong(cloud, logged, refuse, mode):
    nics, [slices] = spread(NIC, 2), spread(GPU_VF, 1, count=2)
    whole_card = Device(GPU_VF._replace(dev_type="type-PF"), 0x10)
    site = BusySite(cloud, mode, [Machine("roomy", [slices, whole_card, *nics])], logged)
    site.register(site.occupy("roomy", *nics))
    cause = refuse(site.request_spec("gpu-vf:1,nic:1"))
    assert cause.reason.endswith(f"are free on hosts that lack {NIC.resource_class}")
    site.register(site.occupy("roomy", slices, slices))
    assert refuse(site.request_spec("gpu-vf:1")).code == causes.DEVICES_IN_USE


@BOTH
def test_among_several_models_the_cause_says_which_is_counted(cloud, logged, refuse, mode):
    machines = [Machine("busy", spread(OTHER_GPU, 1)), Machine("roomy", spread(GPU, 2))]
    site = BusySite(cloud, mode, machines, logged)
    site.lodge("busy", 1)
    assert refuse(site.request_spec("other-gpu:1")).reason == "no other-gpu GPU is free"


@pytest.mark.parametrize(
    ("specs", "fields", "reason"),
    [
        ({"resources:VGPU": "3"}, {}, "no host has 3 vGPUs, even when idle; the most is 2 vGPUs"),
        ({"resources:VGPU": "2"}, {}, "no host has 2 vGPUs of one provider, even when idle"),
        (
            {"resources:VGPU": "1"},
            {"vcpus": 9},
            "no host with 1 vGPU has 9 vCPUs, even when idle; the most is 8 vCPUs",
        ),
    ],
)
def test_what_no_host_has_is_said_with_its_figures(cloud, logged, refuse, specs, fields, reason):
    small = host("roomy", *(Provider(f"vf{n}", {"VGPU": 1}) for n in range(2)), vcpus=8)
    small.limits = {"VCPU": {"allocation_ratio": 4.0, "max_unit": 8}}
    cloud.restart(logged)
    cloud.reset(small, host("plain", vcpus=64))
    cause = refuse(cloud.request_spec(specs, **fields))
    assert (cause.code, cause.reason) == (causes.NO_SUCH_HOST, reason)


def test_the_unsuffixed_groups_trait_may_name_the_model(cloud, logged, refuse):
    cards = (Provider(name, {"VGPU": 1}, [f"CUSTOM_{name}"]) for name in "AB")
    cloud.restart(logged)
    cloud.reset(host("roomy", *cards))
    specs = {"resources:VGPU": "1", "trait:CUSTOM_A": "required"}
    cloud.boot(specs)
    assert refuse(cloud.request_spec(specs)).code == causes.DEVICES_IN_USE


def test_a_device_that_is_reserved_is_still_there(cloud, logged, refuse, scheduler_cli):
    card = Provider("card", {"PGPU": 1})
    card.limits = {"PGPU": {"reserved": 1}}
    cloud.restart(logged)
    cloud.reset(host("roomy", card))
    cloud.add_flavor("f", {"resources:PGPU": "1"})
    assert refuse(cloud.request_spec({"resources:PGPU": "1"})).code == causes.DEVICES_IN_USE
    assert scheduler_cli("check", "f").status == 0


def test_an_error_in_the_flavor_is_told_without_a_search(cloud, logged, refuse, monkeypatch):
    searched = []
    monkeypatch.setattr(whole_fleet, "compute_nodes", lambda *a, **k: searched.append(a) or {})
    monkeypatch.setattr(Judge, "judge", lambda *arguments: searched.append(arguments))
    cloud.restart(logged)
    cloud.reset(host("roomy", Provider("card", {"PGPU": 1})))
    cause = refuse(cloud.request_spec({"resources:PGPU": "1", "device_memory:lots": "required"}))
    assert cause.code == causes.FLAVOR
    assert cause.for_tenant.startswith("The request has an error in device_memory:lots. ")
    assert not searched


def test_a_cell_that_hangs_holds_up_one_refusal_and_only_briefly(cloud, logged, monkeypatch):
    asked, released = [], threading.Event()
    monkeypatch.setattr(
        whole_fleet, "compute_nodes", lambda *a, **k: asked.append(a) or released.wait()
    )
    monkeypatch.setattr("accel_sched.nova.cells._BRIEF_WAIT", 0.1)
    monkeypatch.setattr("accel_sched.nova.request._SLOW_FAILURE", 0.05)
    cloud.restart(logged)
    cloud.reset(host("roomy"))
    for _ in range(3):
        with pytest.raises(NoValidHost, match=r"found\. $"):
            cloud.boot({"resources:PGPU": "1"})
    released.set()
    assert len(asked) == 1


@BOTH
def test_a_batch_is_told_how_far_it_came(cloud, logged, refuse, mode):
    site = BusySite(cloud, mode, [Machine(f"roomy{n}", spread(GPU, 3)) for n in range(2)], logged)
    cause = refuse(site.request_spec("gpu:2"), count=3)
    assert cause.reason == "after 2 of the 3 servers, 2 GPUs are free, but no host has 2"
    assert cause.for_tenant.startswith("Not all of the servers fit. No host has 2 free gpu.")


@BOTH
@pytest.mark.parametrize("break_it", [devices_in_use, devices_scattered, ram, disk, zone])
def test_finding_the_cause_takes_few_calls(cloud, log, refuse, monkeypatch, break_it, mode):
    scene = Scene(cloud, mode, 1, log, monkeypatch)
    break_it(scene)
    refuse(scene.spec())
    refuse(scene.spec())
    with_cause = len(cloud.placement.requests())
    monkeypatch.setattr("accel_sched.nova.request.ScheduledRequest._diagnose", lambda *_: None)
    with pytest.raises(NoValidHost):
        cloud.schedule(scene.spec())
    further = with_cause - len(cloud.placement.requests())
    assert further <= (supply.MAX_CALLS if break_it is ram else 1)


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (whole_fleet, "compute_nodes", db_exception.DBConnectionError()),
        (supply.Supply, "_find", ServiceError("placement answered 503")),
        (supply.Supply, "_find", ZeroDivisionError()),
        (RequestPlacement, "find", ServiceError("placement answered 503")),
    ],
)
def test_if_the_search_fails_novas_own_message_stands(
    cloud, logged, log, monkeypatch, caplog, owner, name, error
):
    def failing(*_, **__):
        raise error

    monkeypatch.setattr(owner, name, failing)
    messages = []
    for nova_conf in STOCK, logged:
        site = BusySite(cloud, Mode.PLACEMENT, [Machine("roomy", spread(GPU, 1))], nova_conf)
        site.occupy("roomy", *spread(GPU, 1))
        with pytest.raises(NoValidHost) as refusal:
            site.boot("gpu:1")
        messages.append(refusal.value.format_message())
    [record] = reading.read([str(log)], pytest.fail)
    assert (messages[1], record.decision.diagnosis) == (messages[0], None)
    assert ("accel-sched failed" in caplog.text) == isinstance(error, ZeroDivisionError)
    caplog.clear()


def test_shadow_mode_records_the_cause_and_leaves_the_message_to_nova(cloud, logged, log):
    site = BusySite(cloud, Mode.TRACKER, [Machine("roomy", spread(GPU, 1))], f"{logged}shadow = 1")
    with pytest.raises(NoValidHost, match=NOVAS_MESSAGE):
        site.boot("gpu:2")
    [record] = reading.read([str(log)], pytest.fail)
    assert record.decision.diagnosis.code == causes.NO_SUCH_HOST


def test_a_plain_server_costs_no_search(cloud, logged, log):
    cloud.restart(logged)
    cloud.reset(host("roomy", vcpus=1))
    with pytest.raises(NoValidHost):
        cloud.boot({}, vcpus=2, instance_uuid=str(uuid.uuid4()))
    [record] = reading.read([str(log)], pytest.fail)
    assert (record.decision.diagnosis, len(cloud.placement.requests())) == (None, 1)
