import time

import pytest

from accel_sched.clients import endpoints
from accel_sched.fpga.catalog import cache, cached
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import DEVICE_PROFILE_KEY, Group
from tests.catalog.helpers import eventually, nova_conf, soon, warnings

GROUPS = [Group("device_profile_0", {"FPGA": 1})]


@pytest.fixture
def start(services, tmp_path):
    services.endpoints = {
        "image": f"{services.url}/image",
        "accelerator": f"{services.url}/accelerator/v2",
    }

    made = []

    def catalog(wait=30):
        text = f"[placement]\n{services.credentials()}[accel_sched]\ncatalog_wait = {wait}\n"
        made.append(cached.from_config(nova_conf(tmp_path, text), Vocabulary(), frozenset))
        return made[-1]

    yield catalog
    # A lookup that outlived its test would log in the next one.
    services.released.set()
    assert eventually(lambda: not any(one._profiles._running() for one in made))


def add_profile(services, name, function, **properties):
    image = services.add_image({"accel:function_id": function, **properties})
    services.add_profile(name, {"resources:FPGA": "1", "accel:bitstream_id": image})


def function_of(catalog, profile):
    (group,) = catalog.resolve({DEVICE_PROFILE_KEY: profile}, GROUPS).groups
    return group.function and "".join(one.id for one in group.function.functions)


def test_after_the_warm_up_a_first_request_reads_only_its_profile(services, start, caplog):
    add_profile(services, "public", "A1")
    add_profile(services, "private", "B2", visibility="private")
    catalog = start()
    catalog.warm_up()
    services.calls.clear()
    assert [function_of(catalog, name) for name in ("public", "private")] == ["A1", "B2"]
    assert [call.partition("?")[2] for call in services.calls] == ["name=public", "name=private"]
    assert warnings(caplog) == []


def test_a_cloud_without_the_services_starts_quietly(services, start, caplog):
    services.endpoints = {}
    start().warm_up()
    assert set(services.calls) == {"/identity/v3/auth/tokens"}
    assert warnings(caplog) == []


def test_a_hanging_service_does_not_keep_a_worker_from_starting(
    services, start, caplog, monkeypatch
):
    monkeypatch.setattr(cached, "WARM_UP_WAIT", 0.05)
    add_profile(services, "p", "A1")
    services.fault = "hang"
    catalog = start(wait=0)
    catalog.warm_up()
    (line,) = warnings(caplog)
    assert "were not read within 0.05 seconds" in line
    services.released.set()
    assert eventually(lambda: function_of(catalog, "p") == "A1")


def test_a_service_that_was_down_at_the_start_is_read_soon_after_it_returns(
    services, start, monkeypatch
):
    monkeypatch.setattr(cache, "RETRY_PAUSE", 0.01)
    add_profile(services, "p", "A1")
    services.fault = 503
    catalog = start()
    catalog.warm_up()
    services.fault = None
    assert eventually(lambda: catalog._profiles.peek("p") and catalog._listing.values())


def test_one_call_refreshes_every_profile(services, start):
    for name in "abc":
        services.add_profile(name, {})
    catalog = start()
    catalog.warm_up()
    services.profiles[0]["name"] = "d"
    services.calls.clear()
    catalog._profiles.refresh()
    assert [name for name in "abcd" if catalog._profiles.peek(name)] == ["b", "c", "d"]
    assert len(services.calls) == 1


def test_a_fresh_profile_is_the_one_that_was_remade(services, start):
    add_profile(services, "p", "A1")
    catalog = start()
    catalog.warm_up()
    services.profiles.clear()
    add_profile(services, "p", "B2")
    assert function_of(catalog, "p") == "B2"
    services.profiles.clear()
    assert function_of(catalog, "p") is None


def test_in_a_known_outage_a_fresh_profile_is_not_waited_for(services, start):
    add_profile(services, "p", "A1")
    catalog = start()
    catalog.warm_up()
    services.fault = 503
    assert function_of(catalog, "p") == "A1"
    services.calls.clear()
    services.fault = "hang"
    assert [function_of(catalog, "p") for _ in "123"] == ["A1"] * 3
    assert services.calls == []


def test_a_wait_that_runs_out_names_its_option_once(services, start, caplog):
    services.fault = "hang"
    catalog = start(wait=0.01)
    assert [function_of(catalog, name) for name in "abc"] == [None] * 3
    (line,) = warnings(caplog)
    assert line.startswith("Stopped waiting for Cyborg")
    assert "[accel_sched] catalog_wait" in line


def test_a_dripping_reply_is_an_outage_that_ends(services, start, caplog, monkeypatch):
    monkeypatch.setattr(endpoints, "TIMEOUT", 0.5)
    monkeypatch.setattr(cache, "MISS_MEMORY", 0)
    add_profile(services, "p", "A1")
    catalog = start()
    services.fault = "drip"
    assert catalog.profile("p", soon()) is None
    assert "Cannot read Cyborg: Cyborg did not finish its answer" in warnings(caplog)[0]
    services.fault = None
    assert eventually(lambda: catalog.profile("p", time.monotonic()))
