import pathlib
import subprocess
import sys
import types

import pytest
from nova.compute import provider_config, provider_tree, resource_tracker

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


SITE = """meta: {schema_version: '1.0'}
providers:
  - identification: {uuid: $COMPUTE_NODE}
    inventories:
      additional:
        - CUSTOM_LLC: {total: 22, reserved: 2, allocation_ratio: 1.5}
    traits:
      additional: [CUSTOM_P_STATE_ENABLED]
"""


def as_nova_compute_applies(folder, host):
    tree, node = provider_tree.ProviderTree(), sandbox.host(host)
    tree.new_root(host, node.uuid)
    tracker = object.__new__(resource_tracker.ResourceTracker)
    tracker.compute_nodes = {host: types.SimpleNamespace(uuid=node.uuid)}
    tracker.absent_providers = set()
    tracker._merge_provider_configs(provider_config.get_provider_configs(str(folder)), tree)
    return tree.data(host)


def test_the_sites_entry_for_every_host_is_lost_with_a_warning_or_else_merged(cli, tmp_path):
    (tmp_path / "site.yaml").write_text(SITE)
    command = "inventory", "provider-yaml", EXAMPLE, "--host", "gpu01"
    alone = cli(*command)
    (tmp_path / "ours.yaml").write_text(alone.out)
    assert "CUSTOM_LLC" not in as_nova_compute_applies(tmp_path, "gpu01").inventory
    assert "skips any $COMPUTE_NODE" in alone.err
    assert "skips any $COMPUTE_NODE" in alone.out

    merged = cli(*command, "--merge", tmp_path / "site.yaml", "--drained")
    (tmp_path / "ours.yaml").write_text(merged.out)
    node = as_nova_compute_applies(tmp_path, "gpu01")
    assert merged.err == ""
    assert node.inventory["CUSTOM_LLC"] == {"total": 22, "reserved": 2, "allocation_ratio": 1.5}
    assert node.inventory[GPU] == {"total": 4, "reserved": 4}
    assert {"CUSTOM_P_STATE_ENABLED", "CUSTOM_GPU_NVIDIA"} < node.traits


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        (SITE.replace("CUSTOM_LLC", GPU), 0, f"has {GPU} too; the inventory file's stands"),
        (SITE.replace("uuid: $COMPUTE_NODE", "name: b"), 1, "one entry for $COMPUTE_NODE; found 0"),
        (f"{SITE}  - identification: {{name: gpu01}}", 1, "refuses a second entry for gpu01"),
        (SITE.replace("22", "many"), 1, "CUSTOM_LLC: total: expected a whole number"),
    ],
    ids=["class", "none", "host", "number"],
)
def test_a_sites_file_that_does_not_merge_cleanly(cli, tmp_path, text, status, message):
    (path := tmp_path / "site.yaml").write_text(text)
    result = cli("inventory", "provider-yaml", EXAMPLE, "--host", "gpu01", "--merge", path)
    assert (result.status, result.err.count("\n")) == (status, 1)
    assert message in result.err


def test_the_installed_novas_schema_has_the_last_word(cli, monkeypatch):
    monkeypatch.setitem(provider_config.SCHEMA_V1, "required", ["something_new"])
    result = cli("inventory", "provider-yaml", EXAMPLE, "--host", "gpu01")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("Nova would refuse this provider.yaml")


def test_without_nova_it_says_that_it_could_not_check(cli):
    arguments = ["inventory", "provider-yaml", str(EXAMPLE), "--host", "gpu01"]
    program = (
        "import sys; sys.modules['nova'] = None; import accel_sched.commands.main as m; m.main()"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert GPU in ran.stdout
    assert ran.stdout == cli(*arguments).out
    assert ran.stderr.startswith("not checked against Nova's schema")
