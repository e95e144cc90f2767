import pytest

from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.catalog.direct import DirectCatalog
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.groups import flavor_groups
from accel_sched.request import resolution

IMAGE = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
A, B, SHELL_1, SHELL_2 = Ident("AA"), Ident("BB"), Ident("01"), Ident("02")
BITSTREAMS = [Bitstream(A, IMAGE, "gzip"), Bitstream(B, None, "gzip")]
ONE = {"resources1:FPGA": "1"}
TWO = {**ONE, "resources2:FPGA": "1"}
R = "required"


def request(specs):
    return DirectCatalog(Vocabulary(), BITSTREAMS).resolve(specs, flavor_groups(specs))


@pytest.mark.parametrize(
    ("specs", "functions"),
    [
        ({**TWO, "function:aa": R}, {"1": {A}, "2": {A}}),
        ({**TWO, "function:aa": R, "function2:bb": R}, {"1": {A}, "2": {B}}),
        ({**TWO, "function:aa": R, "trait2:CUSTOM_FPGA_FUNCTION_BB": R}, {"1": {A}, "2": {B}}),
        ({**ONE, "resources2:PGPU": "1", "function:aa": R}, {"1": {A}, "2": None}),
        ({**ONE, "function:aa": R, "function1:aa": R}, {"1": {A}}),
        ({**ONE, "function_name:gzip": R}, {"1": {A, B}}),
        ({**ONE, "function_name:gzip": R, "function:bb": R}, {"1": {B}}),
        ({**ONE, f"bitstream1:{IMAGE}": R}, {"1": {A}}),
        ({**ONE, "resources2:FPGA": "0"}, {"1": None}),
        (
            {"resources:FPGA": "2", **{f"trait:CUSTOM_FPGA_FUNCTION_{f.id}": R for f in (A, B)}},
            {"": {A, B}},
        ),
    ],
)
def test_which_wish_applies_to_which_group(specs, functions):
    found = request(specs)
    assert found.problems == []
    assert {w.suffix: w.function and w.function.functions for w in found.groups} == functions


@pytest.mark.parametrize(
    ("specs", "code"),
    [
        ({**ONE, "function1:aa": R, "function1:bb": "preferred"}, "two-functions"),
        ({**TWO, "function:aa": R, "function:bb": R}, "two-functions"),
        ({**ONE, "function1:aa": R, "trait1:CUSTOM_FPGA_FUNCTION_BB": R}, "two-functions"),
        ({**ONE, f"bitstream1:{IMAGE}": R, "function1:bb": R}, "two-functions"),
        ({**ONE, "function2:aa": R}, "no-group"),
        ({**ONE, "function1:aa": R, "function:bb": R}, "no-group"),
        ({"resources1:PGPU": "1", "function1:aa": R}, "no-group"),
        ({"device_memory:1GB": R}, "no-group"),
        ({**ONE, "function1:aa": R, "function_name1:gzap": R}, "unknown-name"),
        (
            {f"resources{n}:FPGA": "1" for n in range(resolution.MAX_ACCELERATOR_GROUPS + 1)},
            "too-many",
        ),
    ],
)
def test_contradictions(specs, code):
    assert {problem.code for problem in request(specs).problems} == {code}


def test_wishes_that_agree_are_as_strong_as_the_strongest():
    (want,) = request({**ONE, "function1:aa": "preferred", "function_name1:gzip": R}).groups
    assert want.function.required


@pytest.mark.parametrize(
    ("entries", "types"),
    [
        ([("1", {SHELL_1}), ("2", {SHELL_2})], {SHELL_1, SHELL_2}),
        ([("1", {SHELL_1}), ("2", ())], set()),  # The second might fit anything.
        ([("1", ()), ("1", {SHELL_1})], {SHELL_1}),  # The file and Glance know one image.
        ([(None, ()), ("1", {SHELL_1})], {SHELL_1}),  # A mere name is no bitstream.
        ([], set()),
    ],
)
def test_region_types_of_a_function(entries, types):
    library = Library(Bitstream(A, image, "gzip", frozenset(fits)) for image, fits in entries)
    assert library.region_types([A]) == types
