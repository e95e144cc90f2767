import importlib.metadata
import json
import pathlib
import re
import subprocess
import sys

import pytest
from nova import exception
from nova.scheduler import manager, weights
from nova.scheduler.filters import pci_passthrough_filter

from accel_sched import sandbox
from accel_sched.clients.cyborg import Cyborg
from accel_sched.errors import HttpError
from accel_sched.fpga.fit import CONDUCTOR_LINE
from accel_sched.sandbox import STOCK, WEIGHERS, fpga_host, gpus
from accel_sched.sandbox.configurations import FULL
from tests.commands.companions import companions
from tests.commands.cyborg_cloud import LINE
from tests.flavors import SMALL, function_id, wanting
from tests.sites import pci

ETC = pathlib.Path(__file__).parents[2] / "etc"
FILTERS = "[filter_scheduler]\n"
FILTER_ALONE = FULL.replace(WEIGHERS, FILTERS)


class HeavyWeigher(weights.BaseHostWeigher):
    def weight_multiplier(self, host_state):
        return -500

    def _weigh_object(self, host_state, spec):
        return 0


@pytest.fixture
def nova_conf(cloud, services, tmp_path):
    """Write a nova.conf that reaches the sandbox and the stand-ins, with more lines."""

    def write(*lines):
        url = cloud.placement.url
        placement = f"auth_type = admin_token\ntoken = admin\nendpoint = {url}"
        usual = f"[DEFAULT]\nmy_ip = 127.0.0.1\n[placement]\n{placement}\nendpoint_override = {url}"
        path = tmp_path / "nova.conf"
        path.write_text("\n".join([usual, services.nova_conf(), *lines]))
        return path

    cloud.reset(fpga_host("a", "gzip", None), fpga_host("b", "aes"))
    yield write
    # The command has replaced Nova's configuration, which is global.
    cloud.restart(WEIGHERS)


@pytest.fixture
def doctor(cli, nova_conf):
    """The findings other than ok, as "status check: detail"."""

    def run(*lines):
        result = cli("doctor", "--config-file", nova_conf(*lines), "-f", "json")
        rows = json.loads(result.out)
        assert result.status == any(row["Status"] == "error" for row in rows)
        found = [f"{row['Status']} {row['Check']}: {row['Detail']}" for row in rows]
        return [finding for finding in found if not finding.startswith("ok")]

    return run


