"""The keeper with the real Cyborg: one generic profile, two region types, kills and failures."""

import functools
import signal
import sys

import pytest
from controlplane.cards import OTHER_TYPE, SINGLE, TYPE_A, TYPE_B
from controlplane.cloud import GENERIC_PROFILE
from controlplane.shims.killed import STEPS

FUNCTIONS = {"lz4": "7b1d5e3f9a2c4d6e8f0a1b2c3d4e5f60", "sha3": "2e4c6a8b0d1f43579bdf02468ace1357"}
TYPES = {TYPE_A: "a", TYPE_B: "b"}
CARDS = SINGLE + OTHER_TYPE

pytestmark = pytest.mark.usefixtures("scheduler")


@pytest.fixture(scope="module")
def images(cloud):
    """By name, such as lz4-v1-a. Version 1 comes last, so it is what an unpinned function gets."""
    return {
        name: cloud.create_bitstream(name, function, FUNCTIONS[function], region_type)
        for function, version in (("lz4", 2), ("lz4", 1), ("sha3", 1))
        for region_type, letter in TYPES.items()
        for name in [f"{function}-v{version}-{letter}"]
    }


@pytest.fixture(scope="module")
def flavors(cloud, images):
    return {
        name: cloud.create_flavor(
            f"kept-{name}",
            {"accel:device_profile": GENERIC_PROFILE, f"function_name:{name}": "required"},
        )
        for name in FUNCTIONS
    }


@pytest.fixture(scope="module")
def scheduler(control_plane, flavors):
    with control_plane.scheduler("keeper"):
        yield


@pytest.fixture
def keep_file(control_plane):
    return functools.partial(control_plane.keep_file, "keep")


def contents(cloud, card):
    found = cloud.cards.contents(card)
    return found and found.name


def leftovers(cloud):
    return [*cloud.device_profiles("accel-sched-load-"), *cloud.devices.holds()]


def wait_until_loaded(control_plane, cloud, cards, start=""):
    def loaded():
        names = [contents(cloud, card) for card in cards]
        return all(name and name.startswith(start) for name in names)

    control_plane.processes.wait_for("the loads", lambda: loaded() and not leftovers(cloud))


def test_servers_boot_warm_and_a_rollout_disturbs_none(control_plane, cloud, images, flavors, rows):
    cloud.reset(*CARDS)
    cloud.cards.set_programming(*CARDS, seconds=2)
    v1, v2 = ([images[f"lz4-v{version}-{letter}"] for letter in "ab"] for version in (1, 2))
    functions = {"name": "lz4", "idle": 3, "image": v1}, {"name": "sha3", "idle": 1}
    with (
        control_plane.keeper("1", *functions, max_loading=2),
        control_plane.keeper("2", *functions, max_loading=2),
    ):
        wait_until_loaded(control_plane, cloud, CARDS)
    calls = cloud.cards.program_calls()
    assert sorted(call.device for call in calls) == sorted(card.name for card in CARDS)
    assert all(sum(c.start <= call.start < c.end for c in calls) <= 2 for call in calls)

    names = ["lz4", "sha3", "lz4", "lz4"]
    servers = [cloud.boot(flavors[name]) for name in names]
    for name, server in zip(names, servers):
        [card] = server.cards
        assert contents(cloud, card) == f"{name}-v1-{TYPES[card.region_type]}"
        assert cloud.bound_to(server) == [cloud.devices.provider(card)]
    assert cloud.cards.program_calls() == calls

    staying, _, *leaving = servers
    cloud.cards.forget_program_calls()
    cloud.delete(*leaving)
    freed = [server.cards[0] for server in leaving]
    with control_plane.keeper("v2", {"name": "lz4", "image": v2}):
        wait_until_loaded(control_plane, cloud, freed, "lz4-v2")
        assert {call.device for call in cloud.cards.program_calls()} == {c.name for c in freed}
        assert cloud.view(staying)["status"] == "ACTIVE"
        assert cloud.bound_to(staying) == [cloud.devices.provider(staying.cards[0])]
        cloud.delete(staying)
        wait_until_loaded(control_plane, cloud, staying.cards, "lz4-v2")
    assert len(cloud.cards.program_calls()) == 3
    assert rows("audit") == []


def test_a_keeper_killed_at_each_step_leaks_nothing(
    control_plane, cloud, images, flavors, keep_file, run_as, rows
):
    card = SINGLE[0]
    cloud.reset(card, OTHER_TYPE[0])

    def keep(step, **function):
        command = "keep", keep_file({"name": "lz4", **function}), "--once"
        return run_as("service", sys.executable, "-m", "controlplane.shims.killed", step, *command)

    for step in STEPS:
        other = "lz4-v2-a" if contents(cloud, card) == "lz4-v1-a" else "lz4-v1-a"
        result = keep(step, idle=1, image=images[other])
        assert result.returncode == -signal.SIGKILL, result.stderr
        assert cloud.devices.show(card).used == 1
        if step == "bind":
            control_plane.processes.wait_for("the load", lambda: contents(cloud, card))
    assert keep("never", idle=1).returncode == 0

    assert [call.bitstream[4:6] for call in cloud.cards.program_calls()] == ["v1", "v2", "v1"]
    assert (leftovers(cloud), rows("audit")) == ([], [])
    # The card has one attach handle, so this bind fails if a load has leaked it.
    assert cloud.boot(flavors["lz4"]).cards == [card]


def test_a_card_whose_driver_fails_is_drained_and_boots_go_elsewhere(
    control_plane, cloud, images, flavors, keep_file, run_as, rows
):
    broken, sound = SINGLE
    cloud.reset(*SINGLE, OTHER_TYPE[0])
    load = "load", broken.name, sound.name, "--image", images["lz4-v1-a"]
    assert run_as("service", "accel-sched", *load).returncode == 0
    cloud.cards.set_programming(broken, failure="raises")

    path = keep_file({"name": "lz4", "image": images["lz4-v2-a"]})
    for _ in range(3):
        result = run_as("service", "accel-sched", "keep", path, "--once")
        assert result.returncode == 1, result.stderr
    assert f"{broken.name}: drained" in result.stderr

    control_plane.report_devices()
    [finding] = rows("audit", status=1)
    assert (finding["Provider"], finding["Code"]) == (broken.name, "failed-load")
    assert finding["Cause"] == "its last 3 loads failed, and it is drained"
    assert (contents(cloud, sound), leftovers(cloud)) == ("lz4-v2-a", [])
    assert cloud.boot(flavors["lz4"]).cards == [sound]
    assert cloud.settled(cloud.request(flavors["lz4"]))["status"] == "ERROR"
    cloud.reset()
