"""What a region really holds, when its function trait is late or says too little."""

import concurrent.futures

import pytest
import requests
from keystoneauth1 import exceptions
from nova.scheduler.client import report

from accel_sched.fpga.fit import CONDUCTOR_LINE
from accel_sched.fpga.marks import Mark, replacing
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import SMALL, fail_builds, function_id, held_by, our_log, region_of, wanting
from tests.nova import cyborg
from tests.nova.cyborg import add_bitstream, device, marks_of, one_each


@pytest.fixture
def restart(cloud, services):
    def with_options(lines=""):
        cloud.restart(f"{WEIGHERS}{services.nova_conf()}{lines}")

    with_options()
    return with_options


@pytest.fixture
def images(services, restart):
    names = {"gzip": "gzip", "aes": "aes", "md5": "md5", "fft-v1": "fft", "fft-v2": "fft"}
    return {name: add_bitstream(services, name, function) for name, function in names.items()}


@pytest.fixture
def rival(cloud, monkeypatch):
    """Just before our first claim, another worker marks a region and takes one of its slots."""

    def arrange(name, image):
        claim, waiting = report.SchedulerReportClient.claim_resources, [name]

        def claim_too_late(*args, **kwargs):
            if waiting:
                cyborg.set_traits(
                    cloud, name, replacing(cyborg.traits_of(cloud, name), [Mark(image)])
                )
                cloud.occupy(waiting.pop(), {"FPGA": 1})
            return claim(*args, **kwargs)

        monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)

    return arrange


def land(cloud, profile, **fields):
    return cyborg.region(cyborg.boot(cloud, profile, **fields))


def test_a_burst_shares_the_region_that_is_loading(cloud, images, restart, caplog):
    cloud.reset(*one_each(device("a"), device("b")))
    landed = []
    for _ in range(8):
        landed.append(land(cloud, "gzip"))
        restart()  # A worker knows only what is in placement.
    assert landed == [landed[0]] * 4 + [landed[4]] * 4 and landed[0] != landed[4]
    assert marks_of(cloud, "a") == marks_of(cloud, "b") == [images["gzip"]]
    assert sum("being loaded" in line for line in our_log(caplog, "INFO")) == 6


@pytest.mark.parametrize("slots", [1, 4])
def test_two_images_of_one_function_keep_a_region_each(cloud, images, caplog, slots):
    cloud.reset(*one_each(*(device(name, slots=slots) for name in "abc")))
    landed = []
    for profile in ["fft-v1", "fft-v2"] * 3:
        server = cyborg.boot(cloud, profile)
        cyborg.finish_load(cloud, cyborg.region(server), "fft")
        cloud.delete(server)
        landed.append(cyborg.region(server))
    assert landed == landed[:2] * 3 and landed[0] != landed[1]
    assert ["warm" in line for line in our_log(caplog, "INFO")] == [False] * 2 + [True] * 4


@pytest.mark.parametrize("hidden_by", ["deactivation", "privacy", "an outage"])
def test_an_image_is_matched_by_its_mark_whatever_glance_says(cloud, services, images, hidden_by):
    for image in services.images:
        image.update(
            {"deactivation": {"status": "deactivated"}, "privacy": {"visibility": "private"}}.get(
                hidden_by, {}
            )
        )
    if hidden_by == "an outage":
        services.images = None
    v1, v2 = (device(v, "fft", images[f"fft-{v}"]) for v in ("v1", "v2"))
    cloud.reset(*one_each(v1, v2, device("blank")))
    cloud.occupy("v1", {"FPGA": 1})
    assert [land(cloud, profile) for profile in ("fft-v2", "fft-v1", "fft-v2")] == [
        "v2",
        "v1",
        "v2",
    ]


@pytest.mark.parametrize("then", ["a free region", "none"])
def test_a_profile_remade_under_its_name_does_not_join_its_old_image(cloud, services, images, then):
    cloud.reset(*one_each(device("a"), *([device("b")] if then == "a free region" else [])))
    first = land(cloud, "gzip")
    services.profiles.clear()
    new = add_bitstream(services, "gzip")
    if then == "none":
        with pytest.raises(NoValidHost):
            land(cloud, "gzip")
    else:
        assert marks_of(cloud, land(cloud, "gzip")) == [new]
    assert marks_of(cloud, first) == [images["gzip"]]


