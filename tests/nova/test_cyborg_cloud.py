"""Device profiles, Glance's images and the catalog file, through the scheduler."""

import concurrent.futures
import uuid

import pytest
from nova import objects

from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, host
from tests.flavors import SMALL, function_id, our_log, region_of

ONE = {"resources1:FPGA": "1"}


def device(name, function=None, shell=None, slots=1):
    """As Cyborg publishes it. The site's own tools program those that have a type."""
    traits = [f"CUSTOM_FPGA_FUNCTION_ID_FAKE_{function_id(function)}"] if function else []
    traits += [f"CUSTOM_FPGA_REGION_INTEL_{shell}", "CUSTOM_PROGRAMMABLE"] if shell else []
    return Provider(name, {"FPGA": slots}, traits)


def bitstream(function, **properties):
    return {"accel:function_id": function_id(function), "accel:vendor": "intel", **properties}


def named(name, strength="required"):
    return {**ONE, f"function_name1:{name}": strength}


@pytest.fixture
def cloud(cloud, services):
    cloud.restart(WEIGHERS + services.nova_conf() + "trusted_image_projects = operators\n")
    small = [device(f, f, "A1") for f in ("aes", "gzip", "md5")]
    cloud.reset(host("big", device("blank", shell="B2")), host("small", *small, **SMALL))
    return cloud


def boot_profile(cloud, name, specs=(), count=1, suffix="device_profile_0"):
    groups = [objects.RequestGroup(requester_id=suffix, resources={"FPGA": 1})]
    specs = {"accel:device_profile": name, **dict(specs)}
    servers = cloud.boot_many(count, specs, requested_resources=groups)
    for server in servers:
        cloud.delete(server)
    return " ".join(region_of(server, suffix) for server in servers)


def place(cloud, specs, **fields):
    server = cloud.boot(specs, **fields)
    cloud.delete(server)
    return region_of(server)


def catalog_of(cloud):
    return cloud.scheduler.host_manager.weighers[-1].runtime.catalog


def refresh(cloud):
    catalog = catalog_of(cloud)
    catalog._listing.refresh()
    catalog._profiles.refresh()


class TestProfiles:
    @pytest.mark.parametrize("key", ["bitstream_id", "function_id", "function_name"])
    def test_each_key_finds_the_warm_region(self, cloud, services, key):
        image = services.add_image(bitstream("gzip", function_name="gzip"))
        values = {"bitstream_id": image, "function_id": str(uuid.UUID(function_id("gzip")))}
        services.add_profile("p", {"resources:FPGA": "1", f"accel:{key}": values.get(key, "gzip")})
        assert boot_profile(cloud, "p") == "gzip"

    def test_group_n_applies_to_request_group_n(self, cloud, services):
        services.add_profile("p", *[{"accel:function_id": function_id(f)} for f in ("aes", "md5")])
        assert boot_profile(cloud, "p", suffix="device_profile_1") == "md5"

    def test_the_flavors_profile_says_nothing_of_a_ports_group(self, cloud, services):
        services.add_profile("p", {"accel:function_id": function_id("gzip")})
        assert boot_profile(cloud, "p", suffix=f"device_profile_0{uuid.uuid4()}") == "blank"

    def test_a_flavor_key_serves_a_silent_profile_and_yields_to_another(
        self, cloud, services, caplog
    ):
        services.add_profile("silent", {"resources:FPGA": "1"})
        services.add_profile("md5", {"accel:function_id": function_id("md5")})
        specs = {f"function:{function_id('aes')}": "required"}
        assert [boot_profile(cloud, name, specs) for name in ("silent", "md5")] == ["aes", "md5"]
        (line,) = our_log(caplog, "WARNING")
        assert "device profile, which wins" in line

    def test_an_unknown_name_is_only_preferred(self, cloud, services):
        services.add_profile("p", {"accel:function_name": "unheard-of"})
        assert boot_profile(cloud, "p") == "blank"

    def test_by_function_id_any_busy_region_is_unsafe(self, cloud, services):
        services.add_profile("p", {"accel:function_id": function_id("gzip")})
        cloud.reset(host("a", device("warm", "gzip", slots=4), device("cold", "aes", slots=4)))
        assert boot_profile(cloud, "p", count=2) == "warm cold"
        with pytest.raises(NoValidHost):
            boot_profile(cloud, "p", count=3)

    def test_by_bitstream_a_busy_region_without_a_mark_comes_last(self, cloud, services):
        services.add_profile("p", {"accel:bitstream_id": services.add_image(bitstream("gzip"))})
        cloud.reset(host("a", device("warm", "gzip", slots=4), device("cold", "aes", slots=2)))
        cloud.occupy("warm", {"FPGA": 1})
        assert boot_profile(cloud, "p", count=4) == "cold cold warm warm"

    def test_a_twin_for_another_region_type_is_not_warm(self, cloud, services):
        image, _ = (services.add_image(bitstream("gzip", region_uuid=t)) for t in ("b2", "a1"))
        services.add_profile("p", {"accel:bitstream_id": image})
        assert boot_profile(cloud, "p") == "blank"

    @pytest.mark.parametrize("key", ["accel:function_name", "accel:bitstream_id"])
    def test_a_flavor_key_says_what_the_catalog_cannot(self, cloud, services, key):
        services.add_profile("p", {key: str(uuid.uuid4())})
        assert boot_profile(cloud, "p", {f"function:{function_id('aes')}": "required"}) == "aes"

    def test_a_warm_region_serves_one_server_of_a_function_id(self, cloud, services):
        services.add_profile("p", {"accel:function_id": function_id("gzip")})
        warm = [host(f"h{n}", device(f"warm{n}", "gzip", slots=4)) for n in range(3)]
        cloud.reset(*warm, host("other", device("blank")))
        assert boot_profile(cloud, "p", count=4).endswith("blank")

    def test_video_ram_passes_a_device_that_reports_none(self, cloud, services):
        services.add_profile("p", {"accel:video_ram": "2GB"})
        small = Provider("small", {"FPGA": 1, "CUSTOM_ACCELERATOR_MEMORY_DDR": 1024})
        cloud.reset(host("a", small, device("unreported")))
        assert boot_profile(cloud, "p") == "unreported"
        with pytest.raises(NoValidHost):
            boot_profile(cloud, "p", count=2)


