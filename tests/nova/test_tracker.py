"""GPUs that the scheduler asks of Nova's PCI tracker, and not of placement."""

import pytest
from nova import objects

from accel_sched.pci import tracker as pci_tracker
from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider
from tests.decisions import load, recording_to
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, NIC_VF, OTHER_GPU, PORT_VF, Mode, spread

GPUS = spread(GPU, 8)
# Nova's own weighers favour any host of the usual size over one of this.
SMALL = [Node(shared_cpus=8, ram=32 * GIB)] * 2
SHADOW = f"{WEIGHERS}[accel_sched]\nshadow = true\n"
# Nova's PCI weigher packs between hosts that are nearly alike, which could hide that we do not.
UNAIDED = f"{WEIGHERS}pci_weight_multiplier = 0\n"


both_modes = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.HALFWAY], ids=lambda m: m.value)


@pytest.fixture
def mode():
    return Mode.TRACKER


@pytest.fixture
def build(cloud, mode):
    return lambda *machines, nova_conf=UNAIDED: GpuSite(cloud, mode, machines, nova_conf)


def leave_free(site, **counts):
    """Give a host's other GPUs to a server of 4 CPUs and 16 GiB for each."""
    for host, free in counts.items():
        gpus = [d for d in site.computes[host].machine.devices if d.model in (GPU, OTHER_GPU)][
            free:
        ]
        site.occupy(host, *gpus, vcpus=4 * len(gpus), ram=16 * GIB * len(gpus))


def land(site, *args, **fields):
    """Return the host of a server, which is then deleted."""
    guest = site.boot(*args, **fields)
    site.delete(guest)
    return guest.host


def stock_and_ours(site, *args, **fields):
    hosts = []
    for nova_conf in STOCK, WEIGHERS:
        site.restart(nova_conf)
        hosts.append(land(site, *args, **fields))
    return tuple(hosts)


@both_modes
def test_small_servers_share_a_host_so_that_a_large_one_boots(build):
    def boot_all(nova_conf):
        site = build(Machine("a", GPUS), Machine("b", GPUS), nova_conf=nova_conf)
        small = [site.boot("gpu:1", vcpus=48, ram=384 * GIB), site.boot("gpu:1")]
        return [guest.host for guest in (*small, site.boot("gpu:8"))]

    assert boot_all(WEIGHERS) in (["a", "a", "b"], ["b", "b", "a"])
    with pytest.raises(NoValidHost):
        boot_all(STOCK)


@pytest.mark.parametrize(("gpus", "expected"), [(1, "one"), (2, "two"), (4, "four"), (8, "whole")])
def test_a_server_takes_the_tightest_host_that_holds_it(build, gpus, expected):
    # Reserved memory is used in the compute node's record, and not in placement's.
    names = "whole", "one", "two", "four"
    site = build(*(Machine(name, GPUS, reserved_host_memory_mb=16 * GIB) for name in names))
    leave_free(site, one=1, two=2, four=4)
    assert land(site, f"gpu:{gpus}", ram=16 * GIB) == expected


@both_modes
def test_empty_pools_are_not_free_gpus(cloud, build):
    site = build(Machine("one", GPUS), Machine("three", GPUS))
    leave_free(site, one=1, three=3)
    site.computes["one"].report(cloud.context, empty_pools=True)
    assert land(site, "gpu:1") == "one"


@both_modes
def test_a_batch_fills_one_host_before_it_starts_on_the_next(build):
    site = build(*(Machine(name, GPUS) for name in ("used", "whole", "whole-too")))
    leave_free(site, used=2)
    hosts = [guest.host for guest in site.boot_many(5, "gpu:1")]
    assert hosts[:2] == ["used"] * 2
    assert len(set(hosts[2:])) == 1


def test_free_virtual_functions_do_not_make_a_host_look_roomy(build):
    site = build(Machine("whole", GPUS), Machine("used", GPUS + spread(NIC_VF, 2, count=16)))
    leave_free(site, used=3)
    assert stock_and_ours(site, "gpu:1") == ("whole", "used")


@pytest.mark.parametrize("reporting", ["two", "three"])
def test_a_gpu_that_placement_shows_too_counts_once(cloud, reporting):
    machines = [Machine(n, GPUS, report_in_placement=n == reporting) for n in ("two", "three")]
    site = GpuSite(cloud, Mode.HALFWAY, machines, UNAIDED)
    leave_free(site, two=2, three=3)
    assert land(site, "gpu:1") == "two"
    with pytest.raises(NoValidHost):
        site.boot("gpu:4")


@both_modes
def test_a_plain_server_keeps_off_gpu_hosts_while_another_has_room(build):
    site = build(Machine("gpus", GPUS), Machine("plain", nodes=SMALL))
    assert stock_and_ours(site, vcpus=12) == ("gpus", "plain")
    assert [site.boot(vcpus=12).host for _ in range(2)] == ["plain", "gpus"]


