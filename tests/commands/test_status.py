import json

import pytest

from accel_sched.fpga.marks import UNKNOWN, Mark
from accel_sched.sandbox import Provider, fpga_host, function_trait, gpus, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import function_id, gpu_host

pytestmark = pytest.mark.usefixtures("os_cloud")

DDR = "CUSTOM_ACCELERATOR_MEMORY_DDR"
GZIP, AES = function_id("gzip"), function_id("aes")


@pytest.fixture
def fleet(cloud, services):
    regions = [region("r0", "gzip"), region("r1", "gzip", slots=4), region("r2")]
    flat = {"inventory": {FPGA: 2}, "traits": map(function_trait, ["gzip", "aes"])}
    cloud.reset(
        host("node10", Provider("card", {DDR: 8192}, children=regions)),
        host("node9", **flat),
        gpu_host("gpus", 1),
        host("plain", Provider("nic", {"SRIOV_NET_VF": 8})),
    )
    cloud.occupy("r1", {FPGA: 1})
    services.add_image({"accel:function_id": GZIP, "accel:function_name": "gzip"})


def rows(cli, *arguments):
    return [list(row.values()) for row in json.loads(cli("status", "-f", "json", *arguments).out)]


def test_the_tree_and_the_copies(fleet, cli):
    flat = " and ".join({GZIP: "gzip"}.get(found, found) for found in sorted([GZIP, AES]))
    assert cli("status").out.splitlines() == [
        "gpus",
        "  gpus.gpu0  0 of 1 PGPU used",
        f"node9        {flat}, 0 of 2 used",
        "node10",
        "  card       0 GiB of 8 GiB DDR used",
        "    r0       gzip, 0 of 1 used",
        "    r1       gzip, 1 of 4 used",
        "    r2       (blank), 0 of 1 used",
        "",
        "Function                                 Idle  Busy  Free slots",
        f"gzip ({GZIP})     2     1           6",
        f"{AES}            1     0           2",
        "(blank)                                     1     0           1",
        "",
        "Resource class           Capacity  Used  Free  Whole hosts  Whole link groups  Stranded",
        "CUSTOM_ACCELERATOR_FPGA         8     1     7            1                  0         -",
        "PGPU                            1     0     1            1                  0         -",
    ]


def test_rows_for_programs(fleet, cli):
    assert [row[:11] for row in rows(cli)[2:]] == [
        ["node10", "node10", "card", DDR, 0, 8192, "", "", "idle", "", ""],
        ["node10", "card", "r0", FPGA, 0, 1, GZIP, "gzip", "idle", "", ""],
        ["node10", "card", "r1", FPGA, 1, 4, GZIP, "gzip", "busy", "", ""],
        ["node10", "card", "r2", FPGA, 0, 1, "", "", "blank", "", ""],
    ]
    assert rows(cli, "--functions")[0] == [GZIP, "gzip", 2, 1, 6, 0, 0]


def test_a_host_with_no_memory_left_is_shown_just_the_same(fleet, cloud, cli):
    before = rows(cli)
    cloud.occupy("node10", {"MEMORY_MB": 262144})
    assert rows(cli) == before


def test_a_drained_region_is_no_idle_copy(cloud, cli):
    cloud.reset(fpga_host("a", "gzip"))
    path = f"/resource_providers/{Provider('a.r0').uuid}/inventories/{FPGA}"
    cloud.placement.api.request(
        "PUT", path, {"total": 1, "reserved": 1, "resource_provider_generation": 0}
    )
    assert f"a.r0  {GZIP}, drained\n" in cli("status").out
    assert rows(cli, "--functions") == [[GZIP, "", 0, 0, 0, 0, 0]]


def test_a_disabled_hosts_copy_is_not_free(cloud, cli):
    cloud.reset(host("a", region("r", "gzip"), traits=["COMPUTE_STATUS_DISABLED"]))
    assert cli("status").out.splitlines()[0] == "a    disabled"
    assert rows(cli, "--functions") == [[GZIP, "", 0, 0, 0, 0, 0]]


