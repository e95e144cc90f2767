"""The makers of FPGA cards, as Cyborg's drivers and as images name them."""

from __future__ import annotations

from collections.abc import Iterable

# The only one whose cards Cyborg can program.
INTEL = "INTEL"

# Any other word is no evidence: a trait such as CUSTOM_FPGA_PRODUCT_ID_5001 has one there too.
_VENDORS = {
    **dict.fromkeys((INTEL, "ALTERA", "8086", "1172"), INTEL),
    **dict.fromkeys(("XILINX", "AMD", "10EE"), "XILINX"),
    **dict.fromkeys(("INSPUR", "1BD4"), "INSPUR"),
}
_TRAIT_PREFIX = "CUSTOM_FPGA_"


def named(words: Iterable[str | None]) -> frozenset[str]:
    """The vendors that these names or PCI vendor ids stand for."""
    spellings = (word.strip().upper().removeprefix("0X") for word in words if word)
    return frozenset(_VENDORS[spelling] for spelling in spellings if spelling in _VENDORS)


def in_traits(traits: Iterable[str]) -> frozenset[str]:
    """Of CUSTOM_FPGA_INTEL, CUSTOM_FPGA_INTEL_ARRIA10 and the like."""
    return named(trait.split("_")[2] for trait in traits if trait.startswith(_TRAIT_PREFIX))
