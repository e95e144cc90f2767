import collections

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched.fpga.keeper import planner
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction
from accel_sched.fpga.regions import doubt_about
from tests.keeper.planning import BITSTREAMS, LIBRARY, PLAIN, fleet, holding, image

WORDS = {bitstream: word for word, bitstream in BITSTREAMS.items()}
PIN = (image("gzip2"),)


def keeping(pin=(), follow_demand=False, max_loading=9, **idle):
    kept = (KeptFunction(name, n, pin if name == "gzip" else ()) for name, n in idle.items())
    return KeepFile(tuple(kept), follow_demand, max_loading)


def plan(keep, states, demand=()):
    return planner.plan(keep, states, Bitstreams(LIBRARY, keep.functions), dict(demand))


def loads(keep, words, slots=1, **demand):
    planned = plan(keep, fleet(words, slots), demand)
    return " ".join(f"{int(load.uuid)}:{WORDS[load.bitstream]}" for load in planned)


@pytest.mark.parametrize(
    ("keep", "words", "expected"),
    [
        pytest.param(keeping(gzip=2), "- - -", "0:gzip 1:gzip", id="blank regions"),
        pytest.param(keeping(gzip=2), "gzip gzip2 -", "", id="any image counts"),
        pytest.param(keeping(gzip=1), "gzip* - -", "1:gzip", id="a busy copy does not"),
        pytest.param(keeping(gzip=1), "gzip~ - -", "", id="one that is loading does"),
        pytest.param(keeping(gzip=1), "aes - fft", "1:gzip", id="blank first"),
        pytest.param(keeping(gzip=1), "aes fft fft", "1:gzip", id="then the most copies"),
        pytest.param(keeping(gzip=1, aes=2), "aes aes fft", "2:gzip", id="not a stated copy"),
        pytest.param(keeping(gzip=1, aes=2), "aes aes", "", id="even if nothing else is left"),
        pytest.param(keeping(gzip=2, aes=1), "- - -", "0:gzip 1:aes", id="one each first"),
        pytest.param(keeping(big=2), "- -+ -", "1:big", id="only where it fits"),
        pytest.param(keeping(gzip=1), "-+ - -", "1:gzip", id="not the last of a type"),
        pytest.param(keeping(gzip=2), "gzip - -@", "2:gzip", id="on another host"),
        pytest.param(keeping(gzip=1), "-! - -", "1:gzip", id="not a backed-off region"),
        pytest.param(keeping(gzip=1), "aes* -", "", id="not the last idle region"),
        pytest.param(keeping(gzip=1), "-! -", "", id="nor the last that works"),
        pytest.param(keeping(gzip=3, max_loading=2), "aes~ - - - -", "1:gzip", id="max_loading"),
    ],
)
def test_it_keeps_the_stated_copies(keep, words, expected):
    assert loads(keep, words) == expected


def test_a_stated_copy_replaces_what_is_least_in_demand():
    assert loads(keeping(gzip=1), "aes aes fft", aes=8, fft=0.1) == "2:gzip"


@pytest.mark.parametrize(
    ("idle", "words", "expected"),
    [
        pytest.param(0, "gzip gzip* gzip2 aes", "0:gzip2", id="as regions fall idle"),
        pytest.param(0, "gzip gzip gzip -", "0:gzip2 1:gzip2", id="several at once"),
        pytest.param(2, "gzip gzip -", "0:gzip2", id="but one copy is left to boots"),
        pytest.param(2, "gzip2~ gzip -", "", id="until the new copy is ready"),
        pytest.param(2, "gzip2 gzip -", "1:gzip2", id="and then the last goes"),
        pytest.param(1, "gzip -", "1:gzip2", id="an only copy gets a stand-in first"),
        pytest.param(1, "gzip aes", "0:gzip2", id="unless no region is spare"),
    ],
)
def test_it_replaces_other_images_of_a_pinned_function(idle, words, expected):
    assert loads(keeping(PIN, gzip=idle, aes=int("aes" in words)), words) == expected


@given(st.integers(2, 4), st.integers(1, 4), st.integers(0, 1), st.randoms(use_true_random=False))
def test_a_rollout_finishes_while_servers_come_and_go(slots, busy, stated, chance):
    """Nothing loads on demand, and a server joins the old image only if the new one has no room."""

    def use(number, change):
        region = states[number].region
        states[number] = states[number]._replace(region=region._replace(used=region.used + change))

    keep, states = keeping(PIN, max_loading=1, gzip=stated), fleet("gzip* " * busy + "- -", slots)
    servers = list(range(busy))
    for _ in range(busy):
        while planned := plan(keep, states):
            states = after(states, planned)
        room = [n for n, s in enumerate(states) if s.region.functions and s.region.has_room]
        pinned = [number for number in room if states[number].region.images == set(PIN)]
        servers.append(chance.choice(pinned or room))
        use(servers[-1], 1)
        use(servers.pop(0), -1)
    assert all(states[number].region.images == set(PIN) for number in servers)


