import copy
import random

import pytest

from accel_sched.engine import deciding
from accel_sched.engine.ports import Claimant, Result
from accel_sched.engine.weights import Competition
from accel_sched.model import decision
from accel_sched.model.decision import Refusal
from tests.engine.builder import (
    DEFAULTS,
    GPU,
    ISOLATE,
    NIC,
    VGPU,
    batch,
    fpga,
    function_id,
    gpu,
    gpus,
    host,
    image,
    nic,
    region,
    request,
    shared_storage,
    together,
    vgpus,
    with_memory,
)
from tests.engine.chance import random_request

GZIP = fpga("gzip")
FIXED, BUSY = region(programmable=False), region("aes", 2, used=1)
MIXED = {"blank": host(region()), "fixed": host(FIXED), "warm": host(region("gzip"))}
# Nova's own weighers are worth 6 together by default.
USUAL = Competition.of(6, [DEFAULTS])


class Refusing(Claimant):
    def claim(self, server, host, candidate):
        return Result.REFUSED


def providers(choice):
    return sorted(device.provider for device in choice.devices)


@pytest.mark.parametrize(
    ("wants", "fleet", "verdict", "reason"),
    [
        ([GZIP], MIXED, "warm", "group 1 on warm.0: warm, holds gzip"),
        ([GZIP], {"a": host(region("aes"), region())}, "blank", "group 1 on a.1: blank, for gzip"),
        (
            [GZIP],
            {"a": host(region("fft"), region("aes")), "b": host(region("aes"))},
            "overwrite",
            "group 1 on b.0: overwrites aes (2 idle copies, 0% of recent demand), for gzip",
        ),
        (
            [image("gzip")],
            {"a": host(region(), region("aes", 2, "gzip", used=1))},
            "warm",
            "group device_profile_0 on a.1: warm, gzip is being loaded",
        ),
        (
            [fpga("gzip", "preferred")],
            {"a": host(BUSY)},
            "unmet",
            "group 1 on a.0: occupies a copy of aes (1 idle copy, 0% of recent demand),"
            " without gzip; unmet: another server is using it",
        ),
        (
            [GPU],
            {"a": gpus(8), "b": gpus(1)},
            "free",
            "group 1 on b.0: a free device; leaves 0 of 8 free",
        ),
        (
            [GPU, GPU],
            {"a": host(gpu(link="A"), gpu(link="B"), gpu(link="B"))},
            "free",
            "a.1, a.2: each a free device; in one link group; leaves 1 of 3 free",
        ),
        (
            [with_memory(GPU, 16)],
            {"a": host(*(gpu(memory=size) for size in (8, 80, 24)))},
            "free",
            "group 1 on a.2: a free device, with 24 GiB; leaves 2 of 3 free",
        ),
        ([], {"a": gpus(1), "b": host()}, "free", "the server asks for no accelerator"),
    ],
)
def test_the_choice_has_a_verdict_and_a_reason(wants, fleet, verdict, reason):
    made = request(wants, fleet).place()
    assert (made.choice.verdict, deciding.reason_for(made.choice), made.cause) == (
        verdict,
        reason,
        None,
    )


@pytest.mark.parametrize(
    ("wants", "on", "taken"),
    [
        ([GZIP, fpga("aes")], host(region("aes"), region(), region("gzip")), "a.0 a.2"),
        ([GZIP, GZIP], host(region(), region("gzip", 2)), "a.1"),
        ([GZIP, GZIP, ISOLATE], host(region(), region("gzip", 2)), "a.0 a.1"),
        ([VGPU, VGPU], host(vgpus(used=1), vgpus()), "a.0 a.1"),
        ([VGPU, VGPU, together("card")], host(vgpus(used=1), vgpus()), "a.0"),
        ([GPU, NIC], host(gpu(link="B"), nic(link="A"), nic(used=7, link="B")), "a.0 a.2"),
        ([GPU, NIC], host(gpu(), nic(used=3), nic(used=1)), "a.0 a.2"),
        ([NIC, NIC], host(nic(), nic(used=4)), "a.0 a.1"),
    ],
)
def test_the_best_devices_of_a_host_are_claimed(wants, on, taken):
    [option] = request(wants, {"a": on}).place().ranking
    assert option.candidate["allocations"].keys() == {"a", *taken.split()}


