import pytest

from accel_sched.rules.scarcity import Scarcity
from tests.engine.builder import (
    A100,
    GPU,
    MEMORY,
    T4,
    VF,
    device,
    every_option,
    gpu,
    gpus,
    host,
    nic,
    region,
    vgpus,
    with_trait,
)
from tests.rules.judging import applies, ranks, with_rule

SCARCITY = Scarcity()


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([], [host(), gpus(1)], [1, 2]),
        ([], [host(), *[gpus(8)] * 9], [1, *[2] * 9]),
        ([], [host(), gpus(0), gpus(1)], [1, 1, 2]),
        ([], [gpus(1), gpus(1), host(region())], [1, 1, 2]),
        ([], [host(), host(gpu()), host(region()), host(gpu(), region())], [1, 2, 2, 3]),
        ([GPU], [gpus(1), gpus(8), host(gpu(), region())], [1, 1, 2]),
        ([], [host(), host(nic()), host(device("CUSTOM_PCI_15B3_101E"))], [1, 1, 1]),
        ([], [host(), host(device("CUSTOM_RESERVATION_4D17D41A"))], [1, 1]),
    ],
)
def test_a_server_keeps_off_free_accelerators_and_spares_the_rarest(wants, hosts, expected):
    assert ranks(Scarcity(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([], gpus(1), True),
        ([GPU], host(gpu(), region()), True),
        ([GPU], gpus(1), False),
        ([], host(nic()), False),
    ],
)
def test_it_applies_when_some_accelerator_is_not_asked_for(wants, on, expected):
    assert applies(Scarcity(), wants, on) is expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([], [gpus(1), gpus(0), host(vgpus(used=4)), host()], [0.75, 0, 0, 0]),
        ([GPU], [gpus(1), gpus(2)], [0, 0]),
        ([], [gpus(1), gpus(1)], [0, 0]),
        ([], [host(gpu(), region()), gpus(1), host(), host()], [0.875, 0.5, 0, 0]),
        ([], [host(own={MEMORY: 1}), host(own={VF: 1})], [0, 0]),
    ],
)
def test_the_cost_is_the_share_of_hosts_without_them_and_has_a_reason(wants, hosts, expected):
    cycle = with_rule(SCARCITY, wants, dict(zip("abcd", hosts)))
    scores = [
        SCARCITY.score(cycle.ranking.context, every_option(cycle, name)[0])
        for name in cycle.offers.by_host
    ]
    reason = "the host has scarce accelerators that the server would not use"
    assert [score[:2] for score in scores] == [(cost, reason if cost else "") for cost in expected]


@pytest.mark.parametrize(
    ("wants", "expected"),
    [
        ([with_trait(GPU, T4)], [1, 2]),
        ([with_trait(GPU, A100, "forbidden")], [1, 2]),
        ([GPU], [1, 1]),
    ],
)
def test_another_model_of_the_servers_own_class_is_spared_too(wants, expected):
    hosts = [host(gpu(traits=[T4])), host(gpu(traits=[T4]), gpu(traits=[A100]))]
    cycle = with_rule(SCARCITY, wants, dict(zip("ab", hosts)))
    costs = [
        SCARCITY.score(cycle.ranking.context, every_option(cycle, name)[0]).cost for name in "ab"
    ]
    assert [sorted(set(costs)).index(cost) + 1 for cost in costs] == expected
    assert Scarcity().applies(cycle.ranking.context) is (wants != [GPU])
