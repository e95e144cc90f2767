import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Meaning, Vocabulary

UUID = "D8424DC4A4A3C413F89E433683F9040B"
SPLIT_UUID = "D8424DC4_A4A3_C413_F89E_433683F9040B"


@pytest.mark.parametrize(
    ("trait", "function"),
    [
        (f"CUSTOM_FPGA_FUNCTION_{UUID}", Ident(UUID)),
        (f"CUSTOM_FPGA_FUNCTION_{SPLIT_UUID}", Ident(UUID)),
        (f"CUSTOM_FPGA_FUNCTION_INTEL_{SPLIT_UUID}", Ident(UUID, "INTEL")),
        (f"CUSTOM_FPGA_FUNCTION_8086_{UUID}", Ident(UUID, "8086")),
        (f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{UUID}", Ident(UUID, "INTEL")),
        (f"CUSTOM_FPGA_FUNCTION_ID_INTEL_PAC_{UUID}", Ident(UUID, "INTEL_PAC")),
        (f"CUSTOM_FPGA_INTEL_FUNCTION_{UUID}", Ident(UUID, "INTEL")),
        (f"CUSTOM_FPGA_INTEL_{SPLIT_UUID}", Ident(UUID, "INTEL")),
        ("CUSTOM_FPGA_FUNCTION_3AFB", Ident("3AFB")),
        ("CUSTOM_FPGA_FUNCTION_3A_FB", Ident("3AFB")),
        ("CUSTOM_FPGA_FUNCTION_INTEL_3AFB", Ident("3AFB", "INTEL")),
        ("CUSTOM_FPGA_FUNCTION_ID_ACE_3AFB", Ident("3AFB", "ACE")),
        ("CUSTOM_FPGA_FUNCTION_IDEA", Ident("IDEA")),
    ],
)
def test_function_traits(trait, function):
    assert Vocabulary().meaning(trait) == Meaning(function=function)


@pytest.mark.parametrize(
    ("trait", "region_type"),
    [
        (f"CUSTOM_FPGA_REGION_{UUID}", Ident(UUID)),
        (f"CUSTOM_FPGA_REGION_INTEL_{UUID}", Ident(UUID, "INTEL")),
        ("CUSTOM_FPGA_INTEL_REGION_3AFB", Ident("3AFB", "INTEL")),
    ],
)
def test_region_type_traits(trait, region_type):
    assert Vocabulary().meaning(trait) == Meaning(region_type=region_type)


@pytest.mark.parametrize(
    "trait",
    ["CUSTOM_FPGA_INTEL", "CUSTOM_FPGA_INTEL_A10", "CUSTOM_FPGA_FUNCTION_", "CUSTOM_PROGRAMMABLE"],
)
def test_other_traits_mean_nothing(trait):
    assert Vocabulary().meaning(trait) == Meaning()


@given(st.lists(st.sampled_from(["_", "__", "ID", "FUNCTION", "REGION", "3A", "X", UUID])))
def test_no_trait_gives_an_empty_id(words):
    meaning = Vocabulary().meaning("CUSTOM_FPGA_" + "".join(words))
    assert all(found.id for found in meaning if found)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [(None, "INTEL", True), ("INTEL", "INTEL", True), ("INTEL", "XILINX", False)],
)
def test_the_vendor_matters_only_when_both_name_one(one, other, same):
    assert Ident("AB", one).matches(Ident("AB", other)) is same
    assert Ident("AB", other).matches(Ident("AB", one)) is same


def test_a_site_adds_its_own_spellings_and_classes():
    site = Vocabulary(
        ["custom_{vendor}_afu_{id}"], ["CUSTOM_SHELL_{id}"], ["CUSTOM_PR"], ["CUSTOM_TPU"]
    )
    assert site.meaning("CUSTOM_ACME_AFU_3A_FB").function == Ident("3AFB", "ACME")
    assert site.meaning("CUSTOM_SHELL_V2").region_type == Ident("V2")
    assert "CUSTOM_PR" in site.classes.fpgas
    assert site.classes.is_accelerator("CUSTOM_TPU")
    assert not site.classes.is_accelerator("CUSTOM_ACCELERATOR_MEMORY_HBM")


@pytest.mark.parametrize(
    "pattern", ["CUSTOM_AFU", "AFU_{id}", "CUSTOM_{id}_{id}", "CUSTOM_(.*){id}"]
)
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(ValueError, match=r"one \{id\}"):
        Vocabulary([pattern])