@pytest.mark.parametrize(
    ("words", "demand", "expected"),
    [
        pytest.param("- - - -", {}, "", id="no demand"),
        pytest.param("gzip* - - -", {"gzip": 3}, "1:gzip", id="a blank region"),
        pytest.param("gzip* aes fft aes", {"gzip": 3, "aes": 3}, "2:gzip", id="an unused function"),
        pytest.param("fft* - - -", {"fft": 0.2}, "", id="too rare"),
        pytest.param("aes aes aes", {"gzip": 3, "aes": 9}, "", id="no clear gain"),
        pytest.param("gzip* " * 9 + "- - -", {"gzip": 2}, "", id="servers will soon leave room"),
        pytest.param("gzip* - -", {"gzip": 3}, "", id="the reserve"),
        pytest.param("-+ - - - -", {"big": 3}, "", id="the reserve of a type"),
        pytest.param("- - -", {"F00D": 3}, "", id="a function with no image"),
    ],
)
def test_it_follows_demand_where_the_gain_is_clear(words, demand, expected):
    assert loads(keeping(follow_demand=True), words, **demand) == expected
    assert loads(keeping(), words, **demand) == ""


@pytest.mark.parametrize(
    ("keep", "words", "expected"),
    [
        pytest.param(keeping(), "fft? gzip# aes", "0:fft 1:gzip", id="what each was to have"),
        pytest.param(keeping(), "gzip2#", "0:gzip2", id="even the last idle region"),
        pytest.param(keeping(), "fft?* gzip#* aes?! - -", "", id="not busy or backed off"),
        pytest.param(keeping(), "-?", "0:aes", id="anything that fits"),
        pytest.param(keeping(gzip=1), "fft? - -", "0:gzip", id="a stated copy first"),
        pytest.param(keeping(gzip=1), "fft^ - -", "0:fft 1:gzip", id="not while it may be loading"),
        pytest.param(keeping(PIN, gzip=0), "gzip#", "0:gzip2", id="the pinned image"),
        pytest.param(keeping(PIN, gzip=0), "gzip^", "", id="which may have to wait"),
        pytest.param(keeping(), "-^", "", id="as after a load of an unknown image"),
        pytest.param(keeping(gzip=1), "gzip?! - -", "1:gzip", id="a faulty region is no copy"),
        pytest.param(keeping(gzip=1), "aes?! -", "", id="nor is it left to boots"),
        pytest.param(keeping(max_loading=1), "aes? fft?", "0:aes", id="max_loading"),
    ],
)
def test_it_repairs_idle_regions_in_doubt(keep, words, expected):
    assert loads(keep, words) == expected


@pytest.mark.parametrize(("words", "expected"), [("aes?", "big"), ("aes^", "aes")])
def test_a_repair_takes_a_failing_image_only_if_it_must(words, expected):
    bitstreams = Bitstreams(LIBRARY, failing={image("aes")})
    [load] = planner.plan(keeping(), fleet(f"{words}+"), bitstreams, {})
    assert WORDS[load.bitstream] == expected


def test_a_repairs_second_load_spares_a_stated_copy():
    first, *rest = fleet("aes -")
    states = [first._replace(owed=image("gzip")), *rest]
    assert [WORDS[load.bitstream] for load in plan(keeping(), states)] == ["gzip"]
    assert plan(keeping(aes=1), states) == []


def test_free_slots_beside_running_servers_count_as_room():
    keep = keeping(follow_demand=True)
    assert loads(keep, "gzip* - - -", slots=4, gzip=4) == ""
    assert loads(keep, "gzip**** - - -", slots=4, gzip=9) == "1:gzip"


def test_the_file_comes_before_demand():
    keep = keeping(follow_demand=True, max_loading=1, aes=1)
    assert loads(keep, "- - - -", gzip=9) == "0:aes"
    assert loads(keep._replace(functions=(KeptFunction("aes", 3),)), "aes aes aes", gzip=9) == ""


def test_with_no_server_the_first_copy_is_needed_if_one_comes_in_time():
    assert planner.worth_of_slots(3, 0, 0, 1) == pytest.approx(3 / (3 + 1 / planner.HORIZON))


