"""With the conductor's seam and no keeper, a server that names a function gets it."""

import pytest
from controlplane.cards import OTHER_TYPE, SHARED, SINGLE, TYPE_A, TYPE_B

COPIES = "accel-sched-copy-"
# The order of test_programming.py, in which stock Nova programs most of the time.
SEQUENCE = "abaababbabab"

pytestmark = pytest.mark.usefixtures("no_wrong_function")


@pytest.fixture(scope="module", autouse=True)
def scheduler(control_plane):
    with control_plane.scheduler("on-demand"):
        yield


@pytest.fixture
def gzip(tenant):
    return tenant.function("gzip")


@pytest.fixture
def aes(tenant):
    return tenant.function("aes")


def loads(cloud):
    return [(call.device, call.image) for call in cloud.cards.program_calls()]


def load_of(function, card):
    return card.name, function.images[card.region_type]


def other_than(host):
    (card,) = (card for card in SHARED if card.host != host)
    return card


def test_a_burst_of_six_by_name_loads_each_blank_region_once(cloud, tenant, gzip):
    # These have six slots in all, so the burst needs both region types.
    cards = SHARED[0], *OTHER_TYPE
    cloud.reset(*cards)
    earlier = cloud.device_profiles(COPIES)

    servers = tenant.burst(tenant.by_name(gzip), 6)

    started = [(stay.card.name, stay.image) for s in servers for stay in tenant.stays(s)]
    assert sorted(started) == sorted(load_of(gzip, c) for c in cards for _ in range(c.slots))
    assert sorted(loads(cloud)) == sorted(load_of(gzip, card) for card in cards)
    assert len(cloud.device_profiles(COPIES).keys() - earlier) == len(gzip.images)
    assert cloud.device_profiles("accel-sched-turn-") == {}


@pytest.mark.parametrize("way", ["by_name", "by_function_id"])
def test_twelve_boots_of_two_functions_take_two_programmings(cloud, tenant, report, gzip, aes, way):
    cloud.reset(SINGLE[0], OTHER_TYPE[1])
    workloads = {"a": getattr(tenant, way)(gzip), "b": getattr(tenant, way)(aes)}
    earlier = cloud.device_profiles(COPIES)

    copies = []
    for letter in SEQUENCE:
        cloud.delete(tenant.boot(workloads[letter]))
        copies.append(set(cloud.device_profiles(COPIES).values()) - set(earlier.values()))

    report(f"{way.replace('_', ' ')}: {len(loads(cloud))} calls of program() for 12 boots")
    first, second, *_ = stays = tenant.stays()
    assert len(stays) == len(SEQUENCE)
    assert loads(cloud) == [load_of(gzip, first.card), load_of(aes, second.card)]
    # The first two boots make a copy of the profile each, and the rest use those very copies.
    assert len(copies[1]) == 2
    assert copies[2:] == 10 * [copies[1]]


def test_a_hint_or_else_the_guest_image_names_the_function(cloud, tenant, gzip, aes):
    cloud.reset(SHARED[0], OTHER_TYPE[1])
    hinted = tenant.by_hint(gzip)
    from_image = tenant.by_guest_image(aes)._replace(flavor=hinted.flavor)
    from_both = hinted._replace(guest_image=from_image.guest_image)

    for workload in hinted, from_image, from_both:
        cloud.delete(tenant.boot(workload))

    assert [stay.function for stay in tenant.stays()] == [gzip.id, aes.id, gzip.id]
    assert len(loads(cloud)) == 2