def test_the_program_reports_what_it_found_and_changes_nothing(cloud, services, nova_conf):
    services.add_image({"accel:function_id": function_id("gzip")})
    services.add_image({})
    services.add_profile("one")
    services.add_profile("two")
    services.add_profile("accel-sched-copy-1")
    command = [pathlib.Path(sys.executable).with_name("accel-sched"), "doctor"]
    for path in nova_conf(LINE), ETC / "nova.conf.example":
        command += ["--config-file", path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    for fact in "FunctionWeigher", "placement: 3.", "bitstreams: 1.", "profiles: 2.", "cell's":
        assert fact in result.stdout
    assert {line[:9].strip() for line in result.stdout.splitlines()} <= {"ok", ""}
    assert {request.split()[0] for request in cloud.placement.requests()} == {"GET"}


@pytest.mark.parametrize("lines", [WEIGHERS, FULL, f"{WEIGHERS}host_subset_size = 10"])
def test_the_recommended_lines_are_healthy(doctor, lines):
    assert doctor(lines) == []


@pytest.mark.parametrize(
    ("lines", "start", "words"),
    [
        (STOCK, "error weighers", "weights.all_weighers,accel_sched.all_weighers"),
        (STOCK, "error weighers", "unsafe devices are not refused"),
        (FILTER_ALONE, "warning weighers", "refuses unsafe devices and ranks no hosts"),
        (f"{FILTERS}weight_classes = accel_sched.all_weighers", "warning weighers", "Nova's own"),
        (f"{FULL}enabled_filters = AcceleratorFilter", "warning filters", "Nova's own"),
        (f"{WEIGHERS}host_subset_size = some", "error host-subset", "'some'"),
        (f"{WEIGHERS}ram_weight_multiplier = lots", "error multipliers", "'lots'"),
        (
            f"{WEIGHERS}[accel_sched]\nfunction_weight_multiplier = 0",
            "error multipliers",
            "warm host",
        ),
        (
            f"{WEIGHERS}[accel_sched]\nfunction_weight_multiplier = 10",
            "warning multipliers",
            "blank",
        ),
        (
            f"{WEIGHERS}[accel_sched]\nfunction_weight_multiplier = 20",
            "warning multipliers",
            "a function in demand",
        ),
        (
            f"{WEIGHERS}[accel_sched]\nscarcity_weight_multiplier = 7",
            "warning multipliers",
            "leads by only 4.9",
        ),
        (
            f"{WEIGHERS}[accel_sched]\nscarcity_weight_multiplier = 2",
            "warning multipliers",
            "plain",
        ),
        (f"{WEIGHERS}[accel_sched]\npacking_weight_multiplier = -4", "warning multipliers", "to -"),
        (
            f"{WEIGHERS}[accel_sched]\npacking_weight_multiplier = 80",
            "warning multipliers",
            "alternates",
        ),
        (f"{WEIGHERS}[accel_sched]\nshadow = true", "warning shadow", "only watches"),
        (f"{WEIGHERS}[accel_sched]\nshadwo = true", "warning options", "mean shadow?"),
        (f"{WEIGHERS}[accel-sched]\nshadow = true", "warning options", "Write [accel_sched]"),
        (
            f"{WEIGHERS}[accel_sched]\ncatalog_file = /nowhere.yaml",
            "error options",
            "/nowhere.yaml",
        ),
    ],
)
def test_a_setting_that_works_against_the_plugin(doctor, lines, start, words):
    [finding] = doctor(lines)
    assert finding.startswith(start)
    assert words in finding


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        (
            "available_filters = accel_sched.all_filters",
            "available_filters = nova.scheduler.filters.all_filters",
        ),
        (
            "enabled_filters = ComputeFilter,AcceleratorFilter",
            "available_filters = accel_sched.all_filters",
        ),
        ("enabled_filters = ComputerFilter", "enabled_filters has ComputerFilter"),
        (
            "available_filters = nova.scheduler.filters.all_filters,accel_sched.all_filters",
            "one name on each line",
        ),
        ("weight_classes = accel_sched.all_weights", "all_weights cannot be found"),
        ("weight_classes = acel_sched.all_weighers", "No module named 'acel_sched'"),
    ],
)
def test_what_stops_the_real_scheduler_is_an_error(cloud, doctor, lines, fix):
    with pytest.raises((exception.SchedulerHostFilterNotFound, ImportError)):
        cloud.restart(WEIGHERS + lines)
    [finding] = doctor(WEIGHERS + lines)
    assert finding.startswith("error")
    assert fix in finding
    assert "Traceback" not in finding


def test_the_advised_multiplier_makes_the_warm_host_win(cloud, doctor):
    def winner(lines):
        cloud.restart(lines)
        cloud.reset(fpga_host("cold", "aes"), fpga_host("warm", "gzip", **SMALL))
        return cloud.boot(wanting("gzip")).host

    lines = (
        f"{WEIGHERS}ram_weight_multiplier = 500\n[accel_sched]\nscarcity_weight_multiplier = 0\n"
    )
    lines += "packing_weight_multiplier = 0\n"
    assert winner(lines) == "cold"
    [finding] = doctor(lines)
    lines += f"function_weight_multiplier = {float(finding.split()[-1].rstrip('.')) + 1}"
    assert doctor(lines) == []
    assert winner(lines) == "warm"


