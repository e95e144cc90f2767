import json
import pathlib

import pytest
import yaml

ETC = pathlib.Path(__file__).parents[2] / "etc"
GPU = {"type": "gpu", "manufacturer": "AMD", "model": "MI210"}


@pytest.fixture
def convert(cli, tmp_path):
    def convert(document, *options, dump=json.dumps, name="margo.json"):
        (tmp_path / name).write_text(dump(document))
        result = cli("inventory", "from-margo", tmp_path / name, "--host", "a", *options)
        result.devices = result.out and yaml.safe_load(result.out)["hosts"][0]["devices"]
        return result

    return convert


def listing(*peripherals):
    return {"properties": {"peripherals": list(peripherals)}}


@pytest.mark.parametrize(
    ("dump", "name"), [(json.dumps, "margo.json"), (yaml.dump, "margo.yaml"), (json.dumps, "stdin")]
)
@pytest.mark.parametrize(
    "document",
    [
        {
            "kind": "DeviceCapability",
            **listing(
                {"type": "GPU", "modelNumber": "MI210", "properties": {"manufacturer": "AMD"}}
            ),
        },
        {"kind": "DeviceCapabilitiesManifest", "properties": {"resources": {"peripherals": [GPU]}}},
        listing(GPU),
    ],
)
def test_three_shapes_in_json_and_yaml(convert, document, dump, name):
    result = convert(document, dump=dump, name=name)
    assert result.devices == [{"name": "gpu0", "type": "GPU", "vendor": "AMD", "family": "MI210"}]
    assert result.err == ""


def test_the_example_with_the_sites_words(convert):
    document = json.loads((ETC / "margo-device.json").read_text())
    result = convert(document, "--words", ETC / "margo-words.yaml")
    assert [list(device.values()) for device in result.devices] == [
        ["gpu0", "GPU", "NVIDIA", "L4", {"DDR": "24 GiB"}],
        ["fpga0", "FPGA", "Xilinx", "Alveo U200", {"DDR": "64 GiB"}],
    ]
    (skipped,) = result.err.splitlines()
    assert skipped.endswith("peripherals[2]: skipped: 'camera' is not among the accelerator types")


def test_it_says_what_it_skipped_or_changed(convert):
    odd = {"type": "GPU", "manufacturer": "Intel Corp.", "model": "Flex (170)"}
    nameless = {"type": "gpu", "manufacturer": None, "model": "X"}
    result = convert(listing({"name": "\x1b[2J"}, odd, nameless))
    assert result.devices == [
        {"name": "gpu0", "type": "GPU", "vendor": "IntelCorp", "family": "Flex 170"},
        {"name": "gpu1", "type": "GPU"},
    ]
    assert [line.split("peripherals")[-1] for line in result.err.splitlines()] == [
        r"[0] (\x1b[2J): skipped: it has no type",
        "[1]: vendor 'Intel Corp.' became IntelCorp; --words can map it",
        "[2]: model 'X' was left out: it has no vendor",
    ]


def test_an_escaped_emoji_is_good_json(convert):
    assert convert(listing({**GPU, "name": "\N{ROCKET}"})).devices[0]["family"] == "MI210"


def test_no_peripherals_is_no_devices_and_says_so(convert):
    result = convert({"properties": {"id": "edge"}})
    assert (result.status, result.devices) == (0, [])
    assert "lists no peripherals" in result.err


@pytest.mark.parametrize("model", ["1e10", "0123", "089", "0o17", "no"])
def test_text_that_a_loader_might_take_for_something_else_is_quoted(convert, model):
    assert f"family: '{model}'\n" in convert(listing({**GPU, "model": model})).out


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "margo.json: expected a Margo device-capability document"),
        ({"kind": "Pod"}, "margo.json: kind: expected DeviceCapability"),
        ({"hosts": []}, "margo.json: properties: expected a mapping; found nothing"),
        ({"properties": {"peripherals": "gpu"}}, "peripherals: expected a list"),
        (listing("gpu"), "peripherals[0]: expected a mapping"),
        (listing({"type": ["gpu"]}), "peripherals[0]: type: expected text"),
        (listing({**GPU, "properties": {"ram": 16}}), "ram: '16' is not a number with a unit"),
        (listing({**GPU, "model": "x" * 101}), "devices[0] (gpu0): family: expected up to 100"),
    ],
)
def test_bad_documents(convert, document, message):
    result = convert(document)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err


def test_a_bad_table_names_the_word(convert, tmp_path):
    (tmp_path / "words.yaml").write_text("version: 1\nvendors: {AMD: Advanced Micro Devices}")
    result = convert(listing(GPU), "--words", tmp_path / "words.yaml")
    assert "words.yaml: vendors: AMD: expected one word" in result.err


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("\u6607\u817e910B", "U6607 U817E 910B"),
        ("\u5bd2\u6b66910B", "U5BD2 U6B66 910B"),
        ("Caf\u00e9 2", "Caf U00E9 2"),
        ("Cafe\u0301 2", "Caf U00E9 2"),
        ("Instinct\u2122 MI210", "Instinct MI210"),
    ],
)
def test_models_that_differ_only_in_letters_beyond_ascii_stay_apart(convert, model, family):
    result = convert(listing({**GPU, "model": model}))
    assert result.devices[0]["family"] == family
    assert ("became" in result.err) == ("U" in family)
