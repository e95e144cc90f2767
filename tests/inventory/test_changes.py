import dataclasses

import pytest

from accel_sched.fpga.vocabulary import PROGRAMMABLE, Vocabulary
from accel_sched.inventory import changes
from accel_sched.inventory.changes import Action
from accel_sched.inventory.hardware import Part
from accel_sched.model import ownership
from accel_sched.model.providers import Inventory, Provider

HOST = Provider("root", "a", None, "root")
CARD = ownership.new_child(HOST, "card")
FPGA, DDR = "CUSTOM_ACCELERATOR_FPGA", "CUSTOM_ACCELERATOR_MEMORY_DDR"
TRAITS = {
    "P": PROGRAMMABLE,
    "F": "CUSTOM_FPGA_FUNCTION_INTEL_F1",
    "f": "CUSTOM_FPGA_FUNCTION_ID_INTEL_F1",
    "G": "CUSTOM_FPGA_FUNCTION_INTEL_62",
    "g": "CUSTOM_FPGA_INTEL_FUNCTION_62",
    "s": "CUSTOM_SITE_AFU_GZIP",
    "V": "CUSTOM_FPGA_INTEL",
    "x": "CUSTOM_FPGA_INTEL_UNDER_REPAIR",
}


def spelt(letters):
    return frozenset(TRAITS[letter] for letter in letters)


def plan(parts, *providers):
    by_uuid = {provider.uuid: provider for provider in providers}
    tree = changes.Tree(changes.locate(HOST, parts), by_uuid, providers)
    return changes.plan(tree, True, Vocabulary(["CUSTOM_SITE_AFU_{id}"]))


def card(inventories, used=None, traits=None):
    traits = traits or ownership.bookkeeping([])
    return dataclasses.replace(CARD, inventories=inventories, traits=traits, used=used or {})


@pytest.mark.parametrize(
    ("last_file", "present", "this_file", "expected"),
    [
        ("V", "Vx", "", "x"),
        ("V", "", "V", "V"),
        ("PF", "PF", "PG", "PG"),
        ("PF", "PF", "P", "P"),
        ("PF", "P", "PF", "PF"),
        ("PF", "PG", "PF", "PG"),
        ("PF", "Pg", "PF", "Pg"),
        ("PF", "Ps", "PF", "Ps"),
        ("PF", "PFg", "PF", "Pg"),
        ("PF", "Pf", "PF", "Pf"),
        ("PF", "PFf", "PF", "PFf"),
        ("P", "PG", "PF", "PG"),
        ("F", "G", "F", "FG"),
    ],
)
def test_traits(last_file, present, this_file, expected):
    parts = [Part("card", "a", {}, spelt(this_file))]
    before = card({}, traits=spelt(present) | ownership.bookkeeping(spelt(last_file)))
    after = next((change.after for change in plan(parts, before)), before)
    assert after.traits == spelt(expected) | ownership.bookkeeping(spelt(this_file))
    assert {change.action for change in plan(parts, after)} <= {Action.KEEP}


@pytest.mark.parametrize(
    ("old", "used", "total", "new"),
    [
        (Inventory(4), 2, 2, Inventory(2)),
        (Inventory(4), 3, 2, None),
        (Inventory(4, reserved=1), 2, 2, None),
        (Inventory(4, reserved=1, max_unit=1), 0, 8, Inventory(8, reserved=1, max_unit=1)),
        (Inventory(4, reserved=4), 0, 8, Inventory(8, reserved=8)),
        (Inventory(4, reserved=4), 2, 2, Inventory(2, reserved=2)),
        (Inventory(4, reserved=4), 3, 2, None),
        (Inventory(4, allocation_ratio=2), 4, 2, Inventory(2, allocation_ratio=2)),
    ],
)
def test_totals(old, used, total, new):
    parts = [Part("card", "a", {FPGA: total}, frozenset())]
    (change,) = plan(parts, card({FPGA: old}, {FPGA: used}))
    assert change.action is (Action.UPDATE if new else Action.BLOCKED)
    assert change.after.inventories == {FPGA: new or old}


def test_our_stale_class_goes_and_other_peoples_stays():
    present = {FPGA: Inventory(1), DDR: Inventory(8), "CUSTOM_LICENCE": Inventory(3)}
    (change,) = plan([Part("card", "a", {FPGA: 1}, frozenset())], card(present))
    assert set(change.after.inventories) == {FPGA, "CUSTOM_LICENCE"}


def test_a_device_that_a_server_holds_is_not_split_into_regions():
    parts = [Part("card", "a", {}, frozenset()), Part("r0", "card", {FPGA: 1}, frozenset())]
    found = plan(parts, card({FPGA: Inventory(1)}, {FPGA: 1}))
    assert [change.action for change in found] == [Action.BLOCKED, Action.BLOCKED]


@pytest.mark.parametrize("reserved", [0, 1])
def test_what_is_added_to_a_drained_device_starts_drained(reserved):
    parts = [Part("card", "a", {DDR: 1}, frozenset()), Part("r0", "card", {FPGA: 1}, frozenset())]
    found = plan(parts, card({FPGA: Inventory(1, reserved)}))
    assert {change.after.name: change.after.inventories for change in found} == {
        "card": {DDR: Inventory(1, reserved)},
        "r0": {FPGA: Inventory(1, reserved)},
    }