def test_following_the_advice_for_all_multipliers_leaves_no_warning(doctor):
    lines = f"{WEIGHERS}ram_weight_multiplier = -200\n[accel_sched]\n"
    function, scarcity, packing = (float(found.split()[-1].rstrip(".")) for found in doctor(lines))
    lines += f"function_weight_multiplier = {function + 1}\npacking_weight_multiplier = {packing}\n"
    assert doctor(f"{lines}scarcity_weight_multiplier = {scarcity}") == []


def test_a_sites_own_weigher_counts(doctor):
    findings = doctor(f"{FILTERS}weight_classes = accel_sched.all_weighers,{__name__}.HeavyWeigher")
    assert findings[0].startswith("error multipliers")
    assert "HeavyWeigher: 500" in findings[0]


class TestAggregates:
    @pytest.fixture
    def doctor(self, doctor, services):
        """The scheduler's own credentials reach Nova's API."""
        return lambda *lines: doctor(
            WEIGHERS, f"[placement]\nendpoint = {services.url}/compute", *lines
        )

    @pytest.mark.parametrize(
        ("metadata", "words"),
        [
            ({"function_weight_multiplier": "1"}, "multiplier is 1 in aggregate x and the other"),
            ({"ram_weight_multiplier": "500"}, "in aggregate x (RAMWeigher: 500), so a warm"),
            (
                {"ram_weight_multiplier": "500", "function_weight_multiplier": "5000"},
                "function_weight_multiplier is 100 and the other weighers are worth 5",
            ),
            ({"cpu_weight_multiplier": "nan"}, "CPUWeigher's multiplier is nan in aggregate x"),
        ],
    )
    def test_one_that_defeats_the_plugin_is_named(self, doctor, services, metadata, words):
        services.add_aggregate("x", metadata, sandbox.Provider("a"))
        [error] = [finding for finding in doctor() if finding.startswith("error")]
        assert error.startswith("error multipliers")
        assert words in error

    def test_they_can_put_the_option_right(self, doctor, services):
        low = "[accel_sched]\nfunction_weight_multiplier = 0"
        services.add_aggregate("x", {"function_weight_multiplier": "90"}, sandbox.Provider("a"))
        assert len(doctor(low)) == 1
        services.add_aggregate("y", {"function_weight_multiplier": "80"}, sandbox.Provider("b"))
        assert doctor(low) == []

    def test_one_that_draws_servers_to_plain_hosts_does_not_count(self, cloud, doctor, services):
        cloud.reset(fpga_host("a", None), plain := sandbox.host("plain"))
        services.add_aggregate("x", {"ram_weight_multiplier": "500"}, plain)
        assert doctor() == []

    def test_a_value_that_is_no_number(self, doctor, services):
        services.add_aggregate("x", {"function_weight_multiplier": "1,5"}, sandbox.Provider("a"))
        [finding] = doctor()
        assert finding.startswith("warning aggregates: Aggregate x has function_weight_multiplier")

    def test_it_warns_if_it_may_not_list_them(self, doctor, services):
        services.fault = 403
        assert doctor()[0].startswith("warning aggregates: Multipliers in aggregates are not")


def test_the_operators_cloud_lists_aggregates_if_the_scheduler_cannot(doctor, services, os_cloud):
    services.add_aggregate("x", {"function_weight_multiplier": "1"}, sandbox.Provider("a"))
    [finding] = doctor(WEIGHERS)
    assert "is 1 in aggregate x" in finding


