import pytest

from accel_sched.rules.near_companions import NearCompanions
from tests.engine.builder import GPU, NIC, card, gpu, host, nic
from tests.rules.judging import applies, ranks, says


def pair(of_gpu, *of_nics):
    return host(gpu(link=of_gpu), *(nic(1, link=link) for link in of_nics))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU, NIC], pair("A", "A"), ""),
        (
            [GPU, NIC],
            pair("A", "B"),
            "some of its other devices share no link with its accelerators",
        ),
        ([GPU, NIC], pair("A", ""), ""),
        ([GPU, NIC], pair("", "B"), ""),
    ],
)
def test_it_remarks_only_where_the_site_has_linked_both_kinds(wants, on, expected):
    assert says(NearCompanions(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        ([GPU, NIC], [pair("A", "A"), pair("AC", "C"), pair("A", "B"), pair("", "")], [1, 1, 2, 2]),
        ([GPU, NIC], [host(card(gpu(), nic(), link="A")), pair("A", "")], [1, 2]),
        ([GPU, NIC, NIC], [pair("A", *links) for links in ("AA", "AB", "BB")], [1, 2, 3]),
    ],
)
def test_each_companion_outside_the_link_groups_of_the_accelerators_counts(wants, hosts, expected):
    assert ranks(NearCompanions(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU, NIC], pair("A", "A"), True),
        ([GPU], pair("A", "A"), False),
        ([NIC], pair("A", "A"), False),
    ],
)
def test_it_applies_to_an_accelerator_with_a_companion(wants, on, expected):
    assert applies(NearCompanions(), wants, on) is expected