def test_a_decision_has_the_request_the_runners_up_and_the_refusals():
    made = request([GZIP], MIXED).place()
    assert made.asked == ("group 1: 1 FPGA with gzip",)
    assert [(c.host, c.verdict, c.weight) for c in (made.choice, *made.runners_up)] == [
        ("warm", "warm", 100),
        ("blank", "blank", 0),
    ]
    assert [(one.code, one.hosts) for one in made.refusals] == [("nothing-loads", 1)]


def test_a_list_of_every_option_ends_with_the_refused_ones():
    made = request([GZIP], MIXED, screens_all=True).place()
    assert [(c.host, c.verdict, c.weight) for c in (made.choice, *made.runners_up)] == [
        ("warm", "warm", 100),
        ("blank", "blank", 0),
        ("fixed", "unsafe", None),
    ]


def test_three_runners_up_are_described_and_every_host_is_ranked():
    made = request([GPU], {f"has{free}": gpus(free) for free in (5, 3, 1, 2, 4)}).place()
    assert [one.host for one in made.runners_up] == ["has2", "has3", "has4"]
    assert [option.host.uuid for option in made.ranking] == [f"has{n}" for n in range(1, 6)]


def test_the_other_safe_devices_of_a_lone_host_are_its_runners_up():
    made = request([GZIP], {"a": host(region("aes"), BUSY, region("gzip"), region())}).place()
    assert list(map(providers, (made.choice, *made.runners_up))) == [["a.2"], ["a.3"], ["a.0"]]


def test_refusals_count_hosts_and_the_commonest_is_first():
    fleet = {"a": host(FIXED, FIXED), "b": host(BUSY), "c": host(BUSY, region())}
    first, second = request([GZIP], fleet).place().refusals
    assert first == Refusal("busy", "another server is using it", 2)
    assert (second.code, second.hosts) == ("nothing-loads", 1)


@pytest.mark.parametrize(
    ("wants", "on", "since", "cause"),
    [
        ([GZIP], host(region(used=1)), {}, decision.NO_CANDIDATES),
        ([fpga("gzip", "requierd")], host(region()), {}, decision.MALFORMED),
        ([GZIP], host(BUSY), {}, decision.UNSAFE),
        ([GZIP], host(region()), {"down": ["a"]}, decision.FILTERED),
        ([GZIP], host(region()), {"claimant": Refusing()}, decision.CLAIMS_LOST),
    ],
)
def test_a_server_without_a_host_has_a_cause(wants, on, since, cause):
    cycle = request(wants, {"a": on}, **since)
    made = cycle.place()
    assert (made.choice, made.ranking, made.cause) == (None, (), cause)


def test_a_malformed_flavor_is_refused_with_its_problem():
    made = request([fpga("gzip", "requierd")], MIXED).place()
    assert made.cause == decision.MALFORMED and "requierd" in made.problems[0]


def test_a_plain_server_is_placed_in_spite_of_a_malformed_key():
    made = request([{"function:aa": "requierd"}], {"a": host()}).place()
    assert made.choice.host == "a" and "requierd" in made.problems[0]


@pytest.mark.parametrize(
    ("wants", "fleet", "given", "expected"),
    [
        ([GZIP], MIXED, {}, "warm blank too-few"),
        ([GPU], {"a": gpus(8), "b": gpus(2)}, {}, "b b a a"),
        ([GPU], {"a": gpus(8, disk=25)}, {}, "a a too-few"),
        ([GPU], {"a": gpus(8, ram=3), "b": gpus(8, ram=3)}, {}, "a b too-few"),
        (
            [GPU],
            {"a": gpus(1, disk=0), "b": gpus(2, disk=0), "nfs": shared_storage(25)},
            {},
            "a b too-few",
        ),
        ([GPU], {"a": gpus(8), "b": gpus(2)}, {"policy": "soft-anti-affinity"}, "b a b a"),
        ([GPU], {"a": gpus(8), "b": gpus(2)}, {"policy": "soft-affinity"}, "b b a"),
        ([], {"a": gpus(1), "b": host(ram=4)}, {}, "b b a"),
        ([function_id("gzip")], {"a": host(region(slots=4))}, {}, "a too-few"),
    ],
)
def test_each_server_of_a_batch_sees_what_the_earlier_ones_took(wants, fleet, given, expected):
    decisions = batch(request(wants, fleet, servers=len(expected.split()), **given))
    assert [made.cause or made.choice.host for made in decisions] == expected.split()
    assert [made.server for made in decisions] == [str(n + 1) for n in range(len(decisions))]


