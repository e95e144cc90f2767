"""The engine by itself, with no Nova."""

import pytest

from accel_sched.engine import preview
from accel_sched.engine.ranking import Ranking, Size
from accel_sched.fleet.candidates import Fleet, Reply
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.policy.plan import Plan
from accel_sched.request import extra_specs, resolution
from accel_sched.request.bitstreams import Knowledge
from accel_sched.request.groups import flavor_groups
from accel_sched.request.query import CandidateQuery
from accel_sched.schedule import claims, decision, folding, wording
from accel_sched.schedule.history import History
from accel_sched.schedule.multipliers import Multipliers

VOCABULARY = Vocabulary()


def resolve(specs):
    groups = flavor_groups(specs)
    parsed = extra_specs.parse(specs, {group.suffix for group in groups}, VOCABULARY)
    return resolution.resolve(groups, parsed, Knowledge(), VOCABULARY)


def decide(specs, servers=1, **traits_by_host):
    """Each host has one region, HOST.r."""
    reply = Reply([], {})
    for host, traits in traits_by_host.items():
        for uuid, name, total in (host, "MEMORY_MB", 8192), (f"{host}.r", "FPGA", 1):
            reply.summaries[uuid] = {
                "resources": {name: {"capacity": total, "used": 0}},
                "traits": [] if uuid == host else traits,
                "parent_provider_uuid": None if uuid == host else host,
                "root_provider_uuid": host,
            }
        amounts = [(host, "MEMORY_MB", 512), (f"{host}.r", "FPGA", 1)]
        reply.candidates.append(folding.candidate_of(amounts, {"": [host], "1": [f"{host}.r"]}))
    plan = Plan(resolve({"resources1:FPGA": "1", **specs}), Fleet(reply.summaries, VOCABULARY))
    ranking = Ranking(plan, Size(512, 0), History(), lambda _: Multipliers(100, 10, 20))
    preview.offer(ranking, reply)
    return list(preview.decide(ranking, servers))


def test_a_decision_has_the_choice_the_reason_and_the_runners_up():
    fleet = {"blank": ["CUSTOM_PROGRAMMABLE"], "fixed": [], "warm": ["CUSTOM_FPGA_FUNCTION_AA"]}
    first, second, third = decide({"function1:aa": "required"}, 3, **fleet)
    assert wording.reason(first.choice) == "group 1 on warm.r: warm, holds AA"
    assert [(c.host, c.verdict, c.weight) for c in (first.choice, *first.runners_up)] == [
        ("warm", "warm", 100),
        ("blank", "blank", 0),
        ("fixed", "unsafe", None),
    ]
    assert first.asked == ("group 1: 1 FPGA with AA",)
    assert (second.choice.host, third.choice, third.cause) == ("blank", None, decision.UNSAFE)


def test_a_malformed_flavor_is_refused_with_its_problem():
    [made] = decide({"function1:aa": "requierd"}, a=[])
    assert made.cause == decision.MALFORMED and "requierd" in made.problems[0]


TWO = "resources=VCPU:1&resources1=PGPU:1&resources2=PGPU:1"


@pytest.mark.parametrize(
    ("query", "keys", "folded"),
    [
        (f"{TWO}&group_policy=none", {}, [("1", "2")]),
        (TWO, {}, None),
        (f"{TWO}&group_policy=none&required1=CUSTOM_A", {}, None),
        (f"{TWO}&group_policy=none&member_of2=in:x", {}, None),
        (f"{TWO}&group_policy=none&same_subtree=1,2", {}, None),
        (f"{TWO}&group_policy=none&resources3=PGPU:2", {}, None),
        (f"{TWO}&group_policy=none", {"device_memory1:8GB": "required"}, None),
        (
            f"{TWO}&group_policy=none&resources3=VGPU:1&resources4=VGPU:1",
            {},
            [("1", "2"), ("3", "4")],
        ),
        (f"{TWO}&group_policy=isolate&resources3=VGPU:1&resources4=VGPU:1", {}, None),
        (f"{TWO}&group_policy=isolate&resources3=VGPU:1", {}, [("1", "2")]),
    ],
)
def test_what_is_folded(query, keys, folded):
    parsed = CandidateQuery.parse(query)
    specs = {
        f"resources{s}:{name}": str(n)
        for s in parsed.groups()
        for name, n in parsed.amounts(s).items()
    }
    fold = folding.find(parsed, resolve({**specs, **keys}).groups)
    assert (fold and [one.suffixes for one in fold.sets]) == folded


RAM, DISK, SLOT = {"MEMORY_MB": 1}, {"DISK_GB": 1}, {"FPGA": 1}
CLAIM = {"new": RAM, "new.r": SLOT, "storage": DISK}


@pytest.mark.parametrize(
    ("also_held", "keep", "left"),
    [
        ({}, (), set()),
        ({"old": RAM}, (), {"old", "storage"}),
        ({"old": {**RAM, **DISK}}, (), {"old"}),
        ({"old": RAM, "other-storage": DISK}, (), {"old", "other-storage"}),
        ({"new.r2": SLOT}, ("new", "new.r2", "storage"), {"new", "new.r2", "storage"}),
    ],
)
def test_releasing_a_claim_leaves_what_the_server_had_or_is_to_keep(also_held, keep, left):
    stray = "new", {"allocations": {uuid: {"resources": some} for uuid, some in CLAIM.items()}}
    held = {**CLAIM, **also_held}
    assert claims.without([stray], keep, lambda uuid: uuid.split(".")[0], held).keys() == left
