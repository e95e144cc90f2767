"""What a region holds, once its mark and its trait are set beside Cyborg's record."""

import itertools

import pytest

from accel_sched.fpga import regions
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import UNKNOWN, Mark
from accel_sched.fpga.regions import Fault, Record, Region
from accel_sched.fpga.vocabulary import Vocabulary

# An image's name begins with its function. The catalog does not know the private one.
FUNCTIONS = {"f1": Ident("F"), "f2": Ident("F"), "e1": Ident("E")}


def function_of(mark):
    return Ident(mark.function) if mark.function else FUNCTIONS.get(mark.image)


def confirmed(used, mark, trait, image, **record):
    marks = frozenset([Mark(mark) if isinstance(mark, str) else mark] if mark else [])
    shown = Region(frozenset(map(Ident, trait)), slots=4, used=used)
    shown = regions.with_marks(shown, marks, function_of)
    return regions.with_record(shown, Record(image, **record), function_of)


def summary(region):
    words = [*region.images, "holds", *sorted(function.id for function in region.functions)]
    words += ["loading"] * region.is_loading
    words += ["skips", region.skipped] if region.skipped else []
    return " ".join(words + ([region.fault.name] if region.fault else []))


F, E, NOTHING = (frozenset(map(Ident, ids)) for ids in ("F", "E", ""))


@pytest.mark.parametrize(
    ("used", "mark", "trait", "image", "record", "expected"),
    [
        # All agree.
        (0, "f1", "F", "f1", {}, "f1 holds F"),
        (1, "f1", "F", "f1", {"read": F}, "f1 holds F"),
        (0, None, "", None, {}, "holds"),
        (0, "private", "F", "private", {"read": F}, "private holds F"),
        # It was loaded before the plugin came, by Cyborg or by hand.
        (0, None, "F", "f1", {}, "f1 holds F"),
        (1, None, "F", "f1", {"bound": 1}, "f1 holds F"),
        (2, None, "F", "f1", {"bound": 1}, "holds F"),
        (0, None, "F", None, {"read": F}, "holds F"),
        # A load is under way.
        (1, "f1", "", None, {}, "f1 holds F loading"),
        (1, "f1", "E", "e1", {}, "f1 holds F loading"),
        (1, "f2", "F", "f1", {}, "f2 holds F loading"),
        # The mark has missed a load.
        (1, "f1", "E", "e1", {"bound": 1}, "e1 holds E"),
        (1, "f1", "F", "f2", {"bound": 1}, "f2 holds F"),
        (1, UNKNOWN, "E", "e1", {"bound": 1}, "e1 holds E"),
        (0, UNKNOWN, "E", "e1", {"is_recent": True}, "e1 holds E"),
        (0, Mark(function="F"), "F", "f1", {"is_recent": True}, "f1 holds F"),
        (2, "f1", "E", "e1", {"bound": 1}, "f1 holds skips e1 UNSETTLED"),
        # The card was power-cycled.
        (0, "f1", "", "f1", {}, "holds skips f1"),
        (0, None, "E", "f1", {}, "holds E skips f1"),
        (0, "private", "", "private", {}, "holds skips private"),
        (1, "f1", "", "f1", {}, "f1 holds skips f1 LOST"),
        (1, None, "", "f1", {}, "f1 holds skips f1 LOST"),
        # The driver failed quietly.
        (0, "f1", "F", "f1", {"read": E}, "f1 holds skips f1 MISREAD"),
        (1, "f1", "F", "f1", {"read": NOTHING}, "f1 holds skips f1 MISREAD"),
        # Cyborg gave up on a load, or it never began.
        (0, "f1", "E", "e1", {"is_recent": True}, "f1 holds skips e1 UNSETTLED"),
        (0, "f2", "F", "f1", {"is_recent": True}, "f2 holds skips f1 UNSETTLED"),
        (0, "f1", "F", "e1", {"is_recent": True}, "f1 holds F skips e1"),
        (1, "f1", "F", "e1", {"bound": 1}, "f1 holds F skips e1"),
        (0, "f1", "E", "e1", {}, "e1 holds E"),
        (0, "f1", "", None, {}, "holds"),
        (0, "f2", "F", "f1", {}, "f2 holds skips f1 UNSETTLED"),
    ],
)
def test_the_record_settles_what_a_region_holds(used, mark, trait, image, record, expected):
    assert summary(confirmed(used, mark, trait, image, **record)) == expected


def test_cyborgs_image_is_trusted_only_where_the_trait_and_the_agent_show_its_function():
    images = (None, *FUNCTIONS)
    states = itertools.product(
        (0, 1, 2), images, ("", "F", "E"), FUNCTIONS, (None, F, E, NOTHING), (0, 1), (False, True)
    )
    for used, mark, trait, image, read, bound, is_recent in states:
        region = confirmed(used, mark, trait, image, read=read, bound=bound, is_recent=is_recent)
        if region.images == {image} and not (region.fault or region.skipped):
            assert trait == FUNCTIONS[image].id and read in (None, {FUNCTIONS[image]})


def test_the_sites_own_loads_are_not_cyborgs_to_judge():
    shown = Region(F, programmable=True, marks=frozenset({Mark(function="F")}), marked=F)
    assert regions.with_record(shown, Record("e1"), function_of).functions == F


def test_a_failed_load_shows_without_marks_or_cyborg():
    traits = ["CUSTOM_FPGA_FUNCTION_F", "CUSTOM_ACCEL_SCHED_FAILED_LOADS_1"]
    region = regions.from_traits(traits, Vocabulary(), False, None)
    assert (region.fault, region.functions) == (Fault.FAILED, NOTHING)
