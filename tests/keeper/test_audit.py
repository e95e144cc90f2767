import pytest

from accel_sched import sandbox
from accel_sched.fpga.keeper import holds
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.records import LOAD_ENDS_WITHIN
from accel_sched.model.vocabulary import OUR_PREFIX
from tests.fake_cyborg import FUNCTION_TRAIT


@pytest.fixture
def loaded(rig):
    rig.reset("a0", "b0", slots=2)
    rig.load("a0", "gzip-a")
    return rig


def mark(rig, *labels):
    traits = [Mark(image=rig.images[label]).trait for label in labels]
    rig.cyborg.change_traits("a0", traits, [OUR_PREFIX])


def test_a_sound_fleet_with_servers_and_a_drain_has_no_finding(loaded):
    loaded.occupy("a0")
    loaded.cli("inventory", "drain", "a", "b0")
    result = loaded.cli("audit")
    assert (result.status, result.out) == (0, "Placement and Cyborg agree.\n")
    assert loaded.drained() == ["a0", "b0"]


def test_a_request_without_an_allocation_is_deleted_only_if_its_server_is_gone(loaded):
    loaded.placement.delete_allocations(loaded.occupy("a0"))
    assert loaded.audit("--fix") == ["a0 error orphan-request"]
    loaded.services.servers.clear()
    result = loaded.cli("audit")
    assert (result.status, result.out.splitlines()[0][-16:]) == (1, "[orphan-request]")
    assert loaded.audit("--fix") == ["a0 fixed orphan-request"]
    assert (loaded.cyborg.requests, loaded.leftovers()) == ({}, [])


def test_a_request_is_not_deleted_while_cyborg_programs_for_it(loaded):
    loaded.clock.on_sleep.clear()
    loaded.cyborg.bind_for(holds.new_consumer(0), "a0", loaded.images["fft-a"])
    assert loaded.audit("--fix") == ["a0 error orphan-request"]


def test_a_power_cycle_is_found_and_the_fix_that_it_names_works(loaded):
    loaded.cyborg.devices["a0"].image = None
    loaded.cyborg.change_traits("a0", drop=[FUNCTION_TRAIT, OUR_PREFIX])
    assert loaded.audit("--fix") == ["a0 fixed unmarked", "a0 error missing-trait"]
    command = loaded.cli("audit").out.split("run accel-sched ")[1].split()
    assert loaded.cli(*command).status == 0
    assert (loaded.hardware(), loaded.audit()) == ({"a0": "gzip-a"}, [])


@pytest.mark.parametrize(
    ("labels", "level", "code"),
    [
        ([], "warning", "unmarked"),
        (["fft-a"], "error", "wrong-mark"),
        (["fft-a", "fft-b"], "error", "wrong-mark"),
    ],
)
def test_a_mark_is_put_right_only_while_no_server_is_there(loaded, labels, level, code):
    mark(loaded, *labels)
    server = loaded.occupy("a0")
    assert loaded.audit("--fix") == [f"a0 {level} {code}"]
    loaded.vacate(server)
    loaded.clock.sleep(LOAD_ENDS_WITHIN)
    assert (loaded.audit("--fix"), loaded.marks("a0")) == ([f"a0 fixed {code}"], ["gzip-a"])


def test_the_mark_of_a_load_that_may_still_be_running_is_left(loaded):
    mark(loaded, "fft-a")
    assert (loaded.audit("--fix"), loaded.marks("a0")) == (["a0 error wrong-mark"], ["fft-a"])
    assert "the marked load may still be running" in loaded.cli("audit").out


@pytest.mark.parametrize("labels", [["gzip-b"], ["gzip-a", "fft-a"]])
def test_only_a_load_settles_which_image_of_a_function_a_region_has(loaded, labels):
    mark(loaded, *labels)
    loaded.clock.sleep(LOAD_ENDS_WITHIN)
    assert (loaded.audit("--fix"), loaded.marks("a0")) == (["a0 error wrong-mark"], labels)
    command = loaded.cli("audit").out.split("run accel-sched ")[1].split()
    assert (loaded.cli(*command).status, loaded.audit()) == (0, [])


def test_a_server_that_comes_during_the_fix_keeps_its_mark(loaded, before_each_call):
    servers = []
    mark(loaded, "fft-a")
    loaded.clock.sleep(LOAD_ENDS_WITHIN)
    before_each_call(
        lambda m, _: m == "PUT" and not servers and servers.append(loaded.occupy("a0"))
    )
    assert (loaded.audit("--fix"), loaded.marks("a0")) == (["a0 error wrong-mark"], ["fft-a"])


def test_a_site_that_writes_no_marks_is_not_asked_for_them(loaded, tmp_path):
    mark(loaded)
    (tmp_path / "nova.conf").write_text("[accel_sched]\nmark_regions = false\n")
    assert "agree" in loaded.cli("--config-file", tmp_path / "nova.conf", "audit", "--fix").out


def test_two_functions_on_one_region_are_found_and_a_load_clears_them(loaded):
    loaded.cyborg.change_traits("a0", [FUNCTION_TRAIT + "C" * 32])
    assert loaded.audit("--fix") == ["a0 error two-functions"]
    loaded.load("a0", "gzip-a")
    assert loaded.audit() == []


