"""Our reading of PCI aliases, beside that of the installed Nova."""

import json
import sys

import nova.conf
import pytest
from nova import exception, objects
from nova.pci import request

from accel_sched.commands.shared.aliases import Aliases
from accel_sched.model.groups import ALIAS_KEY

IDS = {"vendor_id": "10de", "product_id": "20b5"}
PF = {"device_type": "type-PF"}
IS_STRICT = hasattr(request, "_validate_required_ids")


def line(**fields):
    """A sound line with these changes. None removes a field."""
    fields = {"name": "gpu", **IDS, **fields}
    return json.dumps({name: value for name, value in fields.items() if value is not None})


GPU = line()
NO_IDS = dict.fromkeys(IDS)
OTHER = line(name="other")

SOUND = [
    [GPU],
    ['{ "vendor_id":"10de", "product_id":"1eb8", "device_type":"type-PF", "name":"T4" }'],
    [line(name="GTX750Ti"), line(name="GTX750Ti-sound", product_id="0fbc")],
    [line(vendor_id="10DE", product_id="20B5")],
    [line(name=" a b ")],
    [line(name="x" * 256)],
    [line(capability_type="pci", device_type="type-VF", numa_policy="socket")],
    [line(resource_class="gpu", traits="a,b")],
    ['{"name": "a", "name": "b", "vendor_id": "10de", "product_id": "20b5"}'],
]
# Every release refuses the last of these lines. The words are in the cause or the fix.
REFUSED = [
    ([line(dev_type="type-PF")], 'write "device_type"'),
    ([line(dev_type="type-PF", **PF)], "remove it"),
    ([line(product_id=None, device_id="20b5")], 'write "product_id"'),
    ([line(vendor_id=None, Vendor_ID="10de")], 'write "vendor_id"'),
    ([line(numa_affinity_policy="required")], 'write "numa_policy"'),
    ([line(address="0000:af:00.0")], "device_spec"),
    ([line(class_id="030000")], "no field 'class_id'"),
    ([line(vendor_id="0x10de")], 'write "10de"'),
    ([line(product_id="20b5 ")], 'write "20b5"'),
    ([line(product_id="fbc")], 'write "0fbc"'),
    ([line(product_id="*")], "lspci"),
    ([line(product_id="10de:20b5")], "lspci"),
    ([line(product_id=2236)], 'write "product_id": "2236"'),
    ([line(traits=["a", "b"])], 'write "traits": "a,b"'),
    ([line(live_migratable=True)], '"live_migratable": "true"'),
    ([line(live_migratable="maybe")], '"yes" or "no"'),
    ([line(device_type="type-pf")], 'write "type-PF"'),
    ([line(device_type="VF")], 'write "type-VF"'),
    ([line(device_type="vdpa")], '"type-PCI" or "type-PF" or "type-VF"'),
    ([line(device_type="")], "cannot be ''"),
    ([line(numa_policy="Preferred")], 'write "preferred"'),
    ([line(numa_policy="strict")], '"required" or'),
    ([line(capability_type="gpu")], 'write "pci"'),
    ([line(name=None)], "no name"),
    ([line(name="")], "1 to 256"),
    ([line(name="x" * 257)], "1 to 256"),
    ([""], "remove the line"),
    (["null"], "not a JSON object"),
    ([f"[{GPU}]"], "a line of its own"),
    ([f"{GPU}, {OTHER}"], "a line of its own"),
    ([GPU.replace('"', "'")], "plain double quotes"),
    ([GPU.replace('"gpu"', "“gpu”")], "plain double quotes"),
    ([GPU.replace('"', '\\"')], "backslashes"),
    ([GPU.replace("}", ",}")], "no comma"),
    ([f"{GPU} # A100"], "no comment"),
    ([GPU, GPU], "same device_type"),
    ([line(**PF), line(product_id="2236")], "same device_type"),
    ([line(**PF), line(name="gpu ", device_type="type-PCI")], "same device_type"),
    ([line(**PF), line(**PF, numa_policy="required")], "same numa_policy"),
]
# Whether Nova refuses these depends on its release, or on pci_in_placement.
DEPENDS = [
    [line(**NO_IDS)],
    [line(product_id=None)],
    [line(**NO_IDS, **PF)],
    [line(**NO_IDS, resource_class="CUSTOM_A100")],
    [line(**NO_IDS, resource_class="")],
    [line(**NO_IDS, traits="a")],
    [line(**PF), line(**PF, product_id="2236", numa_policy="legacy")],
    [line(live_migratable="yes")],
    [line(live_migratable=" No ")],
]


@pytest.fixture
def novas_requests():
    """Read a flavor's value as Nova's API does, with its own global configuration."""
    objects.register_all()
    conf = nova.conf.CONF

    def forget():
        if hasattr(request, "get_alias_from_config"):
            request.get_alias_from_config.cache_clear()

    def read(lines, value, in_placement=True):
        conf.set_override("alias", lines, "pci")
        conf.set_override("pci_in_placement", in_placement, "filter_scheduler")
        forget()
        return request.get_pci_requests_from_flavor(objects.Flavor(extra_specs={ALIAS_KEY: value}))

    yield read
    conf.clear_override("alias", "pci")
    conf.clear_override("pci_in_placement", "filter_scheduler")
    forget()


@pytest.fixture
def novas_groups(novas_requests):
    def read(lines, value):
        spec = objects.RequestSpec(requested_resources=[])
        spec.pci_requests = novas_requests(lines, value)
        spec.generate_request_groups_from_pci_requests()
        return [(group.resources, group.required_traits) for group in spec.requested_resources]

    return read


