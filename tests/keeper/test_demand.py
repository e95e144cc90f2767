import pytest

from accel_sched.fpga.keeper.demand import ObservedDemand
from tests.keeper.planning import PLAIN, fleet


def seen(*looks, slots=1):
    demand = ObservedDemand()
    for words in looks:
        demand.observe(fleet(words, slots), PLAIN)
    return demand.servers()


def test_the_first_look_takes_the_running_servers_for_the_average():
    assert seen("gzip* gzip* aes* fft -") == pytest.approx({"gzip": 2, "aes": 1})
    assert seen("gzip*** aes", slots=4) == pytest.approx({"gzip": 3})


def test_a_keepers_hold_is_no_server():
    assert seen("gzip -", "gzip~ aes~", "gzip aes") == {}


def test_looks_that_show_no_new_server_change_nothing():
    assert seen("gzip* aes*", "gzip* aes*", "gzip aes*", "gzip aes") == seen("gzip* aes*")


def test_a_region_that_changes_hands_between_two_looks_shows_a_new_server():
    assert seen("gzip*", "aes*") == pytest.approx({"gzip": 0.5, "aes": 0.5}, abs=0.01)


def test_the_average_moves_to_what_is_asked_for_now_and_forgets_the_rest():
    def turns(name, count):
        return [f"{name}* {name}*", f"{name} {name}"] * count

    assert seen(*turns("gzip", 99)) == pytest.approx({"gzip": 2})
    shifted = seen(*turns("gzip", 99), *turns("aes", 32))
    assert shifted["aes"] > 2 * shifted["gzip"] > 0
    assert seen(*turns("gzip", 99), *turns("aes", 300)) == pytest.approx({"aes": 2}, abs=0.01)
