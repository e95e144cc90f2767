import pytest

from accel_sched.rules.together import Together
from tests.engine.builder import (
    AUDIO,
    GPU,
    IB,
    NIC,
    VGPU,
    alias,
    card,
    gpu,
    gpus,
    host,
    nic,
    pci,
    together,
    vgpus,
)
from tests.rules.judging import applies, ranks, says

LINK, CARD, LIKES_CARD = together("link"), together("card"), together("card", "preferred")
REFUSED = "refused (not-together): the devices do not share one {}"
SLOT_17, SLOT_31 = (
    [pci(address=f"0000:{bus}:00.0"), pci(AUDIO, address=f"0000:{bus}:00.1")] for bus in (17, 31)
)


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU, GPU, LINK], host(gpu(link="A"), gpu(link="A")), ""),
        ([GPU, GPU, LINK], host(*(gpu(link=links) for links in ("AQ", "AQ", "BQ", "BQ"))), ""),
        (
            [GPU, GPU, LINK],
            host(*(gpu(link=links) for links in ("AQ", "BQ", "AQ", "BQ"))),
            "refused (not-together): the devices do not share one link group",
        ),
        (
            [GPU, GPU, NIC, NIC, LINK],
            host(gpu(link="AS"), gpu(link="AT"), nic(1, link="S"), nic(1, link="T")),
            "",
        ),
        ([alias(), alias(1, AUDIO), CARD], host(*SLOT_17, *SLOT_31), ""),
        (
            [alias(), alias(1, AUDIO), CARD],
            host(SLOT_17[0], SLOT_31[1]),
            "refused (not-together): the devices do not share one card",
        ),
        ([alias(), alias(1, IB), CARD], host(*SLOT_17, pci(IB)), ""),
        ([GPU, GPU, LINK], host(gpu(link="AC"), gpu(link="BC")), ""),
        ([GPU, GPU, LINK], host(gpu(link="A"), gpu(link="B")), REFUSED.format("link group")),
        ([GPU, GPU, LINK], gpus(2), REFUSED.format("link group")),
        ([GPU, LINK], gpus(2), ""),
        ([GPU, NIC, LINK], host(gpu(link="A"), nic(link="B")), REFUSED.format("link group")),
        ([GPU, NIC, LINK], host(gpu(link="A"), nic()), ""),
        ([GPU, GPU, CARD], host(card(gpu(), gpu())), ""),
        ([VGPU, VGPU, CARD], host(vgpus()), ""),
        ([GPU, GPU, CARD], host(card(gpu()), card(gpu())), REFUSED.format("card")),
        ([GPU, GPU, CARD], host(own={"PGPU": 2}), REFUSED.format("card")),
        ([GPU, CARD], host(own={"PGPU": 2}), ""),
        ([GPU, GPU, LIKES_CARD], gpus(2), "unmet: the devices do not share one card"),
    ],
)
def test_devices_that_are_apart_are_refused_if_required_and_remarked_if_preferred(
    wants, on, expected
):
    assert says(Together(), wants, on) == expected


@pytest.mark.parametrize(
    ("wants", "hosts", "expected"),
    [
        (
            [GPU, GPU, LIKES_CARD, together("link", "preferred")],
            [host(card(gpu(), gpu(), link="A")), host(card(gpu(), gpu())), gpus(2)],
            [1, 2, 3],
        ),
    ],
)
def test_each_preferred_key_that_is_not_met_counts(wants, hosts, expected):
    assert ranks(Together(), wants, hosts) == expected


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([GPU, GPU, LINK], gpus(2), True),
        ([GPU, GPU], gpus(2), False),
        ([LINK], gpus(2), False),
    ],
)
def test_it_applies_when_the_flavor_has_the_key_and_an_accelerator(wants, on, expected):
    assert applies(Together(), wants, on) is expected
