"""Servers that race to one blank region with one image are recorded as one load between them."""

import functools
import random

import pytest

from accel_sched.errors import HttpError
from accel_sched.fpga import marking
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.records import reading
from tests.nova.interleaving import Interleaving


def programmings(log):
    records = reading.read([str(log)], pytest.fail)
    return sorted(record.decision.choice.devices[0].programs for record in records)


@pytest.fixture
def log(site, tmp_path):
    site.restart(f"decision_log = {tmp_path / 'log'}")
    site.reset("a1", slots=3)
    return tmp_path / "log"


def agree_to_equal_writes(monkeypatch):
    """Placement checks no generation for a write that it finds to have been made just now."""
    set_traits = RegionPlacement.set_traits

    def at_the_same_instant(placement, uuid, generation, traits):
        try:
            return set_traits(placement, uuid, generation, traits)
        except HttpError:
            if placement.traits_of(uuid)[1] != set(traits):
                raise
            return generation

    monkeypatch.setattr(RegionPlacement, "set_traits", at_the_same_instant)


@pytest.mark.parametrize("writes_together", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_in_any_order(site, log, monkeypatch, seed, writes_together):
    chance = random.Random(seed)
    if writes_together:
        agree_to_equal_writes(monkeypatch)
    steps = Interleaving(monkeypatch, chance)

    def boot(delay):
        steps.step(delay)
        site.schedule("gzip-a")

    steps.run(*(functools.partial(boot, chance.uniform(0.001, 0.2)) for _ in range(3)))
    assert programmings(log) == [False, False, True]


@pytest.mark.parametrize("stall", [marking.HEAD_START / 2, marking.HEAD_START * 3])
def test_when_the_racer_that_wrote_the_mark_is_slow_to_claim(site, log, monkeypatch, stall):
    steps, before_claim = Interleaving(monkeypatch, random.Random(0)), marking.Marker.before_claim

    def stalling(marker, stakes):
        may_claim = before_claim(marker, stakes)
        if marker.written:
            steps.step(stall)
        return may_claim

    def boot(delay):
        steps.step(delay)
        site.schedule("gzip-a")

    monkeypatch.setattr(marking.Marker, "before_claim", stalling)
    steps.run(functools.partial(boot, 0.001), functools.partial(boot, 0.5))
    assert programmings(log) == [False, True]
