"""Reading back, repairs, dead hosts and pins, against real placement."""

import pytest

from accel_sched.errors import ServiceError
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.records import AGENT_REPORTS_WITHIN, LOAD_ENDS_WITHIN
from accel_sched.fpga.regions import Fault
from accel_sched.model.vocabulary import OUR_PREFIX

GZIP = "functions: [{name: gzip, idle: 1}]"


def pin(*images, idle=0):
    return f"functions: [{{name: gzip, idle: {idle}, image: [{', '.join(images)}]}}]"


def load(rig, region, label):
    return rig.cli("load", region, "--image", rig.images[label], "-f", "value")


def programmed(rig):
    """Return the labels of the images that were programmed since the last call."""
    labels = {image: label for label, image in rig.images.items()}
    calls, rig.cyborg.programmed[:] = rig.cyborg.programmed[:], []
    return [labels[image] for _, image in calls]


def mark(rig, region, label):
    rig.cyborg.change_traits(region, [Mark(image=rig.images[label]).trait], [f"{OUR_PREFIX}IMAGE"])


def abandon_boot(rig, region, label):
    """A server loads on demand, its bind times out, and Nova tidies up."""
    rig.cyborg.devices[region].fault = "times out"
    mark(rig, region, label)
    rig.vacate(rig.occupy(region, label))
    rig.cyborg.devices[region].fault = None
    programmed(rig)


def test_a_region_is_held_until_the_agent_has_read_it_back_and_any_keeper_lets_go(rig):
    rig.reset("a0", "a1")
    rig.silence_agents()
    first, second = rig.keeper(GZIP), rig.keeper(GZIP)
    rig.run(first, 200)
    first.stop()
    assert (first.step(), second.step(), rig.held(), len(rig.hardware())) == (True, True, 1, 1)
    rig.cyborg.report()
    assert (second.step(), first.step(), rig.leftovers()) == (False, False, [])
    assert second.progress.loads == {"loaded": 1, "failed": 0, "abandoned": 0}


def test_load_says_that_it_waits_and_fails_if_the_card_never_shows_the_function(rig):
    rig.reset("a0")
    rig.cyborg.devices["a0"].fault = "returns false"
    rig.clock.on_sleep.append(lambda: setattr(rig.clock, "now", rig.clock.now + 30))
    began, result = rig.clock.now, load(rig, "a0", "gzip-a")
    assert result.err.count("a0: waiting for Cyborg's agent to read the card back") == 1
    assert "failed the agent did not read the function" in result.out
    assert AGENT_REPORTS_WITHIN < rig.clock.now - began < 2 * AGENT_REPORTS_WITHIN
    assert (result.status, rig.failures("a0"), rig.leftovers()) == (1, 1, [])


def test_a_driver_that_reads_no_card_is_done_when_bound(rig):
    rig.reset()
    rig.cyborg.add_device("a", "a0", "CUSTOM_FPGA_INTEL")
    rig.silence_agents()
    result = load(rig, "a0", "gzip-a")
    assert (result.status, "waiting" in result.err, rig.leftovers()) == (0, False, [])


def test_a_quiet_failure_is_repaired_by_way_of_another_image(rig):
    rig.reset("a0", "a1")
    keeper = rig.keeper(pin(rig.images["gzip-a"], idle=1))
    for device in rig.cyborg.devices.values():
        device.fault = "returns false"
    rig.run(keeper, 20)
    [(region, _)] = rig.cyborg.programmed
    for device in rig.cyborg.devices.values():
        device.fault = None
    rig.clock.sleep(AGENT_REPORTS_WITHIN + 1)
    rig.run(keeper, 80, step=80)
    assert (rig.failures(region), rig.held()) == (1, 0)
    assert (keeper.progress.shortfall, keeper.progress.faults[Fault.FAILED]) == ({"gzip": 1}, 1)
    keeper.run_once()
    assert programmed(rig) == ["gzip-a", "fft-a", "gzip-a"]
    assert (rig.hardware(), rig.audit()) == ({region: "gzip-a"}, [])
    assert (keeper.progress.shortfall, keeper.progress.faults[Fault.FAILED]) == ({"gzip": 0}, 0)


def test_a_report_that_merely_came_late_needs_no_programming(rig):
    rig.reset("a0")
    rig.silence_agents()
    rig.clock.on_sleep.append(lambda: setattr(rig.clock, "now", rig.clock.now + 100))
    assert (load(rig, "a0", "gzip-a").status, rig.failures("a0")) == (1, 1)
    rig.cyborg.report()
    assert (rig.keep("").status, programmed(rig), rig.audit()) == (0, ["gzip-a"], [])


