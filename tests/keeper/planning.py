"""Fleets for the planner's tests, written as words."""

import uuid

from accel_sched.fpga import regions
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.planner import RegionState
from accel_sched.fpga.marks import Mark

SMALL, LARGE = frozenset({Ident("5A")}), frozenset({Ident("5B")})


def image(word):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, word))


# gzip2 is a second image of gzip, and big fits only the large regions.
BITSTREAMS = {
    "gzip": Bitstream(Ident("A1"), image("gzip"), "gzip"),
    "gzip2": Bitstream(Ident("A1"), image("gzip2"), "gzip"),
    "aes": Bitstream(Ident("A2"), image("aes"), "aes"),
    "fft": Bitstream(Ident("A3"), image("fft"), "fft"),
    "big": Bitstream(Ident("A4"), image("big"), "big", LARGE),
}
LIBRARY = Library(BITSTREAMS.values())
PLAIN = Bitstreams(LIBRARY)


def holding(region, bitstream):
    published = frozenset({bitstream.function})
    region = region._replace(published=published, fault=None, record=None, skipped=None)
    return regions.with_marks(region, frozenset({Mark(bitstream.image)}), LIBRARY.function_of)


def fleet(words, slots=1):
    """A word is an image, or - for a blank region, and then any of these.

    * a server, ~ loading, ! backed off, + large, and @ on the second host.
    ? failed its load long ago, ^ failed it just now, and # lost the image in a power cycle.
    """
    states = []
    for number, word in enumerate(words.split()):
        used = slots if "~" in word else word.count("*")
        region = regions.Region(types=LARGE if "+" in word else SMALL, slots=slots, used=used)
        if bitstream := BITSTREAMS.get(word.strip("*~!+@?^#")):
            region = holding(region, bitstream)
        if "?" in word or "^" in word:
            record = regions.Record(is_recent="^" in word)
            region = region._replace(fault=regions.Fault.FAILED, record=record)
        elif "#" in word and bitstream:
            record, region = regions.Record(bitstream.image), region._replace(published=frozenset())
            region = regions.with_record(region, record, LIBRARY.function_of)
        host = "second" if "@" in word else "first"
        states.append(RegionState(f"{number:02}", host, region, "~" in word, "!" in word))
    return states
