"""What capacity, explain and status say, beside what Nova's real scheduler then does."""

import contextlib
import fcntl
import importlib.metadata
import itertools
import json
import os
import pathlib
import pty
import random
import struct
import subprocess
import sys
import termios
import time
import uuid

import pytest
from nova import objects
from nova.objects import fields

from accel_sched.commands.capacity import filling
from accel_sched.nova import dry_run
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host, host
from accel_sched.sandbox.hardware import FPGA
from tests.commands.cyborg_cloud import BY_NAME, LINE
from tests.commands.gpu_sites import RACKS, machine
from tests.flavors import wanting
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import DEDICATED_NODE, GIB, Machine, Node
from tests.sites.pci import GPU, NIC, NIC_VF, OTHER_GPU, Mode, spread

ALIAS = "pci_passthrough:alias"
PLACEMENT = int(importlib.metadata.version("openstack-placement").split(".")[0])
BOTH = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)


def flags(specs, vcpus=1, ram=2048):
    return [*(f"--property={k}={v}" for k, v in specs.items()), f"--vcpus={vcpus}", f"--ram={ram}"]


def rows_of(result):
    assert result.out, result.err
    return json.loads(result.out)


@pytest.fixture
def capacity(scheduler_cli):
    def run(specs, *more, **sizes):
        [row] = rows_of(scheduler_cli("capacity", "-f", "json", *flags(specs, **sizes), *more))
        return row["Fits"], row["Limited By"]

    return run


def boots(boot):
    for count in itertools.count():
        try:
            boot()
        except NoValidHost:
            return count


