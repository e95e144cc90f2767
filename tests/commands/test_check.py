"""check without a cloud, and how it finds flavors in one."""

import json
import subprocess
import sys

import pytest
from nova import exception
from nova.api.validation.extra_specs import validators

from accel_sched.commands.check.spelling import profile_slips
from accel_sched.sandbox import NoValidHost, fpga_host
from tests.flavors import BARE, wanting

FPGA = "resources1:FPGA=1"
PROFILE = "accel:device_profile=p"


@pytest.fixture(autouse=True)
def _no_cloud_is_named(monkeypatch):
    monkeypatch.delenv("OS_CLOUD", raising=False)
    monkeypatch.delenv("OS_AUTH_URL", raising=False)


@pytest.fixture
def check(cli):
    def run(*properties):
        result = cli("check", "-f", "json", *[f"--property={text}" for text in properties])
        rows = json.loads(result.out)
        assert result.status == any(row["Level"] == "error" for row in rows)
        return rows

    return run


def errors(rows):
    return [(row["Code"], row["Key"], row["Fix"]) for row in rows if row["Level"] == "error"]


@pytest.mark.parametrize(
    ("typed", "code", "meant"),
    [
        ("fuction1:3AFB=required", "near-miss", "function1:3AFB=required"),
        ("Functions:3AFB=preferred", "near-miss", "function:3AFB=preferred"),
        ("function-name1:gzip=required", "near-miss", "function_name1:gzip=required"),
        ("function_nam:gzip=required", "near-miss", "function_name:gzip=required"),
        ("device_memroy1:16GB=required", "near-miss", "device_memory1:16GB=required"),
        ("other1:function:3AFB=required", "near-miss", "others1:function:3AFB=required"),
        ("together:link=preferred", "near-miss", "others:together:link=preferred"),
        ("together=card", "near-miss", "others:together:card=required"),
        ("togther_link=required", "near-miss", "others:together:link=required"),
        ("other:together:link=required", "near-miss", "others:together:link=required"),
        ("others:togther:link=required", "unknown-keyword", "others:together:link=required"),
        ("pci_passthru:alias=gpu:1", "near-miss", "pci_passthrough:alias=gpu:1"),
        ("accel:video_ram=16GB", "near-miss", "device_memory:16GB=required"),
        ("accel:device-profile=p", "near-miss", "accel:device_profile=p"),
        ("resource:VCPU=2", "near-miss", "resources:VCPU=2"),
        ("triat1:CUSTOM_X=required", "near-miss", "trait1:CUSTOM_X=required"),
        ("function_id1:3AFB=required", "near-miss", "function1:3AFB=required"),
        ("function_id:3AFB=required", "near-miss", "function:3AFB=required"),
        ("function_name_1:gzip=required", "near-miss", "function_name1:gzip=required"),
        ("accel:profile=p", "near-miss", "accel:device_profile=p"),
        ("resources=VCPU:2", "near-miss", "resources:VCPU=2"),
        ("trait1=CUSTOM_X", "near-miss", "trait1:CUSTOM_X=required"),
        ("trait1:custom_x=required", "bad-key", "trait1:CUSTOM_X=required"),
        ("grouppolicy=none", "near-miss", "group_policy=none"),
        ("traits1:CUSTOM_X=required", "traits-plural", "trait1:CUSTOM_X=required"),
        ("traits:CUSTOM_X=required", "traits-plural", "trait:CUSTOM_X=required"),
        ("traits1: CUSTOM_X=required", "traits-plural", "trait1:CUSTOM_X=required"),
        ("trait1: CUSTOM_X=required", "stray-space", "trait1:CUSTOM_X=required"),
        ("trait1:CUSTOM_X= required", "stray-space", "trait1:CUSTOM_X=required"),
        ("resources :VCPU=2", "stray-space", "resources:VCPU=2"),
        ("group_policy =none", "stray-space", "group_policy=none"),
        ("resources:custom-x=1", "bad-key", "resources:CUSTOM_X=1"),
    ],
)
def test_a_slip_makes_one_error_whose_fix_passes(check, typed, code, meant):
    assert errors(check(FPGA, typed)) == [(code, typed.partition("=")[0], f"write {meant}")]
    assert errors(check(FPGA, meant)) == []


