"""The scheduler, the conductor and the keeper together, through faults and new versions."""

import collections

import pytest
from controlplane.cards import CARDS, OTHER_TYPE, SHARED, SINGLE
from controlplane.devices import pin_of

# Each turn replaces the oldest of three servers, so a rollout needs three and a few loads.
MOST_TURNS = 10

pytestmark = pytest.mark.usefixtures("no_wrong_function")


@pytest.fixture(scope="module", autouse=True)
def scheduler(control_plane):
    with control_plane.scheduler("healing"):
        yield


@pytest.fixture
def gzip(tenant):
    return tenant.function("gzip")


@pytest.fixture
def wait_for_keeper(control_plane, cloud):
    def wait(what, condition):
        control_plane.processes.wait_for(what, lambda: condition() and not cloud.devices.holds())

    return wait


def holds(cloud, card, function):
    return cloud.cards.image(card) == function.images[card.region_type]


def test_a_card_that_is_power_cycled_under_a_server_is_avoided_named_and_repaired(
    control_plane, cloud, tenant, rows, wait_for_keeper, gzip
):
    cycled, sound = SHARED
    cloud.reset(cycled)
    # Cyborg skips the image of its record, so a repair needs some other image to load first.
    tenant.function("aes")
    workloads = [tenant.by_name(gzip), tenant.by_bitstream(gzip), tenant.by_function_id(gzip)]
    victim = tenant.boot(workloads[0])
    cloud.devices.offer(cycled, sound)

    cloud.devices.power_cycle(cycled)

    assert [tenant.boot(workload).cards for workload in workloads] == 3 * [[sound]]
    # The keeper never holds the last idle region.
    cloud.devices.offer(cycled, sound, OTHER_TYPE[0])
    with control_plane.keeper("repair", {"name": gzip.name, "image": [*gzip.images.values()]}):
        findings = rows("audit", status=1)
        assert {finding["Provider"] for finding in findings} == {cycled.name}
        (named,) = (finding for finding in findings if finding["Code"] == "no-function")
        assert victim.id in named["Cause"]
        assert cloud.cards.contents(cycled) is None

        cloud.delete(victim)
        wait_for_keeper("the repair", lambda: holds(cloud, cycled, gzip))

    calls = cloud.cards.program_calls()
    cloud.devices.offer(cycled)
    assert tenant.boot(workloads[0]).cards == [cycled]
    assert cloud.cards.program_calls() == calls


def test_a_rollout_and_a_rollback_finish_while_servers_come_and_go(
    control_plane, cloud, tenant, report, wait_for_keeper, gzip
):
    v1, v2 = gzip, tenant.new_version(gzip)
    # The newest is what a load would take if the pins did not reach it.
    unpinned = tenant.new_version(gzip)
    workload = tenant.by_name(gzip)
    servers = collections.deque()

    def keeper(name, version):
        return control_plane.keeper(name, {"name": gzip.name, "image": [*version.images.values()]})

    def wait_for_pins(version):
        pins = set(map(pin_of, version.images.values()))
        control_plane.processes.wait_for("the pins", lambda: cloud.devices.pins() == pins)

    def outdated(version):
        return [c for c in CARDS if cloud.cards.image(c) and not holds(cloud, c, version)]

    # Two servers leave room on a shared region, and the third is on the other type.
    cloud.reset(SHARED[0])
    with keeper("v1", v1):
        wait_for_pins(v1)
    servers += [tenant.boot(workload), tenant.boot(workload)]
    cloud.devices.offer(OTHER_TYPE[0])
    servers.append(tenant.boot(workload))
    cloud.devices.offer(*SHARED, *OTHER_TYPE, SINGLE[0])
    assert outdated(v2) == [SHARED[0], OTHER_TYPE[0]]

    for name, version in ("rollout", v2), ("rollback", v1):
        turns = 0
        with keeper(name, version):
            wait_for_pins(version)
            while outdated(version):
                turns += 1
                assert turns <= MOST_TURNS, f"the {name} has left {outdated(version)}"
                servers.append(tenant.boot(workload))
                (stay,) = tenant.stays(servers[-1])
                assert stay.image == version.images[stay.card.region_type]
                cloud.delete(servers.popleft())
        assert turns >= len(servers)
        report(f"{name}: finished after {turns} servers were replaced")

    calls = cloud.cards.program_calls()
    assert any(call.by_keeper for call in calls)
    assert {call.image for call in calls}.isdisjoint(unpinned.images.values())


def test_a_dead_hosts_copies_do_not_count_and_the_keeper_loads_elsewhere(
    control_plane, cloud, tenant, run_as, wait_for_keeper, gzip
):
    dead = SINGLE[0].host
    living = [card for card in CARDS if card.host != dead]
    cloud.reset()
    # The dead host has both copies, and a blank region to tempt the keeper.
    load = "load", SINGLE[0].name, OTHER_TYPE[0].name, "--function", gzip.name
    result = run_as("service", "accel-sched", *load)
    assert result.returncode == 0, result.stdout + result.stderr
    cloud.cards.forget_program_calls()

    def copies():
        return [card for card in living if holds(cloud, card, gzip)]

    with control_plane.host_down(dead):
        with control_plane.keeper("dead-host", {"name": gzip.name, "idle": 2}):
            wait_for_keeper("two living copies", lambda: len(copies()) >= 2)
        server = tenant.boot(tenant.by_name(gzip))

    assert server.cards[0] in copies()
    assert [call.by_keeper for call in cloud.cards.program_calls()] == [True, True]
    assert cloud.devices.show(SHARED[0]).marks == []
