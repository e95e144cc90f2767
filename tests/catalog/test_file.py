import pathlib

import pytest

from accel_sched.catalog import file
from accel_sched.errors import BadInput
from accel_sched.model.bitstreams import Bitstream
from accel_sched.model.identifiers import Ident
from accel_sched.model.vocabulary import Vocabulary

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


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "expected the fields version, bitstreams"),
        ("version: 2", "version is '2'"),
        ("version: 1\nbitstream: []", "unknown field 'bitstream'; write bitstreams"),
        (HEAD + "  name: gzip", "bitstreams is not a list"),
        (HEAD + "- gzip", "bitstream 1: expected the fields"),
        (HEAD + "- {function: aa}\n- {name: aes}", r"bitstream 2 \('aes'\): function ''"),
        (HEAD + "- {function: [aa]}", "function is not a single value"),
        (HEAD + "- {function: aa, image: gzip.gbs}", "image 'gzip.gbs' is not a UUID"),
        (HEAD + "- {function: aa, region_types: [shell]}", "region type 'shell'"),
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
        (HEAD + "- {function: aa}\n" * (file.MAX_ENTRIES + 1), "limit of 10000 bitstreams"),
        ("#" * (file.MAX_MEBIBYTES * 2**20 + 1), "limit of 4 MiB"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_broken_file_is_named_with_its_entry(read, content, message):
    with pytest.raises(BadInput, match=f"catalog.yaml: .*{message}"):
        read(content)