def test_a_power_cycled_region_gets_its_image_back_once_it_is_idle(rig):
    rig.reset("a0", "b0")
    rig.load("a0", "gzip-a")
    server = rig.occupy("a0")
    rig.cyborg.power_cycle("a0")
    assert (rig.keep("").status, rig.hardware()) == (0, {})
    rig.vacate(server)
    assert "a0: would load gzip" in rig.keep("", "--dry-run").out
    assert (rig.keep("").status, rig.hardware(), rig.audit()) == (0, {"a0": "gzip-a"}, [])


def test_a_server_that_takes_a_half_repaired_region_keeps_what_it_found(rig):
    rig.reset("a0", "a1", "b0")
    rig.load("a0", "gzip-a")
    rig.cyborg.power_cycle("a0")
    keeper, other = rig.keeper(""), rig.keeper("")
    other.stop()
    rig.run(keeper, 20)
    other.step()
    server = rig.occupy("a0")
    rig.run(keeper, 20)
    rig.vacate(server)
    keeper.run_once()
    assert (rig.hardware(), rig.audit()) == ({"a0": "fft-a"}, [])


def test_a_region_that_reads_back_as_another_function_is_repaired(rig):
    rig.reset("a0", "b0")
    rig.load("a0", "fft-a")
    rig.cyborg.devices["a0"].fault = "returns false"
    mark(rig, "a0", "gzip-a")
    rig.vacate(rig.occupy("a0", "gzip-a"))
    rig.cyborg.devices["a0"].fault = None
    rig.clock.sleep(AGENT_REPORTS_WITHIN + 1)
    assert (rig.keep("").status, rig.hardware(), rig.audit()) == (0, {"a0": "gzip-a"}, [])


@pytest.mark.parametrize("label", ["fft-a", "gzip-a-2"])
def test_after_a_timeout_only_the_same_image_may_follow_for_a_while(rig, label):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    rig.upload("gzip-a-2")
    rig.upload("aes-a")
    rig.cyborg.devices["a0"].fault = "times out"
    assert (load(rig, "a0", label).status, rig.failures("a0"), rig.held()) == (1, 1, 0)
    rig.cyborg.devices["a0"].fault = None
    assert f"so only image {rig.images[label]} may be" in load(rig, "a0", "aes-a").out
    rig.cyborg.finish_late_loads()
    rig.cyborg.report()
    rig.clock.sleep(LOAD_ENDS_WITHIN)
    rig.load("a0", "gzip-a")
    assert (rig.hardware(), rig.audit()) == ({"a0": "gzip-a"}, [])


def test_a_rollback_waits_until_the_load_that_timed_out_must_have_ended(rig):
    rig.reset("a0", "b0")
    rig.load("a0", "gzip-a")
    rig.cyborg.devices["a0"].fault = "times out"
    assert rig.keep(pin(rig.upload("gzip-a-2"))).status == 1
    rig.cyborg.devices["a0"].fault = None
    programmed(rig)
    keeper = rig.keeper(pin(rig.images["gzip-a"]))
    rig.run(keeper, LOAD_ENDS_WITHIN, step=200)
    assert programmed(rig) == []
    rig.cyborg.finish_late_loads()
    keeper.run_once()
    assert (rig.hardware(), rig.audit()) == ({"a0": "gzip-a"}, [])


def test_a_servers_load_that_never_ended_is_repeated_once_it_has_had_time_to_settle(rig):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    abandon_boot(rig, "a0", "fft-a")
    keeper = rig.keeper(GZIP)
    rig.run(keeper, 60)
    assert (programmed(rig), rig.held()) == ([], 0)
    keeper.run_once()
    assert (programmed(rig), rig.audit()) == (["fft-a"], [])


def test_a_repair_that_is_undone_leaves_the_region_in_doubt(rig):
    rig.reset("a0")
    rig.load("a0", "gzip-a")
    abandon_boot(rig, "a0", "fft-a")
    rig.cyborg.accepts_service_token = False
    assert load(rig, "a0", "fft-a").status == 1
    assert (rig.failures("a0"), rig.marks("a0"), rig.held()) == (1, ["fft-a"], 0)


def test_a_servers_own_load_is_left_alone_even_after_the_server_has_gone(rig):
    rig.reset("a0", "a1", "a2")
    rig.clock.on_sleep.clear()
    keeper = rig.keeper("")
    mark(rig, "a0", "fft-a")
    rig.cloud.occupy("a0", {"FPGA": 1})
    [server] = rig.placement.consumers_of(rig.provider("a0").uuid)
    rig.cyborg.bind_for(server, "a0", rig.images["fft-a"])
    rig.run(keeper, 100, step=50)
    rig.placement.delete_allocations(server)
    rig.run(keeper, 150, step=50)
    assert (rig.held(), keeper.failed, sum(keeper.progress.loads.values())) == (0, False, 0)
    assert (len(rig.cyborg.requests), rig.marks("a0")) == (1, ["fft-a"])