def test_regions_are_taken_in_the_order_of_the_table(cloud, images):
    fleet = {
        "warm": device("warm", "gzip", images["gzip"], slots=1),
        "unmarked": device("unmarked", "gzip", slots=1),
        "blank": device("blank", slots=1),
        "cold": device("cold", "gzip", images["aes"], slots=1),
        "suspect": device("suspect", None, images["gzip"], slots=1),
        "risky": device("risky", "gzip", slots=2),
        "unsafe": device("unsafe", "gzip", images["aes"], slots=2),
    }
    cloud.reset(*one_each(*fleet.values()))
    for name in ("risky", "unsafe"):
        cloud.occupy(name, {"FPGA": 1})
    assert [land(cloud, "gzip") for _ in range(6)] == list(fleet)[:6]
    with pytest.raises(NoValidHost):
        land(cloud, "gzip")


@pytest.mark.parametrize("key", ["function1:{id}", "trait1:{trait}"])
def test_a_region_being_overwritten_is_not_warm_for_its_old_function(cloud, images, key):
    cloud.reset(*one_each(device("a", "aes")))
    land(cloud, "gzip")
    key = key.format(id=function_id("aes"), trait=cyborg.function_trait("aes"))
    with pytest.raises(NoValidHost):
        cloud.boot({"resources1:FPGA": "1", key: "required"})


def test_a_load_that_never_began_does_not_lock_out_the_function_that_is_there(cloud, images):
    cloud.reset(*one_each(device("a", "aes", slots=1)))
    cloud.delete(cyborg.boot(cloud, "gzip"))
    cloud.boot({"resources1:FPGA": "1", f"function1:{function_id('aes')}": "required"})
    assert marks_of(cloud, "a") == []


def test_a_profile_that_cannot_be_read_leaves_a_mark_that_draws_nobody(cloud, images):
    cloud.reset(*one_each(device("a", "gzip", images["gzip"]), device("b", "aes")))
    assert land(cloud, "unreadable", force_hosts=["a-host"]) == "a"
    assert (marks_of(cloud, "a"), land(cloud, "gzip")) == (["UNKNOWN"], "b")


def test_nor_is_such_a_profile_trusted_beside_a_server_or_to_load_a_flavors_function(cloud, images):
    cloud.reset(*one_each(device("busy", "fft", images["fft-v1"]), device("blank")))
    cloud.occupy("busy", {"FPGA": 1})
    key = {f"function:{function_id('fft')}": "required"}
    with pytest.raises(NoValidHost):
        cyborg.boot(cloud, "unreadable", key)
    assert land(cloud, "unreadable") == "blank"


def test_an_idle_region_past_the_cut_comes_before_a_risky_one(cloud, images, restart):
    restart("[scheduler]\nmax_placement_results = 1")
    busy = [device(f"busy{n}", "fft") for n in range(6)]
    cloud.reset(*one_each(*busy[:3], device("idle"), *busy[3:]))
    for one in busy:
        cloud.occupy(one.name, {"FPGA": 1})
    assert land(cloud, "fft-v2") == "idle"


def test_a_server_that_was_outrun_does_not_go_back_after_a_failure(
    cloud, images, rival, monkeypatch
):
    cloud.reset(*one_each(device("wanted"), device("other", "md5")))
    rival("wanted", images["aes"])
    get = report.SchedulerReportClient.get

    def no_fresh_reply(self, url, **kwargs):
        if "in_tree" in url:
            raise exceptions.ConnectTimeout()
        return get(self, url, **kwargs)

    monkeypatch.setattr(report.SchedulerReportClient, "get", no_fresh_reply)
    assert land(cloud, "gzip") == "other"


def test_without_an_image_a_shared_region_gets_a_function_mark(cloud, restart):
    cloud.reset(host("a", region("shared", slots=3)), host("b", region("single", "x")))
    first = region_of(cloud.boot(wanting("gzip")))
    restart()
    assert [first, *(region_of(cloud.boot(wanting(f))) for f in ("gzip", "aes"))] == [
        "shared",
        "shared",
        "single",
    ]
    assert (marks_of(cloud, "shared"), marks_of(cloud, "single")) == ([function_id("gzip")], [])


