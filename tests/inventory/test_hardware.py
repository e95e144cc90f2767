import pathlib

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from accel_sched.errors import BadInput
from accel_sched.files import Entry
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.inventory import hardware
from accel_sched.model import ownership

ETC = pathlib.Path(__file__).parents[2] / "etc"
VOCABULARY = Vocabulary()


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, vocabulary=VOCABULARY):
        pathlib.Path("i.yaml").write_text(text)
        return hardware.load("i.yaml", vocabulary)

    return load


def with_device(fields):
    return f"version: 1\nhosts: [{{name: a, devices: [{{name: d, {fields}}}]}}]"


def test_the_example_gives_cards_memory_and_regions_accelerators():
    hosts = hardware.load(str(ETC / "inventory.yaml"), VOCABULARY)
    assert list(hosts) == ["fpga01", "fpga02", "mixed01"]
    assert [(p.name, p.parent, p.totals) for p in hosts["fpga02"]] == [
        ("fpga02_card0", "fpga02", {"CUSTOM_ACCELERATOR_MEMORY_DDR": 8192}),
        ("fpga02_card0_r0", "fpga02_card0", {"CUSTOM_ACCELERATOR_FPGA": 1}),
        ("fpga02_card0_r1", "fpga02_card0", {"CUSTOM_ACCELERATOR_FPGA": 1}),
    ]
    card, loaded, _ = hosts["fpga02"]
    assert card.traits == {"CUSTOM_FPGA_INTEL", "CUSTOM_FPGA_INTEL_ARRIA_10", "CUSTOM_FPGA_COMPUTE"}
    assert loaded.traits == card.traits | {
        "CUSTOM_PROGRAMMABLE",
        "CUSTOM_FPGA_FUNCTION_INTEL_D8424DC4A4A3C413F89E433683F9040B",
        "CUSTOM_FPGA_REGION_INTEL_9926AB6D6C925A68AABCA7D84C545738",
    }


@pytest.mark.parametrize("name", ["inventory.yaml", "inventory-flat.yaml"])
def test_the_schema_accepts_the_examples_as_an_editor_reads_them(name):
    jsonschema.Draft7Validator.check_schema(hardware.SCHEMA)
    document = yaml.safe_load((ETC / name).read_text())
    assert jsonschema.Draft7Validator(hardware.SCHEMA).is_valid(document)


@pytest.mark.parametrize(
    ("fields", "traits"),
    [
        ("type: FPGA, function: 0123", "FPGA_FUNCTION_0123"),
        ("type: FPGA, region_type: 1e10", "FPGA_REGION_1E10"),
        ("type: fpga, function: custom-fpga-function-id-x-1f", "FPGA_FUNCTION_ID_X_1F"),
        ("type: FPGA, vendor: Ace, function: 3afb", "FPGA_ACE FPGA_ACE_FUNCTION_3AFB"),
        ("type: FPGA, programmable: Yes", "PROGRAMMABLE"),
        ("type: FPGA, programmable: false", ""),
        ("type: smart-nic, purpose: [network, Storage]", "SMART_NIC_NETWORK SMART_NIC_STORAGE"),
        ("type: FPGA, purpose: compute, regions: [{name: r, purpose: storage}]", "FPGA_STORAGE"),
    ],
)
def test_traits(load, fields, traits):
    assert load(with_device(fields))["a"][-1].traits == {f"CUSTOM_{t}" for t in traits.split()}


def test_a_sites_own_spelling_and_class_count(load):
    site = Vocabulary(["CUSTOM_AFU_{id}"], fpga_classes=["CUSTOM_ACCELERATOR_HPTS"])
    (part,) = load(with_device("type: HPTS, function: CUSTOM_AFU_GZIP"), site)["a"]
    assert (part.totals, part.traits) == ({"CUSTOM_ACCELERATOR_HPTS": 1}, {"CUSTOM_AFU_GZIP"})


ids = st.text("0123456789ABCDEF", min_size=1, max_size=6) | st.uuids().map(lambda u: u.hex.upper())
words = st.sampled_from(["INTEL", "ACE", "ID", "FUNCTION", "REGION", "10", "A" * 32])


