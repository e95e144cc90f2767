"""Nova loads only the leading hosts, and still picks one that is as good as if it loaded all."""

import gc
import random
import weakref

import pytest
from nova import objects
from nova.scheduler import filters, weights

from accel_sched.engine import deciding, fetching, screening
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host, host, region
from tests import flavors
from tests.flavors import fail_builds, gpu_host, set_aggregate, spy_on_loads, wanting

ONE_GPU = {"resources1:PGPU": "1"}
SPECS = [
    wanting("gzip"),
    wanting("gzip"),
    wanting("gzip", "aes"),
    ONE_GPU,
    {**ONE_GPU, "resources2:PGPU": "1", "group_policy": "none"},
]
MULTIPLIERS = [
    "",
    "",
    "",
    "ram_weight_multiplier = 30",
    "ram_weight_multiplier = 5000",
    "ram_weight_multiplier = -5000",
    "build_failure_weight_multiplier = 0",
    "[accel_sched]\npacking_weight_multiplier = -20",
]


class Refusing(filters.BaseHostFilter):
    """It refuses some hosts, as ComputeFilter does, and some devices, as the NUMA filter does."""

    def __init__(self, names):
        self.uuids = {Provider(name).uuid for name in names}

    def host_passes(self, host_state, spec):
        if host_state.uuid in self.uuids:
            return False
        kept = [
            c for c in host_state.allocation_candidates if self.uuids.isdisjoint(c["allocations"])
        ]
        host_state.allocation_candidates = kept
        return bool(kept)


def random_host(chance, name):
    held = chance.choices(["gzip", "aes", "md5", "fft", None], k=chance.randint(0, 3))
    devices = [region(f"{name}.r{n}", function) for n, function in enumerate(held)]
    devices += [Provider(f"{name}.gpu{n}", {"PGPU": 1}) for n in range(chance.randint(0, 4))]
    return host(name, *devices, ram=chance.randrange(4096, 262144))


def boot_in_random_cloud(cloud, monkeypatch, seed):
    """Return the host, each passing host's standing, and how many hosts Nova loaded."""
    chance = random.Random(seed)
    specs, names = chance.choice(SPECS), [f"h{n}" for n in range(24)]
    cloud.restart(WEIGHERS + chance.choice(MULTIPLIERS))
    hosts = [random_host(chance, name) for name in names]
    cloud.reset(*hosts)
    cloud.scheduler.host_manager.enabled_filters.append(
        Refusing(p.name for root in hosts for p, _ in root.walk() if chance.random() < 0.2)
    )
    for name in chance.sample(names, chance.choice([0, 4, 20])):
        fail_builds(cloud, name)
    if chance.random() < 0.3:
        option = chance.choice(["ram", "function", "packing"])
        value = chance.choice(["0", "500", "-500"])
        set_aggregate(cloud, chance.sample(names, 4), **{f"{option}_weight_multiplier": value})
    fields = {"ignore_hosts": chance.sample(names, 6)} if chance.random() < 0.3 else {}
    policy = chance.choice(
        [None] * 4 + ["affinity", "anti-affinity", "soft-affinity", "soft-anti-affinity"]
    )
    if policy and policy != "affinity":
        fields["instance_group"] = flavors.group_with_members(
            cloud, policy, *chance.choices(names, k=9)
        )
    elif policy:
        taken = chance.sample(names, chance.randint(0, 1))
        fields["instance_group"] = flavors.hard_group(policy, *taken)
    history = cloud.scheduler.host_manager.weighers[-1].runtime.history
    if fetching.LARGE_REPLY == 1:
        history.replies.note_large(frozenset({flavors.FPGA}))

    decide, seen = deciding.decide, {}

    def noting(server, ranking, screened, ranked):
        scale = ranking.scale
        for _, best, weight in ranked:
            standing = best.option.host.fails_builds, best.costs[: scale.decisive]
            # Where Nova's weighers can beat every preference, their sum is what counts.
            is_ours = scale.rules_decide or scale.decisive > scale.absolute
            seen[best.option.host.name] = standing if is_ours else weight
        return decide(server, ranking, screened, ranked)

    with monkeypatch.context() as patch:
        patch.setattr(deciding, "decide", noting)
        loads = spy_on_loads(cloud, patch)
        try:
            server = cloud.boot(specs, **fields)
        except NoValidHost:
            return None, {}, 0
    return server, seen, sum(map(len, loads))


