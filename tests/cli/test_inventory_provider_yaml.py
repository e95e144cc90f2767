import pathlib
import subprocess
import sys

import pytest
from nova.compute import provider_config

from accel_sched import sandbox

EXAMPLE = pathlib.Path(__file__).parents[2] / "etc" / "inventory-flat.yaml"
GPU, HBM = "CUSTOM_ACCELERATOR_GPU", "CUSTOM_ACCELERATOR_MEMORY_HBM"


@pytest.fixture
def as_nova_reads(cli, tmp_path):
    def read(path, host, *options):
        result = cli("inventory", "provider-yaml", path, "--host", host, *options)
        (tmp_path / "nova").mkdir()
        (tmp_path / "nova" / "provider.yaml").write_text(result.out)
        provider = provider_config.get_provider_configs(str(tmp_path / "nova"))[host]
        inventories = {k: v for i in provider["inventories"]["additional"] for k, v in i.items()}
        return inventories, provider["traits"]["additional"]

    return read


def write(tmp_path, devices, host="a"):
    path = tmp_path / "inventory.yaml"
    path.write_text(f"version: 1\nhosts: [{{name: {host}, devices: [{devices}]}}]")
    return path


def test_the_scheduler_sees_each_devices_memory_in_the_sum(as_nova_reads, cloud):
    inventories, traits = as_nova_reads(EXAMPLE, "gpu03")
    assert inventories == {GPU: {"total": 4}, HBM: {"total": 4 * 40960, "max_unit": 40960}}
    assert traits == ["CUSTOM_GPU_NVIDIA", "CUSTOM_GPU_NVIDIA_A100"]
    cloud.reset(sandbox.host("gpu03", inventory={k: v["total"] for k, v in inventories.items()}))
    one = {f"resources1:{GPU}": "1"}
    assert cloud.boot({**one, "device_memory1:40GB": "required"}).host == "gpu03"
    with pytest.raises(sandbox.NoValidHost):
        cloud.boot({**one, "device_memory1:41GB": "required"})


def test_regions_add_up_and_drained_reserves_them_all(as_nova_reads, tmp_path):
    cards = "{name: 'c[0-1]', type: FPGA, regions: [{name: 'r[0-2]', function: 0123}]}"
    assert as_nova_reads(write(tmp_path, cards, host="007"), "007", "--drained") == (
        {"CUSTOM_ACCELERATOR_FPGA": {"total": 6, "reserved": 6}},
        ["CUSTOM_FPGA_FUNCTION_0123"],
    )


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("vendor: A", "vendor: B", "a_x and a_y differ (CUSTOM_FPGA_A against CUSTOM_FPGA_B)"),
        ("memory: {HBM: 1GB}", "", f"a_x and a_y differ ({HBM}=1024 against none)"),
        ("slots: 2", "", "a_x and a_y differ"),
        ("regions: [{name: 'r[0-1]'}]", "regions: [{name: r}]", "a_x and a_y differ (2 regions"),
        ("regions: [{name: r, function: 1}]", "regions: [{name: r}]", "a_x_r and a_y_r differ"),
    ],
)
def test_devices_that_differ_are_refused(cli, tmp_path, one, other, message):
    path = write(tmp_path, f"{{name: x, type: FPGA, {one}}}, {{name: y, type: FPGA, {other}}}")
    result = cli("inventory", "provider-yaml", path, "--host", "a")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith(f"{path}: host a: {message}")


@pytest.mark.parametrize(
    ("host", "message"), [("node1", "has no devices"), ("node2", "did you mean node1?")]
)
def test_a_host_with_nothing_to_print(cli, tmp_path, host, message):
    result = cli("inventory", "provider-yaml", write(tmp_path, "", "node1"), "--host", host)
    assert (result.status, result.out) == (1, "")
    assert message in result.err


def test_the_installed_novas_schema_has_the_last_word(cli, monkeypatch):
    monkeypatch.setitem(provider_config.SCHEMA_V1, "required", ["something_new"])
    result = cli("inventory", "provider-yaml", EXAMPLE, "--host", "gpu01")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("Nova would refuse this provider.yaml")


def test_without_nova_it_says_that_it_could_not_check(cli):
    arguments = ["inventory", "provider-yaml", str(EXAMPLE), "--host", "gpu01"]
    program = "import sys; sys.modules['nova'] = None; import accel_sched.cli.main as m; m.main()"
    ran = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert GPU in ran.stdout
    assert ran.stdout == cli(*arguments).out
    assert ran.stderr.startswith("not checked against Nova's schema")