def random_site(cloud, mode, chance):
    machines = []
    for n in range(chance.randint(2, 4)):
        node = Node(16, 16, chance.choice([64, 128]) * GIB, huge_pages=chance.choice([0, 32]))
        devices = spread(chance.choice([GPU, GPU, GPU, OTHER_GPU]), chance.choice([2, 4, 6]))
        devices += chance.choice([[], spread(NIC, 2), spread(NIC_VF, 2, count=2)]) * (n % 3 > 0)
        devices += [] if n % 3 else spread(NIC, 2)
        # Twins are filled once, unless their use sets them apart.
        machines += [
            Machine(f"h{n}-{twin}", devices, [node] * 2) for twin in range(chance.randint(1, 2))
        ]
    site = GpuSite(cloud, mode, machines)
    for one in chance.sample(machines, len(machines) // 2):
        taken = chance.sample(one.devices, chance.randint(0, 2))
        sizes = {"vcpus": chance.choice([2, 12]), "ram": chance.choice([4, 24]) * GIB}
        site.occupy(one.name, *taken, **sizes, pinned_to=chance.choice([None, 0, 1]))
    if chance.random() < 0.5:
        cloud.force_down(chance.choice(machines).name)
    return site


def random_flavor(chance):
    alias = chance.choice(
        ["gpu:1", "gpu:1", "gpu:2", "gpu:2", "gpu:3", "gpu:1,nic:1", "gpu:1,nic-vf:1"]
    )
    layouts = [{}, PINNED, PINNED, {**PINNED, "hw:numa_nodes": "2"}, {"hw:mem_page_size": "1GB"}]
    policy = chance.choice([{}, {}, {"hw:pci_numa_affinity_policy": "preferred"}])
    sizes = {"vcpus": chance.choice([2, 6, 10]), "ram": chance.choice([8, 16, 48]) * GIB}
    return {ALIAS: alias, **chance.choice(layouts), **policy}, sizes


# CAPACITY_SEEDS=200 looks further than there is time for in each run.
@pytest.mark.parametrize("seed", range(int(os.environ.get("CAPACITY_SEEDS", 12))))
def test_fits_equals_the_boots_that_then_succeed(cloud, capacity, seed):
    chance = random.Random(seed)
    site = random_site(cloud, list(Mode)[seed % len(Mode)], chance)
    for _ in range(2):
        specs, sizes = random_flavor(chance)
        fits, _ = capacity(specs, **sizes)
        assert boots(lambda: site.boot("", specs, **sizes)) == fits, (specs, sizes)  # noqa: B023


@pytest.mark.parametrize("seed", range(4))
def test_with_api_credentials_it_is_as_exact_for_regions(cloud, os_cloud, cli, seed):
    chance = random.Random(seed)
    functions = ["gzip", "gzip", "aes", None]
    cloud.reset(*(fpga_host(f"h{n}", *chance.choices(functions, k=3)) for n in range(4)))
    cloud.occupy("h0.r0", {FPGA: 1})
    ram = chance.choice([2048, 100 * GIB])
    [row] = rows_of(cli("capacity", "-f", "json", *flags(wanting("gzip"), ram=ram)))
    assert 0 < row["Fits"] == boots(lambda: cloud.boot(wanting("gzip"), ram=ram))


@BOTH
class TestWhatStopsTheNext:
    def test_no_host_has_enough(self, cloud, capacity, mode):
        site = GpuSite(cloud, mode, [machine(name, 8) for name in "abc"])
        for name in "abc":
            site.occupy(name, spread(GPU, 8)[0])
        assert capacity({ALIAS: "gpu:8"}) == (0, "21 GPUs are free, but no host has 8.")
        assert capacity({ALIAS: "gpu:7"}) == (3, "Then no GPU is free.")

    def test_each_cause_has_its_share_of_the_free_gpus(self, cloud, capacity, mode):
        sizes = {"whole": 4, "dead": 8, "small": 2, "cpus-gone": 4, "ram-gone": 6}
        site = GpuSite(cloud, mode, [*map(machine, sizes, sizes.values()), Machine("plain")])
        cloud.force_down("dead")
        site.occupy("cpus-gone", vcpus=60)
        site.occupy("ram-gone", ram=512 * GIB)
        assert capacity({ALIAS: "gpu:4"}, vcpus=8) == (
            1,
            "Then 8 GPUs are free on hosts that are down; 6 more are free on hosts that lack RAM; "
            "4 more are free on hosts that lack vCPUs; 2 more are free on hosts with fewer than 4.",
        )

    def test_numa_nodes(self, cloud, capacity, mode):
        GpuSite(cloud, mode, [Machine("a", spread(GPU, 6), [DEDICATED_NODE] * 2)])
        fits, limit = capacity({ALIAS: "gpu:2", **PINNED}, vcpus=8)
        assert fits == 2
        assert limit.startswith("Then 2 GPUs are free on hosts whose NUMA nodes cannot hold")

    def test_a_missing_companion(self, cloud, capacity, mode):
        GpuSite(cloud, mode, [Machine("a", spread(GPU, 4) + spread(NIC, 2))])
        limit = f"Then 2 GPUs are free on hosts that lack {NIC.resource_class}."
        assert capacity({ALIAS: "gpu:1,nic:1"}) == (2, limit)


def with_filter(name, *lines):
    return "\n".join([WEIGHERS, f"enabled_filters = ComputeFilter,{name}", *lines, ""])


@pytest.mark.parametrize(
    ("lines", "fits", "limit"),
    [
        (
            with_filter("NumInstancesFilter", "max_instances_per_host = 3"),
            3,
            "Then 1 GPU is free on hosts that NumInstancesFilter removes.",
        ),
        # Builds end, and nova-compute tests the devices even where the scheduler does not.
        (with_filter("IoOpsFilter", "max_io_ops_per_host = 2"), 4, "Then no GPU is free."),
    ],
)
def test_a_sites_own_filters_count(cloud, capacity, lines, fits, limit):
    GpuSite(cloud, Mode.TRACKER, [machine("a", 4)], lines)
    assert capacity({ALIAS: "gpu:1"}) == (fits, limit)


def test_hosts_that_are_kept_for_a_project_count_only_for_it(cloud, capacity):
    machines = [machine("kept", 4, filter_tenant_id="lab"), machine("open", 2)]
    GpuSite(cloud, Mode.TRACKER, machines, with_filter("AggregateMultiTenancyIsolation"))
    assert [capacity({ALIAS: "gpu:1"}, *more)[0] for more in ([], ["--project=lab"])] == [2, 6]


def test_a_host_like_an_earlier_one_still_meets_the_sites_filters(cloud, capacity):
    machines = [machine(name, 2) for name in "abcd"]
    GpuSite(cloud, Mode.TRACKER, machines, with_filter("JsonFilter"))
    for name in "abcd":
        hint = json.dumps(["not", ["=", "$host", name]])
        assert capacity({ALIAS: "gpu:1"}, f"--hint=query={hint}") == (
            6,
            "Then 2 GPUs are free on hosts that JsonFilter removes.",
        )


def test_a_required_rack_limits_no_lone_server_but_needs_a_rack(cloud, capacity):
    machines = [machine("a", rack="r1"), machine("b", rack="r2"), machine("c")]
    site = GpuSite(cloud, Mode.TRACKER, machines, WEIGHERS + RACKS)
    specs = {ALIAS: "gpu:1", "others:together:rack": "required"}
    fits, limit = capacity(specs)
    assert fits == boots(lambda: site.boot("", specs)) == 4
    assert "no aggregate gives the host a rack" in limit


def test_max_unit_and_traits_keep_hosts_out(cloud, capacity):
    hosts = [host(name, inventory={"VGPU": 2}, vcpus=8, traits=["CUSTOM_FAST"]) for name in "ab"]
    hosts[0].limits = {"VCPU": {"allocation_ratio": 4.0, "max_unit": 8}}
    hosts[1].limits = {"VCPU": {"allocation_ratio": 4.0, "max_unit": 32}}
    cloud.reset(*hosts, host("slow", inventory={"VGPU": 2}))
    specs = {"resources:VGPU": "1", "trait:CUSTOM_FAST": "required"}
    fits, limit = capacity(specs, vcpus=12)
    assert fits == boots(lambda: cloud.boot(specs, vcpus=12)) == 2
    assert limit == (
        "Then 2 vGPUs are free on hosts that lack vCPUs; "
        "2 more are free on hosts without the trait CUSTOM_FAST."
    )


@pytest.mark.parametrize("limit", [2, 3])
def test_a_plain_flavor_is_counted_beyond_novas_limit(cloud, capacity, limit):
    cloud.restart(f"{WEIGHERS}[scheduler]\nmax_placement_results = {limit}\n")
    cloud.reset(*(host(name, vcpus=8) for name in "abc"), host("d", ram=2048))
    assert capacity({}, vcpus=4) == (
        7,
        "Then no host has room (hosts that lack vCPUs: 3; hosts that lack RAM: 1).",
    )


def share_storage(cloud, names, **inventory):
    """Give these hosts one shared disk in place of their own."""
    api, storage, aggregate = cloud.placement.api, Provider("ceph").uuid, str(uuid.uuid4())

    def put(provider, part, value):
        path = f"/resource_providers/{provider}"
        body = {"resource_provider_generation": api.get(path)["generation"], part: value}
        api.request("PUT", f"{path}/{part}", body)

    api.request("POST", "/resource_providers", {"name": "ceph", "uuid": storage})
    put(storage, "inventories", {"DISK_GB": inventory})
    put(storage, "traits", ["MISC_SHARES_VIA_AGGREGATE"])
    put(storage, "aggregates", [aggregate])
    for root in (Provider(name).uuid for name in names):
        put(root, "aggregates", [aggregate])
        api.request("DELETE", f"/resource_providers/{root}/inventories/DISK_GB")


@pytest.mark.parametrize(
    ("inventory", "fits", "limit"),
    [
        ({"total": 60}, 3, "5 vGPUs are free on hosts whose shared storage is full."),
        ({"total": 120}, 6, "2 vGPUs are free on hosts whose shared storage is full."),
        ({"total": 1000, "min_unit": 10, "step_size": 10}, 8, "no vGPU is free."),
    ],
)
def test_shared_storage_is_counted_once(cloud, capacity, inventory, fits, limit):
    cloud.reset(*(host(name, inventory={"VGPU": 4}) for name in "ab"))
    share_storage(cloud, "ab", **inventory)
    specs = {"resources:VGPU": "1", "resources:DISK_GB": "20"}
    assert capacity(specs) == (fits, f"Then {limit}")
    assert boots(lambda: cloud.boot(specs)) == fits
    assert capacity(specs) == (0, limit[0].upper() + limit[1:])


@pytest.mark.skipif(PLACEMENT < 13, reason="this placement may have no cap")
def test_a_cap_that_hides_hosts_makes_the_count_a_lower_bound(cloud, capacity):
    cloud.restart(WEIGHERS, "[placement]\nmax_allocation_candidates = 2\n")
    cloud.reset(*(host(name, inventory={"VGPU": 1}) for name in "abcd"))
    fits, limit = capacity({"resources:VGPU": "1"})
    assert (fits, "more may fit" in limit) == (2, True)


def test_where_each_project_has_its_hosts_a_count_needs_a_project(cloud, capacity):
    lines = "[scheduler]\nlimit_tenants_to_placement_aggregate = true\n"
    lines += "placement_aggregate_required_for_tenants = true\n"
    GpuSite(cloud, Mode.TRACKER, [machine("a", filter_tenant_id="lab")], WEIGHERS + lines)
    fits, limit = capacity({ALIAS: "gpu:1"})
    assert (fits, "--project" in limit) == (None, True)
    assert [capacity({ALIAS: "gpu:1"}, f"--project={name}")[0] for name in ("lab", "b" * 32)] == [
        2,
        0,
    ]


def test_a_host_that_is_not_mapped_to_its_cell_takes_no_server(cloud, capacity):
    GpuSite(cloud, Mode.PLACEMENT, [machine("a"), machine("new")])
    objects.HostMapping.get_by_host(cloud.context, "new").destroy()
    assert capacity({ALIAS: "gpu:1"})[0] == 2


@pytest.mark.parametrize(
    ("model", "trait", "image"),
    [
        (None, "HW_CPU_X86_AMD_SEV", {}),
        ("amd-sev-snp", "HW_CPU_X86_AMD_SEV_SNP", {"hw_firmware_stateless": "true"}),
        (
            "intel-tdx",
            "HW_CPU_X86_INTEL_TDX",
            {"hw_firmware_stateless": "true", "hw_video_model": "none"},
        ),
    ],
)
def test_encrypted_memory_is_counted_with_the_image_that_it_needs(
    cloud, capacity, model, trait, image
):
    specs, traits = {"resources:VGPU": "1", "hw:mem_encryption": "true"}, [trait]
    if model:
        if model not in getattr(getattr(fields, "MemEncryptionModel", None), "ALL", ()):
            pytest.skip(f"this Nova has no {model}")
        specs["hw:mem_encryption_model"] = model
        traits.append("COMPUTE_SECURITY_STATELESS_FIRMWARE")
    cloud.reset(host("a", inventory={"VGPU": 2, "MEM_ENCRYPTION_CONTEXT": 15}, traits=traits))
    fits, limit = capacity(specs)
    image = objects.ImageMeta.from_dict({"properties": {"hw_firmware_type": "uefi", **image}})
    assert fits == boots(lambda: cloud.boot(specs, image=image)) == 2, limit


def test_a_second_services_file_may_repeat_the_aliases(cloud, tmp_path):
    site = GpuSite(cloud, Mode.PLACEMENT, [machine("a", 4)])
    (tmp_path / "conductor.conf").write_text(f"[pci]\n{GPU.alias_line()}")
    # In this process, Nova has already parsed the scheduler's aliases.
    words = [pathlib.Path(sys.executable).with_name("accel-sched"), "capacity", "-f", "json"]
    words += ["--config-file", cloud.config_file, "--config-file", tmp_path / "conductor.conf"]
    done = subprocess.run(
        [*words, *flags({ALIAS: "gpu:1"})], capture_output=True, text=True, env={}
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["Fits"] == boots(lambda: site.boot("gpu:1")) == 4


def test_hosts_with_no_ram_left_are_among_the_causes(cloud, capacity):
    full = [host(f"h{n}", ram=2048) for n in range(5)]
    cloud.reset(host("cpus", vcpus=1), *full)
    for one in full:
        cloud.occupy(one.name, {"MEMORY_MB": 2048})
    said = "Then no host has room (hosts that lack RAM: 5; hosts that lack vCPUs: 1)."
    assert capacity({}) == (1, said)


def test_one_flavors_trouble_spoils_no_other_answer(cloud, scheduler_cli, services):
    GpuSite(cloud, Mode.PLACEMENT, [machine("a")], WEIGHERS + services.nova_conf())
    services.fault = 503
    cloud.add_flavor("gpu", {ALIAS: "gpu:1"})
    cloud.add_flavor("profile", {"accel:device_profile": "x"})
    cloud.add_flavor("region", {"resources:FPGA": "1", "function_name:gzip": "required"})
    layout = {"hw:numa_nodes": "1", "hw:numa_cpus.0": "0", "hw:numa_mem.0": "2G"}
    cloud.add_flavor("typo", {ALIAS: "gpu:1", **layout})
    found = rows_of(scheduler_cli("capacity", "-f", "json"))
    assert [row["Fits"] for row in found] == [2, None, None, 0]
    assert rows_of(scheduler_cli("status", "--devices", "-f", "json"))[0]["Free"] == 2


def test_counting_stops_on_a_host_that_takes_next_to_any_number(cloud, capacity, monkeypatch):
    monkeypatch.setattr(filling, "MAX_ON_A_HOST", 5)
    cloud.reset(host("a"))
    fits, limit = capacity({})
    assert (fits, "more may fit" in limit) == (5, True)


def test_a_heartbeat_that_ages_during_the_count_kills_no_host(cloud, capacity, monkeypatch):
    def load_and_wait(self, *arguments):
        load(self, *arguments)
        later = dry_run.timeutils.utcnow().replace(year=time.gmtime().tm_year + 4)
        monkeypatch.setattr(dry_run.timeutils, "utcnow", lambda **_: later)

    load = dry_run.Scheduler.__init__
    monkeypatch.setattr(dry_run.Scheduler, "__init__", load_and_wait)
    GpuSite(cloud, Mode.TRACKER, [machine("a")])
    assert capacity({ALIAS: "gpu:1"})[0] == 2


@pytest.mark.parametrize(
    ("specs", "fits", "said"),
    [
        ({ALIAS: "gup:1"}, None, "the nearest is gpu"),
        ({ALIAS: "gpu"}, 0, "Nova cannot read it"),
        ({ALIAS: "gpu:1", "hw:numa_nodes": "3"}, 0, "Nova refuses the request"),
        (
            {ALIAS: "gpu:1", "hw:numa_nodes": "1", "hw:numa_cpus.0": "0", "hw:numa_mem.0": "2G"},
            0,
            "'2G'",
        ),
        ({"resources:CUSTOM_NOWHERE": "1"}, 0, "CUSTOM_NOWHERE"),
        ({"resources:FPGA": "1", "function:nonsense": "required"}, 0, "Error in"),
    ],
)
def test_a_flavor_that_cannot_boot_gets_the_cause(cloud, capacity, specs, fits, said):
    GpuSite(cloud, Mode.PLACEMENT, [machine("a")])
    found, limit = capacity(specs)
    assert (found, said in limit) == (fits, True), limit


@pytest.mark.parametrize(("arguments", "said"), [("--ram=0", "--ram 0"), ("gpu1", "'gpu'")])
def test_bad_arguments_are_named(cloud, scheduler_cli, arguments, said):
    cloud.add_flavor("gpu", {})
    result = scheduler_cli("capacity", arguments)
    assert (result.status, said in result.err) == (1, True), result.err


@BOTH
def test_all_flavors_with_accelerators_share_one_reading(cloud, scheduler_cli, mode):
    GpuSite(cloud, mode, [machine("a", 8), machine("b", 4)])
    cloud.add_flavor("plain", {})
    cloud.add_flavor("nic", {ALIAS: "nic:1"})

    def run(*counts):
        for count in counts:
            cloud.add_flavor(f"g{count}", {ALIAS: f"gpu:{count}"}, vcpus=count)
        cloud.placement.requests()
        found = rows_of(scheduler_cli("capacity", "-f", "json"))
        calls = cloud.placement.requests()
        return {r["Flavor"]: r["Fits"] for r in found}, sum("candidates" in call for call in calls)

    _, readings = run(1)
    assert run(2, 3, 8) == ({"g1": 12, "g2": 6, "g3": 3, "g8": 1}, readings)


def test_as_a_program_it_needs_only_nova_conf_writes_nothing_and_shows_progress(cloud, tmp_path):
    notifying = "[oslo_messaging_notifications]\ndriver = log\n"
    GpuSite(cloud, Mode.PLACEMENT, [machine("a"), machine("b")], WEIGHERS + notifying)
    cloud.add_flavor("g1", {ALIAS: "gpu:1"})
    urls = (dry_run.CONF[section].connection for section in ("api_database", "database"))
    databases = [pathlib.Path(url.removeprefix("sqlite:///")) for url in urls]
    before = [path.read_bytes() for path in databases]
    cloud.placement.requests()
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    program = "import sys; from accel_sched.commands import main; status = main.main(); "
    program += "from nova import rpc; sys.exit(status or bool(rpc.NOTIFIER or rpc.TRANSPORT))"
    arguments = ["--config-file", cloud.config_file, "capacity", "g1", "-f", "json"]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={"HOME": str(tmp_path)},
    )
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            shown += part
    assert (done.returncode, json.loads(done.stdout)[0]["Fits"]) == (0, 4), shown
    assert b"flavor" in shown and b"Warning" not in shown
    assert [path.read_bytes() for path in databases] == before
    assert {call.split()[0] for call in cloud.placement.requests()} == {"GET"}


def test_the_trackers_table_gives_status_its_totals(cloud, scheduler_cli):
    site = GpuSite(cloud, Mode.TRACKER, [machine(name, 4) for name in ("full", "used", "shared")])
    site.occupy("full", *spread(GPU, 4))
    site.occupy("used", spread(GPU, 4)[0])
    site.occupy("shared")
    for compute in site.computes.values():
        compute.list_devices(cloud.context)
    [row] = rows_of(scheduler_cli("status", "--devices", "-f", "json"))
    assert (row["Capacity"], row["Used"], row["Free"], row["Whole Hosts"]) == (12, 5, 7, 1)
    text = scheduler_cli("status").out
    assert (
        f"full 4 of 4 {GPU.resource_class} used" in " ".join(text.split())
        and "no totals" not in text
    )


class TestWithApiCredentials:
    @pytest.mark.parametrize("record", [{"state": "down"}, None], ids=["down", "not listed"])
    def test_dead_hosts_are_known_and_the_rest_is_said_to_be_left_out(
        self, gpu_site, services, record
    ):
        gpu_site.start(Mode.PLACEMENT, machine("a"), machine("dead"))
        services.hypervisors[Provider("dead").uuid] = record
        result = gpu_site.run("capacity", "gpu:1", {})
        assert result.rows[0]["Fits"] == 2
        assert result.rows[0]["Limited By"] == "Then 2 GPUs are free on hosts that are down."
        assert "cannot see a filter of the site's own" in result.err
        verdicts = {r["Host"]: r["Verdict"] for r in gpu_site.run("explain", "gpu:1", {}).rows}
        assert verdicts == {"a": "free", "dead": "refused"}
        [devices] = gpu_site.run("status", "", {}, "--devices").rows
        assert (devices["Capacity"], devices["Free"], devices["Whole Hosts"]) == (4, 2, 1)

    def test_hosts_are_up_beyond_a_page_from_which_nova_dropped_one(self, gpu_site, services):
        gpu_site.start(Mode.PLACEMENT, *map(machine, ["unmapped", "a", "b", "c"]))
        services.hypervisors[Provider("unmapped").uuid] = None
        services.hypervisors_a_page = 2
        assert gpu_site.run("capacity", "gpu:1", {}).rows[0]["Fits"] == 6

    def test_the_trackers_flavors_get_no_count(self, gpu_site):
        gpu_site.start(Mode.TRACKER, machine("a"))
        [row] = gpu_site.run("capacity", "gpu:1", {}).rows
        assert (row["Fits"], "PCI tracker" in row["Limited By"]) == (None, True)

    def test_cold_regions_count_only_if_the_conductor_loads(self, site):
        site.add_regions("warm", "blank")
        site.load("warm", site.upload("gzip"))
        assert [site.run("capacity", BY_NAME, conf).rows[0]["Fits"] for conf in ("", LINE)] == [
            1,
            2,
        ]

    def test_they_stand_in_for_a_database_that_is_out_of_reach(self, cloud, os_cloud, tmp_path):
        cloud.reset(host("a", inventory={"VGPU": 3}))
        (tmp_path / "far.conf").write_text("[api_database]\nconnection = sqlite:////no/such.db\n")
        program = pathlib.Path(sys.executable).with_name("accel-sched")
        words = ["--config-file", tmp_path / "far.conf", "capacity", "-f", "json"]
        words += flags({"resources:VGPU": "1"})
        done = subprocess.run([program, *words], capture_output=True, text=True)
        assert json.loads(done.stdout)[0]["Fits"] == 3
        assert "Nova's database cannot be read" in done.stderr


@BOTH
class TestTheSameView:
    def test_explain_offers_what_the_scheduler_then_chooses(self, cloud, scheduler_cli, mode):
        machines = [
            Machine(name, spread(GPU, 4), [DEDICATED_NODE] * 2)
            for name in ("dead", "split", "whole")
        ]
        site = GpuSite(cloud, mode, machines)
        cloud.force_down("dead")
        site.occupy("split", *spread(GPU, 4)[1:3])
        specs = {ALIAS: "gpu:2", **PINNED}
        result = scheduler_cli("explain", "-f", "json", "--count=3", *flags(specs))
        found = rows_of(result)
        assert {(r["Server"], r["Host"]) for r in found if r["Rank"]} == {
            (1, "whole"),
            (2, "whole"),
        }
        reasons = {r["Host"]: r["Reason"] for r in found if r["Verdict"] == "refused"}
        assert "ComputeFilter" in reasons["dead"] and "NUMATopologyFilter" in reasons["split"]
        assert (result.status, "after 2 of the 3 servers" in result.err) == (1, True)
        assert [one.host for one in site.boot_many(2, "", specs)] == ["whole"] * 2

    def test_status_calls_no_host_whole_that_the_largest_flavor_cannot_take(
        self, cloud, scheduler_cli, mode
    ):
        site = GpuSite(
            cloud, mode, [machine(name, 4) for name in ("dead", "gpu-gone", "cpus-gone")]
        )
        cloud.force_down("dead")
        site.occupy("gpu-gone", spread(GPU, 4)[0])
        site.occupy("cpus-gone", vcpus=4)
        cloud.add_flavor("whole", {ALIAS: "gpu:4"}, vcpus=64)
        [row] = rows_of(scheduler_cli("status", "--devices", "-f", "json"))
        assert (row["Free"], row["Whole Hosts"], row["Stranded"]) == (7, 0, 7)
        assert row["Capacity"] == (None if mode is Mode.TRACKER else 12)
        states = [r["State"] for r in rows_of(scheduler_cli("status", "-f", "json"))]
        assert (states.count("down"), states.count("idle")) == (4, 7)

    def test_status_counts_the_gpus_that_numa_nodes_strand(self, cloud, scheduler_cli, mode):
        site = GpuSite(cloud, mode, [Machine("a", spread(GPU, 4), [DEDICATED_NODE] * 2)])
        site.occupy("a", vcpus=30, pinned_to=0)
        cloud.add_flavor("pinned", {ALIAS: "gpu:1", **PINNED}, vcpus=8)
        [row] = rows_of(scheduler_cli("status", "--devices", "-f", "json"))
        assert (row["Free"], row["Stranded"]) == (4, 2)