def test_a_drop_in_counts_as_it_does_for_the_scheduler(cli, nova_conf, tmp_path, monkeypatch):
    def complaints(*arguments):
        rows = json.loads(cli("doctor", "-f", "json", *arguments).out)
        return {row["Check"]: row["Detail"] for row in rows if row["Status"] != "ok"}

    monkeypatch.setenv("HOME", str(tmp_path))
    path, drop_ins = nova_conf(WEIGHERS, "ram_weight_multiplier = 1"), tmp_path / "nova.conf.d"
    drop_ins.mkdir()
    (drop_ins / "99-site.conf").write_text(f"{FILTERS}ram_weight_multiplier = 500\n")
    (drop_ins / "10-ours.conf").write_text("[accel_sched]\nshadwo = true\n")
    for arguments in ["--default-config"], ["--config-file", path, "--config-dir", drop_ins]:
        found = complaints(*arguments)
        assert found.keys() == {"multipliers", "options"}
        assert "500" in found["multipliers"]
    found = complaints("--config-file", path)
    assert found.keys() == {"files", "options"}
    assert "ram_weight_multiplier = 500, which has no effect" in found["files"]


def test_a_fleet_past_the_limit_needs_nothing_more(doctor):
    assert doctor(WEIGHERS, "[scheduler]\nmax_placement_results = 2") == []


@pytest.mark.parametrize("value", ["true", "false", "perhaps"])
@pytest.mark.parametrize("option", ["fold_groups", "warm_first"])
def test_a_retired_option_loads_and_is_said_to_do_nothing(cloud, doctor, option, value):
    lines = f"{WEIGHERS}[accel_sched]\n{option} = {value}\n"
    cloud.restart(lines)
    assert cloud.boot(wanting("aes")).host == "b"
    [finding] = doctor(lines)
    assert finding.startswith("warning folding")
    assert f"nova.conf: {option} does nothing" in finding


def test_it_advises_neither_the_filter_nor_a_retired_option(cli, nova_conf):
    for lines in STOCK, WEIGHERS:
        out = cli("doctor", "--config-file", nova_conf(lines)).out
        assert not {"AcceleratorFilter", "fold_groups", "warm_first"} & set(re.findall(r"\w+", out))


def test_nics_and_leases_are_no_accelerators(cloud, doctor):
    cloud.reset(sandbox.host("a", *companions("a")))
    [finding] = doctor(WEIGHERS)
    assert finding.startswith("warning fleet: Placement has no FPGA regions, and no other")


def test_a_cloud_without_regions(cloud, doctor):
    cloud.reset(sandbox.host("plain"))
    [finding] = doctor(WEIGHERS)
    assert finding.startswith("warning fleet: Placement has no FPGA regions")


class PickyFilter(pci_passthrough_filter.PciPassthroughFilter):
    pass


