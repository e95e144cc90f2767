import json
import random
import subprocess
import sys

import pytest
from nova import objects

from accel_sched.sandbox import (
    WEIGHERS,
    NoValidHost,
    Provider,
    fpga_host,
    function_trait,
    host,
    region,
)
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import BARE, function_id, gpu_host, region_of, wanting

pytestmark = pytest.mark.usefixtures("os_cloud")

DDR = "CUSTOM_ACCELERATOR_MEMORY_DDR"


def properties(specs):
    return [f"--property={key}={value}" for key, value in specs.items()]


@pytest.fixture
def explain(cli):
    def run(specs, *arguments):
        return json.loads(cli("explain", *properties(specs), *arguments, "-f", "json").out)

    return run


def verdicts(rows):
    return [(row["Devices"], row["Verdict"]) for row in rows]


def test_it_ranks_hosts_and_regions_with_reasons(cloud, cli, services):
    cloud.reset(
        fpga_host("cold", "aes"),
        host("fixed", region("fixed.r0", "md5", programmable=False)),
        fpga_host("new", None),
        fpga_host("warm", "aes", "gzip"),
    )
    for name in ("aes", "gzip", "md5"):
        services.add_image({"function_uuid": function_id(name), "function_name": name})
    services.add_flavor("zip", wanting("gzip"))
    result = cli("explain", "zip")
    overwrites = "overwrites aes (2 idle copies, 0% of recent demand), for gzip"
    assert result.out.splitlines()[:9] == [
        "1. warm (weight 100)",
        "   warm       group 1 on warm.r1: warm, holds gzip",
        f"   overwrite  group 1 on warm.r0: {overwrites}",
        "2. new (weight 0)",
        "   blank      group 1 on new.r0: blank, for gzip",
        "3. cold (weight -50)",
        f"   overwrite  group 1 on cold.r0: {overwrites}",
        "-- fixed",
        "   refused    group 1 on fixed.r0: occupies a copy of md5 (1 idle copy, 0% of recent "
        "demand), without gzip; unsafe: nothing would load gzip (ask for class FPGA in a "
        "device profile, or give CUSTOM_PROGRAMMABLE to regions that your own tools "
        "program)",
    ]
    assert "other filters and weighers" in result.out
    assert "demand history" in result.out
    assert result.status == 0
    assert {request.split()[0] for request in cloud.placement.requests()} == {"GET"}


@pytest.mark.parametrize("seed", range(12))
def test_its_first_choice_is_what_the_scheduler_claims(cloud, explain, seed):
    chance = random.Random(seed)
    functions = ["aes", "aes", "aes", "md5", "md5", "sha", "gzip", None]
    hosts = [fpga_host(f"h{i}", *chance.choices(functions, k=2)) for i in range(4)]
    hosts[0].children.append(Provider("gpu", {"PGPU": 1}))
    cloud.reset(*hosts)
    specs = wanting(*chance.sample(["gzip", "sha", "zstd"], chance.choice([1, 1, 2])))

    rows = explain(specs)
    server = cloud.boot(specs)

    def why(row):
        """Equally good regions of a host differ only in their names."""
        return sorted(
            part.partition(": ")[2].split(", for")[0] for part in row["Reason"].split("; ")
        )

    claimed = ", ".join(region_of(server, suffix) for suffix in sorted(server.groups) if suffix)
    (row,) = [row for row in rows if row["Devices"] == claimed]
    first_of_host = next(other for other in rows if other["Host"] == server.host)
    assert (row["Rank"], why(row)) == (1, why(first_of_host))


def test_a_batch_goes_where_the_scheduler_sends_it(cloud, explain):
    cloud.reset(
        fpga_host("a", "aes"),
        host("b", region("b.r0", None, slots=2)),
        fpga_host("c", "gzip", "md5"),
    )
    cloud.occupy("a.r0", {FPGA: 1})
    rows = explain(wanting("gzip"), "--count", 4)
    firsts = [next(row for row in rows if row["Server"] == number) for number in range(1, 5)]
    assert [row["Verdict"] for row in firsts] == ["warm", "blank", "warm", "overwrite"]
    claimed = map(region_of, cloud.boot_many(4, wanting("gzip")))
    assert [row["Devices"] for row in firsts] == list(claimed)


def test_a_batch_that_does_not_fit(cloud, cli):
    cloud.reset(fpga_host("a", None, None))
    result = cli("explain", *properties(wanting("gzip")), "--count", 3)
    assert result.status == 1
    assert "after 2 of the 3 servers, no FPGA slot is free" in result.out


