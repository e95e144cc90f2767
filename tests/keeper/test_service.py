import itertools
import os
import signal

import pytest

from accel_sched.errors import ServiceError

GZIP = "functions: [{name: gzip, idle: 1}]"


class Killed(BaseException):
    """Nothing catches it, so nothing is cleaned up."""


def functions(rig):
    return sorted(label.split("-")[0] for label in rig.hardware().values())


def pin(image):
    return f"functions: [{{name: gzip, image: {image}}}]"


def test_once_loads_what_the_dry_run_said_and_a_second_run_nothing(rig):
    rig.reset("a0", "a1", "b0", "b1")
    text = "functions: [{name: gzip, idle: 2}, {name: fft, idle: 1}]"
    said = rig.keep(text, "--dry-run").out.splitlines()
    assert rig.hardware() == {}
    assert rig.keep(text).status == 0
    assert functions(rig) == ["fft", "gzip", "gzip"]
    assert all(label.endswith(region[0]) for region, label in rig.hardware().items())
    assert [(line[:2], line.split()[5][:36]) for line in said] == rig.cyborg.programmed
    assert rig.keep(text, "--dry-run").out == "Nothing to load.\n"
    assert (rig.keep(text).err, rig.leftovers(), rig.audit()) == ("", [], [])


def test_a_rollout_waits_for_each_server_to_go(rig):
    rig.reset("a0", "a1", "b0", "b1", slots=2)
    for region in ("a0", "a1", "b0"):
        rig.load(region, f"gzip-{region[0]}")
    server = rig.occupy("a0")
    text = pin(f"[{rig.upload('gzip-a-2')}, {rig.upload('gzip-b-2')}]")
    rig.keep(text)
    assert rig.hardware() == {"a0": "gzip-a", "a1": "gzip-a-2", "b0": "gzip-b-2"}
    rig.vacate(server)
    rig.keep(text)
    assert rig.hardware()["a0"] == "gzip-a-2"


def test_drained_regions_and_disabled_hosts_are_neither_loaded_nor_counted(rig):
    rig.reset("a0", "a1", "a2", "b0", "b1")
    rig.load("a0", "gzip-a")
    rig.load("b0", "gzip-b")
    rig.cli("inventory", "drain", "a0")
    host = rig.placement.read_traits(rig.placement.providers(name="b")[0])
    rig.placement.set_traits(host.uuid, host.generation, {"COMPUTE_STATUS_DISABLED"})
    rig.keep(GZIP)
    assert rig.hardware().keys() - {"a0", "b0"} in ({"a1"}, {"a2"})


def test_a_lost_image_is_loaded_again_by_way_of_another(rig):
    rig.reset("a0", "a1", "b0")
    for region in ("a0", "a1"):
        rig.load(region, "gzip-a")
        rig.cyborg.power_cycle(region)
    assert (
        rig.keep(f"functions: [{{name: gzip, idle: 2, image: {rig.images['gzip-a']}}}]").status == 0
    )
    assert rig.hardware() == {"a0": "gzip-a", "a1": "gzip-a"}


@pytest.mark.parametrize("fault", [None, "raises"])
def test_after_a_kill_at_any_write_the_next_start_ends_the_load(rig, before_each_call, fault):
    def kill(method, _):
        if method != "GET" and next(countdown) == 0:
            raise Killed

    # A driver's fault makes no difference before the bind, which is the seventh write.
    for writes_made in itertools.count(7 if fault else 0):
        rig.reset("a0", "b0", slots=2)
        rig.placement.pin_images([])
        rig.load("a0", "gzip-a")
        rig.cyborg.devices["a0"].fault = fault
        keeper = rig.keeper(pin(rig.images.get("gzip-a-2") or rig.upload("gzip-a-2")))
        countdown = itertools.count(writes_made, -1)
        before_each_call(kill)
        try:
            keeper.run_once()
            break
        except Killed:
            pass
        finally:
            before_each_call(None)
        successor = rig.keeper("")
        successor.stop()  # It ends the load, and begins no repair.
        rig.run(successor, 140, step=70)
        assert rig.leftovers() == []
        has_failed = bool(fault and len(rig.cyborg.programmed) > 1)
        assert rig.failures("a0") == has_failed
        assert rig.marks("a0") == ["gzip-a-2" if has_failed else rig.hardware()["a0"]]
    assert writes_made >= 9