class TestAliases:
    GPU = f"[pci]\n{pci.GPU.alias_line()}"
    WITH_FILTER = f"{WEIGHERS}enabled_filters = PciPassthroughFilter"

    def test_the_advised_filter_keeps_a_server_off_a_host_without_gpus(self, doctor, cloud):
        [finding] = doctor(self.GPU, WEIGHERS)
        assert finding.startswith("error aliases: enabled_filters lacks PciPassthroughFilter")
        advice = finding.partition("Set [filter_scheduler] ")[2]
        assert advice.startswith("enabled_filters = ComputeFilter,")
        assert doctor(self.GPU, WEIGHERS, advice) == []
        cloud.restart(f"{self.GPU}{WEIGHERS}")
        assert cloud.boot(gpus.flavor(1)).host
        cloud.restart(f"{self.GPU}{WEIGHERS}{advice}")
        with pytest.raises(sandbox.NoValidHost):
            cloud.boot(gpus.flavor(1))

    def test_in_placement_the_missing_filter_is_a_warning(self, doctor):
        [finding] = doctor(self.GPU, WEIGHERS, "pci_in_placement = true")
        assert finding.startswith("warning aliases: enabled_filters lacks PciPassthroughFilter")

    def test_a_sites_subclass_of_the_filter_will_do(self, doctor):
        lines = f"available_filters = {__name__}.PickyFilter", "enabled_filters = PickyFilter"
        assert doctor(self.GPU, WEIGHERS, *lines) == []

    def test_a_pinned_flavor_needs_the_numa_filter(self, doctor, os_cloud, services):
        services.add_flavor("plain", {"hw:cpu_policy": "dedicated"})
        services.add_flavor("shared", {**gpus.flavor(1), "hw:cpu_policy": "shared"})
        assert doctor(self.WITH_FILTER) == []
        services.add_flavor("pinned", {**gpus.flavor(1), "hw:cpu_policy": "dedicated"})
        [finding] = doctor(self.WITH_FILTER)
        assert re.match("warning aliases: .*NUMATopologyFilter.*flavor pinned", finding)
        assert doctor(f"{self.WITH_FILTER},NUMATopologyFilter") == []

    def test_one_line_adds_both_filters(self, doctor):
        found = doctor(self.GPU.replace("{", '{"numa_policy": "required", '), WEIGHERS)
        assert [one.endswith("PassthroughFilter,NUMATopologyFilter") for one in found] == [True] * 2

    def test_each_refused_line_is_an_error(self, doctor):
        slips = ("device_type", "dev_type"), ("10de", "0x10de")
        first, second = doctor(*(self.GPU.replace(*slip) for slip in slips), self.WITH_FILTER)
        assert re.match('error aliases: .*"dev_type".* Write "device_type".$', first)
        assert re.match('error aliases: .*"0x10de".* Write "10de".$', second)

    def test_two_lines_of_one_name_need_the_tracker(self, doctor, cli, nova_conf):
        lines = self.GPU, pci.OTHER_GPU.alias_line("gpu"), self.WITH_FILTER
        result = cli("doctor", "--config-file", nova_conf(*lines), "-f", "value")
        assert (result.status, "Leave pci_in_placement off" in result.out) == (0, True)
        [finding] = doctor(*lines, "pci_in_placement = true")
        assert re.match("error aliases: .*2236.*one line", finding)


class TestGpus:
    @pytest.fixture
    def doctor(self, doctor, cloud, os_cloud):
        cloud.reset(gpus.gpu_host("a", 8), gpus.gpu_host("b", 8))
        return doctor

    def test_a_flavor_with_many_permutations_needs_nothing_more(self, doctor, services):
        services.add_flavor("large", gpus.flavor(8))
        assert doctor(gpus.PLUGIN) == []

    def test_they_need_no_regions_no_cyborg_and_no_warmth(self, doctor):
        no_catalog = "[bare]\nauth_type = none\n[cyborg]\nendpoint_override =\n[accel_sched]"
        assert (
            doctor(gpus.PLUGIN, no_catalog, "auth_section = bare", "function_weight_multiplier = 0")
            == []
        )

    def test_pci_in_placement_may_be_off(self, doctor):
        assert doctor(gpus.PLUGIN, "pci_in_placement = false") == []

    @pytest.mark.parametrize("sign", ["an alias", "a flavor"])
    def test_only_the_tracker_may_have_them(self, doctor, cloud, services, sign):
        cloud.reset(sandbox.host("a"))
        if sign == "a flavor":
            services.add_flavor("one", gpus.flavor(1))
        lines = f"{gpus.PLUGIN}pci_in_placement = false"
        if sign == "a flavor":
            lines = f"{WEIGHERS}enabled_filters = PciPassthroughFilter"
        no_cyborg = "[bare]\nauth_type = none\n[cyborg]\nendpoint_override =\n[accel_sched]"
        assert doctor(lines, no_cyborg, "auth_section = bare") == []
        services.add_aggregate("x", {"packing_weight_multiplier": "1"}, sandbox.Provider("a"))
        [finding] = doctor(lines)
        assert finding.startswith("warning multipliers: packing_weight_multiplier is 1 in")

    def test_multipliers_of_opposite_signs_add_up_against_packing(self, doctor, cloud, services):
        cloud.reset(gpus.gpu_host("a", 2), gpus.gpu_host("b", 8))
        services.add_aggregate("x", {"ram_weight_multiplier": "-12"}, sandbox.Provider("a"))
        services.add_aggregate("y", {"ram_weight_multiplier": "12"}, sandbox.Provider("b"))
        [finding] = doctor(
            gpus.PLUGIN,
            "[accel_sched]\npacking_weight_multiplier = 40\nscarcity_weight_multiplier = 50",
        )
        assert "packing_weight_multiplier is 40" in finding
        assert "in aggregate x and y (RAMWeigher: 24)" in finding

    def test_a_multiplier_on_plain_hosts_counts_against_scarcity(self, doctor, cloud, services):
        cloud.reset(gpus.gpu_host("gpus", 2), sandbox.host("plain"))
        services.add_aggregate("x", {"ram_weight_multiplier": "-20"}, sandbox.Provider("plain"))
        [finding] = doctor(gpus.PLUGIN)
        assert "scarcity_weight_multiplier" in finding
        assert "in aggregate x (RAMWeigher: 21)" in finding

    def test_a_list_of_weighers_from_before_packing(self, doctor):
        weighers = "nova.scheduler.weights.all_weighers,accel_sched.nova.weighers.FunctionWeigher"
        [finding] = doctor(gpus.PLUGIN, f"weight_classes = {weighers}")
        assert "PackingWeigher is not loaded" in finding

    def test_the_advised_multiplier_makes_packing_win(self, doctor, cloud):
        def winner(lines):
            cloud.restart(lines)
            cloud.reset(gpus.gpu_host("wide", 8), gpus.gpu_host("narrow", 1, **SMALL))
            return cloud.boot(gpus.flavor(1)).host

        lines = f"{gpus.PLUGIN}ram_weight_multiplier = 50\n[accel_sched]\n"
        assert winner(lines) == "wide"
        [finding] = [found for found in doctor(lines) if "packing_weight_multiplier" in found]
        lines += f"packing_weight_multiplier = {finding.split()[-1].rstrip('.')}"
        assert winner(lines) == "narrow"


