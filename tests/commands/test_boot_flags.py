"""capacity and explain answer for the boot that was described, or give no figure."""

import json

import pytest

from accel_sched.sandbox import WEIGHERS, Provider, host
from tests.commands.gpu_sites import machine
from tests.sites.gpu_site import GpuSite
from tests.sites.pci import Mode

GPU = "--property=pci_passthrough:alias=gpu:1"
VGPU = "--property=resources:VGPU=1"
PHYSICS = "a" * 32
TENANTS = f"{WEIGHERS}[scheduler]\nlimit_tenants_to_placement_aggregate = true\n"


def room(run, *arguments):
    result = run("capacity", "-f", "json", *arguments)
    assert result.out, result.err
    return json.loads(result.out)[0]


@pytest.mark.parametrize(
    ("zone", "fits"), [("east", 2), ("west", 4), ("west:b", 4), ("west:a", 0), ("nova", 6)]
)
def test_a_zone_counts_its_own_hosts(cloud, scheduler_cli, zone, fits):
    zones = machine("a", 2, availability_zone="east"), machine("b", 4, availability_zone="west")
    GpuSite(cloud, Mode.TRACKER, zones)
    assert room(scheduler_cli, GPU, "--availability-zone", zone)["Fits"] == fits


def test_a_projects_name_answers_as_its_id_does(cloud, os_cloud, services, scheduler_cli):
    machines = [machine("a", 2, filter_tenant_id=PHYSICS), machine("b", 4)]
    GpuSite(cloud, Mode.TRACKER, machines, TENANTS)
    services.projects.append({"id": PHYSICS, "name": "physics"})
    flags = ["--project=physics"], [f"--project={PHYSICS.upper()}"], []
    assert [room(scheduler_cli, GPU, *flag)["Fits"] for flag in flags] == [2, 2, 6]


@pytest.mark.parametrize("command", ["capacity", "explain"])
@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--project=physics", "'physics' is no id"),
        ("--availability-zone=eats", "the nearest is 'east'"),
        ("--availability-zone=", "is empty"),
        ("--image=nothing", "no image has the name or id 'nothing'"),
        ("--hint=group=web", "give the id of a server group"),
        (f"--hint=group={Provider('x').uuid}", "no server group has the id"),
    ],
)
def test_a_name_that_is_unknown_gives_no_answer(
    cloud, os_cloud, scheduler_cli, command, flag, said
):
    GpuSite(cloud, Mode.TRACKER, [machine("a", availability_zone="east")])
    result = scheduler_cli(command, GPU, flag)
    assert (result.status, result.out, said in result.err) == (1, "", True), result.err


@pytest.mark.parametrize("has_config", [False, True])
def test_a_boot_volume_takes_none_of_the_hosts_root_disk(
    cloud, os_cloud, services, cli, scheduler_cli, has_config
):
    cloud.reset(host("a", inventory={"VGPU": 4, "DISK_GB": 10}))
    services.add_flavor("f", {"resources:VGPU": "1"}, disk=50, **{"OS-FLV-EXT-DATA:ephemeral": 3})
    run = scheduler_cli if has_config else cli
    flags = [], ["--boot-from-volume"], ["--boot-from-volume", "100"]
    rooms = [room(run, "f", *flag) for flag in flags]
    assert [(own["Fits"], own["Code"]) for own in rooms] == [
        (0, "no_such_host"),
        *[(3, "disk")] * 2,
    ]


def test_an_images_properties_count(cloud, os_cloud, services, scheduler_cli):
    cloud.reset(
        host("a", inventory={"VGPU": 4}, traits=["HW_CPU_X86_AVX2"]),
        host("b", inventory={"VGPU": 2}),
    )
    image = services.add_image({"name": "cuda", "trait:HW_CPU_X86_AVX2": "required"})
    for name in "cuda", image:
        found = room(scheduler_cli, VGPU, "--image", name)
        assert (found["Fits"], found["Code"]) == (4, "traits")


def test_explain_ranks_with_novas_own_weighers(cloud, scheduler_cli):
    for multiplier, best in (1, "large"), (-1, "small"):
        cloud.restart(f"{WEIGHERS}ram_weight_multiplier = {multiplier}\n")
        cloud.reset(host("large", ram=65536), host("small", ram=8192))
        first = json.loads(scheduler_cli("explain", "--ram=2048", "-f", "json").out)[0]
        assert first["Host"] == best == cloud.boot({}).host


class TestWithOnlyApiCredentials:
    @pytest.fixture(autouse=True)
    def fleet(self, cloud, os_cloud):
        cloud.reset(host("a", inventory={"VGPU": 4, "PCPU": 8}))

    @pytest.mark.parametrize(
        ("flag", "metadata", "depends_on"),
        [
            ("--property=hw:cpu_policy=dedicated", {}, "NUMA nodes"),
            ("--property=aggregate_instance_extra_specs:ssd=true", {}, "the key aggregate_"),
            ("--hint=reservation=l1", {}, "the hint reservation"),
            (f"--project={PHYSICS}", {"filter_tenant_id": "b" * 32}, "filter_tenant_id of"),
            ("--vcpus=1", {"trait:CUSTOM_GPU": "required"}, "trait:CUSTOM_GPU of aggregate kept"),
        ],
    )
    def test_what_only_nova_knows_gives_no_figure(self, cli, services, flag, metadata, depends_on):
        services.add_aggregate("kept", metadata, Provider("a"))
        found = room(cli, VGPU, "--vcpus=1", flag)
        assert found["Fits"] is None
        assert depends_on in found["Limited By"] and "--config-file" in found["Limited By"]
        assert depends_on in cli("explain", VGPU, "--vcpus=1", flag).out

    def test_that_nothing_fits_is_known_all_the_same(self, cli):
        found = room(cli, "--property=resources:VGPU=5", "--hint=reservation=l1")
        assert (found["Fits"], found["Code"]) == (0, "no_such_host")

    def test_a_pinned_server_may_fit_on_a_host_without_dedicated_cpus(self, cloud, cli):
        cloud.reset(host("a", inventory={"VGPU": 4}))
        flags = VGPU, "--property=hw:cpu_policy=dedicated"
        assert (room(cli, *flags, "--vcpus=2")["Fits"], cli("check", *flags).status) == (None, 0)

    def test_a_server_needs_the_database(self, cli):
        assert "--config-file" in cli("explain", "--server", "x").err