def test_a_driver_that_failed_quietly_is_found_once_the_agent_has_had_time_to_look(loaded):
    device = loaded.cyborg.devices["a0"]
    device.fault = "returns false"
    mark(loaded, "fft-a")
    loaded.vacate(loaded.occupy("a0", "fft-a"))
    assert loaded.audit() == []
    loaded.clock.sleep(301)
    assert loaded.audit() == ["a0 error not-loaded"]
    device.fault = None
    loaded.load("a0", "fft-a")
    assert loaded.hardware() == {"a0": "fft-a"}


def test_a_hold_is_a_finding_only_when_no_keeper_ends_it(loaded):
    keeper = loaded.keeper(f"functions: [{{name: gzip, image: {loaded.upload('gzip-a-2')}}}]")
    keeper.step()
    loaded.clock.on_sleep.clear()
    loaded.clock.sleep(600)
    assert (loaded.held(), loaded.audit()) == (1, [])
    loaded.cyborg.finish_programming()
    assert loaded.audit() == ["a0 error abandoned-hold"]
    loaded.clock.on_sleep.append(keeper.step)
    assert (loaded.audit(), loaded.held()) == ([], 0)


def test_a_hold_with_no_bind_is_undone_after_a_minute(loaded):
    shares = {loaded.provider("a0").uuid: {"FPGA": 2}}
    loaded.placement.allocate_typed(holds.new_consumer(0), shares, holds.OWNER, holds.CONSUMER_TYPE)
    mark(loaded, "fft-a")
    assert loaded.audit("--fix") == []
    loaded.clock.sleep(61)
    assert loaded.audit("--fix") == ["a0 fixed abandoned-hold"]
    assert (loaded.marks("a0"), loaded.leftovers()) == (["gzip-a"], [])


def test_a_boot_in_progress_is_no_finding(loaded):
    loaded.clock.on_sleep.clear()
    mark(loaded, "fft-a")
    loaded.cloud.occupy("a0", {"FPGA": 1})
    assert loaded.audit() == []
    [server] = loaded.placement.consumers_of(loaded.provider("a0").uuid)
    loaded.cyborg.bind_for(server, "a0", loaded.images["fft-a"])
    loaded.cyborg.change_traits("a0", drop=[FUNCTION_TRAIT])
    assert loaded.audit() == []


def test_a_lost_drain_is_put_back_and_undrain_ends_it(loaded):
    loaded.cli("inventory", "drain", "b0")
    loaded.cyborg.report_size("b0", 4)
    assert (loaded.audit("--fix"), loaded.drained()) == (["b0 fixed lost-drain"], ["b0"])
    assert loaded.cli("inventory", "undrain", "b0", "-f", "value").out == "b0 FPGA 4 0 0\n"
    assert loaded.audit() == []


def test_a_provider_that_cyborg_has_forgotten_is_found(loaded):
    del loaded.cyborg.devices["b0"]
    assert loaded.audit("--fix") == ["b0 error no-deployable"]


def test_of_a_lost_servers_requests_the_one_being_programmed_for_is_left(loaded):
    server = loaded.occupy("a0")
    loaded.clock.on_sleep.clear()
    loaded.cyborg.bind_for(server, "b0", loaded.images["fft-b"])
    loaded.placement.delete_allocations(server)
    loaded.services.servers.clear()
    assert loaded.audit("--fix") == ["a0 fixed orphan-request", "b0 error orphan-request"]
    loaded.cyborg.finish_programming()
    assert (loaded.audit("--fix")[0], loaded.leftovers()) == ("b0 fixed orphan-request", [])


@pytest.mark.parametrize(
    ("status", "task", "level"),
    [
        ("SHELVED_OFFLOADED", None, "fixed"),
        ("SHELVED_OFFLOADED", "unshelving", "error"),
        ("SHUTOFF", None, "error"),
    ],
)
def test_the_request_of_a_failed_unshelve_is_deleted(loaded, status, task, level):
    loaded.placement.delete_allocations(loaded.occupy("a0"))
    loaded.services.servers[0].update({"status": status, "OS-EXT-STS:task_state": task})
    assert loaded.audit("--fix") == [f"a0 {level} orphan-request"]
    assert len(loaded.cyborg.requests) == (level == "error")


def test_a_region_among_nova_computes_pci_devices_is_warned_of(rig):
    managed = ["COMPUTE_MANAGED_PCI_DEVICE"]
    devices = (sandbox.Provider(name, {name.upper(): 1}, managed) for name in ("fpga", "pgpu"))
    rig.cloud.reset(sandbox.host("a", *devices))
    assert (rig.audit(), rig.cli("audit").status) == (["fpga warning pci-region"], 0)


def test_a_load_that_waits_for_its_report_is_neither_a_finding_nor_ended(loaded):
    loaded.silence_agents()
    loaded.keeper("functions: [{name: fft, idle: 1}]").step()
    loaded.clock.sleep(200)
    assert (loaded.audit("--fix"), loaded.held()) == ([], 1)
    loaded.clock.sleep(301)
    assert loaded.audit("--fix")[0] == "b0 fixed abandoned-hold"
    assert (loaded.failures("b0"), loaded.leftovers()) == (1, [])
