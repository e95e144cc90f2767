"""explain with the conductor's line, with a hint, with pins, and by Cyborg's word."""

import pytest
from nova import objects

from accel_sched.clients.cyborg import Cyborg
from accel_sched.errors import HttpError
from accel_sched.fpga.fit import CONDUCTOR_LINE
from accel_sched.fpga.marks import Mark
from accel_sched.sandbox import WEIGHERS, NoValidHost
from tests.commands.cyborg_cloud import BY_NAME, GENERIC, LINE


def verdicts(result):
    return [(row["Devices"], row["Verdict"]) for row in result.rows if row["Host"]]


def test_a_cold_region_is_offered_only_where_the_conductor_is_known_to_load(site):
    site.add_regions("r")
    site.upload("gzip")
    result = site.run("explain", BY_NAME, LINE)
    assert (result.status, verdicts(result)) == (0, [("r", "blank")])
    assert "on demand" not in result.err
    for nova_conf, note in [
        ("", "Loading on demand is off: these files do not name"),
        (f"{LINE}[accel_sched]\nmark_regions = false", "off: mark_regions is off"),
        (None, "No configuration is named, so this assumes"),
    ]:
        result = site.run("explain", BY_NAME, nova_conf)
        assert (result.status, verdicts(result)) == (1, [("r", "refused")])
        assert CONDUCTOR_LINE in result.rows[0]["Reason"]
        assert note in result.err


def test_a_batch_shares_the_region_that_its_first_server_loads(site):
    site.add_regions("a", "b", slots=2)
    site.upload("gzip")
    rows = site.run("explain", BY_NAME, LINE, "--count=3").rows
    firsts = [next(row for row in rows if row["Server"] == number) for number in (1, 2, 3)]
    assert [(row["Devices"], row["Verdict"]) for row in firsts] == [
        ("a", "blank"),
        ("a", "warm"),
        ("b", "blank"),
    ]


def test_the_hint_names_the_function_unless_the_flavor_does(site):
    site.add_regions("aes", "gzip")
    for name in "aes", "gzip":
        site.load(name, site.upload(name))
    result = site.run("explain", GENERIC, LINE, "--hint=function_name=aes")
    assert verdicts(result) == [("aes", "warm"), ("gzip", "overwrite")]
    assert "Ignored" not in result.err
    result = site.run("explain", BY_NAME, LINE, "--hint=function_name=aes")
    assert verdicts(result)[0] == ("gzip", "warm")
    assert "Ignored: the hint" in result.err
    result = site.run("explain", GENERIC, LINE, "--hint=function_name=gzpi")
    assert (result.status, "the nearest names are 'gzip'" in result.err) == (1, True)


@pytest.mark.parametrize("hint", ["function_name", "function_name= "])
def test_a_hint_without_a_value_gives_one_line(cli, hint):
    result = cli("explain", "f", "--hint", hint)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert "is not KEY=VALUE" in result.err


def test_a_pinned_image_goes_before_the_old_one(site):
    site.add_regions("a-old", "b-new")
    old, new = site.upload("gzip"), site.upload("gzip")
    site.load("a-old", old)
    site.load("b-new", new)
    assert verdicts(site.run("explain", BY_NAME, LINE)) == [("a-old", "warm"), ("b-new", "warm")]
    site.placement.pin_images([new])
    result = site.run("explain", BY_NAME, LINE)
    assert verdicts(result) == [("b-new", "warm"), ("a-old", "overwrite")]


@pytest.mark.parametrize("is_busy", [True, False])
def test_after_a_power_cycle_it_refuses_what_the_scheduler_refuses(site, cloud, services, is_busy):
    site.add_regions("r", slots=2)
    site.load("r", image := site.upload("gzip"))
    specs = site.add_profile("p", {"accel:bitstream_id": image})
    if is_busy:
        site.occupy("r")
    assert verdicts(site.run("explain", specs, None)) == [("r", "warm")]

    site.cyborg.power_cycle("r")

    result = site.run("explain", specs, None)
    assert (result.status, verdicts(result)) == (1, [("r", "refused")])
    assert ("power cycle" if is_busy else "Cyborg would skip") in result.rows[0]["Reason"]
    cloud.restart(
        f"{WEIGHERS}{services.nova_conf()}[cyborg]\nendpoint_override = {site.cyborg.url}"
    )
    group = objects.RequestGroup(requester_id="device_profile_0", resources={"FPGA": 1})
    with pytest.raises(NoValidHost):
        cloud.boot(specs, requested_resources=[group])


def test_a_runner_up_is_confirmed_too(site):
    site.add_regions("a", "b", slots=2)
    image = site.upload("gzip")
    for name in "ab":
        site.load(name, image)
        site.occupy(name)
    site.cyborg.power_cycle("b")
    assert verdicts(site.run("explain", BY_NAME, LINE)) == [("a", "warm"), ("b", "refused")]


def test_cyborgs_word_clears_a_mark_whose_load_never_began(site, monkeypatch):
    monkeypatch.setattr("accel_sched.fpga.records.LOAD_ENDS_WITHIN", -60)
    site.add_regions("r")
    image = site.upload("gzip")
    site.cyborg.change_traits("r", [Mark(image).trait])
    assert verdicts(site.run("explain", BY_NAME, LINE)) == [("r", "blank")]


def test_a_reader_whom_cyborg_refuses_gets_a_note_and_no_region_in_doubt(site, monkeypatch):
    def refuse(_):
        raise HttpError("Cyborg answered 403", 403, None)

    site.add_regions("a", "b")
    image = site.upload("gzip")
    site.load("a", image)
    site.load("b", image)
    site.cyborg.power_cycle("b")
    monkeypatch.setattr(Cyborg, "deployables", refuse)
    result = site.run("explain", BY_NAME, LINE)
    assert (result.status, verdicts(result)) == (0, [("a", "warm"), ("b", "refused")])
    assert result.err.count("Cyborg could not be asked about the regions") == 1