def test_a_second_keeper_may_step_in_at_any_write_of_the_first(rig, before_each_call):
    def rival(method, path):
        if (method != "GET" or path == "/accelerator_requests") and next(countdown) == 0:
            second.step()

    text = "functions: [{name: gzip, idle: 1}]\nmax_loading: 2"
    for calls_made in itertools.count():
        rig.reset("a0", "a1", "b0")
        first, second = rig.keeper(text), rig.keeper(text)
        countdown = itertools.count(calls_made, -1)
        before_each_call(rival)
        first.run_once()
        before_each_call(None)
        if next(countdown) >= 0:
            break
        second.run_once()
        assert (len(rig.cyborg.programmed), rig.held(), rig.cyborg.profiles) == (1, 0, {})
        assert not (first.failed or second.failed)
    assert calls_made >= 9


def test_two_keepers_that_choose_differently_share_max_loading(rig, before_each_call):
    rig.reset("a0", "a1", "b0", "b1")
    first, second = (
        rig.keeper(f"functions: [{{name: fft, idle: 1, image: {rig.images[label]}}}]")
        for label in ("fft-a", "fft-b")
    )
    before_each_call(lambda method, _: method == "PUT" and second.step())
    first.step()
    assert (rig.held(), len(rig.cyborg.requests)) == (1, 1)


def test_a_region_that_fails_is_backed_off_then_drained_and_reported(rig, caplog):
    rig.reset("a0", "b0")
    rig.load("a0", "gzip-a")
    rig.cyborg.programmed.clear()
    rig.cyborg.devices["a0"].fault = "raises"
    keeper = rig.keeper(pin(rig.upload("gzip-a-2")))
    tries = []
    for _ in range(4):
        rig.run(keeper, 80)
        tries.append(len(rig.cyborg.programmed))
    assert (tries, rig.drained(), rig.leftovers()) == ([1, 2, 3, 3], ["a0"], [])
    assert "a0: drained; once it is mended" in caplog.text
    assert rig.audit() == ["a0 error failed-load"]

    rig.cyborg.devices["a0"].fault = None
    rig.cli("inventory", "undrain", "a0")
    rig.run(keeper, 400, step=100)
    assert (rig.hardware(), rig.audit()) == ({"a0": "gzip-a-2"}, [])


def test_failures_add_up_over_separate_runs(rig):
    rig.reset("a0", "b0")
    rig.cyborg.devices["a0"].fault = "raises"
    text = f"functions: [{{name: fft, idle: 1, image: {rig.images['fft-a']}}}]"
    assert [rig.keep(text).status for _ in range(4)] == [1, 1, 1, 0]
    assert rig.drained() == ["a0"]


def test_when_every_load_fails_the_keeper_slows_down_and_drains_few(rig):
    rig.reset(*(f"a{n}" for n in range(4)))
    for device in rig.cyborg.devices.values():
        device.fault = "raises"
    keeper = rig.keeper(GZIP)
    rig.run(keeper, 50, step=10)
    assert len(rig.cyborg.programmed) == 2
    rig.run(keeper, 16 * 4000, step=4000)
    assert len(rig.drained()) == 1


def test_a_region_that_placement_will_not_let_be_held_is_passed_over(rig):
    rig.reset("a0", "b0", slots=2)
    region = rig.provider("a0")
    inventories = {"FPGA": region.inventories["FPGA"]._replace(max_unit=1)}
    rig.placement.set_inventories(region.uuid, region.generation, inventories)
    result = rig.keep(f"functions: [{{name: fft, idle: 1, image: {rig.images['fft-a']}}}]")
    assert result.err == "a0: passed over for now, as it could not be held\n"


def test_a_drain_that_cyborg_forgot_is_put_back(rig):
    rig.reset("a0")
    rig.cli("inventory", "drain", "a")
    rig.cyborg.report_size("a0", 2)
    assert (rig.drained(), rig.keep("").status, rig.drained()) == ([], 0, ["a0"])


