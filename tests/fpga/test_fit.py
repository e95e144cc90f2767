"""The table of marks, for image I of function F."""

import pytest

from accel_sched.fpga import fit, regions
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import UNKNOWN, Mark, parse
from accel_sched.fpga.regions import Region
from accel_sched.fpga.request import FunctionRequest, Loading, RegionGroup
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.options import Severity

OURS, TWIN, OTHER, PRIVATE = (f"{n * 8}-0000-0000-0000-000000000000" for n in "abcd")
FUNCTIONS = {OURS: Ident("F"), TWIN: Ident("F"), OTHER: Ident("E")}
WANTED = frozenset({Ident("F")})
BY_IMAGE = FunctionRequest("f", WANTED, True, loading=Loading.BY_IMAGE, image=OURS)
BY_KEY = FunctionRequest("f", WANTED, True)


def judge(function, busy, mark, trait):
    traits = [Mark(mark).trait] * bool(mark) + [f"CUSTOM_FPGA_FUNCTION_{trait}"] * bool(trait)
    region = regions.from_traits(traits, Vocabulary(), False, lambda m: FUNCTIONS.get(m.image))
    group = RegionGroup("1", (("FPGA", 1),), function, cyborg_binds=bool(function.image))
    return fit.of_region(group, region._replace(slots=4, used=int(busy)))


def word(found):
    if found.severity:
        return Severity(found.severity).name.lower()
    return "warm" if found.warm else "cold"


@pytest.mark.parametrize(
    ("busy", "mark", "trait", "by_image", "programs", "by_key"),
    [
        (True, OURS, "F", "warm", False, "warm"),
        (True, OURS, "E", "warm", True, "warm"),
        (True, OURS, None, "warm", True, "warm"),
        (True, TWIN, "F", "unsafe", True, "warm"),
        (True, OTHER, "F", "unsafe", True, "unsafe"),
        (True, PRIVATE, "F", "unsafe", True, "risky"),
        (True, None, "F", "risky", False, "warm"),
        (True, None, "E", "unsafe", True, "unsafe"),
        (False, OURS, "F", "warm", False, "warm"),
        (False, OURS, "E", "suspect", True, "unsafe"),
        (False, OURS, None, "suspect", True, "unsafe"),
        (False, TWIN, "F", "cold", True, "warm"),
        (False, OTHER, "F", "cold", True, "suspect"),
        (False, None, "F", "warm", False, "warm"),
        (False, None, "E", "cold", True, "unsafe"),
    ],
)
def test_use_mark_and_trait_decide_how_a_region_suits_an_image_and_a_key(
    busy, mark, trait, by_image, programs, by_key
):
    found = judge(BY_IMAGE, busy, mark, trait)
    assert (word(found), found.cyborg_programs, found.marks) == (by_image, programs, {Mark(OURS)})
    assert word(judge(BY_KEY, busy, mark, trait)) == by_key


@pytest.mark.parametrize(
    ("function", "region", "marks"),
    [
        (BY_KEY, Region(programmable=True, slots=2), {Mark(function="F")}),
        (BY_KEY, Region(programmable=True, marks=frozenset({Mark(OTHER)})), set()),
        (BY_KEY, Region(WANTED, marks=frozenset({Mark(TWIN)}), marked=WANTED), {Mark(TWIN)}),
        (BY_IMAGE, Region(flat=True), set()),
    ],
)
def test_a_load_leaves_a_mark_where_another_server_could_join(function, region, marks):
    assert fit.of_region(RegionGroup("1", (("FPGA", 1),), function), region).marks == marks


@pytest.mark.parametrize(("used", "expected"), [(0, "cold"), (1, "unsafe")])
def test_a_profile_that_could_not_be_read_may_load_any_image(used, expected):
    group = RegionGroup("1", (("FPGA", 1),), may_load_any_image=True)
    found = fit.of_region(group, Region(slots=2, used=used, marks=frozenset({Mark(OURS)})))
    assert (word(found), found.marks) == (expected, {UNKNOWN})


@pytest.mark.parametrize(
    ("of_region", "codes"), [({"INTEL"}, []), (set(), []), ({"XILINX"}, ["wrong-vendor"])]
)
def test_a_bitstream_does_not_fit_another_vendors_card(of_region, codes):
    function = FunctionRequest("f", WANTED, True, vendors=frozenset({"INTEL"}))
    region = Region(programmable=True, vendors=frozenset(of_region))
    found = fit.of_region(RegionGroup("1", (("FPGA", 1),), function), region)
    assert [obstacle.code for obstacle in found.obstacles] == codes


@pytest.mark.parametrize(
    ("trait", "mark"),
    [
        (
            "CUSTOM_ACCEL_SCHED_IMAGE_5F0C1F0E7A554C1B9D532F1F6F1F0A11",
            Mark("5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"),
        ),
        ("CUSTOM_ACCEL_SCHED_FUNCTION_3AFB", Mark(function="3AFB")),
    ],
)
def test_marks_are_spelled_as_released(trait, mark):
    assert (parse(trait), mark.trait) == (mark, trait)


@pytest.mark.parametrize("trait", ["CUSTOM_ACCEL_SCHED_MANAGED", "CUSTOM_ACCEL_SCHED_IMAGE_12"])
def test_our_other_traits_are_no_marks(trait):
    assert parse(trait) is None