@pytest.mark.parametrize("wants", [GZIP, image("gzip")])
def test_a_batch_joins_the_region_that_its_first_server_loads(wants):
    fleet = {"a": host(region(slots=2)), "b": host(region(slots=2))}
    chosen = [made.choice for made in batch(request([wants], fleet, servers=3))]
    assert [(c.host, c.verdict) for c in chosen] == [("a", "blank"), ("a", "warm"), ("b", "blank")]


def test_a_batch_spares_a_function_once_its_other_copy_is_overwritten():
    held = {"a": "aes", "b": "aes", "c": "fft", "d": "fft"}
    cycle = request([GZIP], {name: host(region(one)) for name, one in held.items()}, servers=2)
    assert [made.choice.host for made in batch(cycle)] == ["a", "c"]


def test_the_order_and_the_weights_are_novas_once_it_has_weighed():
    made = request([GZIP], MIXED, weighed={"blank": 1000.004, "warm": 100}).place()
    chosen = [(one.host, one.weight) for one in (made.choice, *made.runners_up)]
    assert chosen == [("blank", 1000), ("warm", 100)]


def test_a_host_that_did_not_pass_novas_filters_is_not_chosen():
    cycle = request([GZIP], MIXED, down=["warm"])
    assert [option.host.uuid for option in cycle.place().ranking] == ["blank"]


def test_regions_in_doubt_go_last_whatever_novas_order():
    fleet = {
        "risky": host(region("gzip", 2, used=1)),
        "suspect": host(region("aes", mark="gzip")),
        "cold": host(region("aes")),
        "warm": host(region("gzip", mark="gzip")),
    }
    cycle = request(
        [image("gzip")], fleet, weighed={"risky": 3e6, "suspect": 2e6, "cold": 1, "warm": 0}
    )
    assert [o.host.uuid for o in cycle.place().ranking] == ["cold", "warm", "suspect", "risky"]


def drawn(wants, fleet, lost_claims, competition=USUAL, failing=()):
    """Return the hosts that many racers would try next."""
    facts, found = {name: {"fails_builds": True} for name in failing}, set()
    for seed in range(40):

        def tie_break(text, seed=seed):
            return random.Random(f"{seed}{text}").random()

        cycle = request(wants, fleet, competition=competition, facts=facts, tie_break=tie_break)
        cycle.screening.lost_claims = lost_claims
        made = cycle.place()
        assert sorted(option.host.uuid for option in made.ranking) == sorted(fleet)
        found.add(made.choice.host)
    return found


HOLES = {f"has{free}": gpus(free) for free in (1, 2, 3, 5, 8)}


@pytest.mark.parametrize(
    ("lost_claims", "expected"),
    [(0, "has1"), (1, "has1 has2 has3"), (2, "has1 has2 has3 has5"), (30, "has1 has2 has3 has5")],
)
def test_racers_spread_further_with_each_lost_claim_but_break_no_whole_host(lost_claims, expected):
    assert drawn([GPU], HOLES, lost_claims) == set(expected.split())


def test_the_draw_gives_up_no_warmth():
    fleet = {"a": host(region("gzip")), "b": host(region("gzip"), region()), "c": host(region())}
    assert drawn([GZIP], fleet, 30) == {"a", "b"}


def test_the_draw_leaves_out_a_host_that_fails_builds():
    assert drawn([GPU], HOLES, 1, failing=["has2"]) == {"has1", "has3"}


def test_there_is_no_draw_where_the_sites_own_weighers_are_to_decide():
    assert drawn([GPU], HOLES, 2, Competition.of(50, [DEFAULTS])) == {"has1"}


def known(cycle):
    offers = {h: [(o.bases, o.providers) for o in own] for h, own in cycle.offers.by_host.items()}
    return copy.deepcopy([cycle.fleet.summaries, cycle.fleet.hosts, cycle.fleet.facts, offers])


@pytest.mark.parametrize("lost_claims", [0, 2])
@pytest.mark.parametrize("seed", range(20))
def test_choosing_changes_nothing_and_gives_the_same_decision_again(seed, lost_claims):
    cycle = random_request(seed, competition=USUAL)
    cycle.screening.lost_claims = lost_claims
    first, before = cycle.place(), known(cycle)
    second = cycle.place()
    assert (second, second.ranking, known(cycle)) == (first, first.ranking, before)