@both_modes
def test_a_plain_server_may_have_a_host_whose_gpus_are_all_taken(build):
    site = build(Machine("free", GPUS), Machine("taken", GPUS[:2], SMALL))
    leave_free(site, taken=0)
    assert stock_and_ours(site) == ("free", "taken")


def test_a_plain_server_spares_the_rarest_model(build):
    common = [Machine(f"common{n}", spread(OTHER_GPU, 2), SMALL) for n in range(3)]
    stock, ours = stock_and_ours(build(Machine("rare", GPUS[:2]), *common))
    assert (stock, ours[:-1]) == ("rare", "common")


def test_a_server_with_only_a_port_keeps_off_gpu_hosts(build):
    ports = spread(PORT_VF, 1, count=4)
    site = build(Machine("gpus", GPUS + ports), Machine("plain", ports, SMALL), Machine("portless"))
    assert stock_and_ours(site, ports=["physnet1"]) == ("gpus", "plain")


@pytest.mark.parametrize("model", [NIC_VF, PORT_VF], ids=lambda model: model.alias)
@both_modes
def test_nics_are_not_scarce(build, model):
    site = build(Machine("nics", spread(model, 2, count=4)), Machine("plain", nodes=SMALL))
    assert stock_and_ours(site) == ("nics", "nics")


def test_a_site_can_say_that_a_model_is_no_accelerator(build):
    ignoring = f"{WEIGHERS}[accel_sched]\nignored_resource_classes = CUSTOM_PCI_10DE_*\n"
    site = build(Machine("gpus", GPUS), Machine("plain", nodes=SMALL), nova_conf=ignoring)
    assert land(site) == "gpus"


@both_modes
def test_a_server_does_not_take_the_ram_that_the_hosts_other_gpus_need(build):
    site = build(Machine("tight", GPUS[:3], SMALL), Machine("roomy", GPUS[:4]))
    assert {land(site, "gpu:1", ram=20 * GIB) for _ in range(6)} == {"tight"}
    assert land(site, "gpu:1", ram=56 * GIB) == "roomy"


def test_a_plain_server_moves_to_keep_from_stranding_gpus(build):
    many = Machine("many", GPUS[:4], [Node(ram=32 * GIB)] * 2)
    site = build(many, Machine("few", GPUS[:1], [Node(shared_cpus=4, ram=31 * GIB)] * 2))
    for _ in range(4):
        land(site, "gpu:1", ram=8 * GIB)
    assert land(site, ram=50 * GIB) == "few"


@pytest.mark.parametrize("tight", ["a100", "a10"])
@both_modes
def test_an_alias_of_two_models_packs_either(build, tight):
    lines = f"[pci]\n{GPU.alias_line('any')}{OTHER_GPU.alias_line('any')}"
    machines = Machine("a100", GPUS), Machine("a10", spread(OTHER_GPU, 8))
    site = build(*machines, nova_conf=UNAIDED + lines)
    leave_free(site, **{tight: 2})
    assert land(site, "any:2") == tight


def test_an_alias_of_two_models_may_take_one_of_each(build):
    lines = f"[pci]\n{GPU.alias_line('any')}{OTHER_GPU.alias_line('any')}"
    mixed = [GPUS[0], *spread(OTHER_GPU, 1)]
    site = build(Machine("mixed", mixed, SMALL), Machine("whole", GPUS), nova_conf=UNAIDED + lines)
    assert site.boot("any:2").devices == mixed


@both_modes
def test_a_request_that_names_only_the_vendor_is_packed(build):
    """Newer Novas refuse such an alias, but a server from before the upgrade keeps its request."""
    site = build(Machine("whole", GPUS), Machine("used", spread(OTHER_GPU, 8)))
    leave_free(site, used=2)
    spec = site.request_spec("gpu:1")
    spec.pci_requests.requests[0].spec = [{"vendor_id": GPU.vendor_id}]
    assert site.build(*site.schedule(spec)).host == "used"


def test_a_server_that_asks_for_one_model_spares_the_other(build):
    both = Machine("both", GPUS[:2] + spread(OTHER_GPU, 2))
    site = build(both, Machine("only", GPUS[:2], SMALL))
    assert stock_and_ours(site, "gpu:1") == ("both", "only")


