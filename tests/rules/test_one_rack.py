import collections
import random

import pytest

from accel_sched.model.options import Outlook
from accel_sched.rules.one_rack import OneRack
from tests.engine.builder import DEFAULTS, GPU, gpus, of_tracker, request, together, tracked
from tests.rules.judging import applies, says

SPINES = {"a": "W", "b": "W", "c": "E", "d": "E", "e": "E"}


def racks(make=gpus, free=1, **sizes):
    """The hosts of rack a are a0, a1 and so on. Racks a and b are under one spine."""
    return {
        f"{rack}{number}": make(free, at=rack + SPINES[rack])
        for rack, size in sizes.items()
        for number in range(size)
    }


def place(cycle):
    """Return the rack of each server in turn, until one is refused."""
    while len(cycle.ranking.placed) < len(cycle.request.servers) and (
        ranking := cycle.place().ranking
    ):
        if ranking[0].build.outlook is Outlook.NO_ROOM:  # Nova's filter would remove it.
            break
        cycle.take(ranking[0])
    return "".join(host.name[0] for host in cycle.ranking.placed)


@pytest.mark.parametrize(("wants", "make"), [(GPU, gpus), (of_tracker(), tracked)])
@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ({"a": 4, "b": 2, "c": 3}, "ccc"),
        ({"a": 4, "b": 2, "c": 3}, "aaaa"),
        # No rack holds it, so it takes the tightest spine that does, and its roomiest rack first.
        ({"a": 2, "b": 3, "c": 4, "d": 4}, "bbbaa"),
        ({"c": 4, "d": 3, "e": 2}, "ccccee"),
        # No spine holds it either.
        ({"a": 1, "b": 2, "c": 3, "d": 1}, "cccdbb"),
    ],
)
def test_a_batch_takes_the_tightest_domain_that_holds_it(wants, make, sizes, expected):
    assert place(request([wants], racks(make, **sizes), servers=len(expected))) == expected


@pytest.mark.parametrize(
    ("policy", "expected"), [(None, "aaa"), ("anti-affinity", "bbb"), ("soft-anti-affinity", "bbb")]
)
def test_room_counts_what_the_groups_policy_allows(policy, expected):
    fleet = racks(free=2, a=2, b=3)
    assert place(request([GPU], fleet, servers=3, policy=policy)) == expected


@pytest.mark.parametrize(
    ("members", "expected"),
    [({}, "c"), ({"a0": 1}, "a"), ({"a0": 1, "c0": 1, "c1": 1}, "c"), ({"b0": 1}, "a")],
)
def test_a_groups_first_server_takes_the_roomiest_rack_and_later_ones_join(members, expected):
    fleet = racks(a=2, b=1, c=3)
    cycle = request([GPU], fleet, policy="anti-affinity", members=members, down=members)
    assert place(cycle) == expected


def test_members_that_boot_at_once_agree_on_the_rack():
    def first(seed):
        lots = collections.defaultdict(random.Random(seed).random)
        fleet = racks(a=2, b=2, c=2, d=2)
        return place(request([GPU], fleet, policy="anti-affinity", tie_break=lots.__getitem__))

    assert len(set(map(first, range(8)))) == 1


def test_a_host_that_fails_novas_filters_gives_its_rack_no_room():
    assert request([GPU], racks(a=4, c=3), servers=3).place().choice.host[0] == "c"
    assert request([GPU], racks(a=4, c=3), servers=3, down=["c2"]).place().choice.host[0] == "a"


@pytest.mark.parametrize(
    ("key", "servers", "given", "expected"),
    [
        ("rack", 2, {}, "aa"),
        ("rack", 4, {}, ""),
        ("spine", 4, {}, "bbba"),
        ("spine", 6, {}, ""),
        ("rack", 2, {"too_small": frozenset({("a", "W")})}, "bb"),
        ("rack", 2, {"members": {"c0": 1}}, ""),
    ],
)
def test_a_required_domain_is_never_left(key, servers, given, expected):
    assert place(request([GPU, together(key)], racks(a=2, b=3, c=1), servers, **given)) == expected


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(3, at="aW"), {}, "in rack a, which has room for 3 where 2 must go"),
        ([GPU], gpus(3, at="aW"), {"members": {"a": 1}}, "stays in rack a"),
        (
            [GPU, together("rack")],
            gpus(1, at="aW"),
            {},
            "refused (not-together): its rack has no room for all 2 servers",
        ),
    ],
)
def test_it_names_the_rack(wants, on, given, expected):
    assert says(OneRack(), wants, on, servers=2, **given) == expected


def test_a_lone_server_that_requires_a_rack_gets_a_host_in_one_and_is_packed():
    fleet = {"nowhere": gpus(1), **racks(free=2, a=1), **racks(free=8, b=3)}
    assert place(request([GPU, together("rack")], fleet)) == "a"


def test_the_rack_comes_first_where_some_hosts_spread_and_others_pack():
    spreading = {f"b{n}": {"multipliers": DEFAULTS._replace(packing=-20)} for n in range(3)}
    group = {"policy": "anti-affinity", "members": {"b0": 1}}
    cycle = request([GPU], racks(a=2, b=3), facts=spreading, **group)
    made = cycle.place()
    assert made.choice.host[0] == "b" and made.choice.weight > made.runners_up[-1].weight


def test_a_host_in_no_rack_comes_last():
    fleet = {"nowhere": gpus(2), **racks(a=1, c=1)}
    assert sorted(place(request([GPU], fleet, servers=2))) == ["a", "c"]


@pytest.mark.parametrize(
    ("wants", "on", "given", "expected"),
    [
        ([GPU], gpus(2, at="a"), {"servers": 2}, True),
        ([GPU], gpus(2, at="a"), {"policy": "anti-affinity"}, True),
        ([GPU], gpus(2, at="a"), {}, False),
        ([], gpus(2, at="a"), {"servers": 2}, False),
        ([GPU], gpus(2), {"servers": 2}, False),
        ([GPU, together("rack")], gpus(2), {"servers": 2}, True),
    ],
)
def test_it_applies_to_accelerator_servers_with_company(wants, on, given, expected):
    assert applies(OneRack(), wants, on, **given) is expected


@pytest.mark.parametrize("seed", range(30))
def test_a_batch_spans_one_domain_whenever_one_holds_it(seed):
    chance = random.Random(seed)
    sizes = {rack: chance.randint(0, 3) for rack in SPINES}
    free, servers = chance.randint(1, 2), chance.randint(2, 7)
    used = place(request([of_tracker()], racks(tracked, free, **sizes), servers))
    by_spine = collections.Counter(SPINES[r] for r, n in sizes.items() for _ in range(n * free))
    assert len(used) == min(servers, sum(by_spine.values()))
    if holding := [size for size in sizes.values() if size * free >= servers]:
        assert len(set(used)) == 1 and sizes[used[0]] == min(holding)
    elif max(by_spine.values(), default=0) >= servers:
        assert len({SPINES[rack] for rack in used}) == 1