class TestRacks:
    KEYS = "[accel_sched]\ntopology_keys = rack,spine"

    @pytest.fixture
    def doctor(self, doctor, cloud, os_cloud):
        cloud.reset(*(gpus.gpu_host(name, 1) for name in "abc"), sandbox.host("plain"))
        return lambda *lines: doctor(gpus.PLUGIN, self.KEYS, *lines)

    @pytest.fixture
    def put(self, services):
        def put(hosts, **metadata):
            services.add_aggregate(hosts, metadata, *map(sandbox.Provider, hosts))

        return put

    @pytest.fixture
    def _racks(self, put):
        put("ab", rack="1")
        put("c", rack="2")
        put("abc", spine="s")

    @pytest.mark.usefixtures("_racks")
    def test_sound_racks_are_counted(self, doctor, cli, nova_conf):
        assert doctor() == []
        out = cli("doctor", "--config-file", nova_conf(gpus.PLUGIN, self.KEYS)).out
        assert "racks        Domains in aggregates: rack 2, spine 1." in out

    def test_keys_that_no_aggregate_sets(self, doctor, put):
        put("abc", Rack="1")
        rack, spine = doctor()
        assert rack.startswith("warning racks: No aggregate gives a host the key 'rack'")
        assert "Aggregates have 'Rack'" in rack
        assert "spine=NAME" in spine

    def test_an_accelerator_host_in_no_rack(self, doctor, put):
        put("ab", rack="1")
        put("abc", spine="s")
        [finding] = doctor()
        assert finding.startswith("warning racks: Accelerator hosts with no rack: c-service.")

    def test_with_the_tracker_a_host_in_no_rack_may_have_no_devices(self, doctor, cloud, put):
        cloud.reset(*map(sandbox.host, "ab"))
        put("a", rack="1", spine="s")
        assert doctor(FILTERS, "pci_in_placement = false") == []

    @pytest.mark.usefixtures("_racks")
    def test_a_host_in_two_racks(self, doctor, put):
        put("a", rack="3\x1b[2J")
        [finding] = doctor()
        assert r"values of rack, where the first counts: a-service ('1' and '3\x1b[2J')" in finding

    def test_a_rack_under_two_spines(self, doctor, put):
        put("abc", rack="1")
        put("ab", spine="s")
        put("c", spine="t")
        [finding] = doctor()
        assert "Values of rack whose hosts are not all in one spine: '1'." in finding

    @pytest.mark.usefixtures("_racks")
    def test_racks_need_the_packing_weigher(self, doctor, put):
        weighers = "nova.scheduler.weights.all_weighers,accel_sched.nova.weighers.FunctionWeigher"
        finding = doctor(FILTERS, f"weight_classes = {weighers}")[-1]
        assert finding.startswith("warning racks: PackingWeigher is not loaded")
        [finding] = doctor("packing_weight_multiplier = 0")
        assert finding.startswith("warning racks: packing_weight_multiplier is 0, so only")
        assert doctor("packing_weight_multiplier = -20") == []
        put("c", packing_weight_multiplier="0")
        assert "is 0 in aggregate c" in doctor()[0]

    @pytest.mark.usefixtures("_racks")
    def test_flavors_with_a_key_that_the_configuration_lacks(self, doctor, services):
        services.add_flavor("sound", gpus.flavor(1) | {"others:together:Rack": "required"})
        for number in range(5):
            services.add_flavor(f"f{number}", gpus.flavor(1) | {"others:together:row": "preferred"})
        [finding] = doctor()
        assert finding.startswith("error racks: topology_keys lacks row")
        assert "f0, f1, f2 and 2 more" in finding

    def test_aggregates_that_cannot_be_read_are_not_taken_to_be_missing(self, doctor, services):
        services.fault = 403
        [finding] = [found for found in doctor() if "racks:" in found]
        assert finding.startswith("warning racks: Racks are not checked")


