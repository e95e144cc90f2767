"""Evacuate and unshelve, the only moves that Nova allows a server with a device profile."""

import pytest
from controlplane import logs
from controlplane.cards import SHARED, SINGLE
from controlplane.devices import BLANK, mark_of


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
    moved = tenant.active(evacuation)

    assert (moved.host, moved.cards) == (free.host, [free])
    assert cloud.bound_to(server) == [cloud.devices.provider(free)]
    assert image_mark_and_slots(cloud.devices.show(free)) == (gzip.image, [mark_of(gzip.image)], 1)
    assert tenant.overwrites() == []


def test_an_unshelved_server_leaves_its_old_region_to_the_image_there(cloud, tenant, gzip, aes):
    old, warm, blank = SHARED[0], SINGLE[1], SHARED[1]
    # Nova misses the end of a slow bind during an unshelve, so a copy must be warm.
    cloud.reset(warm)
    tenant.delete(tenant.boot(gzip))
    cloud.devices.offer(old)
    server = tenant.boot(gzip)
    cloud.shelve(server)
    tenant.left(server)
    tenant.boot(aes)
    cloud.devices.offer(old, warm, blank)

    back = tenant.active(cloud.act(server, "unshelve"))

    assert back.cards == [warm]
    assert cloud.bound_to(server) == [cloud.devices.provider(warm)]
    assert image_mark_and_slots(cloud.devices.show(warm)) == (gzip.image, [mark_of(gzip.image)], 1)
    assert cloud.devices.show(blank) == BLANK
    assert tenant.overwrites() == []
