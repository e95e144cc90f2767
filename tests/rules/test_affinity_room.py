import pytest

from accel_sched.rules.affinity_room import AffinityRoom
from tests.engine.builder import (
    GPU,
    NIC,
    VGPU,
    every_option,
    fpga,
    function_id,
    gpu,
    gpus,
    host,
    image,
    nic,
    region,
    request,
    vgpus,
)
from tests.rules.judging import applies, ranks, says

ROOM = "the host has room for {} of the server's group"


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(3), {}, ROOM.format(3)),
        ([GPU, GPU], gpus(5), {}, ROOM.format(2)),
        ([GPU], gpus(8, ram=5), {}, ROOM.format(2)),
        ([GPU], gpus(8, disk=45), {}, ROOM.format(4)),
        ([GPU, NIC], host(gpu(), gpu(), gpu(), nic(2)), {}, ROOM.format(2)),
        ([fpga("gzip")], host(region("gzip", 2), region("aes", 4, used=1)), {}, ROOM.format(2)),
        ([image("gzip")], host(region(slots=4)), {}, ROOM.format(4)),
        ([function_id("gzip")], host(region(slots=4), region(slots=4)), {}, ROOM.format(2)),
        ([VGPU], host(vgpus(16)), {}, ROOM.format(16)),
        ([VGPU], host(vgpus(80), cpus=80), {}, ROOM.format("64 or more")),
        ([], gpus(1), {}, ROOM.format("10 or more")),
        ([], gpus(1), {"servers": 12}, ROOM.format("12 or more")),
    ],
)
def test_it_counts_the_servers_that_the_host_could_take_safely(wants, on, given, expected):
    assert says(AffinityRoom(), wants, on, policy="affinity", **given) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "given", "expected"),
    [
        ([GPU], [gpus(8), gpus(2), gpus(1)], {"policy": "affinity"}, [1, 2, 3]),
        (
            [VGPU],
            [host(vgpus(n), cpus=80) for n in (70, 64, 63)],
            {"policy": "affinity"},
            [1, 1, 2],
        ),
        ([], [gpus(1), host(ram=20)], {"policy": "affinity"}, [1, 1]),
        ([], [gpus(1, ram=8), host(ram=4)], {"policy": "affinity"}, [1, 2]),
    ],
)
def test_more_room_is_better_up_to_the_largest_group(wants, hosts, given, expected):
    assert ranks(AffinityRoom(), wants, hosts, **given) == expected


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(1), {"policy": "affinity"}, True),
        ([], gpus(1), {"policy": "affinity"}, True),
        ([], host(), {"policy": "affinity"}, False),
        ([GPU], gpus(1), {"policy": "affinity", "members": {"a": 1}}, False),
        ([GPU], gpus(1), {"policy": "soft-affinity"}, False),
        ([GPU], gpus(1), {"policy": "anti-affinity"}, False),
        ([GPU], gpus(1), {}, False),
    ],
)
def test_it_applies_to_the_first_server_of_an_affinity_group(wants, on, given, expected):
    assert applies(AffinityRoom(), wants, on, **given) is expected


def test_it_no_longer_applies_once_a_server_of_the_batch_is_placed():
    cycle = request([GPU], {"a": gpus(2)}, servers=2, policy="affinity")
    cycle.take(every_option(cycle, "a")[0])
    cycle.ranking.update()
    assert not AffinityRoom().applies(cycle.ranking.context)
