import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.keys import Keyword
from accel_sched.request import extra_specs

IMAGE = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
F = Keyword.FUNCTION


def parse(specs):
    return extra_specs.parse(specs, {"_zip"}, Vocabulary())


def requested_keys(key, value):
    parsed = parse({key: value})
    assert parsed.problems == []
    return [(w.keyword, w.suffix, w.subject, w.required) for w in parsed.requested_keys]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("function:3afb", "required", [(F, "", Ident("3AFB"), True)]),
        (" Function1 : 3a-fb ", " Preferred ", [(F, "1", Ident("3AFB"), False)]),
        (
            "function_zip:custom_fpga_function_x_3afb",
            "required",
            [(F, "_zip", Ident("3AFB", "X"), True)],
        ),
        ("function_name2:GZip", "required", [(Keyword.FUNCTION_NAME, "2", "gzip", True)]),
        ("function_name_zip:a b", "required", [(Keyword.FUNCTION_NAME, "_zip", "a b", True)]),
        (
            f"bitstream:{IMAGE.upper().replace('-', '_')}",
            "required",
            [(Keyword.BITSTREAM, "", IMAGE, True)],
        ),
        ("device_memory1:16 GB", "required", [(Keyword.DEVICE_MEMORY, "1", 16384, True)]),
        ("others1", "function:3afb=required,", [(F, "1", Ident("3AFB"), True)]),
        ("others1:function:3afb", "required", [(F, "1", Ident("3AFB"), True)]),
        (
            "others1:function:3afb",
            "required, device_memory:1GB=preferred",
            [(F, "1", Ident("3AFB"), True), (Keyword.DEVICE_MEMORY, "1", 1024, False)],
        ),
        ("functional_test:suite", "nightly", []),
        ("function_unknown_group:3afb", "required", []),
        ("functions", "3", []),
        ("function", "web", []),
        ("function", "db", []),
        ("otherside", "x", []),
    ],
)
def test_forms(key, value, expected):
    assert requested_keys(key, value) == expected


@pytest.mark.parametrize(
    ("key", "value", "code", "fix"),
    [
        ("function1:3afb", "requierd", "bad-strength", "write function1:3afb=required"),
        ("function1:3afb", "forbidden", "bad-strength", "function1:3afb=required or =preferred"),
        ("others1", "function:3afb", "bad-strength", "write function1:3afb=required"),
        ("others1", "fuction:3afb=required", "unknown-keyword", "write function1:3afb=required"),
        ("others1", "", "unknown-keyword", "KEYWORD:ARGUMENT=required"),
        ("function1:gzip", "required", "bad-function", "function_name1:NAME"),
        ("function1:CUSTOM_FPGA_INTEL", "required", "bad-function", "CUSTOM_FPGA_FUNCTION_<id>"),
        ("function1:", "required", "missing-argument", "function1:CUSTOM"),
        ("function1", "3afb", "missing-argument", "function1:CUSTOM"),
        ("function", "CUSTOM_FPGA_FUNCTION_3AFB", "missing-argument", "function:CUSTOM"),
        ("function", "3afb=required", "missing-argument", "function:CUSTOM"),
        ("function_name", "gzip", "missing-argument", "function_name:NAME=required"),
        ("device_memory", "16GB", "missing-argument", "device_memory:16GB=required"),
        ("bitstream:gzip.gbs", "required", "bad-image-id", "image's id"),
        ("device_memory:16", "required", "bad-amount", "16GB"),
    ],
)
def test_a_mistake_names_the_key_the_value_and_the_fix(key, value, code, fix):
    parsed = parse({key: value})
    (problem,) = parsed.problems
    assert (problem.code, parsed.requested_keys) == (code, [])
    assert all(part in str(problem) for part in (repr(key), repr(value), fix))


def parse_with_racks(key, value):
    return extra_specs.parse({key: value}, (), Vocabulary(topology_keys=["Rack", "net:spine"]))


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("others:together:rack", "required", [("Rack", True)]),
        (" Others : TOGETHER : RACK ", " Preferred ", [("Rack", False)]),
        ("others:together:net:spine", "required", [("net:spine", True)]),
        ("others", "together:rack=preferred,together:link=required", [("Rack", 0), ("link", 1)]),
    ],
)
def test_a_topology_key_is_read_in_any_case_and_kept_as_the_site_spells_it(key, value, expected):
    parsed = parse_with_racks(key, value)
    assert parsed.problems == []
    assert [(one.unit, one.required) for one in parsed.together] == expected


@pytest.mark.parametrize(
    ("key", "value", "code", "fix"),
    [
        ("others:together:rak", "required", "bad-together", "write others:together:rack"),
        ("others:together:pod", "required", "bad-together", "or add it to topology_keys"),
        ("others:together:", "required", "bad-together", "or others:together:net:spine"),
        ("others1:together:rack", "required", "bad-together", "without a suffix"),
        ("others:together:rack", "true", "bad-strength", "others:together:Rack=required"),
    ],
)
def test_a_mistake_in_a_topology_key(key, value, code, fix):
    parsed = parse_with_racks(key, value)
    assert ([problem.code for problem in parsed.problems], parsed.together) == ([code], [])
    assert fix in parsed.problems[0].fix


def test_the_number_of_wishes_is_limited():
    specs = {f"function{n}:3afb": "required" for n in range(extra_specs.MAX_KEYS + 1)}
    assert [problem.code for problem in parse(specs).problems] == ["too-many"]
    specs.popitem()
    assert len(parse(specs).requested_keys) == extra_specs.MAX_KEYS


@given(st.data(), st.uuids(), st.sampled_from(["", "1", "42", "_zip"]), st.booleans())
def test_spelling_never_changes_the_wish(data, uuid, suffix, required):
    def padded(text):
        return data.draw(st.sampled_from([text, f" {text}", f"{text}  "]))

    def any_case(text):
        return data.draw(st.sampled_from([text.lower(), text.upper(), text.title()]))

    digits = str(uuid).replace("-", data.draw(st.sampled_from(["-", "_", ""])))
    prefix = data.draw(st.sampled_from(["", "CUSTOM_FPGA_FUNCTION_"]))
    function = padded(any_case(prefix + digits))
    strength = padded(any_case("required" if required else "preferred"))
    keyword, others = any_case("function"), padded(any_case("others") + suffix)
    for key, value in [
        (f"{padded(keyword + suffix)}:{function}", strength),
        (others, f"{padded(keyword)}:{function}={strength}"),
        (f"{others}:{padded(keyword)}:{function}", strength),
    ]:
        assert requested_keys(key, value) == [(F, suffix, Ident(uuid.hex.upper()), required)]


PIECES = st.sampled_from([*extra_specs.KEYWORDS, "required", ":", "=", ",", "3afb", "\n", "1GB"])
NOISE = st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join)


@given(st.sampled_from([*extra_specs.KEYWORDS, "others"]), NOISE, NOISE)
def test_a_key_of_ours_is_never_silently_missed_nor_breaks_a_line(word, rest, value):
    parsed = parse({f"{word}1:{rest}": value})
    assert parsed.requested_keys or parsed.problems
    assert all(str(problem).isprintable() for problem in parsed.problems)