@pytest.mark.parametrize(
    ("properties", "code"),
    [
        (["function1:3AFB=requierd"], "bad-strength"),
        (["function1:gzip=required"], "bad-function"),
        (["function1=required"], "missing-argument"),
        (["bitstream1:latest=required"], "bad-image-id"),
        (["others1:funktion:3AFB=required"], "unknown-keyword"),
        (["device_memory1:16=required"], "bad-amount"),
        (["function1:AA=required", "function1:BB=required"], "two-functions"),
        (["function2:3AFB=required"], "no-group"),
        (["device_memory2:16GB=required"], "no-group"),
        (["function_fast:3AFB=required"], "no-group"),
        (["trait2:CUSTOM_X=required"], "no-group"),
        (["resources2:FPGA=1"], "no-group-policy"),
        (["resources2:FPGA=1", "group_policy=any"], "bad-value"),
        (["trait1:CUSTOM_X=preferred"], "bad-value"),
        (["resources:VCPU=two"], "bad-value"),
        (["function_name1:zip/fast=required"], "bad-key"),
    ],
)
def test_errors(check, properties, code):
    assert [found[0] for found in errors(check(FPGA, *properties))] == [code]


@pytest.mark.parametrize(
    "properties",
    [
        ["functional_test:suite=required", "function=web", "functions:db=true"],
        ["hw:cpu_policy=dedicated", "quota:cpu_shares=2", "other=1", "resources:VCPU= 0"],
        [
            FPGA,
            "trait1:CUSTOM_FPGA_FUNCTION_INTEL_3AFB=required",
            " Device_Memory1 : 1 gb=REQUIRED",
        ],
        [FPGA, PROFILE],
        [PROFILE, "function:3AFB=required", "device_memorydevice_profile_1:8GB=required"],
    ],
)
def test_sound_keys_and_other_peoples_pass(check, properties):
    assert check(*properties) == []


def test_a_slip_in_a_group_does_not_blame_its_other_keys(check):
    rows = check("resources_a :FPGA=1", "device_memory_a:16GB=required")
    assert [row["Code"] for row in rows] == ["stray-space"]


def test_a_slip_does_not_hide_the_next_mistake_in_its_key(check):
    rows = check(FPGA, "fuction1:3AFB=requierd")
    assert [(code, key) for code, key, _ in errors(rows)] == [
        ("near-miss", "fuction1:3AFB"),
        ("bad-strength", "fuction1:3AFB"),
    ]


def test_nor_does_that_mistake_hide_the_slip(check):
    assert [row["Code"] for row in check(FPGA, "fuction:gzip=required")] == [
        "near-miss",
        "bad-function",
    ]


def test_together_without_a_colon_is_a_warning(check):
    (row,) = check(FPGA, "others=together:link=required")
    assert (row["Code"], row["Fix"]) == ("no-colon", "write others:together:link=required")


@pytest.mark.parametrize(
    ("keys", "proposes"),
    [
        ([FPGA], True),
        ([FPGA, "trait1:CUSTOM_FPGA_XILINX=required"], False),
        (["resources1:CUSTOM_ACCELERATOR_FPGA=1"], False),
    ],
)
def test_only_a_profile_that_cyborg_programs_is_proposed(check, keys, proposes):
    (row,) = check(*keys, "function1:3AFB=required")
    assert (row["Code"], "profile create" in row["Fix"]) == ("no-profile", proposes)


def test_others_without_a_colon_is_a_warning(check):
    (row,) = check(FPGA, "others1=device_memory:16GB=required")
    assert (row["Level"], row["Code"]) == ("warning", "no-colon")
    assert row["Fix"] == "write device_memory1:16GB=required"


@pytest.mark.parametrize(
    "specs",
    [
        {**BARE, "traits1:CUSTOM_PROGRAMMABLE": "required"},
        {**BARE, "trait2:CUSTOM_PROGRAMMABLE": "required", "group_policy": "none"},
        {**BARE, "function1:3AFB": "requierd"},
        {key: value for key, value in wanting("a", "b").items() if key != "group_policy"},
    ],
)
def test_what_it_says_is_refused_the_scheduler_refuses(check, cloud, specs):
    cloud.reset(fpga_host("h", None, None))
    assert errors(check(*map("=".join, specs.items())))
    with pytest.raises(NoValidHost):
        cloud.boot(specs)


