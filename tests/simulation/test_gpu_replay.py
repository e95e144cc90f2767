import pytest

from accel_sched.simulation.gpus import replay
from accel_sched.simulation.gpus.workload import GpuServer, Host

PAIR = [Host(name, 32, 65536, 2) for name in "ab"]


def server(start, end, gpus, vcpus=4):
    return GpuServer(start, end, vcpus, vcpus * 2048, gpus)


def test_spreading_refuses_the_server_that_packing_has_room_for(cloud):
    runs = replay.compare(cloud, PAIR, [server(0, 9, 1, 24), server(1, 9, 1), server(2, 9, 2)])
    assert [run.refused_share for run in runs] == [0.5, 0, 0]


def test_a_server_that_has_ended_leaves_its_gpus_to_the_next(cloud):
    servers = [server(0, 2, 2), server(1, 9, 2), server(2, 9, 2), server(3, 9, 0)]
    run = replay.run(cloud, replay.STOCK, PAIR[:1], servers)
    assert [landing.host for landing in run.landings] == [0, None, 0, 0]


def asking(*models, gpus=1):
    return GpuServer(0, 9, 1, 1024, gpus, models)


@pytest.mark.parametrize("scheduler", [replay.STOCK, replay.PLUGIN], ids=["stock", "plugin"])
@pytest.mark.parametrize(
    ("servers", "hosts"),
    [
        ([asking("B"), asking("B"), asking("A", gpus=2), asking("X")], [1, None, 0, None]),
        (
            [asking("B"), asking("B"), asking("C"), asking("B", "C"), asking()],
            [1, None, 1, None, 0],
        ),
        ([asking("A", gpus=2), asking("A"), asking(gpus=2)], [0, None, 1]),
    ],
    ids=["own classes", "either", "any"],
)
def test_a_server_gets_only_its_models(cloud, scheduler, servers, hosts):
    fleet = [Host("", 8, 8192, 2, ("A", "A")), Host("", 8, 8192, 2, ("B", "C"))]
    run = replay.run(cloud, scheduler, fleet, servers)
    assert [landing.host for landing in run.landings] == hosts


def test_a_batch_is_placed_whole_and_its_servers_end_one_by_one(cloud):
    first = [server(0, end, 2)._replace(batch=1) for end in (1, 9)]
    second = [server(2, 9, 2)._replace(batch=2)] * 2
    run = replay.run(cloud, replay.STOCK, PAIR, [*first, *second, server(3, 9, 2)])
    assert [landing.host for landing in run.landings] == [0, 1, None, None, 0]
