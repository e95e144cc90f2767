"""The servers of a batch or of a server group stay in one rack, or else under one spine."""

import collections

import pytest
from nova import objects
from nova.scheduler.client import report

from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, Mode, spread

RACKS = f"{WEIGHERS}[accel_sched]\ntopology_keys = rack,spine\n"
ONE_RACK = {"others:together:rack": "required"}
ONE_SPINE = {"others:together:spine": "required"}

GPUS = spread(GPU, 2, nodes=1)
NODE = Node(shared_cpus=16, ram=64 * GIB)
# A server of both GPUs and this size fills a host, so placement refuses a second one in any mode.
WHOLE = {"vcpus": 16, "ram": 48 * GIB}
SPINES = {**dict.fromkeys("abcd", "north"), **dict.fromkeys("klm", "east"), "s": "south"}


def machines(**sizes):
    """A host's name starts with its rack's. The hosts x0, x1... are in no rack."""
    return [
        Machine(
            f"{rack}{n}", GPUS, [NODE], {"rack": rack, "spine": SPINES[rack]} if rack != "x" else {}
        )
        for n in range(max(sizes.values()))
        for rack, size in sizes.items()
        if n < size
    ]


both_modes = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda m: m.value)


@pytest.fixture
def mode():
    return Mode.TRACKER


@pytest.fixture
def racks(cloud, mode):
    def build(*more, nova_conf=RACKS, **sizes):
        return GpuSite(cloud, mode, [*machines(**sizes), *more], nova_conf)

    return build


def batch(site, count, specs=None, **fields):
    return site.boot_many(count, "gpu:2", specs, **WHOLE, **fields)


def one(site, specs=None, **fields):
    return batch(site, 1, specs, **fields)[0]


def by_rack(servers):
    return dict(collections.Counter(server.host[0] for server in servers))


def fill(site, *hosts):
    return [site.occupy(host, *GPUS, **WHOLE) for host in hosts]


def consumers(site, host):
    return site.cloud.placement.client.consumers_of(Provider(host).uuid)


def all_consumers(site):
    return {server for host in site.computes for server in consumers(site, host)}


@pytest.mark.parametrize(
    ("sizes", "count", "expected"),
    [
        ({"a": 5, "b": 2, "c": 4, "k": 6}, 3, {"c": 3}),
        ({"a": 2, "b": 1, "k": 5}, 3, {"k": 3}),
        ({"a": 3, "b": 3, "k": 2, "l": 2}, 4, {"k": 2, "l": 2}),
        ({"a": 1, "b": 2, "c": 3, "d": 4}, 6, {"d": 4, "b": 2}),
    ],
    ids=["tightest rack", "any rack before a spine", "tightest spine", "roomiest, then tightest"],
)
@both_modes
def test_where_a_batch_goes(racks, sizes, count, expected):
    assert by_rack(batch(racks(**sizes), count)) == expected


def test_a_batch_that_no_spine_holds_takes_the_roomiest_and_then_the_tightest(racks):
    site = racks(a=3, b=2, k=2, l=2, s=1)
    assert by_rack(batch(site, 6)) == {"a": 3, "b": 2, "s": 1}


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS], ids=["stock", "no topology_keys"])
def test_racks_mean_nothing_until_their_keys_are_named(racks, nova_conf):
    site = racks(a=2, b=2, nova_conf=nova_conf)
    for host in "a1", "b1":
        site.occupy(host, vcpus=8, ram=32 * GIB)
    assert by_rack(site.boot_many(2, "gpu:2")) == {"a": 1, "b": 1}


def test_a_batch_without_accelerators_is_spread_as_nova_spreads_it(racks):
    assert by_rack(racks(a=2, b=2).boot_many(4, vcpus=2)) == {"a": 2, "b": 2}


@pytest.mark.parametrize("mode", Mode, ids=lambda mode: mode.value)
@pytest.mark.parametrize(("ram", "expected"), [(8, "b"), (40, "c")], ids=["GPUs", "RAM"])
def test_room_is_counted_in_servers_and_not_in_hosts(cloud, mode, ram, expected):
    site = GpuSite(cloud, mode, machines(a=1, b=2, c=4), RACKS)
    assert by_rack(site.boot_many(4, "gpu:1", ram=ram * GIB)) == {expected: 4}


@both_modes
def test_hosts_whose_gpus_are_taken_are_not_counted(racks):
    site = racks(a=3, b=5, c=4)
    site.occupy("a0", GPUS[0])
    site.occupy("b0", GPUS[0])
    site.occupy("b1", *GPUS)
    assert by_rack(site.boot_many(3, "gpu:2")) == {"b": 3}


