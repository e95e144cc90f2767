"""What an undrain of a host does to Cyborg's devices."""

import pytest

from accel_sched.drains import drain


def run(rig, *steps):
    """Each step is a command and a name, or Cyborg's own disable or enable."""
    for action, name in map(str.split, steps):
        if action in ("disable", "enable"):
            rig.cyborg.disable(name, action == "disable")
        else:
            assert rig.cli("inventory", action, name).status == 0


@pytest.mark.parametrize(
    "steps",
    [["disable a0"], ["disable a0", "drain a"], ["drain a", "disable a0", "drain a"]],
    ids=", ".join,
)
def test_it_leaves_cyborgs_disable_for_cyborgs_enable_to_end(rig, steps):
    rig.reset("a0", "a1", slots=2)
    run(rig, *steps, "undrain a")
    assert rig.drained() == ["a0"]
    run(rig, "enable a0")
    assert (rig.keep("").status, rig.drained()) == (0, [])


def test_a_device_that_was_disabled_and_enabled_long_ago_goes_with_its_host(rig):
    rig.reset("a0", "a1")
    run(rig, "disable a0", "enable a0", "drain a", "undrain a")
    assert rig.drained() == []


def test_a_drain_by_name_outlasts_both_the_hosts_and_cyborgs(rig):
    rig.reset("a0", "a1")
    run(rig, "drain a0", "drain a", "disable a0", "undrain a", "enable a0")
    assert (rig.keep("").status, rig.drained()) == (0, ["a0"])


def test_a_hosts_drain_that_cyborg_forgot_is_ended_too(rig):
    rig.reset("a0")
    run(rig, "drain a")
    rig.cyborg.report_size("a0", 2)
    run(rig, "undrain a")
    assert (rig.keep("").status, rig.drained()) == (0, [])


def test_the_stored_note_keeps_its_spelling(rig):
    rig.reset("a0")
    run(rig, "drain a")
    provider = rig.provider("a0").uuid.replace("-", "").upper()
    assert f"CUSTOM_ACCEL_SCHED_DRAIN_{provider}_WITH_HOST" in rig.placement.traits()


def test_a_region_that_the_keeper_drained_stays_drained(rig):
    rig.reset("a0", "a1")
    drain.drain_by_itself(rig.placement, rig.provider("a0"))
    run(rig, "drain a", "undrain a")
    assert rig.drained() == ["a0"]
