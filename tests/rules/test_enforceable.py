import pytest

from accel_sched.pci.rules import Enforceable
from tests.engine.builder import AUDIO, alias, host, of_tracker, pci, request, together, tracked
from tests.rules.judging import says

WHY = "cannot be enforced while [filter_scheduler] pci_in_placement is off"
REFUSED = "refused (not-in-placement): "
WITH_AUDIO = host(pci(in_placement=False), pci(AUDIO, in_placement=False))
LINKED = host(pci(link="A"), pci(link="A"))


@pytest.mark.parametrize(
    ("wants", "on", "expected"),
    [
        ([of_tracker(2), together("link")], tracked(2), f"{REFUSED}together:link {WHY}"),
        ([of_tracker(2), together("link", "preferred")], tracked(2), f"unmet: together:link {WHY}"),
        # Halfway through a move, placement shows the links, but nova-compute still picks.
        ([of_tracker(2), together("link")], LINKED, f"{REFUSED}together:link {WHY}"),
        (
            [of_tracker(), of_tracker(1, AUDIO), together("card")],
            WITH_AUDIO,
            f"{REFUSED}together:card {WHY}",
        ),
        (
            [of_tracker(), {"device_memory:16GB": "required"}],
            tracked(1),
            f"{REFUSED}device_memory {WHY}",
        ),
        ([of_tracker(), together("link")], tracked(2), ""),
        ([of_tracker(2), together("rack")], tracked(2), ""),
        ([alias(2), together("link")], LINKED, ""),
    ],
)
def test_it_names_the_key_that_the_scheduler_cannot_enforce(wants, on, expected):
    assert says(Enforceable(), wants, on) == expected


@pytest.mark.parametrize("key", [together("link"), {"device_memory:16GB": "required"}])
def test_it_alone_explains_the_refusal(key):
    made = request([of_tracker(2), key], {"a": tracked(2), "b": tracked(4)}).place()
    assert made.choice is None
    assert [(one.code, one.hosts) for one in made.refusals] == [("not-in-placement", 2)]
