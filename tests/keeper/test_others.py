import pytest

from accel_sched.fpga.keeper.demand import RESPECTED_FOR, OthersLoads
from tests.keeper.planning import fleet, image


def after(words, own=None):
    """One region, as each word in turn shows it."""
    others = OthersLoads()
    for word, state in zip(words.split(), fleet(words)):
        if word == own:
            others.note_own("region", image(word.strip("~")))
        others.observe("region", state.region, state.loading, 0)
    return others


@pytest.mark.parametrize(
    ("words", "own", "expected"),
    [
        pytest.param("gzip gzip", None, False, id="loaded before the first look"),
        pytest.param("- gzip~ gzip", None, True, id="seen loading"),
        pytest.param("aes gzip", None, True, id="loaded between two looks"),
        pytest.param("aes gzip~ gzip", "gzip~", False, id="its own load"),
        pytest.param("aes gzip* gzip", None, False, id="a server's load"),
        pytest.param("aes gzip gzip* gzip", None, False, id="used since"),
    ],
)
def test_a_load_by_others_is_recent_until_it_is_used_or_old(words, own, expected):
    others = after(words, own)
    assert others.is_recent("region", RESPECTED_FOR - 1) is expected
    assert not others.is_recent("region", RESPECTED_FOR)