def test_a_device_profile_adds_its_groups(cloud, explain, cli, services):
    cloud.restart(WEIGHERS + services.nova_conf())
    cloud.reset(
        host("a", Provider("a.fpga", {"FPGA": 1, DDR: 16384})),
        host("b", Provider("b.fpga", {"FPGA": 1, DDR: 16384}, [function_trait("gzip")])),
        host("c", Provider("c.fpga", {"FPGA": 1, DDR: 4096}, [function_trait("gzip")])),
    )
    image = services.add_image({"accel:function_id": function_id("gzip")})
    keys = {"resources:FPGA": "1", "accel:bitstream_id": image, "accel:video_ram": "8GB"}
    services.add_profile("p", keys)
    specs = {"accel:device_profile": "p"}
    rows = explain(specs)
    assert verdicts(rows) == [("b.fpga", "warm"), ("a.fpga", "blank"), ("c.fpga", "refused")]
    group = objects.RequestGroup(requester_id="device_profile_0", resources={"FPGA": 1})
    assert cloud.boot(specs, requested_resources=[group]).host == rows[0]["Host"]
    unknown = cli("explain", "--property=accel:device_profile=q")
    assert (unknown.status, unknown.err) == (1, "Cyborg has no device profile named 'q'\n")


def test_the_smallest_memory_that_fits_goes_first(cloud, explain):
    sizes = {"a": 32768, "b": 8192, "c": 16384}
    cloud.reset(*[host(n, Provider(f"{n}.gpu", {"PGPU": 1, DDR: s})) for n, s in sizes.items()])
    specs = {"resources1:PGPU": "1", "device_memory1:16GB": "required"}
    rows = explain(specs)
    assert verdicts(rows) == [("c.gpu", "free"), ("a.gpu", "free"), ("b.gpu", "refused")]
    assert "it has 8 GiB of memory, and 16 GiB is wanted" in rows[2]["Reason"]
    assert cloud.boot(specs).host == "c"


def test_a_preferred_wish_is_never_refused(cloud, explain):
    cloud.reset(host("a", region("fixed", "aes", programmable=False)))
    assert verdicts(explain(wanting("gzip", strength="preferred"))) == [("fixed", "unmet")]


def test_a_plain_flavor_keeps_off_scarce_hosts(cloud, explain, services):
    cloud.reset(gpu_host("a"), host("b"))
    services.add_flavor("plain", {})
    rows = explain({}, "plain")
    assert [(row["Rank"], row["Host"]) for row in rows] == [(1, "b"), (2, "a")]
    assert "scarce" in rows[1]["Reason"]


def test_a_malformed_flavor_is_refused_everywhere(cloud, cli):
    cloud.reset(fpga_host("a", "gzip"))
    result = cli("explain", *properties(wanting("gzip", strength="requierd")))
    assert result.status == 1
    assert "   refused " in result.out
    assert "'requierd' is not a strength" in result.out


def test_a_key_that_nova_ignores_is_ignored_and_named(cloud, cli):
    cloud.reset(host("a"))
    specs = {"resources1: FPGA": "1"}
    result = cli("explain", *properties(specs))
    assert (result.status, cloud.boot(specs).host) == (0, "a")
    assert "write resources1:FPGA=1" in result.out


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        ({"resources1:PGPU": "1"}, "(no_such_host): no host has any GPU"),
        ({"resources:VCPU": "99"}, "no host has 99 vCPUs, even when idle; the most is 64"),
        ({"resources1:CUSTOM_NEVER": "1"}, "no host has any CUSTOM_NEVER device"),
        ({**BARE, "resources1:VCPU": "1"}, "(placement): 3 FPGA slots are free on hosts that"),
        ({**BARE, "trait1:CUSTOM_NEVER": "required"}, "without the trait CUSTOM_NEVER"),
        ({**BARE, "trait1:HW_CPU_X86_AVX": "required"}, "without the trait HW_CPU_X86_AVX"),
        (
            {**BARE, "trait1:CUSTOM_PROGRAMMABLE": "forbidden"},
            "with the forbidden trait CUSTOM_PROGRAMMABLE",
        ),
        (
            {**BARE, "trait1:CUSTOM_A": "required", "trait1:CUSTOM_B": "required"},
            "without the trait CUSTOM_B; 1 more is free on hosts without the trait CUSTOM_A",
        ),
        ({**BARE, "traits1:CUSTOM_A": "required"}, "(flavor): placement refuses the query"),
        ({**BARE, f"resources2:{FPGA}": "1"}, "group_policy"),
        (
            {**wanting("a", "b"), "group_policy": "isolate"},
            "no host has 2 FPGA slots of separate providers",
        ),
        (wanting("a", "b", "c"), "no host has 3 FPGA slots, even when idle; the most is 2"),
        ({"resources1:VGPU": "1"}, "1 vGPU is free on hosts that are disabled"),
    ],
)
def test_without_candidates_it_says_what_has_no_match(cloud, cli, specs, cause):
    cloud.reset(
        host("a", region("a.r0", None, "CUSTOM_A", slots=2)),
        host("b", region("b.r0", None, "CUSTOM_B")),
        host("off", inventory={"VGPU": 1}, traits=["COMPUTE_STATUS_DISABLED"]),
    )
    result = cli("explain", *properties(specs))
    assert result.status == 1
    assert cause in result.out
    with pytest.raises(NoValidHost):
        cloud.boot(specs)