@pytest.mark.parametrize(
    ("typed", "code", "fix"),
    [
        ("resources:GPU=1", "bad-key", "resources:PGPU=1 or resources:CUSTOM_GPU=1"),
        ("resources:GPU=0", "bad-key", "resources:CUSTOM_GPU=0"),
        ("resources:CUSTOM_=1", "bad-key", "resources:CUSTOM_NAME=1"),
        ("trait1:HW_CPU_X86_AVX3=forbidden", "bad-key", "trait1:HW_CPU_X86_AVX2=forbidden"),
        ("trait:FPGA_INTEL=required", "bad-key", "trait:CUSTOM_FPGA_INTEL=required"),
        ("accel:region=1", "bad-key", "device profile"),
        ("hw:cpu_polcy=dedicated", "bad-key", "hw:cpu_policy"),
        ("hw:cpu_policy=pinned", "bad-value", "correct the value"),
        ("hw:numa_nodes=0", "bad-value", "correct the value"),
        ("pci_passthrough:alias=a100", "bad-value", "correct the value"),
    ],
)
def test_what_novas_validators_refuse_is_an_error(check, typed, code, fix):
    with pytest.raises(exception.ValidationError):
        validators.validate(*typed.split("="))
    [(found_code, key, found_fix)] = errors(check(FPGA, typed))
    assert (found_code, key) == (code, typed.partition("=")[0])
    assert fix in found_fix


DEVICE_SPEC = 'pci_passthrough:spec=[{"vendor_id":"10de","product_id":"2206"}]'


@pytest.mark.parametrize(
    ("works", "stray"),
    [
        ("pci_passthrough:alias=gpu:1", DEVICE_SPEC),
        ("pci_passthrough:alias=gpu:1", "pci_passthru:alias=nic:1"),
        ("pci_passthrough:alias=gpu:1", "pci_passthrough:alias =nic:1"),
        ("group_policy=isolate", "grouppolicy=none"),
        ("resources:VGPU=1", "resource:VGPU=2"),
        ("resources:VGPU=1", "resources:vgpu=2"),
        ("resources:PGPU=1", "resources:GPU=2"),
        ("trait1:CUSTOM_X=required", "traits1:CUSTOM_X=forbidden"),
        ("device_memory:16GB=preferred", "accel:video_ram=16GB"),
        ("others:together:link=required", "others:togther:link=preferred"),
        ("others:together:link=required", "others=together:link=required"),
    ],
)
def test_no_fix_overwrites_a_key_that_is_there(check, works, stray):
    [row] = check(FPGA, works, stray)
    assert row["Key"] == stray.partition("=")[0]
    assert row["Fix"] == f"remove the key, because {works} is already there"


def test_a_fix_for_several_keys_keeps_those_that_are_new(check):
    stray = "others=together:link=required,together:card=required"
    [row] = check(FPGA, "others:together:link=required", stray)
    assert row["Fix"] == "write others:together:card=required"


def test_a_device_spec_is_not_offered_as_an_alias(check):
    fix = "write pci_passthrough:alias=ALIAS:COUNT"
    assert errors(check(DEVICE_SPEC)) == [("near-miss", "pci_passthrough:spec", fix)]


def test_no_fix_overwrites_a_key_of_a_device_profile():
    [slip] = profile_slips({"accel:bitstream_id": "a", "accel:bitstream": "b"})
    assert slip.fix == "remove the key, because accel:bitstream_id=a is already there"


def test_without_nova_it_says_what_it_could_not_check(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "nova", None)
    result = cli("check", "--property=resources:GPU=1")
    assert (result.status, "not installed" in result.out) == (1, False)
    result = cli("check", "--property=hw:cpu_policy=pinned")
    assert (result.status, "Nova is not installed here" in result.out) == (0, True)


def test_the_sites_own_spellings_and_names_count(cli, tmp_path):
    (tmp_path / "catalog.yaml").write_text("version: 1\nbitstreams: [{name: gzip, function: AB}]")
    (tmp_path / "nova.conf").write_text(
        "[accel_sched]\nfunction_trait_patterns = CUSTOM_ACME_{id}\nuse_glance = false\n"
        f"catalog_file = {tmp_path}/catalog.yaml\n"
    )
    arguments = "check", "--config-file", tmp_path / "nova.conf", "--property", FPGA, "--property"
    assert cli(*arguments, "function1:CUSTOM_ACME_AB=required").status == 0
    out = cli(*arguments, "function_name1:gzpi=required").out
    assert "[unknown-name]" in out
    assert "'gzip'" in out