class TestConductor:
    @pytest.fixture
    def doctor(self, doctor, cloud):
        cloud.reset(sandbox.host("a", sandbox.Provider("r", {"FPGA": 1}, ["CUSTOM_FPGA_INTEL"])))
        return lambda *lines: doctor(WEIGHERS, *lines)

    def test_cyborgs_regions_want_the_line(self, doctor):
        [finding] = doctor()
        assert finding.startswith("warning conductor: Loading on demand is off")
        assert CONDUCTOR_LINE in finding
        assert "a cell's too" in finding
        assert doctor(LINE, "driver = messagingv2") == []

    def test_cards_that_cyborg_cannot_program_do_not(self, doctor, cloud):
        cloud.reset(sandbox.host("a", sandbox.Provider("r", {"FPGA": 1}, ["CUSTOM_FPGA_XILINX"])))
        assert doctor() == []

    def test_two_drivers_on_one_line_are_an_error(self, doctor):
        findings = doctor(LINE.replace("= ", "= messagingv2,"))
        assert findings[0].startswith("error conductor: driver = messagingv2,accel_sched loads no")

    @pytest.mark.parametrize(
        ("option", "words"),
        [("mark_regions = false", "mark_regions is off"), ("shadow = true", "shadow is on")],
    )
    def test_an_option_that_turns_it_off(self, doctor, option, words):
        finding = doctor(LINE, "[accel_sched]", option)[-1]
        assert finding.startswith(f"warning conductor: Loading on demand is off: {words}")
        assert CONDUCTOR_LINE not in finding

    def test_a_different_conductor_is_an_error_only_with_the_line(self, doctor, monkeypatch):
        method = "nova.conductor.manager.ComputeTaskManager._create_and_bind_arq_for_instance"
        monkeypatch.setattr(method, lambda self: None)
        [finding] = doctor(LINE)
        assert finding.startswith("error conductor")
        assert "_create_and_bind_arq_for_instance" in finding
        assert [finding.split(":")[0] for finding in doctor()] == ["warning conductor"] * 2

    def test_a_driver_that_is_not_installed(self, doctor, monkeypatch):
        found = importlib.metadata.distributions()
        others = [one for one in found if "accel" not in one.metadata["Name"]]
        with monkeypatch.context() as patch:
            patch.setattr(importlib.metadata, "distributions", lambda **_: iter(others))
            [finding] = doctor(LINE)
        assert finding.startswith("error conductor: The notification driver accel_sched is not")

    def test_the_user_must_be_allowed_to_list_deployables(self, doctor, cloud, monkeypatch):
        def refuse(_):
            raise HttpError("Cyborg answered 403 to GET /deployables", 403, None)

        monkeypatch.setattr(Cyborg, "deployables", refuse)
        [finding] = doctor(LINE)
        assert finding.startswith("error cyborg: Cyborg answered 403 to GET /deployables")
        assert "[placement] the role admin" in finding
        cloud.reset(fpga_host("a", None))
        assert doctor() == []