@pytest.mark.parametrize("in_placement", [False, True])
@pytest.mark.parametrize("lines", SOUND + DEPENDS + [lines for lines, _ in REFUSED])
def test_it_refuses_the_lines_that_nova_does(novas_requests, monkeypatch, lines, in_placement):
    lines, specs = [OTHER, *lines], {ALIAS_KEY: "other:1"}
    try:
        novas_requests(lines, "other:1", in_placement)
    except exception.PciInvalidAlias:
        is_refused = True
    else:
        is_refused = False
    problem = Aliases(lines, in_placement).read(specs).problem
    assert bool(problem) == is_refused
    assert not problem or (problem.code, lines[-1] in problem.cause) == ("bad-alias", True)

    # Without Nova no sound line is refused, and a note has each that the newest would refuse.
    monkeypatch.setitem(sys.modules, "nova", None)
    alone = Aliases(lines, in_placement)
    problem, (note, *outdated) = alone.read(specs).problem, alone.unchecked(specs)
    assert "Nova is not installed" in note
    assert is_refused or not problem
    if IS_STRICT:
        assert bool(problem or outdated) == is_refused


@pytest.mark.parametrize(("lines", "words"), REFUSED)
def test_a_refusal_has_the_cause_and_the_fix(monkeypatch, lines, words):
    monkeypatch.setitem(sys.modules, "nova", None)
    problem = Aliases(lines).read({ALIAS_KEY: "gpu:1"}).problem
    assert words in f"{problem.cause}; {problem.fix}".replace(lines[-1] or "\n", "")


def test_novas_own_aliases_are_left_alone(novas_requests):
    novas_requests([GPU], "gpu:1")
    assert Aliases([line(dev_type="x")]).verdict.refused
    assert request.get_pci_requests_from_flavor(objects.Flavor(extra_specs={ALIAS_KEY: "gpu:1"}))


def test_check_lists_each_refused_line_of_a_file(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("OS_CLOUD", raising=False)
    monkeypatch.delenv("OS_AUTH_URL", raising=False)
    path = tmp_path / "nova.conf"
    path.write_text(
        f"[pci]\nalias = '{GPU}'\nalias = {line(name='b', vendor_id='0x10de')}\n"
        f"alias = {line(name='c', device_type='type-pf')}\n"
    )
    result = cli("check", "--config-file", path, f"--property={ALIAS_KEY}=gpu:1", "-f", "json")
    fixes = [row["Fix"] for row in json.loads(result.out)]
    assert (result.status, fixes) == (1, ['write "10de"', 'write "type-PF"'])


@pytest.mark.parametrize(("flag", "status"), [("--config-file", 0), ("--config-dir", 1)])
def test_a_line_that_two_services_may_have_counts_once(cli, tmp_path, monkeypatch, flag, status):
    """Nova refuses two lines of one name that have no device_type."""
    monkeypatch.delenv("OS_CLOUD", raising=False)
    monkeypatch.delenv("OS_AUTH_URL", raising=False)
    first, second = tmp_path / "nova.conf", tmp_path / "more" / "nova.conf"
    second.parent.mkdir()
    first.write_text(f"[pci]\nalias = {line(device_type=None)}\n")
    second.write_text(f"[pci]\nalias={line(device_type=None).replace(' ', '')}\n")
    more = second if flag == "--config-file" else second.parent
    result = cli("check", "--config-file", first, flag, more, f"--property={ALIAS_KEY}=gpu:1")
    assert (result.status, "If one service reads both" in result.err) == (status, not status)


def test_the_groups_are_novas(novas_groups):
    fields = [
        {"name": " a100 ", **IDS},
        {"name": "b", "resource_class": "a100-80g", "traits": "fast,custom_big, hw_gpu_api_vulkan"},
        {"name": "c", "resource_class": "pgpu", "traits": "HW_GPU_API_VULKAN", **IDS},
        {"name": "d d", "resource_class": "custom_h100", "traits": ""},
    ]
    lines, value = list(map(json.dumps, fields)), "a100:2, b:1,c: 1 ,d d:1,a100:1,b:0"
    groups = Aliases(lines, in_placement=True).read({ALIAS_KEY: value}).groups
    assert [(g.resources, g.required_traits) for g in groups] == novas_groups(lines, value)
    assert len({group.suffix for group in groups}) == 6


def test_the_tracker_takes_any_model_and_an_older_nova_needs_no_product(monkeypatch):
    monkeypatch.setitem(sys.modules, "nova", None)
    lines = [line(**PF), line(**PF, product_id="2236"), line(name="any", product_id=None)]
    groups = Aliases(lines).read({ALIAS_KEY: "gpu:1,any:1,gpu:1"}).groups
    either = {"CUSTOM_PCI_10DE_20B5", "CUSTOM_PCI_10DE_2236"}
    found = {group.suffix: set(group.resources) for group in groups}
    assert found == {"gpu-0": either, "gpu-1": either, "any-0": {"CUSTOM_ANY"}}


@pytest.mark.parametrize(
    ("lines", "value", "code"),
    [
        ([GPU], "gpu", "bad-value"),
        ([GPU], "gpu:two", "bad-value"),
        ([GPU], "gpu:1,", "bad-value"),
        ([GPU], "gpus:1", "unknown-alias"),
        # An older Nova accepts these lines, and then fails each boot with them.
        ([line(**PF), line(**PF, product_id="2236")], "gpu:1", "bad-alias"),
    ],
)
def test_a_value_that_nova_cannot_boot_is_a_problem(novas_groups, lines, value, code):
    with pytest.raises((exception.NovaException, ValueError)):
        novas_groups(lines, value)
    assert Aliases(lines, in_placement=True).read({ALIAS_KEY: value}).problem.code == code


def test_too_many_devices():
    assert (
        Aliases([GPU], in_placement=True).read({ALIAS_KEY: "gpu:999999999"}).problem.code
        == "too-many"
    )
