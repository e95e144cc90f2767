"""What holds on any fleet. Each seed gives the same fleet on every run."""

import pytest

from accel_sched.schedule.choice import choose
from tests.schedule.builder import GPU, VGPU, gpus, host, request, vgpus
from tests.schedule.chance import random_request

SEEDS = range(60)


def judged_alone(state, name):
    options = state.options(name)
    costs = next((one.costs for one in options if not one.refusal), None)
    return costs, {one.refusal for one in options if one.refusal}


@pytest.mark.parametrize("seed", SEEDS)
def test_with_default_multipliers_the_chosen_host_is_the_best_by_the_rules_in_their_order(seed):
    state = random_request(seed, servers=3)
    for _ in state.servers:
        made, rank_hosts = choose(state), sum(bool(rule.weigher) for rule in state.rules)
        costs = {name: judged_alone(state, name)[0] for name in state.offers}
        safe = {name: own[:rank_hosts] for name, own in costs.items() if own is not None}
        assert {option.host.uuid for option in made.ranking} == safe.keys()
        if not safe:
            break
        assert safe[made.choice.host] == min(safe.values())
        state.take(made.ranking[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_hosts_that_share_a_standing_have_it_when_judged_one_by_one(seed):
    state = random_request(seed, servers=2)
    for _ in state.servers:
        standings = {name: state.standing(name) for name in state.offers}
        shared = {name: (one.costs, one.refusals) for name, one in standings.items()}
        assert shared == {name: judged_alone(state, name) for name in state.offers}
        if ranking := choose(state).ranking:
            state.take(ranking[0])


def test_hosts_that_are_alike_share_one_standing():
    state = request([GPU, GPU], {"a": gpus(3), "b": gpus(3), "c": gpus(4)})
    assert state.standing("a") is state.standing("b") is not state.standing("c")


def test_hosts_that_differ_only_in_max_unit_have_their_own_standings():
    state = request([VGPU, VGPU], {"a": host(vgpus()), "b": host(vgpus())})
    state.can_take["VGPU", 2] = {"b.0"}
    assert [option.host.uuid for option in choose(state).ranking] == ["b"]


def test_hosts_that_differ_only_in_disk_have_their_own_standings_for_an_affinity_group():
    state = request([GPU], {"a": gpus(8, disk=15), "b": gpus(8)}, policy="affinity")
    assert state.standing("b").costs < state.standing("a").costs