class TestImages:
    @pytest.mark.parametrize("prefix", ["", "accel:"])
    @pytest.mark.parametrize("id_key", ["function_id", "function_uuid"])
    def test_either_implementation_is_warm_past_the_first_page(
        self, cloud, services, prefix, id_key
    ):
        for _ in range(998):
            services.add_image({})
        for function in ("absent", "elsewhere", "md5"):
            services.add_image(
                {prefix + id_key: function_id(function), prefix + "function_name": "Sum"}
            )
        assert place(cloud, named("sum")) == "md5"

    @pytest.mark.parametrize(
        ("properties", "expected"),
        [
            ({"visibility": "private", "owner": "operators"}, "md5"),
            ({"visibility": "private", "owner": "tenant"}, "blank"),
            ({"visibility": "community", "owner": "tenant"}, "blank"),
            ({"status": "deactivated"}, "blank"),
        ],
    )
    def test_whose_names_count(self, cloud, services, properties, expected):
        services.add_image(bitstream("md5", function_name="sum", **properties))
        assert place(cloud, named("sum", "preferred")) == expected

    def test_a_private_image_says_its_function_but_not_its_region_type(self, cloud, services):
        private = {"visibility": "private", "owner": "tenant", "region_uuid": "c3"}
        warm, cold = (services.add_image(bitstream(f, **private)) for f in ("md5", "fft"))
        landed = [
            place(cloud, {**ONE, f"bitstream1:{image}": "required"}) for image in (warm, cold)
        ]
        assert landed == ["md5", "blank"]

    def test_a_cold_region_must_fit_the_image_or_some_image_of_the_function(self, cloud, services):
        for_a1 = services.add_image(bitstream("fft", region_uuid="a1"))
        for_none = services.add_image(bitstream("fft", region_uuid="c3"))
        assert place(cloud, {**ONE, f"function1:{function_id('fft')}": "required"}) != "blank"
        assert place(cloud, {**ONE, f"bitstream1:{for_a1}": "required"}) != "blank"
        with pytest.raises(NoValidHost):
            place(cloud, {**ONE, f"bitstream1:{for_none}": "required"})

    def test_a_missing_name_is_refused_with_the_nearest(self, cloud, services, caplog):
        services.add_image(bitstream("gzip", function_name="gzip"))
        with pytest.raises(NoValidHost):
            place(cloud, named("gzipp"))
        (line,) = our_log(caplog, "WARNING")
        assert "no bitstream is named 'gzipp'; the nearest names are 'gzip'" in line

    def test_a_name_outlives_its_image_while_a_region_holds_it(self, cloud, services):
        services.add_image(bitstream("gzip", function_name="gzip"))
        place(cloud, named("gzip"))
        services.images.clear()
        refresh(cloud)
        assert place(cloud, named("gzip")) == "gzip"
        cloud.reset(host("a", device("blank", shell="A1")), host("full", device("held", "gzip")))
        cloud.occupy("held", {"FPGA": 1})
        assert place(cloud, named("gzip")) == "blank"
        cloud.reset(host("a", device("blank", shell="A1")))
        assert place(cloud, named("gzip"), ignore_hosts=["source"]) == "blank"
        with pytest.raises(NoValidHost):
            place(cloud, named("gzip"))

    @pytest.mark.parametrize("more", [{}, {f"function1:{function_id('gzip')}": "required"}])
    def test_a_missing_name_gives_a_move_only_a_warning(self, cloud, caplog, more):
        cloud.reset(host("a", device("gzip", "gzip", "A1")))
        assert place(cloud, {**named("lost"), **more}, ignore_hosts=["source"]) == "gzip"
        (line,) = our_log(caplog, "WARNING")
        assert "no bitstream is named 'lost'" in line

    def test_the_file_is_merged_with_glance(self, cloud, services, tmp_path):
        path = tmp_path / "catalog.yaml"
        path.write_text(f"version: 1\nbitstreams: [{{name: sum, function: {function_id('aes')}}}]")
        services.add_image(bitstream("md5", function_name="sum"))
        cloud.restart(f"{WEIGHERS}{services.nova_conf()}catalog_file = {path}")
        assert {region_of(server) for server in cloud.boot_many(2, named("sum"))} == {"aes", "md5"}
        cloud.restart(f"{WEIGHERS}[accel_sched]\ncatalog_file = {path}")
        with pytest.raises(NoValidHost):
            place(cloud, named("other"))


