import math

import pytest

from accel_sched import sandbox
from accel_sched.fpga import marks
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction
from accel_sched.simulation.regions import computes, replay
from accel_sched.simulation.regions.replay import KEPT, PLUGIN, STOCK
from accel_sched.simulation.regions.workload import FpgaServer, Regions

ONE_GZIP = KeepFile((KeptFunction("gzip", 1),))


def staying(*arrivals):
    return [FpgaServer(start, math.inf, function) for start, function in arrivals]


def test_stock_nova_spreads_servers_as_it_does_with_real_computes(cloud):
    run = replay.run(cloud, STOCK, Regions([None] * 8), staying((0, "a"), (1, "a")))
    assert {landing.region.partition(".")[0] for landing in run.landings} == {"host1", "host2"}


def test_a_burst_follows_the_mark_and_waits_until_the_first_load_has_ended(cloud):
    servers = staying((0, "gzip"), (2, "gzip"), (3, "aes"), (9, "gzip"))
    run = replay.run(cloud, PLUGIN, Regions([None, None], slots=4, load_seconds=8), servers)
    first, second, other, late = (landing.region for landing in run.landings)
    assert first == second == late != other
    assert [landing.waited for landing in run.landings] == [True, True, True, False]
    [loaded] = cloud.placement.client.providers(name=other)
    mark = marks.Mark(computes.image_of("aes"))
    traits = cloud.placement.client.read_traits(loaded).traits
    assert traits == {mark.trait, sandbox.function_trait("aes")}


def test_a_load_ends_with_a_server_that_is_shorter_than_it(cloud):
    servers = [FpgaServer(0, 1, "gzip"), FpgaServer(1, 2, "gzip")]
    run = replay.run(cloud, PLUGIN, Regions([None], load_seconds=60), servers)
    assert [landing.waited for landing in run.landings] == [True, False]


@pytest.mark.parametrize(("load_seconds", "waited"), [(0, 0), (5, 0), (20, 1)])
def test_a_keepers_copy_is_of_use_only_once_it_is_loaded(cloud, load_seconds, waited):
    regions = Regions([None] * 4, load_seconds=load_seconds)
    run = replay.run(cloud, KEPT, regions, staying((0, "gzip"), (10, "gzip")), ONE_GZIP)
    assert run.waited == waited
    assert [load.start for load in run.background_loads] == [-math.inf, 0]


def test_a_region_that_the_keeper_holds_takes_no_server(cloud):
    servers = staying((0, "gzip"), (1, "aes"), (2, "aes"))
    regions = Regions([None] * 3, load_seconds=10)
    assert replay.run(cloud, PLUGIN, regions, servers).refused == 0
    assert replay.run(cloud, KEPT, regions, servers, ONE_GZIP).refused == 1


def test_the_keeper_cannot_look_between_servers_that_come_together(cloud):
    servers = staying((0, "gzip"), (0, "gzip"))
    assert replay.run(cloud, KEPT, Regions([None] * 4), servers, ONE_GZIP).waited == 1


def test_following_demand_spares_boots_their_wait_and_then_comes_to_rest(cloud):
    servers = [FpgaServer(n, n + 3.5, "gzip") for n in range(9)]
    regions, keep = Regions([None] * 8), KeepFile(follow_demand=True)
    run = replay.run(cloud, KEPT, regions, servers, keep)
    assert run.waited == 1
    assert max(load.start for load in run.background_loads) < 5
