import pytest

from accel_sched import yamlfile
from accel_sched.errors import BadInput

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "file").write_text(text, encoding)
        return tmp_path / "file"

    return write


@pytest.mark.parametrize("load", [yamlfile.load, yamlfile.load_json])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_stay_as_typed(write, load, encoding):
    assert load(write('[1e10, 1.50, 7, "é"]', encoding), 1) == ["1e10", "1.50", "7", "é"]


def test_a_mappings_own_keys_win_over_merged_ones(write):
    _, merged = yamlfile.load(write("- &card {name: a, type: GPU}\n- {<<: *card, name: b}"), 1)
    assert merged == {"name": "b", "type": "GPU"}


@pytest.mark.parametrize(
    ("load", "text", "message"),
    [
        (yamlfile.load, "a: 1\na: 2", "line 2: 'a' appears twice"),
        (yamlfile.load, "a:\n\t- b", "line 2: .*a tab, or a value that needs quotes"),
        (yamlfile.load, "<<: a", "'<<' takes a mapping"),
        (yamlfile.load, "&a [*a]", "recursive"),
        (yamlfile.load, "- " * 40, "nested more than 32 deep"),
        (yamlfile.load, "[" * 100_000, "line 1: "),
        (yamlfile.load, LAUGHS, "more than the limit of 262144 values"),
        (yamlfile.load, "café", "not UTF-8 text"),
        (yamlfile.load_json, '{"a": 1\n"b": 2}', "not JSON: .*line 2"),
        (yamlfile.load_json, "[" * 100_000, "not JSON: "),
        (yamlfile.load_json, '"café"', "not JSON: 'utf-8' codec"),
        (yamlfile.load_json, " " * (2**20 + 1), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_bad_file_is_refused_in_one_line(write, load, text, message):
    with pytest.raises(BadInput, match=f"^[^\n]*file: [^\n]*{message}[^\n]*$"):
        load(write(text, "latin-1"), 1)
