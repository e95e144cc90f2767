"""The plugin in the scheduler alone: nothing loads on demand, and no function is wrong."""

import pytest
from controlplane.cards import SHARED, SINGLE
from controlplane.devices import mark_of

from accel_sched.nova.request_spec import _CONDUCTOR_KEY

pytestmark = [pytest.mark.conductor("stock"), pytest.mark.usefixtures("no_wrong_function")]


@pytest.fixture(scope="module", autouse=True)
def scheduler(control_plane):
    with control_plane.scheduler("without-seam"):
        yield


@pytest.fixture
def gzip(tenant):
    return tenant.function("gzip")


@pytest.fixture
def aes(tenant):
    return tenant.function("aes")


def fault(cloud, request):
    return cloud.settled(request).get("fault", {}).get("message", "")


def test_a_function_that_no_region_holds_gets_no_host_until_one_does(cloud, tenant, gzip, aes):
    cloud.reset(*SINGLE)
    cloud.delete(tenant.boot(tenant.by_bitstream(aes)))
    workloads = [tenant.by_name(gzip), tenant.by_hint(gzip), tenant.by_guest_image(gzip)]

    for workload in workloads:
        assert "No valid host" in fault(cloud, tenant.request(workload))

    loader = tenant.boot(tenant.by_bitstream(gzip))
    cloud.delete(loader)
    for workload in workloads:
        server = tenant.boot(workload)
        assert server.cards == loader.cards
        cloud.delete(server)
    assert len(cloud.cards.program_calls()) == 2


def test_a_guest_images_function_holds_after_the_image_is_gone(
    control_plane, cloud, tenant, gzip, aes
):
    first, other, warm = SINGLE[0], SHARED[0], SINGLE[1]
    cloud.reset()
    for card, function in (other, aes), (warm, gzip), (first, gzip):
        cloud.devices.offer(card)
        cloud.delete(tenant.boot(tenant.by_bitstream(function)))
    workload = tenant.by_guest_image(gzip)
    server = tenant.boot(workload)
    cloud.shelve(server)
    control_plane.api.image.delete(f"/images/{workload.guest_image}")

    cloud.devices.offer(other)
    assert cloud.settled(cloud.act(server, "unshelve"))["status"] == "SHELVED_OFFLOADED"
    cloud.devices.offer(other, warm)
    assert cloud.active(cloud.act(server, "unshelve")).cards == [warm]


def test_no_user_can_claim_that_the_conductor_loads_on_demand(control_plane, cloud, tenant, gzip):
    cloud.reset(*SINGLE)
    workload = tenant.by_name(gzip)
    claim = {_CONDUCTOR_KEY: gzip.name}

    hinted = tenant.request(workload._replace(hints=claim))
    url = f"/flavors/{workload.flavor}/os-extra_specs"
    reply = control_plane.api.compute.post(url, json={"extra_specs": claim}, raise_exc=False)

    assert "No valid host" in fault(cloud, hinted)
    assert reply.status_code == 400


@pytest.mark.parametrize("way", ["by_name", "by_bitstream"])
def test_a_reschedule_keeps_off_a_region_that_another_function_took_meanwhile(
    cloud, tenant, gzip, aes, way
):
    # Both regions are warm, so the alternate is safe when the scheduler sees it.
    cloud.reset()
    loader = tenant.by_bitstream(gzip)
    for card in SHARED:
        cloud.devices.offer(card)
        cloud.delete(tenant.boot(loader))
    cloud.devices.offer(*SHARED)
    request, host = tenant.request_failing(getattr(tenant, way)(gzip))
    rival = tenant.boot(tenant.by_bitstream(aes))
    assert {host, rival.host} == {card.host for card in SHARED}

    cloud.builds.release()

    assert "Exhausted all hosts" in fault(cloud, request)
    assert tenant.stays(request) == []
    assert cloud.cards.contents(*rival.cards).function == aes.id


def test_a_reschedule_takes_a_single_slot_that_its_profile_loads(cloud, tenant, gzip):
    cloud.reset(*SINGLE)
    request, host = tenant.request_failing(tenant.by_bitstream(gzip))

    cloud.builds.release()

    assert {host, cloud.active(request).host} == {card.host for card in SINGLE}


def test_a_burst_joins_the_region_that_is_being_loaded(cloud, tenant):
    cloud.reset(*SHARED)
    gzip, aes = tenant.workload("gzip"), tenant.workload("aes")

    servers = tenant.burst_of_loads(gzip, 4)
    other = tenant.boot(aes)

    (card,) = {card for server in servers for card in server.cards}
    assert other.cards != [card]
    assert cloud.devices.show(card).marks == [mark_of(gzip.image)]
