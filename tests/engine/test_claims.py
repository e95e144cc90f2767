import pytest

from accel_sched.engine import claims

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


def test_several_claims_are_released_at_once_and_what_stays_keeps_its_amounts():
    strays = [(host, {"allocations": {host: {"resources": RAM}}}) for host in ("a", "b")]
    held = {"a": RAM, "b": RAM, "old": {"MEMORY_MB": 512}}
    assert claims.without(strays, (), str, held) == {"old": {"MEMORY_MB": 512}}
