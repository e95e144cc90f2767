import subprocess
import sys

import pytest

from accel_sched import files
from accel_sched.errors import BadInput

LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "file").write_text(text, encoding)
        return str(tmp_path / "file")

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_stay_as_typed(write, encoding):
    path, typed = write('[1e10, 1.50, 7, "é"]', encoding), ["1e10", "1.50", "7", "é"]
    assert files.read_yaml(path, 1).value == typed
    assert files.read_json(path, 1, numbers_as_text=True).value == typed
    assert files.read_json(path, 1).value == [1e10, 1.5, 7, "é"]


def test_pyyaml_without_libyaml_will_do(write):
    program = (
        "import sys; sys.modules['yaml.cyaml'] = None; import yaml; from accel_sched import files; "
        "print(hasattr(yaml, 'CBaseLoader'), files.read_yaml(sys.argv[1], 1).value)"
    )
    command = [sys.executable, "-c", program, write("{<<: {a: 010}, b: no}")]
    assert subprocess.check_output(command, text=True) == "False {'a': '010', 'b': 'no'}\n"


def test_counting_mistakes_stops_early():
    numbers = {"items": {"description": "a number", "type": "number"}}
    with pytest.raises(BadInput, match=r"^f\[0\]: expected a number; .*at least 99 more"):
        files.Entry(["x"] * 1_000_000, "f").check(numbers)


def test_a_mappings_own_keys_win_over_merged_ones(write):
    _, merged = files.read_yaml(
        write("- &card {name: a, type: GPU}\n- {<<: *card, name: b}"), 1
    ).value
    assert merged == {"name": "b", "type": "GPU"}


@pytest.mark.parametrize(
    ("load", "text", "message"),
    [
        (files.read_yaml, "a: 1\na: 2", "line 2: 'a' appears twice"),
        (files.read_yaml, "a:\n\t- b", "line 2: .*a tab, or a value that needs quotes"),
        (files.read_yaml, "<<: a", "'<<' takes a mapping"),
        (files.read_yaml, "&a [*a]", "recursive"),
        (files.read_yaml, "- " * 40, "nested more than 32 deep"),
        (files.read_yaml, "[" * 100_000, "line 1: "),
        (files.read_yaml, LAUGHS, "more than the limit of 262144 values"),
        (files.read_yaml, "café", "not UTF-8 text"),
        (files.read_json, '{"a": 1\n"b": 2}', "not JSON: .*line 2"),
        (files.read_json, "[" * 100_000, "not JSON: "),
        (files.read_json, '"café"', "not JSON: 'utf-8' codec"),
        (files.read_json, " " * (2**20 + 1), "larger than the limit of 1 MiB"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_bad_file_is_refused_in_one_line(write, load, text, message):
    with pytest.raises(BadInput, match=f"^[^\n]*file: [^\n]*{message}[^\n]*$"):
        load(write(text, "latin-1"), 1)