def test_it_reads_the_sites_limit_and_multipliers(cloud, cli, tmp_path):
    cloud.reset(fpga_host("a", "gzip"), fpga_host("b", None))
    conf = tmp_path / "nova.conf"
    arguments = "explain", "--config-file", conf, *properties(wanting("gzip"))
    conf.write_text(
        "[scheduler]\nmax_placement_results=2\n[accel_sched]\nfunction_weight_multiplier=7"
    )
    out = cli(*arguments).out
    assert "1. a (weight 7)" in out
    assert "max_placement_results" not in out
    plain = cli("explain", "--config-file", conf, "--property=resources:VCPU=1").out
    assert "stopped at [scheduler] max_placement_results (2)" in plain
    conf.write_text("[scheduler]\nmax_placement_results = many")
    assert "max_placement_results" in cli(*arguments).err


@pytest.mark.parametrize(
    ("nova_conf", "placement_conf"),
    [
        ("[scheduler]\nmax_placement_results = 2\n", ""),
        ("", "[placement]\nmax_allocation_candidates = 15\n"),
    ],
    ids=["Nova's limit", "placement's cap"],
)
@pytest.mark.parametrize("functions", [["gzip"], ["gzip", "sha"]], ids=" and ".join)
def test_it_sees_past_a_cut_reply(cloud, explain, tmp_path, nova_conf, placement_conf, functions):
    cold = [fpga_host(f"h{i}", "aes", "md5") for i in range(12)]
    cloud.restart(WEIGHERS + nova_conf, placement_conf)
    cloud.reset(*cold[:6], fpga_host("warm", "sha", "gzip"), *cold[6:])
    (tmp_path / "nova.conf").write_text(nova_conf)
    specs = wanting(*functions)
    rows = explain(specs, "--config-file", tmp_path / "nova.conf")
    assert len({row["Host"] for row in rows}) == 13
    server = cloud.boot(specs)
    claimed = ", ".join(region_of(server, suffix) for suffix in sorted(server.groups) if suffix)
    assert (rows[0]["Host"], rows[0]["Verdict"], rows[0]["Devices"]) == ("warm", "warm", claimed)


def test_a_host_that_the_limit_cut_off_is_asked_about_the_other_groups(cloud, explain, tmp_path):
    limit = "[scheduler]\nmax_placement_results = 1\n"
    cloud.restart(WEIGHERS + limit)
    cloud.reset(*[fpga_host(f"h{i}", "aes") for i in range(5)], fpga_host("warm", "gzip"))
    (tmp_path / "nova.conf").write_text(limit)
    specs = {**wanting("gzip"), "resources2:VCPU": "1", "group_policy": "none"}
    rows = explain(specs, "--config-file", tmp_path / "nova.conf")
    assert [row["Rank"] for row in rows] == [1, 2, 2, 2, 2, 2]
    assert rows[0]["Host"] == cloud.boot(specs).host == "warm"


def test_text_is_short_on_a_large_fleet(cloud, cli, explain):
    cloud.reset(*[fpga_host(f"h{i}", *[None] * 9) for i in range(12)])
    out = cli("explain", *properties(BARE)).out
    assert "... more hosts: 2" in out
    assert "... more candidates: 1" in out
    assert len(explain(BARE)) == 12 * 9


