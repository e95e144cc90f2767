"""Evacuate and unshelve, the only moves that Nova allows a server with a device profile."""

import pytest
from controlplane import logs
from controlplane.cards import OTHER_TYPE, SHARED, SINGLE, TYPE_B
from controlplane.devices import BLANK, mark_of

pytestmark = pytest.mark.usefixtures("no_wrong_function")


@pytest.fixture(scope="module", autouse=True)
def scheduler_log(control_plane):
    with control_plane.scheduler("moves") as log:
        yield log
    assert {record.level for record in logs.of_plugin(log)} == {"INFO"}


@pytest.fixture
def gzip(tenant):
    return tenant.workload("gzip")


@pytest.fixture
def aes(tenant):
    return tenant.workload("aes")


def image_mark_and_slots(device):
    return device.bitstream_id, device.marks, device.used


def test_an_evacuated_server_ends_with_one_region_and_its_mark(
    control_plane, cloud, tenant, gzip, aes
):
    source, taken, free = SHARED[0], SHARED[1], SINGLE[1]
    cloud.reset(source)
    server = tenant.boot(gzip)
    cloud.devices.offer(source, taken)
    tenant.boot(aes)
    cloud.devices.offer(source, taken, free)

    # Nova keeps the old allocation until the failed host is back.
    with control_plane.host_down(source.host):
        evacuation = cloud.act(server, "evacuate", {})
        cloud.settled(server)
    moved = cloud.active(evacuation)

    assert (moved.host, moved.cards) == (free.host, [free])
    assert cloud.bound_to(server) == [cloud.devices.provider(free)]
    assert image_mark_and_slots(cloud.devices.show(free)) == (gzip.image, [mark_of(gzip.image)], 1)


def test_an_evacuation_loads_the_image_that_fits_the_new_region(control_plane, cloud, tenant):
    source, cold = SINGLE[0], OTHER_TYPE[1]
    cloud.reset(source)
    function = tenant.function("gzip")
    server = tenant.boot(tenant.by_name(function))
    cloud.devices.offer(source, cold)

    with control_plane.host_down(source.host):
        cloud.active(cloud.act(server, "evacuate", {}))

    assert [(stay.card, stay.image) for stay in tenant.stays(server)] == [
        (card, function.images[card.region_type]) for card in (source, cold)
    ]


@pytest.mark.parametrize("way", ["by_name", "by_hint"])
def test_an_unshelve_waits_for_the_load_of_a_cold_region(cloud, tenant, way):
    old, cold = SINGLE[0], OTHER_TYPE[1]
    cloud.reset(old)
    function = tenant.function("gzip")
    server = tenant.boot(getattr(tenant, way)(function))
    cloud.shelve(server)
    cloud.devices.offer(cold)
    # nova-compute drops Cyborg's word that a bind has ended, if that comes during an unshelve.
    cloud.cards.set_programming(cold, seconds=3)

    back = cloud.active(cloud.act(server, "unshelve"))

    assert back.cards == [cold]
    assert cloud.bound_to(server) == [cloud.devices.provider(cold)]
    assert tenant.stays(server)[-1].image == function.images[TYPE_B]


def test_an_unshelved_server_leaves_its_old_region_to_the_image_there(cloud, tenant, gzip, aes):
    old, warm, blank = SHARED[0], SINGLE[1], SHARED[1]
    cloud.reset(warm)
    cloud.delete(tenant.boot(gzip))
    cloud.devices.offer(old)
    server = tenant.boot(gzip)
    cloud.shelve(server)
    tenant.boot(aes)
    cloud.devices.offer(old, warm, blank)

    back = cloud.active(cloud.act(server, "unshelve"))

    assert back.cards == [warm]
    assert cloud.bound_to(server) == [cloud.devices.provider(warm)]
    assert image_mark_and_slots(cloud.devices.show(warm)) == (gzip.image, [mark_of(gzip.image)], 1)
    assert cloud.devices.show(blank) == BLANK
