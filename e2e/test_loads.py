"""No image is loaded under a server of another, and no boot is lost to a load in progress."""

import uuid

import pytest
from controlplane import logs
from controlplane.cards import SHARED, SINGLE
from controlplane.devices import mark_of
from controlplane.services import SCHEDULER_WORKERS


def loaded(cloud):
    return [call.image for call in cloud.cards.program_calls()]


@pytest.mark.conductor("stock")
def test_stock_nova_loads_an_image_under_a_server_of_another(control_plane, cloud, tenant):
    cloud.reset(SHARED[0])
    first, second = tenant.workload("gzip"), tenant.workload("aes")

    with control_plane.scheduler("loads-stock", plugin=False):
        server = tenant.boot(first)
        tenant.boot(second)

    assert [(call.image, stay.server) for call, stay in tenant.overwrites()] == [
        (second.image, server.id)
    ]


@pytest.mark.conductor("stock")
def test_stock_nova_starts_a_server_on_a_function_that_it_did_not_ask_for(
    control_plane, cloud, tenant
):
    cloud.reset(SINGLE[0])
    gzip, aes = tenant.by_name(tenant.function("gzip")), tenant.workload("aes")

    with control_plane.scheduler("wrong-stock", plugin=False):
        cloud.delete(tenant.boot(aes))
        server = tenant.boot(gzip)

    assert [(stay.server, stay.image) for stay in tenant.wrong_starts()] == [(server.id, aes.image)]


class TestWithThePlugin:
    @pytest.fixture(scope="class")
    @classmethod
    def scheduler_log(cls, control_plane):
        with control_plane.scheduler("loads") as log:
            yield log

    @pytest.fixture(autouse=True)
    def nothing_is_overwritten_and_nothing_fails(self, scheduler_log, no_wrong_function):
        earlier = len(logs.of_plugin(scheduler_log))
        yield
        records = logs.of_plugin(scheduler_log)[earlier:]
        assert [record for record in records if record.level == "ERROR"] == []

    def test_a_burst_joins_the_region_that_is_being_loaded(self, cloud, tenant):
        cloud.reset(*SHARED)
        gzip, aes = tenant.workload("gzip"), tenant.workload("aes")

        servers = tenant.burst(gzip, 4)
        other = tenant.boot(aes)

        (card,) = {card for server in servers for card in server.cards}
        assert other.cards != [card]
        assert loaded(cloud) == [gzip.image, aes.image]
        assert cloud.devices.show(card).marks == [mark_of(gzip.image)]

    def test_of_four_images_that_race_for_one_region_one_stays(self, cloud, tenant):
        cloud.reset(SHARED[0])
        cloud.cards.set_programming(SHARED[0], seconds=2)
        workloads = [tenant.workload(f"racer{number}") for number in range(4)]

        requests = tenant.request_together(workloads)
        views = [cloud.settled(request) for request in requests]

        (winner,) = (n for n, view in enumerate(views) if view["status"] == "ACTIVE")
        assert sum("No valid host" in str(view.get("fault")) for view in views) == 3
        assert loaded(cloud) == [workloads[winner].image]
        device = cloud.devices.show(SHARED[0])
        assert (device.marks, device.used) == ([mark_of(workloads[winner].image)], 1)

    def test_two_images_of_one_function_keep_a_region_each(self, cloud, tenant):
        cloud.reset(*SINGLE, SHARED[0])
        function = uuid.uuid4().hex
        small, fast = tenant.workload("small", function), tenant.workload("fast", function)

        for workload in 3 * [small, fast]:
            cloud.delete(tenant.boot(workload))

        assert loaded(cloud) == [small.image, fast.image]

    def test_a_new_version_leaves_the_old_ones_servers_alone(self, control_plane, cloud, tenant):
        cloud.reset(*SHARED)
        function = uuid.uuid4().hex
        v1 = tenant.workload("v1", function)
        old = tenant.boot(v1)

        v2 = tenant.workload("v2", function)
        control_plane.api.image.post(f"/images/{v1.image}/actions/deactivate")
        new, newer = tenant.boot(v2), tenant.boot(v2)

        assert new.cards == newer.cards != old.cards
        assert loaded(cloud) == [v1.image, v2.image]

    def test_a_profile_remade_under_its_name_is_read_again(self, cloud, tenant):
        cloud.reset(*SHARED)
        function = uuid.uuid4().hex
        v1, v2 = tenant.workload("v1", function), tenant.workload("v2", function)
        old = tenant.boot(v1)
        latest = cloud.create_profile_flavor("latest", {"accel:bitstream_id": v1.image})
        # The scheduler's workers take turns, and each has a cache of its own.
        for _ in range(SCHEDULER_WORKERS):
            cloud.delete(tenant.boot(v1._replace(flavor=latest)))

        cloud.delete_device_profile(latest)
        cloud.create_device_profile(latest, {"resources:FPGA": "1", "accel:bitstream_id": v2.image})
        new = tenant.boot(v2._replace(flavor=latest))

        assert new.cards != old.cards
        assert loaded(cloud) == [v1.image, v2.image]
        assert cloud.devices.show(*new.cards).marks == [mark_of(v2.image)]