@pytest.mark.parametrize("slots", [1, 4])
def test_a_warm_boot_writes_nothing_and_lists_nothing(cloud, services, images, slots):
    cloud.reset(*one_each(device("a", "gzip", images["gzip"], slots)))
    cloud.delete(cyborg.boot(cloud, "gzip"))
    cloud.placement.requests(), services.calls.clear()
    land(cloud, "gzip")
    calls = [call for call in cloud.placement.requests() if "allocation" not in call]
    provider = f"GET /resource_providers/{Provider('a').uuid}"
    assert calls == [f"{provider}/traits", f"{provider}/usages"]
    assert [call.rpartition("/")[2] for call in services.calls] == [
        "device_profiles?name=gzip",
        "deployables?filters.field=name&filters.value=a",
    ]


@pytest.mark.parametrize("flat", [False, True])
def test_nothing_is_written_when_marks_are_off_or_the_host_is_flat(cloud, images, restart, flat):
    restart(f"mark_regions = {flat}")
    cloud.reset(host("a", inventory={"FPGA": 4}) if flat else host("a", device("a.r0")))
    land(cloud, "gzip")
    assert not [call for call in cloud.placement.requests() if "traits" in call]


@pytest.mark.parametrize("held", [None, "gzip"])
def test_a_server_that_a_rival_outran_lets_go_and_takes_the_next(cloud, images, rival, held):
    wanted = device("wanted", held, held and images[held])
    cloud.reset(*one_each(wanted, device("other", "md5")))
    rival("wanted", images["aes"])
    server = cyborg.boot(cloud, "gzip")
    assert held_by(cloud, server.uuid) == {Provider(name).uuid for name in ("other", "other-host")}
    assert (marks_of(cloud, "wanted"), marks_of(cloud, "other")) == (
        [images["aes"]],
        [images["gzip"]],
    )


def test_a_rival_of_the_same_image_is_joined(cloud, images, rival):
    cloud.reset(*one_each(device("wanted"), device("other", "md5")))
    rival("wanted", images["gzip"])
    assert land(cloud, "gzip") == "wanted"
    assert cloud.placement.client.usages(Provider("wanted").uuid) == {"FPGA": 2}


@pytest.mark.parametrize("has_next", [True, False])
def test_an_evacuated_server_that_is_outrun_keeps_its_old_host(cloud, images, rival, has_next):
    cloud.reset(
        *one_each(
            device("old", "gzip", images["gzip"]), device("wanted"), device("next", "md5", slots=1)
        )
    )
    server = cyborg.boot(cloud, "gzip")
    before = held_by(cloud, server.uuid)
    rival("wanted", images["aes"])
    move = {
        "instance_uuid": server.uuid,
        "ignore_hosts": ["old-host", *([] if has_next else ["next-host"])],
    }
    if has_next:
        assert land(cloud, "gzip", **move) == "next"
        before |= {Provider("next").uuid, Provider("next-host").uuid}
    else:
        with pytest.raises(NoValidHost):
            land(cloud, "gzip", **move)
    assert held_by(cloud, server.uuid) == before


def test_racing_images_never_share_a_region(cloud, images):
    profiles = ["gzip", "aes", "md5"] * 2
    for _ in range(2):
        cloud.reset(
            *one_each(
                device("a"),
                device("b", "x"),
                device("c", "y"),
                device("d", "z"),
                device("e", "w"),
                device("f", "v"),
            )
        )
        with concurrent.futures.ThreadPoolExecutor(len(profiles)) as pool:
            servers = list(pool.map(lambda profile: cyborg.boot(cloud, profile), profiles))
        for profile, server in zip(profiles, servers):
            assert marks_of(cloud, cyborg.region(server)) == [images[profile]]
            assert len(held_by(cloud, server.uuid)) == 2


def test_a_batch_that_does_not_fit_gives_the_regions_their_marks_back(cloud, images):
    cloud.reset(*one_each(device("a", "aes", images["aes"], slots=2), device("b", slots=1)))
    with pytest.raises(NoValidHost):
        cloud.schedule(cyborg.request_spec(cloud, "gzip"), count=4)
    assert (marks_of(cloud, "a"), marks_of(cloud, "b")) == ([images["aes"]], [])