def test_a_bad_image_does_not_take_one_region_after_another(rig):
    def spoil():
        for name, device in rig.cyborg.devices.items():
            device.fault = "raises" if rig.marks(name) == ["gzip-a"] else None

    rig.reset(*(f"a{n}" for n in range(6)))
    rig.clock.on_sleep.insert(0, spoil)
    keeper, spoiled = rig.keeper(GZIP), []
    for _ in range(16):
        rig.run(keeper, 150, step=150)
        spoiled.append(sum(rig.failures(name) > 0 for name in rig.cyborg.devices))
    assert 1 < max(spoiled) <= 3
    assert set(rig.hardware().values()) == {"fft-a"}


def test_a_dead_hosts_regions_are_neither_counted_nor_loaded(rig):
    rig.reset("a0", "a1", "b0", "b1")
    rig.load("a0", "gzip-a")
    rig.set_dead("a")
    assert "refused its host is down" in load(rig, "a1", "gzip-a").out
    assert rig.keep(GZIP).status == 0
    assert sorted(rig.hardware().values()) == ["gzip-a", "gzip-b"]


def test_a_hold_that_is_stuck_on_a_dead_host_stops_no_other_load(rig):
    rig.reset("a0", "a1", "b0", "b1")
    for region in ("a0", "a1"):
        rig.cyborg.devices[region].fault = "hangs"
    rig.set_dead("b")
    keeper = rig.keeper(GZIP)
    rig.run(keeper, 20)
    rig.set_dead("a")
    keeper.run_once()
    assert (list(rig.hardware().values()), rig.held()) == (["gzip-b"], 1)


def test_failures_on_a_host_that_has_died_do_not_pause_the_image(rig):
    rig.reset("a0", "a1", "a2", "b0", "b1")
    rig.upload("aes-a", **{"accel:region_uuid": ""})
    for region in ("a0", "a1", "a2"):
        rig.cyborg.devices[region].fault = "raises"
    rig.set_dead("b")
    keeper = rig.keeper("functions: [{name: aes, idle: 2}]\nmax_loading: 2")
    keeper.step()
    rig.set_dead("a")
    keeper.run_once()
    assert (keeper.progress.loads["failed"], sorted(rig.hardware())) == (2, ["b0", "b1"])


def test_nothing_is_loaded_on_a_host_that_nova_does_not_list(rig):
    rig.reset("a0", "a1", "a2", "b0", "b1", "b2")
    [removed] = rig.placement.providers(name="a")
    rig.services.hypervisors[removed.uuid] = None
    rig.keeper("functions: [{name: gzip, idle: 4}]").run_once()
    assert sorted(rig.hardware()) == ["b0", "b1", "b2"]


def test_without_novas_api_it_warns_once_and_goes_by_what_it_knew(rig, before_each_call, caplog):
    def refuse(_, path):
        if path.startswith("/os-hypervisors"):
            raise ServiceError("Nova is down")

    rig.reset("a0", "a1", "a2", "b0", "b1")
    rig.set_dead("a")
    keeper = rig.keeper("")
    keeper.step()
    before_each_call(refuse)
    rig.write("functions: [{name: gzip, idle: 4}]")
    rig.run(keeper, 160, step=40)
    assert (sorted(rig.hardware()), caplog.text.count("Nova is down")) == (["b0", "b1"], 1)


def test_the_published_pins_follow_the_file_and_load_honours_them(rig):
    rig.reset("a0")
    old, new = rig.images["gzip-a"], rig.upload("gzip-a-2")
    rig.placement.pin_images([rig.images["fft-a"]])
    rig.keep(pin(old), "--dry-run")
    assert rig.placement.pinned_images() == {rig.images["fft-a"]}
    keeper = rig.keeper(pin(old))
    keeper.step()
    rig.cli("load", "a0", "--function", "gzip")
    assert (rig.placement.pinned_images(), rig.hardware()) == ({old}, {"a0": "gzip-a"})
    for text, pins in (pin(new), {new}), ("functions: nonsense", {new}), ("", set()):
        rig.write(text)
        rig.run(keeper, 120, step=60)
        assert rig.placement.pinned_images() == pins


def test_a_rollouts_progress_is_logged_when_it_changes(rig, caplog):
    rig.reset("a0", "a1", "b0")
    for region in ("a0", "a1"):
        rig.load(region, "gzip-a")
    server = rig.occupy("a0")
    keeper = rig.keeper(pin(rig.upload("gzip-a-2")))
    rig.run(keeper, 80)
    rig.vacate(server)
    rig.run(keeper, 80)
    assert [line for line in caplog.messages if "rollout" in line] == [
        "gzip: rollout: 0 with a pinned image, 0 loading; 1 idle and 1 busy regions remain",
        "gzip: rollout: 1 with a pinned image, 0 loading; 0 idle and 1 busy regions remain",
        "gzip: rollout: 1 with a pinned image, 0 loading; 1 idle and 0 busy regions remain",
        "gzip: rollout finished: 2 with a pinned image",
    ]
