import pathlib

import pytest

from accel_sched.errors import BadInput
from accel_sched.fpga.bitstreams import Bitstream, Library
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.keeper import file
from accel_sched.fpga.keeper.bitstreams import Bitstreams
from accel_sched.fpga.keeper.file import KeepFile, KeptFunction
from accel_sched.fpga.regions import Region

FFT = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
GZIP, OLD_GZIP, ANY_GZIP = (FFT[:-1] + digit for digit in "234")
SHELL = frozenset({Ident("AA")})
LIBRARY = Library(
    [
        Bitstream(Ident("F1"), FFT, "fft", SHELL),
        Bitstream(Ident("F1"), None, "fourier"),
        Bitstream(Ident("C1"), ANY_GZIP, "gzip"),
        Bitstream(Ident("C1"), GZIP, "gzip", SHELL),
        Bitstream(Ident("C0"), OLD_GZIP, "gzip", SHELL),
        Bitstream(Ident("E1"), None, "aes"),
    ]
)
EXAMPLE = KeepFile((KeptFunction("gzip", 2), KeptFunction("fft", 1, (FFT,))), True, 2)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "keep.yaml").write_bytes(text.encode(encoding))
        return file.read(str(tmp_path / "keep.yaml"), LIBRARY)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_example_reads_the_same_however_it_is_saved_or_typed(read, encoding):
    text = (pathlib.Path(__file__).parents[2] / "etc" / "keep.yaml").read_text()
    assert read(text, encoding) == EXAMPLE
    typed = {"\n": "\r\n", "gzip": "' GZip '", "true": "Yes", FFT: FFT.upper(), ": 2": ': "2"'}
    for clean, other in typed.items():
        assert read(text.replace(clean, other), encoding) == EXAMPLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("functions: [{name: gzpi, idle: 1}]", "name: no bitstream is named 'gzpi'; did you mean"),
        ("functions: [{name: aes, idle: 1}]", "names no image of 'aes'"),
        ("functions: [{name: gzip, idel: 1}]", "idel: unknown field; did you mean idle?"),
        ("functions: [{name: gzip}]", "functions[0] (gzip): give it idle, image or both"),
        ("functions: [{name: gzip, idle: -1}]", "idle: expected a whole number from 0"),
        ("functions: [{name: gzip, idle: 1.5}]", "idle: expected a whole number from 0"),
        ("functions: [{name: gzip, image: v2}]", "image: expected an image's UUID; found 'v2'"),
        ("functions: [{name: gzip, image: }]", "image: expected an image's UUID, or a list"),
        (f"functions: [{{name: gzip, image: {FFT}}}]", "carries fft, not gzip"),
        (f"functions: [{{name: gzip, image: [{FFT[:-1]}9]}}]", "image[0]: the catalog has no"),
        ("functions: [{name: fft, idle: 1}, {name: FFT, idle: 2}]", "for fft is the same function"),
        ("functions: [{name: fft, idle: 1}, {name: fourier, idle: 2}]", "is the same function"),
        ("functions: {name: gzip}", "functions: expected a list; begin each entry with '- '"),
        ("max_loading: 0", "max_loading: expected a whole number from 1"),
        ("follow-demand: true", "did you mean follow_demand?"),
        ("follow_demand: maybe", "follow_demand: expected true or false"),
    ],
)
def test_a_mistake_is_named_with_its_place(read, text, message):
    with pytest.raises(BadInput) as raised:
        read(f"version: 1\n{text}")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("pins", "region", "image"),
    [
        ((), Region(types=SHELL), GZIP),
        ((), Region(types=frozenset({Ident("BB")})), ANY_GZIP),
        ((), Region(), ANY_GZIP),
        ((), Region(vendors=frozenset({"XILINX"})), None),
        ((OLD_GZIP,), Region(types=SHELL), OLD_GZIP),
        ((OLD_GZIP,), Region(), None),
    ],
)
def test_a_region_gets_the_first_image_known_to_fit_among_those_pinned(pins, region, image):
    found = Bitstreams(LIBRARY, [KeptFunction("gzip", 1, pins)]).for_region("gzip", region)
    assert (found and found.image) == image


def test_a_function_with_two_names_goes_by_that_of_the_file():
    region = Region(published=frozenset({Ident("F1", "INTEL")}))
    assert Bitstreams(LIBRARY, [KeptFunction("fourier", 1)]).names_in(region) == {"fourier"}