def test_a_different_nova(doctor, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(manager.SchedulerManager, "_get_sorted_hosts", lambda self: None)
        [finding] = doctor(WEIGHERS)
    assert finding.startswith("error nova")
    assert "_get_sorted_hosts" in finding


@pytest.mark.parametrize(
    ("fault", "words"), [(401, "roles of [placement]"), (503, "503"), ("html", "JSON")]
)
def test_a_service_that_fails(doctor, services, fault, words):
    services.fault = fault
    findings = doctor(WEIGHERS)
    assert [finding.split(":")[0] for finding in findings] == ["error glance", "error cyborg"]
    assert all(words in finding for finding in findings)


def test_an_endpoint_of_some_other_service(doctor, services, monkeypatch):
    monkeypatch.setattr(services, "answer", lambda path, query: {"versions": []})
    findings = doctor(WEIGHERS)
    assert len(findings) == 2
    assert all("endpoint answers, but not as" in finding for finding in findings)


def test_a_cloud_without_cyborg_is_only_a_warning(doctor):
    no_catalog = "[bare]\nauth_type = none\n[accel_sched]\nauth_section = bare"
    [finding] = doctor(WEIGHERS, no_catalog, "[cyborg]\nendpoint_override =")
    assert finding.startswith("warning cyborg: Cyborg is not in the cloud's service catalog")


def test_a_service_that_hangs_and_one_that_is_not_used(doctor, services):
    services.fault = "hang"
    [finding] = doctor(WEIGHERS, "[accel_sched]\nuse_glance = false\n[cyborg]\ntimeout = 1")
    assert finding.startswith("error cyborg")
    assert "in 1 seconds" in finding


@pytest.mark.parametrize(
    ("auth_type", "words"), [("", "has no auth_type"), ("pasword", "pasword could not be found")]
)
def test_missing_credentials(doctor, auth_type, words):
    findings = doctor(WEIGHERS, f"[placement]\nauth_type = {auth_type}")
    assert {"error fleet", "error glance", "error cyborg"} <= {f.split(":")[0] for f in findings}
    assert all(words in finding for finding in findings)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Failed to find"),
        (b"weight_classes\n", "Failed to parse"),
        (b"[DEFAULT]\nhost = \xff\n", "decode"),
        (b"[accel_sched]\nshadow = perhaps\n", "perhaps"),
    ],
)
def test_a_broken_file_gives_one_line(cli, nova_conf, tmp_path, content, words):
    path = tmp_path / "broken.conf"
    if content:
        path.write_bytes(content)
    result = cli("doctor", "--config-file", path)
    [line] = result.err.splitlines()
    assert (result.status, result.out) == (1, "")
    assert "broken.conf" in line
    assert words in line


def test_it_asks_for_the_file(cli):
    result = cli("doctor")
    assert result.status == 1
    assert "--config-file" in result.err


def test_a_missing_nova_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "nova", None)
    result = cli("doctor", "--config-file", "nova.conf")
    assert result.status == 1
    assert "scheduler's Python environment" in result.err