@pytest.mark.parametrize("trouble", ["forced_down", "disabled", "filtered"])
def test_hosts_that_novas_filters_remove_are_not_counted(cloud, racks, trouble):
    filters = "[filter_scheduler]\nenabled_filters = ComputeFilter,PciPassthroughFilter,IoOpsFilter"
    site = racks(a=3, b=4, c=5, nova_conf=RACKS + filters)
    for host in "a1", "c0", "c4":
        if trouble == "filtered":
            record = objects.ComputeNode.get_by_uuid(cloud.context, Provider(host).uuid)
            record.stats = {"io_workload": "100"}
        else:
            record = objects.Service.get_by_compute_host(cloud.context, host)
            setattr(record, trouble, True)
        record.save()
    assert sorted(guest.host for guest in batch(site, 3)) == ["c1", "c2", "c3"]


@both_modes
def test_the_rack_is_chosen_from_the_whole_fleet_whatever_novas_limit(racks):
    limit = "[scheduler]\nmax_placement_results = 4\n"
    site = racks(a=2, b=2, c=2, d=4, k=2, l=2, m=3, nova_conf=RACKS + limit)
    assert by_rack(batch(site, 3)) == {"m": 3}


@both_modes
def test_the_rack_is_found_among_more_hosts_than_nova_is_given_at_first(racks):
    site = racks(a=25, b=25, c=3, k=25)
    assert by_rack(batch(site, 3)) == {"c": 3}


def test_an_anti_affinity_batch_counts_one_server_for_each_host(racks):
    site = racks(a=2, b=3, c=4)
    servers = site.boot_many(3, "gpu:1", instance_group=site.group("anti-affinity"))
    assert len(by_rack(servers)) == 1
    assert len({server.host for server in servers}) == 3


def test_an_affinity_batch_still_shares_one_host(racks):
    site = racks(a=1, b=2)
    servers = site.boot_many(2, "gpu:1", ONE_RACK, instance_group=site.group("affinity"))
    assert len({server.host for server in servers}) == 1


@pytest.mark.parametrize("policy", ["anti-affinity", "soft-anti-affinity", "soft-affinity"])
def test_a_group_starts_in_the_roomiest_rack_and_spills_under_its_spine(racks, policy):
    site, members = racks(a=2, b=2, k=3, l=2), []
    for _ in range(4):
        members.append(one(site, instance_group=site.group(policy, *members)))
    assert [member.host[0] for member in members] == ["k", "k", "k", "l"]


def test_a_batch_joins_its_groups_rack_though_another_is_tighter(racks):
    site = racks(a=2, b=4)
    group = site.group("anti-affinity", *fill(site, "b0"))
    assert by_rack(batch(site, 2, instance_group=group)) == {"b": 2}


@pytest.mark.parametrize("specs", [{}, ONE_RACK], ids=["by default", "required"])
@both_modes
def test_members_that_have_claimed_but_have_no_host_yet_are_joined(racks, specs):
    """After the first claim the other racks are as roomy, and after the second they are roomier."""
    site, members = racks(a=3, b=3, k=3), []
    for _ in range(3):
        group = site.group("soft-anti-affinity", *members)
        assert group.hosts == []
        members += site.schedule(site.request_spec("gpu:2", specs, instance_group=group, **WHOLE))
    assert len(by_rack(members)) == 1


@both_modes
def test_a_lone_server_goes_to_the_rack_that_is_broken_already(racks):
    site = racks(a=2, b=4, k=3)
    fill(site, "b0")
    assert by_rack(one(site) for _ in range(3)) == {"b": 3}


def test_a_lone_server_breaks_a_whole_rack_for_a_host_that_packs_better(racks):
    snug = Machine("b0", GPUS[:1], [NODE], {"rack": "b", "spine": "north"})
    site = racks(snug, a=3)
    fill(site, "a0")
    assert site.boot("gpu:1").host == "b0"


@pytest.mark.parametrize(
    ("specs", "most"),
    [(ONE_RACK, 3), (ONE_SPINE, 4), ({"others:together:rack": "preferred"}, 7)],
    ids=["rack", "spine", "preferred"],
)
def test_a_batch_that_is_too_large_is_refused_whole(racks, specs, most):
    site = racks(a=2, b=2, k=3)
    with pytest.raises(NoValidHost):
        batch(site, most + 1, specs)
    assert all_consumers(site) == set()
    assert len(batch(site, most, specs)) == most