class TestSavedReplies:
    @pytest.fixture
    def reply(self, cloud):
        cloud.reset(fpga_host("a", "aes"), fpga_host("b", "gzip", None))
        query = {"resources": "VCPU:1", "resources1": f"{FPGA}:1"}
        return cloud.placement.api.get("/allocation_candidates", query)

    @pytest.fixture
    def file(self, tmp_path, reply):
        (tmp_path / "reply.json").write_text(json.dumps(reply))
        return tmp_path / "reply.json"

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    @pytest.mark.parametrize("wrapped", [False, True])
    def test_it_ranks_without_a_cloud(
        self, cloud, services, explain, file, reply, encoding, wrapped
    ):
        document = [{"response": {"status": 200, "body": reply}}] if wrapped else reply
        file.write_text(json.dumps(document), encoding)
        cloud.placement.requests()
        rows = explain(wanting("gzip"), "--candidates", file)
        uuids = [Provider(name).uuid for name in ("b.r0", "b.r1", "a.r0")]
        assert verdicts(rows) == list(zip(uuids, ["warm", "blank", "overwrite"]))
        assert cloud.placement.requests() == services.calls == []

    def test_the_reply_shows_the_groups(self, explain, file):
        keys = {f"function:{function_id('gzip')}": "required"}
        assert explain(keys, "--candidates", file) == explain(wanting("gzip"), "--candidates", file)

    def test_with_a_flavor_the_cloud_gives_names(self, explain, services, file):
        services.add_flavor("zip", wanting("gzip"))
        assert explain({}, "zip", "--candidates", file) == explain({}, "zip")

    def test_it_needs_no_nova(self, file):
        script = (
            "import sys; sys.modules['nova'] = None; from accel_sched.commands import main; "
            f"sys.exit(main.main(['explain', '--candidates', '{file}']) or main.main(['status']) "
            "or main.main(['check', '--all']))"
        )
        assert " blank " in subprocess.check_output([sys.executable, "-c", script], text=True)

    @pytest.mark.parametrize(
        ("specs", "cause"),
        [
            ({"resources2:FPGA": "1"}, "but not group 2"),
            ({"resources1:FPGA": "1"}, "group 1 lacks FPGA"),
            ({f"trait1:{function_trait('gzip')}": "required"}, "group 1 lacks CUSTOM_FPGA_FUNC"),
            ({"trait1:CUSTOM_PROGRAMMABLE": "forbidden"}, "group 1 has CUSTOM_PROGRAMMABLE"),
        ],
    )
    def test_the_reply_to_another_request_is_refused(self, cli, file, specs, cause):
        result = cli("explain", "--candidates", file, *properties(specs))
        assert (result.status, result.out) == (1, "")
        assert cause in result.err

    @pytest.mark.parametrize(
        ("old", "new", "cause"),
        [
            ("{", "", "not JSON"),
            ("{", "[" * 100_000, "not JSON"),
            ("allocation_requests", "errors", "expected one reply"),
            (
                "mappings",
                "m",
                "[0]: mappings: missing (and 2 more); save the reply at microversion",
            ),
            ('"used": 0', '"used": "0"', ": used: expected a whole number; found '0'"),
            (f'"{FPGA}": 1', '"FPGA": 1', "lacks the FPGA of"),
            ('"1": ["', '"1": ["x', "allocates nothing there"),
            (
                '"parent_provider_uuid": null',
                f'"parent_provider_uuid": "{Provider("a.r0").uuid}"',
                "no path from",
            ),
        ],
        ids=lambda text: text[:20],
    )
    def test_a_broken_file_gives_one_line(self, cli, file, old, new, cause):
        file.write_text(file.read_text().replace(old, new))
        result = cli("explain", "--candidates", file)
        assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
        assert result.err.startswith(f"{file}: ")
        assert cause in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "give a flavor"),
        (["gone"], "no flavor has the name or id 'gone'"),
        (["gone", "--count", "0"], "at least one server"),
        (["--candidates", "/no/such/file"], "No such file"),
    ],
)
def test_bad_input_gives_one_line(cli, arguments, cause):
    result = cli("explain", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err


def test_a_class_that_nova_drops_is_named(cloud, os_cloud, cli):
    cloud.reset(fpga_host("a", None))
    result = cli("explain", "--property=resources:VCPU=1", "--property=resources:ACCEL_FPGA=1")
    assert "Nova ignores ACCEL_FPGA" in result.out


@pytest.mark.parametrize("shadow", [True, False])
def test_it_says_when_the_scheduler_only_watches(cloud, cli, tmp_path, shadow):
    cloud.reset(fpga_host("a", "gzip"))
    (tmp_path / "nova.conf").write_text(f"[accel_sched]\nshadow = {shadow}")
    result = cli("explain", "--config-file", tmp_path / "nova.conf", *properties(BARE))
    assert ("shadow is on" in result.out) == shadow
