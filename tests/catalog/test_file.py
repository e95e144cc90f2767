import pathlib

import pytest

from accel_sched.errors import BadInput
from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.catalog import file
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary

EXAMPLE = pathlib.Path(__file__).parents[2] / "etc/catalog.yaml"
IMAGE = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
HEAD = "version: 1\nbitstreams:\n"


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "catalog.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file.read(str(path), Vocabulary())

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_example_however_it_is_saved(read, encoding, newline):
    shell = frozenset({Ident("9926AB6D6C925A68AABCA7D84C545738")})
    assert read(EXAMPLE.read_text().replace("\n", newline).encode(encoding)) == [
        Bitstream(Ident("D8424DC4A4A3C413F89E433683F9040B"), IMAGE, "gzip", shell),
        Bitstream(Ident("3AFB", "XILINX"), None, "gzip"),
        Bitstream(Ident("F7DF405CBD7ACF7222F144B0B93ACD18"), None, "aes"),
    ]


def test_what_yaml_would_take_for_numbers_stays_as_typed(read):
    found = read(HEAD + "- {function: 0123, name: no, region_types: 1e10}")
    assert found == [Bitstream(Ident("0123"), None, "no", frozenset({Ident("1E10")}))]


def test_entries_can_share_fields(read):
    found = read(HEAD + "- &gzip {function: aa, name: gzip}\n- {<<: *gzip, function: bb}")
    assert found[1] == Bitstream(Ident("BB"), None, "gzip")


@pytest.mark.parametrize("rest", ["", "bitstreams:", "bitstreams: []", "bitstreams: {}"])
def test_a_catalog_may_be_empty(read, rest):
    assert read(f"version: 1\n{rest}") == []


@pytest.mark.parametrize("rest", ["name: ~, image: null", "name: '', region_types: ''"])
def test_a_field_may_be_empty(read, rest):
    assert read(f"{HEAD}- {{function: aa, {rest}}}") == [Bitstream(Ident("AA"))]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected a mapping with version and bitstreams"),
        ("version: 2", "version: expected 1, the format that this release reads; found '2'"),
        ("version: 1\nbitstream: []", "bitstream: unknown field; did you mean bitstreams"),
        (HEAD + "  name: gzip", "bitstreams: expected a list; begin each entry with '- '"),
        (HEAD + "- gzip", r"bitstreams\[0\]: expected a bitstream, with function"),
        (HEAD + "- {function: aa}\n- {name: aes}", r"bitstreams\[1\] \(aes\): function: missing"),
        (HEAD + "- {function: [aa]}", "function: expected a single value"),
        (HEAD + "- {function: aa, image: gzip.gbs}", "image: expected a UUID; found 'gzip.gbs'"),
        (HEAD + "- {function: aa, region_types: [shell]}", "a region trait .* found 'shell'"),
        (HEAD + "- {function: aa, function: bb}", "line 3: 'function' appears twice"),
        (
            HEAD + "".join(f"- {{function: {f}, image: {IMAGE}}}\n" for f in "ab"),
            "another function",
        ),
        (HEAD + "\t- {function: aa}", "line 3"),
        (b"version: \xe9", "not UTF-8"),
        ("[" * 100, "nested more than 32 deep"),
        ("[" * 10_000, "nest"),
        (BOMB, "more than the limit"),
        (HEAD + "- {function: aa}\n" * 10_001, "limit of 10000 entries"),
        ("#" * (file.MAX_MEBIBYTES * 2**20 + 1), "limit of 4 MiB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_broken_file_is_named_with_its_entry(read, content, message):
    with pytest.raises(BadInput, match=f"catalog.yaml: .*{message}"):
        read(content)