class TestMarks:
    @pytest.fixture
    def image(self, cloud, services):
        image = services.add_image({"accel:function_id": GZIP, "accel:function_name": "gzip"})
        mark = Mark(image).trait
        regions = [
            region("r0", "gzip", mark),
            region("r1", "aes", mark),
            region("r2", "aes", mark, slots=4),
        ]
        cloud.reset(host("a", *regions))
        cloud.occupy("r2", {FPGA: 1})
        return image

    def test_they_show_what_is_loading_what_is_suspect_and_which_image(self, image, cli):
        assert cli("status").out.splitlines() == [
            "a",
            f"  r0  gzip, 0 of 1 used, image {image}",
            f"  r1  gzip (suspect), 0 of 1 used, image {image}",
            f"  r2  gzip (loading), 1 of 4 used, image {image}",
            "",
            "Function                                 Idle  Busy  Free slots  Loading  Suspect",
            f"gzip ({GZIP})     1     1           4        1        1",
        ]
        assert [row[8:10] for row in rows(cli)] == [
            [s, image] for s in ("idle", "suspect", "loading")
        ]

    def test_they_are_not_read_if_the_scheduler_does_not(self, image, cli, tmp_path):
        (tmp_path / "nova.conf").write_text("[accel_sched]\nmark_regions = false")
        assert rows(cli, "--functions", "--config-file", tmp_path / "nova.conf") == [
            [GZIP, "gzip", 1, 0, 1, 0, 0],
            [AES, "", 1, 1, 4, 0, 0],
        ]


class TestGpus:
    @pytest.fixture
    def nova_conf(self, cloud, services, tmp_path):
        cloud.reset(*(gpus.gpu_host(name, 4, link_size=2) for name in "abc"))
        for device in "a.gpu0", "a.gpu1", "a.gpu2":
            cloud.occupy(device, {gpus.GPU: 1})
        cloud.occupy("b", {"MEMORY_MB": 262144})
        services.add_flavor("pair", gpus.flavor(2))
        (tmp_path / "nova.conf").write_text(gpus.PLUGIN)
        return f"--config-file={tmp_path / 'nova.conf'}"

    def test_what_no_flavor_can_use_is_stranded(self, nova_conf, cli, services):
        assert rows(cli, "--devices", nova_conf) == [[gpus.GPU, 12, 3, 9, 2, 4, 5]]
        services.add_flavor("one", gpus.flavor(1))
        assert rows(cli, "--devices", nova_conf)[0][-1] == 4

    def test_without_the_aliases_it_says_so(self, nova_conf, cli):
        lines = cli("status").out.splitlines()
        assert lines[4] == f"  a.gpu3  0 of 1 {gpus.GPU} used, link group 1"
        assert lines[-2].split() == [gpus.GPU, "12", "3", "9", "2", "4", "-"]
        assert "such as pair. Give the --config-file" in lines[-1]

    def test_without_novas_api_the_rest_is_counted(self, nova_conf, cli, services):
        services.fault = 403
        assert rows(cli, "--devices", nova_conf) == [[gpus.GPU, 12, 3, 9, 2, 4, None]]


def test_a_large_fleet_takes_two_requests(cloud, cli):
    cloud.reset(*[fpga_host(f"h{i}", "gzip", None) for i in range(1001)])
    assert rows(cli, "--functions") == [[one, "", 1001, 0, 1001, 0, 0] for one in (GZIP, "")]
    assert [request.split()[0] for request in cloud.placement.requests()] == ["GET", "GET"]


def test_no_accelerators(cloud, cli):
    cloud.reset(host("plain"))
    assert cli("status").out.startswith("Placement has no accelerators.\nDevices that only Nova")


def test_without_glance_it_shows_ids(fleet, cli, services):
    services.fault = 503
    result = cli("status")
    assert result.status == 0
    assert f"{GZIP}, 1 of 4 used" in result.out
    assert "Glance answered 503" in result.err


@pytest.mark.parametrize("output", ["text", "table"])
def test_names_stay_text(cloud, cli, services, output):
    cloud.reset(fpga_host("a\x1b[2J", "gzip"))
    services.add_image({"accel:function_id": GZIP, "accel:function_name": "z\x1b]0;x\x07"})
    out = cli("status", "-f", output).out
    assert r"a\x1b[2J" in out
    assert r"z\x1b]0;x\x07" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(("fault", "cause"), [(401, "answered 401"), (None, "placement: ")])
def test_a_placement_that_refuses_or_is_down_gives_one_line(cli, services, tmp_path, fault, cause):
    entry = {"auth_type": "admin_token", "auth": {"endpoint": services.url, "token": "wrong"}}
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"sandbox": entry}}))
    services.fault = fault
    if not fault:
        services.close()
    result = cli("status")
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err


def test_a_region_that_may_hold_anything_shows_no_function(cloud, cli):
    failed = region("r1", "gzip", "CUSTOM_ACCEL_SCHED_FAILED_LOADS_1")
    cloud.reset(host("h", region("r0", "gzip", UNKNOWN.trait, slots=2), failed))
    cloud.occupy("r0", {FPGA: 1})
    out = cli("status").out
    assert out.splitlines()[1:3] == ["  r0  (suspect), 1 of 2 used", "  r1  (suspect), 0 of 1 used"]
    assert rows(cli, "--functions") == [["", "", 0, 0, 0, 0, 2]]