def test_text_gives_the_code_the_cause_and_the_fix(cli):
    lines = cli("check", "--property", FPGA, "--property", "traits1:CUSTOM_X=required").out
    assert lines.splitlines() == [
        "error [traits-plural] 'traits1:CUSTOM_X=required'",
        "  cause: Nova reads this as a trait of group s1, and placement refuses the request",
        "  fix:   write trait1:CUSTOM_X=required",
        "No cloud is named: regions, images and profiles were not checked.",
        "Flavors: 1, errors: 1, warnings: 0",
    ]


@pytest.mark.parametrize("command", ["capacity", "check", "explain", "status"])
def test_help_imports_nothing_heavy(command):
    script = (
        "import sys; from accel_sched.commands import main; "
        f"main.main(['help', {command!r}]); "
        "print(*{'nova', 'openstack', 'keystoneauth1', 'oslo_config'} & {*sys.modules}, end='.')"
    )
    out = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert f"usage: accel-sched {command}" in out
    assert out.endswith("\n.")


@pytest.mark.usefixtures("os_cloud")
class TestFlavors:
    def test_all_reads_every_page_and_private_flavors(self, cli, services):
        services.flavors_a_page = 2
        for name in "abc":
            services.add_flavor(name, {"grouppolicy": "none"} if name == "b" else {})
        services.add_flavor("d", {"grouppolicy": "none"}, **{"os-flavor-access:is_public": False})
        result = cli("check", "--all", "-f", "value", "-c", "Flavor")
        assert (result.status, result.out) == (1, "b\nd\n")
        assert result.err == "Flavors: 4, errors: 2, warnings: 0\n"

    def test_by_name_or_id_with_keys_added(self, cli, services):
        services.add_flavor("a", {"resources1:FPGA": "1"}, id="7")
        assert cli("check", "a", "7").status == 0
        assert "a: error [no-group-policy]" in cli("check", "7", "--property=resources2:FPGA=1").out

    @pytest.mark.parametrize("output", ["text", "table", "value"])
    def test_names_stay_text(self, cli, services, output):
        services.add_flavor("a\x1b[2J\n", {"grouppolicy": "\x07"})
        out = cli("check", "--all", "-f", output).out
        assert r"a\x1b[2J\n" in out
        assert not {"\x1b", "\x07"} & set(out)

    @pytest.mark.parametrize(
        ("arguments", "fault", "cause"),
        [
            (["fpga.smal"], None, "the nearest names are 'fpga.small'"),
            (["--all"], 401, "Nova answered 401"),
            (["--all"], "html", "not in JSON"),
            (["--all"], "nonsense", "not in JSON"),
            ([], None, "give either --all"),
            (["--all", "fpga.small"], None, "give either --all"),
            (["--property", "function1:3AFB"], None, "is not KEY=VALUE"),
            (["--all", "--os-cloud", "nowhere"], None, "nowhere"),
            (["--property", FPGA, "--os-cloud", "nowhere"], None, "nowhere"),
        ],
    )
    def test_bad_input_gives_one_line(self, cli, services, arguments, fault, cause):
        services.add_flavor("fpga.small", {})
        services.fault = fault
        result = cli("check", *arguments)
        assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
        assert cause in result.err

    def test_keys_alone_are_checked_even_if_the_cloud_is_down(self, cli, services):
        services.fault = 500
        out = cli("check", f"--property={FPGA}", "--property=fuction1:3AFB=required").out
        assert "[near-miss]" in out
        assert "The cloud cannot be used (Glance answered 500" in out

    @pytest.mark.parametrize(
        ("entry", "cause"),
        [
            ("", "Check clouds.yaml"),
            ("{auth: {auth_url: URL, username: u, password: p, project_id: x}}", "is it Keystone"),
        ],
    )
    def test_a_wrong_entry_in_clouds_yaml(self, cli, services, tmp_path, entry, cause):
        services.fault = 401
        entry = entry.replace("URL", repr(services.url))
        (tmp_path / "clouds.yaml").write_text(f"clouds:\n  sandbox: {entry}")
        result = cli("check", "--all")
        assert (result.status, result.err.count("\n")) == (1, 1)
        assert cause in result.err

    def test_hidden_extra_specs_do_not_pass_for_sound_ones(self, cli, services):
        services.add_flavor("a", {})
        del services.flavors[0]["extra_specs"]
        assert "policy hides" in cli("check", "a").err