@pytest.mark.parametrize("status", [403, 409, 500])
def test_a_mark_that_placement_refuses_costs_no_boot_and_warns_once(
    cloud, images, monkeypatch, caplog, status
):
    put, refusal = report.SchedulerReportClient.put, requests.Response()
    refusal.status_code, refusal._content = status, b""
    monkeypatch.setattr(
        report.SchedulerReportClient,
        "put",
        lambda self, url, *a, **k: refusal if url.endswith("/traits") else put(self, url, *a, **k),
    )
    cloud.reset(*one_each(device("a"), device("b")))
    batch = cloud.schedule(cyborg.request_spec(cloud, "gzip"), count=3)
    assert sorted({*map(cyborg.region, batch), land(cloud, "aes")}) == ["a", "b"]
    assert len({*map(cyborg.region, batch)}) == 1
    (line,) = our_log(caplog, "WARNING")
    assert "did not take a region's mark" in line


def test_marks_that_no_provider_has_are_deleted(cloud, images):
    cloud.reset(
        *one_each(
            device("a", "aes", images["aes"], slots=1), device("b", "md5", images["md5"], slots=1)
        )
    )
    # A sweep deletes only so many marks, and earlier tests may have left more.
    RegionPlacement(cloud.placement.api).delete_unused_marks(most=None)
    cloud.occupy("b", {"FPGA": 1})
    cloud.placement.client.create_trait("CUSTOM_ACCEL_SCHED_MANAGED")
    land(cloud, "gzip")
    stored = cloud.placement.client.traits()
    assert [Mark(images[name]).trait in stored for name in ("aes", "md5", "gzip")] == [
        False,
        True,
        True,
    ]
    assert "CUSTOM_ACCEL_SCHED_MANAGED" in stored


def test_a_loading_region_is_found_past_the_limit(cloud, images, restart, monkeypatch):
    monkeypatch.setattr("accel_sched.engine.fetching.LARGE_REPLY", 1)
    lines = "[scheduler]\nmax_placement_results = 2"
    restart(lines)
    cloud.reset(*one_each(*(device(f"r{n}") for n in range(12))))
    last = ["r11-host"]
    assert land(cloud, "gzip", force_hosts=last) == land(cloud, "gzip") == "r11"
    restart(lines)
    assert land(cloud, "gzip") == "r11"


def test_a_profile_that_cannot_be_read_gets_no_shared_alternate_that_could_be_loaded(cloud, images):
    cloud.reset(*one_each(device("a"), device("b"), Provider("fake", {"FPGA": 4}), device("c")))
    fail_builds(cloud, "fake-host")
    assert [cyborg.region(one) for one in cyborg.boot(cloud, "unreadable").alternates] == ["fake"]


def test_the_sites_own_tools_get_no_alternate_that_another_function_could_take(cloud, restart):
    regions = region("warm", "gzip"), region("shared", slots=2), region("single", "aes")
    cloud.reset(*one_each(*regions))
    assert [region_of(one) for one in cloud.boot(wanting("gzip")).alternates] == ["single"]


class TestWhatWouldLoad:
    def test_a_required_function_needs_something_to_load_it(self, cloud, services, restart, caplog):
        services.add_profile("any", {"resources:FPGA": "1"})
        cloud.reset(*one_each(device("a", "aes")))
        key = f"function:{function_id('gzip')}"
        with pytest.raises(NoValidHost):
            cyborg.boot(cloud, "any", {key: "required"})
        cyborg.boot(cloud, "any", {key: "preferred"})
        refused, _, placed = our_log(caplog, "INFO")
        assert CONDUCTOR_LINE in refused
        assert "overwrites" not in placed and marks_of(cloud, "a") == []

    def test_cyborg_programs_no_other_class(self, cloud, services, images):
        cloud.reset(host("a", region("a.r0", "aes", programmable=False)))
        spec = cyborg.request_spec(cloud, "gzip")
        spec.requested_resources[0].resources = {FPGA: 1}
        with pytest.raises(NoValidHost):
            cloud.schedule(spec)

    @pytest.mark.parametrize("known", [{}, {"region_uuid": ""}, {"vendor": "0x8086"}])
    def test_another_vendors_blank_card_is_last_or_refused(self, cloud, services, restart, known):
        add_bitstream(services, "gzip", **known)
        xilinx = Provider(
            "xilinx", {"FPGA": 1}, ["CUSTOM_FPGA_XILINX", "CUSTOM_FPGA_PRODUCT_ID_5001"]
        )
        cloud.reset(host("big", xilinx), host("small", device("intel", "aes", slots=1), **SMALL))
        assert land(cloud, "gzip") == "intel"
        if "vendor" in known:
            with pytest.raises(NoValidHost):
                land(cloud, "gzip")
        else:
            assert land(cloud, "gzip") == "xilinx"