@given(st.floats(0.1, 50), st.integers(0, 50), st.integers(0, 9), st.integers(1, 4))
def test_a_copy_is_worth_more_with_more_demand_and_less_with_more_room(mean, running, free, slots):
    value = planner.worth_of_slots(mean, running, free, slots)
    assert 0 < value < planner.worth_of_slots(2 * mean, running, free, slots) < 1
    assert value > planner.worth_of_slots(mean, running, free + 1, slots)
    assert value > planner.worth_of_slots(mean, running + 1, free, slots)


names = st.sampled_from(["gzip", "aes", "fft", "big"])
words = st.tuples(
    st.sampled_from(["-", "-", "gzip", "gzip2", "aes", "fft"]),
    st.sampled_from(["", "", "", "", "*", "!"]),
    st.sampled_from(["", "+", "@"]),
).map("".join)
fleets = st.builds(fleet, st.lists(words, max_size=16).map(" ".join), st.sampled_from([1, 1, 4]))
doubts = st.sampled_from(["", "", "?", "^", "#"])
sick_fleets = st.lists(st.tuples(words, doubts).map("".join), max_size=12).map(" ".join).map(fleet)
keeps = st.builds(
    lambda pin, follow, most, idle: keeping(pin, follow, most, **idle),
    st.sampled_from([(), PIN]),
    st.booleans(),
    st.integers(1, 5),
    st.dictionaries(names, st.integers(0, 3)),
)
demands = st.dictionaries(names, st.floats(0, 12))


def idle(states):
    return [state for state in states if not (state.region.busy or state.backed_off)]


def copies(states):
    held = (PLAIN.names_in(state.region) for state in states if not state.region.busy)
    return collections.Counter(name for found in held for name in found)


def after(states, planned):
    coming = {load.uuid: load.bitstream for load in planned}
    return [
        state._replace(region=holding(state.region, coming[state.uuid]))
        if state.uuid in coming
        else state
        for state in states
    ]


@given(keeps, fleets, demands)
def test_it_loads_only_idle_regions_that_fit_and_leaves_one_to_boots(keep, states, demand):
    planned, regions = plan(keep, states, demand), {s.uuid: s.region for s in idle(states)}
    assert len({load.uuid for load in planned}) == len(planned)
    assert len(planned) <= min(keep.max_loading, max(len(regions) - 1, 0))
    for load in planned:
        assert load.bitstream.region_types <= regions[load.uuid].types


@given(fleets, demands)
def test_demand_leaves_the_reserve_of_each_region_type(states, demand):
    held = {load.uuid for load in plan(keeping(follow_demand=True), states, demand)}
    for types in {state.region.types for state in states if state.uuid in held}:
        left = [s for s in idle(states) if s.region.types == types and s.uuid not in held]
        assert len(left) >= planner.RESERVE


@given(keeps, fleets, demands)
def test_it_never_gives_up_a_stated_copy(keep, states, demand):
    before, then = copies(states), copies(after(states, plan(keep, states, demand)))
    assert all(then[one.name] >= min(one.idle, before[one.name]) for one in keep.functions)


@given(keeps, fleets, demands, st.randoms(use_true_random=False))
def test_the_order_of_its_input_does_not_matter(keep, states, demand, chance):
    shuffled = chance.sample(states, len(states))
    assert plan(keep, shuffled, reversed(demand.items())) == plan(keep, states, demand)


@given(keeps, fleets, demands)
def test_left_alone_it_comes_to_rest_with_the_file_obeyed(keep, states, demand):
    loads_of = collections.Counter()
    while planned := plan(keep, states, demand):
        loads_of.update(load.uuid for load in planned)
        assert max(loads_of.values()) <= 2
        states = after(states, planned)
    if len(idle(states)) > 1:
        bitstreams = Bitstreams(LIBRARY, keep.functions)
        assert not any(bitstreams.replacement(state.region) for state in idle(states))
    if len(idle(states)) > sum(function.idle for function in keep.functions):
        assert all(copies(states)[f.name] >= f.idle for f in keep.functions if f.name != "big")


@given(keeps, sick_fleets, demands)
def test_left_alone_it_repairs_all_that_it_safely_can(keep, states, demand):
    for _ in range(3 * len(states) + 1):
        planned, regions = plan(keep, states, demand), {s.uuid: s.region for s in idle(states)}
        for load in planned:
            region = regions[load.uuid]
            assert load.bitstream.fits(region)
            assert load.bitstream.image in region.images or not region.may_be_programming
        states = after(states, planned)
    assert not planned
    left = (state.region for state in idle(states) if doubt_about(state.region))
    assert all(region.may_be_programming for region in left)