@given(words, words | st.just("Function 10"), ids, ids)
def test_the_scheduler_reads_back_the_function_and_region_type_and_no_other(
    vendor, family, function, region_type
):
    device = {"name": "d", "type": "FPGA", "vendor": vendor, "family": family, "purpose": "compute"}
    device.update(function=function, region_type=region_type)
    document = {"version": "1", "hosts": [{"name": "a", "devices": [device]}]}
    try:
        (part,) = hardware.read(Entry(document, "i.yaml"), VOCABULARY)["a"]
    except BadInput:
        assert {vendor, family} & {"FUNCTION", "REGION", "Function 10", "A" * 32}
    else:
        traits = part.traits | ownership.bookkeeping(part.traits)
        assert VOCABULARY.functions_in(traits) == {Ident(function, vendor)}
        assert VOCABULARY.region_types_in(traits) == {Ident(region_type, vendor)}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("vendor: Intel", "type: missing"),
        ("typ: GPU", "typ: unknown field; did you mean type?"),
        ("type: Memory", "type: memory is not a type of device"),
        ("type: GPU, vendor: null", "vendor: expected one word"),
        ("type: GPU, vendor: A B", "vendor: expected one word"),
        ("type: GPU, family: A100", "family: a family needs a vendor"),
        ("type: FPGA, vendor: X, family: region 1", "family: the scheduler would take"),
        ("type: GPU, memory: {HBM: 16}", "memory: HBM: expected a number with a unit"),
        ("type: GPU, memory: {HBM: 0GB}", "memory: HBM: '0GB' is no memory"),
        ("type: GPU, memory: {HBM: 9999TB}", "memory: HBM: more than placement's limit"),
        ("type: GPU, memory: {hbm: 1GB}", "memory: hbm: unknown field; did you mean HBM?"),
        ("type: GPU, slots: 010", "slots: expected a whole number"),
        ("type: GPU, slots: ", "slots: expected a whole number"),
        ("type: GPU, purpose: [compute, fun]", "purpose[1]: expected compute, network or storage"),
        ("type: GPU, function: 3AFB", "function: only an FPGA has one"),
        ("type: FPGA, function: gzip", "function: 'gzip' is neither a hexadecimal id nor a trait"),
        ("type: FPGA, function: CUSTOM_FPGA_REGION_1F", "function: 'CUSTOM_FPGA_REGION_1F' is"),
        ("type: FPGA, slots: 2, regions: [{name: r}]", "slots: this device has regions"),
        ("type: FPGA, regions: [{name: r}, {name: R}]", "regions[1] (R): name: a_d_R is in the"),
        ("type: FPGA, regions: [{name: 'r[2-1]'}]", "regions[0] (r[2-1]): name: '2-1' is neither"),
        ("type: FPGA, regions: [{name: r, programmable: 2}]", "regions[0] (r): programmable: exp"),
    ],
)
def test_an_error_names_the_entry_and_the_field(load, fields, message):
    with pytest.raises(BadInput) as raised:
        load(with_device(fields))
    assert str(raised.value).startswith(f"i.yaml: hosts[0] (a): devices[0] (d): {message}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a mapping with version and hosts; found nothing"),
        ("hosts: []", "version: missing"),
        ("version: 2\nracks: []", "version: expected 1, the format that this release reads"),
        ("version: 1\nhosts: [a, b, c]", r"hosts\[0\]: expected a host.*\(and 2 more\)$"),
        ("version: 1\nhosts: [{name: 'a,a', devices: []}]", "a is in the file twice"),
        (f"version: 1\nhosts: [{{name: {'a' * 201}, devices: []}}]", "longer than 200"),
        ('version: 1\nhosts: [{name: "a\\e[2J", devices: []}]', r"\(a\\x1b\[2J\): name"),
        ("#" * (8 * 2**20 + 1), "larger than the limit of 8 MiB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_documents(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_hostlists_cannot_multiply_without_limit(load, monkeypatch):
    monkeypatch.setattr(hardware, "MAX_PROVIDERS", 50)
    with pytest.raises(BadInput, match="limit of 50 providers"):
        load("version: 1\nhosts: [{name: 'a[0-9]', devices: [{name: 'd[0-9]', type: GPU}]}]")