@pytest.mark.parametrize("seeds", [range(24), range(24, 48)])
def test_loading_few_picks_a_host_as_good_as_loading_all(cloud, monkeypatch, seeds):
    spared = 0
    monkeypatch.setattr(screening, "GROWTH", 2)
    for seed in seeds:
        monkeypatch.setattr(screening, "FIRST_HOSTS", 1000)
        monkeypatch.setattr(screening, "FIRST_OPTIONS", 1000)
        monkeypatch.setattr(fetching, "LARGE_REPLY", 10**6)
        best, standings, all_loaded = boot_in_random_cloud(cloud, monkeypatch, seed)
        monkeypatch.setattr(screening, "FIRST_HOSTS", 1)
        monkeypatch.setattr(screening, "FIRST_OPTIONS", 1)
        monkeypatch.setattr(fetching, "LARGE_REPLY", 1)
        server, _, loaded = boot_in_random_cloud(cloud, monkeypatch, seed)
        assert bool(server) == bool(best), seed
        if best:
            assert standings[server.host] == standings[best.host], seed
            assert len(server.alternates) == len(best.alternates), seed
            spared += loaded < all_loaded
    assert spared


def test_a_few_dozen_of_many_equal_hosts_are_loaded_and_they_differ_each_time(cloud, monkeypatch):
    cloud.reset(*(gpu_host(f"h{n}", 1) for n in range(80)))
    loads = spy_on_loads(cloud, monkeypatch)
    for _ in "12":
        cloud.delete(cloud.boot(ONE_GPU))
    assert list(map(len, loads)) == [32, 32] and set(loads[0]) != set(loads[1])


def test_the_hosts_of_a_soft_groups_members_are_loaded_together(cloud, monkeypatch):
    names = [f"h{n}" for n in range(12)]
    cloud.reset(*(gpu_host(name, 2) for name in names))
    policy = {"policy": "soft-anti-affinity", "policies": ["soft-anti-affinity"], "rules": {}}
    group = objects.InstanceGroup(members=[], hosts=names[:10], **policy)
    loads = spy_on_loads(cloud, monkeypatch)
    cloud.boot({}, instance_group=group)
    assert sorted(loads[0]) == sorted(names[:10]) and len(loads) <= 2


def test_a_sites_own_weigher_that_scales_itself_sees_every_host(cloud):
    class Favouring(weights.BaseHostWeigher):
        minval, maxval = 0, 1

        def weigh_objects(self, weighed, spec):
            return [1000 * (one.obj.host == "h0") for one in weighed]

        def _weigh_object(self, host_state, spec):
            raise NotImplementedError

    cloud.scheduler.host_manager.weighers.append(Favouring())
    cloud.reset(gpu_host("h0", 2), *(gpu_host(f"h{n}", 1) for n in range(1, 40)))
    assert cloud.boot(ONE_GPU).host == "h0"


def test_a_move_that_may_change_cell_is_left_to_the_cross_cell_weigher(cloud, monkeypatch):
    cloud.reset(*(gpu_host(f"h{n}", 1 + n % 2) for n in range(40)))
    [cell] = objects.CellMappingList.get_all(cloud.context)
    loads = spy_on_loads(cloud, monkeypatch)
    for may_change in (False, True):
        where = objects.Destination(cell=cell, allow_cross_cell_move=may_change)
        cloud.delete(cloud.boot(ONE_GPU, requested_destination=where))
    assert list(map(len, loads)) == [20, 40]


@pytest.mark.parametrize("specs", [{}, ONE_GPU])
def test_a_batch_on_as_many_hosts_as_nova_would_load_has_alternates(cloud, monkeypatch, specs):
    monkeypatch.setattr("accel_sched.engine.cycle.ENOUGH_HOSTS", 1)
    cloud.restart(f"{WEIGHERS}ram_weight_multiplier = 5000\n[scheduler]\nmax_placement_results = 6")
    cloud.reset(*(gpu_host(f"h{n}", 1) for n in range(8)))
    assert [len(server.alternates) for server in cloud.boot_many(2, specs)] == [2, 2]


@pytest.mark.parametrize("shadow", [False, True])
def test_a_requests_fleet_is_freed_at_once_with_no_garbage_collection(cloud, monkeypatch, shadow):
    cloud.restart(f"{WEIGHERS}[accel_sched]\nshadow = {shadow}")
    cloud.reset(fpga_host("a", "gzip", None, None), fpga_host("b", "aes", None))
    begin, fleets = fetching.CandidateFetcher.begin, []

    def noting(self, *args):
        fleets.append(weakref.ref(self._fleet))
        return begin(self, *args)

    monkeypatch.setattr(fetching.CandidateFetcher, "begin", noting)
    gc.disable()
    try:
        cloud.boot_many(2, wanting("gzip", "aes") if not shadow else wanting("gzip"))
        assert [fleet() for fleet in fleets] == [None]
    finally:
        gc.enable()
