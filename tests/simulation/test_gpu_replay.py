from accel_sched.simulation.gpus import replay
from accel_sched.simulation.gpus.workload import Host, Server

PAIR = [Host(name, 32, 65536, 2) for name in "ab"]


def server(start, end, gpus, vcpus=4):
    return Server(start, end, vcpus, vcpus * 2048, gpus)


def test_spreading_refuses_the_server_that_packing_has_room_for(cloud):
    runs = replay.compare(cloud, PAIR, [server(0, 9, 1, 24), server(1, 9, 1), server(2, 9, 2)])
    assert [run.refused_share for run in runs] == [0.5, 0, 0]


def test_a_server_that_has_ended_leaves_its_gpus_to_the_next(cloud):
    servers = [server(0, 2, 2), server(1, 9, 2), server(2, 9, 2), server(3, 9, 0)]
    run = replay.run(cloud, replay.STOCK, PAIR[:1], servers)
    assert [landing.host for landing in run.landings] == [0, None, 0, 0]