@pytest.mark.parametrize(
    "key", ["others:together:link", "others:together:card", "device_memory:40GB"]
)
@both_modes
def test_a_key_about_devices_that_the_scheduler_cannot_choose(build, tmp_path, key):
    site = build(Machine("a", GPUS), nova_conf=WEIGHERS + recording_to(tmp_path / "log"))
    with pytest.raises(NoValidHost):
        site.boot("gpu:2", {key: "required"})
    assert site.boot("gpu:2", {key: "preferred"}).host == "a"
    refused = load(tmp_path / "log")[0][0].decision
    reasons = [*refused.problems, *(refusal.reason for refusal in refused.refusals)]
    assert any("tracker" in reason or "pci_in_placement" in reason for reason in reasons)


@both_modes
def test_alternates_come_in_the_order_of_the_rules(build):
    free = {"one": 1, "two": 2, "three": 3, "seven": 7}
    site = build(*(Machine(name, GPUS) for name in (*free, "eight")))
    leave_free(site, **free)
    guest = site.boot("gpu:1")
    assert [server.host for server in (guest, *guest.alternates)] == ["one", "two", "three"]


@both_modes
def test_novas_limit_does_not_hide_the_gpu_host(build):
    limit = "[scheduler]\nmax_placement_results = 3\n"
    site = build(*(Machine(f"h{n}", GPUS[:1]) for n in range(6)), nova_conf=limit)
    probe = site.boot("gpu:1")
    site.delete(probe)
    hidden = min(site.computes.keys() - {shown.host for shown in (probe, *probe.alternates)})
    leave_free(site, **dict.fromkeys(site.computes.keys() - {hidden}, 0))
    with pytest.raises(NoValidHost):
        site.boot("gpu:1")
    site.restart(WEIGHERS + limit)
    assert site.boot("gpu:1").host == hidden


def test_the_tightest_host_is_found_among_many_that_placement_cannot_tell_apart(build):
    site = build(*(Machine(f"h{n}", GPUS[: 1 if n == 37 else 2]) for n in range(70)))
    assert land(site, "gpu:1") == "h37"


@both_modes
def test_shadow_mode_leaves_the_choice_to_nova_and_records_ours(build, tmp_path):
    machines = Machine("whole", GPUS), Machine("used", GPUS[:2], SMALL)
    site = build(*machines, Machine("plain", nodes=SMALL))
    leave_free(site, used=1)
    site.restart(SHADOW + recording_to(tmp_path / "log"))
    assert [land(site, "gpu:1"), land(site)] == ["whole", "whole"]
    made = [record.decision for record in load(tmp_path / "log")[0]]
    seen = [(one.choice.host, one.would_choose.host, one.would_do_better) for one in made]
    assert seen == [("whole", "used", True), ("whole", "plain", True)]


@both_modes
def test_a_record_says_what_was_asked_and_what_is_left(build, tmp_path):
    machines = Machine("whole", GPUS), Machine("used", GPUS)
    site = build(*machines, nova_conf=WEIGHERS + recording_to(tmp_path / "log"))
    leave_free(site, used=3)
    guest = site.boot("gpu:2")
    [record], warnings = load(tmp_path / "log")
    made = record.decision
    assert (made.server, made.choice.host, warnings) == (guest.uuid, "used", [])
    assert [one.host for one in made.runners_up] == ["whole"]
    assert GPU.resource_class in " ".join(made.asked)
    assert "leaves 1" in " ".join(
        [*made.choice.remarks, *(d.description for d in made.choice.devices)]
    )


def test_a_pool_without_an_address_is_read_as_so_many_gpus(cloud):
    """A compute older than Nova 27 has one pool for all of a NUMA node's devices of a model."""
    machines = Machine("old", GPUS[:4]), Machine("new", GPUS[:3], SMALL)
    site = GpuSite(cloud, Mode.TRACKER, machines, UNAIDED)
    node = objects.ComputeNode.get_by_uuid(cloud.context, Provider("old").uuid)
    pool = node.pci_device_pools[0]
    pool.count, pool.tags = 4, {"dev_type": GPU.dev_type}
    node.pci_device_pools = objects.PciDevicePoolList(objects=[pool])
    node.save()
    hosts = [site.schedule(site.request_spec(f"gpu:{n}"))[0].host for n in (4, 1)]
    assert hosts == ["old", "new"]


@pytest.mark.parametrize("name", ["learn", "merge"])
@pytest.mark.parametrize(("aliases", "count"), [("", 1), ("gpu:2", 1), ("gpu:8", 2)])
def test_a_fault_in_reading_pools_stops_no_boot(cloud, monkeypatch, caplog, name, aliases, count):
    site = GpuSite(cloud, Mode.TRACKER, [Machine("a", GPUS), Machine("b", GPUS), Machine("plain")])
    monkeypatch.setattr(pci_tracker.PciTracker, name, lambda *_: 1 / 0)
    assert len(site.boot_many(count, aliases)) == count
    logged = [record.exc_info[0] for record in caplog.records if record.exc_info]
    assert logged == [ZeroDivisionError]
    caplog.clear()