def test_a_server_whose_load_raises_never_starts_and_the_next_goes_elsewhere(cloud, tenant, gzip):
    broken, sound = SINGLE[0], OTHER_TYPE[1]
    cloud.reset(broken)
    cloud.cards.set_programming(broken, failure="raises")
    workload = tenant.by_name(gzip)

    failed = tenant.request(workload)

    assert cloud.settled(failed)["status"] == "ERROR"
    assert tenant.stays(failed) == []
    cloud.delete(failed)
    cloud.devices.offer(broken, sound)
    assert tenant.boot(workload).cards == [sound]
    assert [(call.image, call.succeeded) for call in cloud.cards.program_calls()] == [
        (gzip.images[TYPE_A], False),
        (gzip.images[TYPE_B], True),
    ]


@pytest.mark.parametrize("way", ["by_name", "by_bitstream"])
def test_a_quiet_failure_of_the_driver_starts_no_server(control_plane, cloud, tenant, gzip, way):
    broken, sound = SHARED
    cloud.reset(broken)
    cloud.cards.set_programming(broken, failure="returns False")
    workload = getattr(tenant, way)(gzip)

    # The second joins the load that Cyborg has taken for a success.
    requests = []
    for _ in range(2):
        requests.append(tenant.request(workload))
        control_plane.processes.wait_for("the bind", lambda: cloud.bound_to(requests[-1]))
    control_plane.report_devices()
    assert [cloud.view(request)["status"] for request in requests] == ["BUILD", "BUILD"]
    cloud.devices.let_reports_fall_due()

    assert [cloud.settled(request)["status"] for request in requests] == ["ERROR", "ERROR"]
    assert (tenant.stays(), len(loads(cloud))) == ([], 1)
    cloud.devices.offer(broken, sound)
    assert tenant.boot(workload).cards == [sound]


def test_one_report_of_each_agent_starts_a_whole_batch(control_plane, cloud, tenant, gzip):
    cards = *SINGLE, *OTHER_TYPE
    cloud.reset(*cards)

    with cloud.cards.reporting(after_loads=False):
        batch = tenant.request_batch(tenant.by_name(gzip), len(cards))
        control_plane.processes.wait_for("the binds", lambda: all(map(cloud.bound_to, batch)))
        assert tenant.stays() == []
        control_plane.report_devices()
        servers = [cloud.active(request) for request in batch]

    assert sorted(card for server in servers for card in server.cards) == sorted(cards)


@pytest.mark.parametrize("way", ["by_name", "by_hint"])
def test_a_reschedule_loads_a_cold_region_of_another_type(cloud, tenant, gzip, way):
    cards = SHARED[0], OTHER_TYPE[1]
    cloud.reset(*cards)
    request, host = tenant.request_failing(getattr(tenant, way)(gzip))

    cloud.builds.release()

    first, alternate = cards if host == cards[0].host else reversed(cards)
    assert cloud.active(request).cards == [alternate]
    assert loads(cloud) == [load_of(gzip, first), load_of(gzip, alternate)]


def test_a_reschedule_joins_a_region_that_its_function_took_meanwhile(cloud, tenant, gzip):
    cloud.reset(*SHARED)
    workload = tenant.by_name(gzip)
    request, host = tenant.request_failing(workload)
    alternate = other_than(host)
    cloud.devices.offer(alternate)
    tenant.boot(workload)

    cloud.builds.release()

    assert cloud.active(request).cards == [alternate]
    assert loads(cloud)[1:] == [load_of(gzip, alternate)]


@pytest.mark.parametrize("way", ["by_name", "by_bitstream"])
def test_a_reschedule_keeps_off_a_region_that_another_function_took_meanwhile(
    cloud, tenant, gzip, aes, way
):
    cloud.reset(*SHARED)
    request, host = tenant.request_failing(getattr(tenant, way)(gzip))
    alternate = other_than(host)
    assert tenant.boot(tenant.by_name(aes)).cards == [alternate]

    cloud.builds.release()

    # There is no third host to go on to.
    assert "Exhausted all hosts" in cloud.settled(request)["fault"]["message"]
    assert tenant.stays(request) == []
    assert loads(cloud)[1:] == [load_of(aes, alternate)]
    assert cloud.devices.show(alternate).used == 1