class TestCalls:
    def test_other_flavors_cause_none(self, cloud, services):
        trait = f"CUSTOM_FPGA_FUNCTION_ID_FAKE_{function_id('aes')}"
        for specs in ({}, ONE, {**ONE, f"trait1:{trait}": "required"}):
            cloud.boot(specs)
        assert services.calls == []

    def test_what_is_known_or_lately_missed_causes_none_to_glance(self, cloud, services):
        services.add_profile("p", {"accel:bitstream_id": services.add_image(bitstream("gzip"))})
        for calls in (4, 0):
            services.calls.clear()
            boot_profile(cloud, "p")
            place(cloud, named("missing", "preferred"))
            assert sum("/image/" in call for call in services.calls) == calls

    def test_concurrent_requests_share_a_lookup(self, cloud, services):
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: place(cloud, named("missing", "preferred")), range(3)))
        assert sum("visibility=public" in call for call in services.calls) == 1

    def test_something_new_is_found_at_once(self, cloud, services):
        for function in ("aes", "md5"):
            services.add_image(bitstream(function, function_name=function))
            assert place(cloud, named(function)) == function

    @pytest.mark.parametrize("fault", [401, 404, 500, "html", "nonsense", "hang"])
    def test_an_outage_costs_no_boot_and_one_warning_a_service(
        self, cloud, services, caplog, monkeypatch, fault
    ):
        image = services.add_image(bitstream("gzip", function_name="gzip"))
        services.add_profile("p", {"accel:bitstream_id": image})
        boot_profile(cloud, "p")
        services.fault = fault
        if fault == "hang":
            monkeypatch.setattr(catalog_of(cloud), "_wait", 0.05)
        else:
            refresh(cloud)
        for attempt in range(3):
            assert boot_profile(cloud, "p") == place(cloud, named("gzip")) == "gzip"
            assert (
                boot_profile(cloud, f"new{attempt}")
                == place(cloud, named(f"new{attempt}"))
                == "blank"
            )
        # A hang is an outage only once its call times out, which a slow machine may live to see.
        start = "Stopped waiting for" if fault == "hang" else "Cannot read"
        cyborg, glance = sorted(line for line in our_log(caplog, "WARNING") if start in line)
        assert cyborg.startswith(f"{start} Cyborg")
        assert glance.startswith(f"{start} Glance")

    def test_another_section_can_give_the_credentials(self, cloud, services):
        section = f"[reader]\nauth_type = admin_token\ntoken = t\nendpoint = {services.url}/image\n"
        cloud.restart(f"{WEIGHERS}{section}[accel_sched]\nuse_glance = true\nauth_section = reader")
        services.add_image(bitstream("md5", function_name="sum"))
        assert place(cloud, named("sum")) == "md5"
