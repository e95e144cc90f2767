"""Starting the scheduler."""

import pathlib
import re
import textwrap

import pytest

import accel_sched
from accel_sched import conf
from accel_sched.errors import BadInput
from accel_sched.sandbox import FULL, WEIGHERS, NoValidHost, fpga_host, host, region
from tests.flavors import SMALL, region_of, wanting

ROOT = pathlib.Path(__file__).parents[2]


def readme_lines():
    block = re.search(r"code:: ini\n\n((?: +.*\n|\n)+)", (ROOT / "README.rst").read_text())
    return textwrap.dedent(block[1])


@pytest.mark.parametrize("lines", [readme_lines, (ROOT / "etc/nova.conf.example").read_text])
def test_the_published_line_ranks_and_refuses(cloud, lines):
    cloud.restart(lines())
    fixed = region("big.r0", "aes", programmable=False)
    cloud.reset(host("big", fixed), fpga_host("roomy", None), fpga_host("small", "gzip", **SMALL))
    assert [cloud.boot(wanting("gzip")).host for _ in "12"] == ["small", "roomy"]
    with pytest.raises(NoValidHost):
        cloud.boot(wanting("gzip"))


@pytest.mark.parametrize(
    "lines",
    [
        "weight_classes = accel_sched.nova.weighers.FunctionWeigher",
        "available_filters = accel_sched.nova.filters.AcceleratorFilter\n"
        "enabled_filters = AcceleratorFilter",
    ],
)
def test_each_class_works_alone_by_its_dotted_path(cloud, lines):
    cloud.restart(f"[filter_scheduler]\n{lines}")
    cloud.reset(fpga_host("a", *"uvwxyz"))
    assert region_of(cloud.boot(wanting("x"))) == "a.r3"


def test_a_file_that_still_has_the_filter_and_the_retired_options_loads(cloud):
    cloud.restart(f"{FULL}[accel_sched]\nwarm_first = false\nfold_groups = true")
    cloud.reset(fpga_host("big", "aes"), fpga_host("small", "gzip", **SMALL))
    assert cloud.boot(wanting("gzip")).host == "small"


def test_the_entry_points():
    found = accel_sched.all_weighers() + accel_sched.all_filters()
    assert [c.__name__ for c in found] == [
        "FunctionWeigher",
        "PackingWeigher",
        "ScarcityWeigher",
        "AcceleratorFilter",
    ]


def test_every_option_is_described():
    text = (ROOT / "etc/accel_sched.conf.sample").read_text()
    assert [opt.dest for opt in conf.OPTS if opt.dest not in text] == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("function_weight_multiplier = nan", "nova.conf.*function_weight_multiplier.*finite"),
        ("scarcity_weight_multiplier = lots", "nova.conf.*scarcity_weight_multiplier.*lots"),
        ("shadow = perhaps", "nova.conf.*shadow.*perhaps"),
        ("ignored_resource_classes = my nic", "nova.conf.*ignored_resource_classes.*my nic"),
        ("function_trait_patterns = CUSTOM_AFU", "nova.conf.*function_trait_patterns.*CUSTOM_AFU"),
        ("fpga_resource_classes = my fpga", "nova.conf.*fpga_resource_classes.*my fpga"),
        ("auth_section = nowhere", r"nova.conf.*auth_section: \[nowhere\] has no auth_type"),
        ("catalog_file = /nowhere/catalog.yaml", "/nowhere/catalog.yaml: No such file"),
    ],
)
def test_a_broken_option_stops_the_scheduler(cloud, line, message):
    with pytest.raises(BadInput, match=message):
        cloud.restart(f"{WEIGHERS}[accel_sched]\n{line}")