def test_a_member_is_refused_when_the_rack_that_it_requires_is_full(racks):
    site = racks(a=2, b=3)
    members = fill(site, "a0", "a1")
    with pytest.raises(NoValidHost):
        one(site, ONE_RACK, instance_group=site.group("anti-affinity", *members))
    assert one(site, ONE_SPINE, instance_group=site.group("anti-affinity", *members)).host[0] == "b"


@pytest.fixture
def race(monkeypatch):
    """Just before the second claim, a racer fills the idle hosts of these racks."""
    claim = report.SchedulerReportClient.claim_resources

    def arrange(site, *taken_racks):
        claims, racers = [], []

        def claim_too_late(*args, **kwargs):
            claims.append(args)
            if len(claims) == 2:
                hosts = [host for host in site.computes if host[0] in taken_racks]
                racers.extend(fill(site, *[host for host in hosts if not consumers(site, host)]))
            return claim(*args, **kwargs)

        monkeypatch.setattr(report.SchedulerReportClient, "claim_resources", claim_too_late)
        return racers

    return arrange


@both_modes
def test_a_batch_that_loses_its_rack_spills_under_the_same_spine(racks, race):
    site = racks(a=3, b=2, k=4, l=2)
    racers = race(site, "a")
    assert by_rack(batch(site, 3)) == {"a": 1, "b": 2}
    assert by_rack(racers) == {"a": 2}


@pytest.mark.parametrize("policy", [None, "anti-affinity"])
@both_modes
def test_a_batch_that_loses_a_required_rack_starts_again_in_another(racks, race, policy):
    site = racks(a=3, b=2, k=4)
    racers = race(site, "a")
    servers = batch(site, 3, ONE_RACK, instance_group=policy and site.group(policy))
    assert (by_rack(servers), by_rack(racers)) == ({"k": 3}, {"a": 2})
    for host in site.computes:
        assert consumers(site, host) == {s.uuid for s in servers + racers if s.host == host}


def test_a_batch_that_loses_the_only_rack_that_holds_it_leaves_nothing(racks, race):
    site = racks(a=3, b=2)
    racers = race(site, "a")
    with pytest.raises(NoValidHost):
        batch(site, 3, ONE_RACK)
    assert len(racers) == 2
    assert all_consumers(site) == {racer.uuid for racer in racers}


@pytest.mark.parametrize(("size", "spare"), [(2, 0), (3, 1)])
def test_alternates_stay_in_a_required_rack(racks, size, spare):
    site = racks(a=size, b=5)
    for server in batch(site, 2, ONE_RACK):
        assert [one.host[0] for one in (server, *server.alternates)] == ["a"] * (1 + spare)


@both_modes
def test_the_alternates_of_a_member_stay_in_its_groups_required_rack(racks):
    site = racks(a=3, b=5)
    server = one(site, ONE_RACK, instance_group=site.group("anti-affinity", *fill(site, "a0")))
    assert sorted(one.host for one in (server, *server.alternates)) == ["a1", "a2"]


def test_alternates_may_leave_a_rack_that_is_not_required(racks):
    for server in batch(racks(a=2, b=5), 2):
        assert [one.host[0] for one in (server, *server.alternates)] == ["a", "b", "b"]


@pytest.mark.parametrize("in_group", [False, True], ids=["of a batch", "of a group"])
@both_modes
def test_a_server_moves_only_within_a_required_rack(racks, in_group):
    site = racks(a=3, b=2)
    moving, staying = fill(site, "a0", "a1")
    fill(site, "b0")

    def evacuate(specs):
        group = site.group("anti-affinity", moving, staying) if in_group else None
        fields = {"instance_uuid": moving.uuid, "ignore_hosts": ["a0"], "instance_group": group}
        [server] = site.schedule(site.request_spec("gpu:2", specs, **fields, **WHOLE))
        return [one.host for one in (server, *server.alternates)]

    assert evacuate(ONE_RACK) == ["a2"]
    # The claim of that move has filled the rack.
    with pytest.raises(NoValidHost):
        evacuate(ONE_RACK)
    assert evacuate({}) == ["b1"]


def test_hosts_in_no_rack_are_not_a_rack_of_their_own(racks):
    site = racks(a=3, x=2)
    assert by_rack(batch(site, 2)) == {"a": 2}
    with pytest.raises(NoValidHost):
        batch(site, 2, ONE_RACK)
    assert by_rack(batch(site, 3)) == {"a": 1, "x": 2}


def test_a_fleet_without_any_rack_boots_all_but_a_batch_that_requires_one(racks):
    site = racks(x=3)
    with pytest.raises(NoValidHost):
        batch(site, 2, ONE_RACK)
    assert by_rack([*batch(site, 2), one(site)]) == {"x": 3}