def test_the_file_is_read_again_and_a_bad_one_changes_nothing(rig, caplog):
    rig.reset("a0", "a1", "a2", "a3")
    keeper = rig.keeper("")
    rig.write(GZIP)
    rig.run(keeper, 100)
    rig.write("functions: [{name: ftt, idle: 1}]")
    rig.occupy(*rig.hardware())
    rig.run(keeper, 100)
    assert functions(rig) == ["gzip", "gzip"]
    assert "did you mean fft?" in caplog.text


def test_the_service_outlasts_an_outage_and_ends_its_load_when_stopped(rig, before_each_call):
    def disturb(method, path):
        if path == "/deployables" and next(outage, False):
            raise ServiceError("Cyborg is down")
        if method == "PATCH":
            os.kill(os.getpid(), signal.SIGTERM)

    rig.reset("a0", "a1", "a2")
    outage = iter([False, True, True, True])
    before_each_call(disturb)
    result = rig.cli("keep", rig.write("functions: [{name: gzip, idle: 2}]"))
    assert (result.status, result.err.count("Cyborg is down")) == (0, 1)
    assert (functions(rig), rig.leftovers()) == (["gzip"], [])


def test_the_heartbeat_stops_while_every_look_fails(rig, before_each_call):
    def refuse(*_):
        raise ServiceError("placement is down")

    rig.reset("a0")
    keeper, began = rig.keeper(""), rig.clock.now
    rig.run(keeper, 40)
    before_each_call(refuse)
    with pytest.raises(ServiceError):
        keeper.step()
    assert keeper.progress.heartbeat == began + 20


def test_a_file_that_the_fleet_could_never_satisfy_is_refused(rig):
    rig.reset("a0", "a1", "b0", "b1")
    rig.upload("aes-a")
    rig.upload("md5-a")
    for text, message in {
        "[{name: aes, idle: 3}]": "idle comes to 3 for aes, but the images fit only 2 of the 4",
        "[{name: aes, idle: 2}, {name: md5, idle: 1}]": "idle comes to 3 for aes, md5, but",
        "[{name: aes, idle: 2}, {name: fft, idle: 3}]": "idle comes to 5 for aes, fft, but",
    }.items():
        result = rig.keep(f"functions: {text}")
        assert (result.status, message in result.err) == (1, True), result.err
    rig.reset("a0")
    assert "is known to fit no region" in rig.keep(pin(rig.images["gzip-b"])).err
    rig.reset()
    assert "no FPGA region of Cyborg's" in rig.keep(GZIP).err


def test_two_keepers_that_have_seen_other_demand_do_not_undo_each_others_loads(rig):
    def keeper_after_a_rush_for(label):
        servers = [rig.occupy(name, label) for name in rig.cyborg.devices for _ in range(4)]
        keeper = rig.keeper("follow_demand: true")
        keeper.step()
        for server in servers:
            rig.vacate(server)
        return keeper

    rig.reset("a0", "a1", "a2", slots=4)
    keepers = keeper_after_a_rush_for("gzip-a"), keeper_after_a_rush_for("fft-a")
    loads = []
    for keeper in keepers * 3:
        rig.cyborg.programmed.clear()
        keeper.run_once()
        loads.append(len(rig.cyborg.programmed))
    assert loads[0] > 0
    assert loads[1:] == [0] * 5


def test_a_keeper_that_is_stopped_does_not_wait_for_the_loads_of_another(rig):
    rig.reset("a0", "a1")
    first, second = rig.keeper(GZIP), rig.keeper(GZIP)
    first.step()
    first.stop()
    second.stop()
    assert (first.step(), second.step()) == (True, False)


def test_when_cyborg_refuses_every_bind_regions_are_held_ever_less_often(rig):
    rig.reset("a0", "a1")
    rig.cyborg.accepts_service_token = False
    keeper, tries = rig.keeper(GZIP), []
    for seconds in range(0, 160, 20):
        try:
            keeper.step()
        except ServiceError:
            tries.append(seconds)
        rig.clock.sleep(20)
    assert (tries, rig.leftovers()) == ([0, 20, 80], [])
