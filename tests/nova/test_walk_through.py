"""The two rules that CONTRIBUTING.rst adds, with their code taken from that page."""

import pathlib
import re
import sys
import textwrap
import types

import pytest
from nova import objects

from accel_sched import order
from accel_sched.model.rule import Tier
from accel_sched.sandbox import NoValidHost
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, Mode, spread

PAGE = pathlib.Path(__file__).parents[2] / "CONTRIBUTING.rst"
SECTION = (
    PAGE.read_text().partition("\nAdding a rule\n")[2].partition("\nOther releases of Nova\n")[0]
)
BLOCKS = re.findall(r"code:: python\n((?:\n|   .*\n)+)", SECTION)
LOCAL_DATA, LINE, TABLE, SPARE_HOSTS = map(textwrap.dedent, BLOCKS)
MODES = [Mode.TRACKER, Mode.PLACEMENT]


def load(monkeypatch, name, code):
    module = types.ModuleType(f"accel_sched.rules.{name}")
    exec(code, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


@pytest.fixture
def local_data(monkeypatch):
    module = load(monkeypatch, "local_data", LOCAL_DATA)
    changed = eval(f"{{{LINE}}}", {**vars(order), **vars(module)})
    [(tier, (_, neighbour, rule))] = changed.items()
    assert type(neighbour) in map(type, order.ORDER[tier])
    monkeypatch.setitem(order.ORDER, tier, [*order.ORDER[tier], rule])


@pytest.fixture
def spare_hosts(monkeypatch):
    rule = load(monkeypatch, "spare_hosts", SPARE_HOSTS).SpareHosts()
    monkeypatch.setitem(order.ORDER, Tier.FIT, [*order.ORDER[Tier.FIT], rule])


def site_of(cloud, mode, gpus):
    """Return 120 hosts, of which the first few have this many GPUs and the rest have one."""
    sizes = [*gpus, *[1] * (120 - len(gpus))]
    site = GpuSite(
        cloud, mode, [Machine(f"h{n}", spread(GPU, size)) for n, size in enumerate(sizes)]
    )
    cloud.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1"})
    return site


@pytest.mark.parametrize("mode", MODES)
def test_a_rule_about_a_hint_and_an_aggregate_decides_everywhere(cloud, local_data, gpu_rows, mode):
    """Packing would put h0 last, and h1 differs from it only in its aggregate."""
    site = site_of(cloud, mode, [4, 4])
    cached = objects.Aggregate(cloud.context, name="cached", metadata={"datasets": "laion, coco"})
    cached.create()
    cached.add_host("h0")
    cloud.scheduler.update_aggregates(cloud.context, [cached])

    best, *others = gpu_rows("explain", "--hint", "wants_dataset=coco")
    assert best["Host"] == "h0"
    assert {row["Verdict"] for row in others if row["Host"] != "h0"} == {"unmet"}
    assert "the host lacks the data set coco" in others[-1]["Reason"]
    [room] = gpu_rows("capacity", "--hint", "needs_dataset=coco")
    assert room["Fits"] == 4 and "the host lacks the data set coco" in room["Limited By"]

    assert site.boot("gpu:1").host not in ("h0", "h1")
    hinted = [{"wants_dataset": ["coco"]}, {"needs_dataset": ["coco"]}] * 2
    assert [site.boot("gpu:1", scheduler_hints=hints).host for hints in hinted] == ["h0"] * 4
    with pytest.raises(NoValidHost):
        site.boot("gpu:1", scheduler_hints={"needs_dataset": ["coco"]})
    cached.delete_host("h0")
    cached.destroy()


@pytest.mark.parametrize("mode", MODES)
def test_a_rule_that_counts_across_the_fleet_decides_everywhere(cloud, spare_hosts, gpu_rows, mode):
    """Of three whole hosts two must stay whole, so the 117 small ones and one large one fill."""
    site = site_of(cloud, mode, [4, 4, 4])
    assert gpu_rows("capacity")[0]["Fits"] == 117 + 4
    assert len(site.boot_many(117, "gpu:1")) == 117

    assert gpu_rows("capacity")[0]["Fits"] == 4
    assert {row["Host"] for row in gpu_rows("explain") if row["Rank"]} == {"h0", "h1", "h2"}
    [opened] = {site.boot("gpu:1").host for _ in range(3)}
    verdicts = {
        row["Host"]: row["Verdict"] for row in gpu_rows("explain") if "spare" in row["Reason"]
    }
    assert verdicts == dict.fromkeys({"h0", "h1", "h2"} - {opened}, "refused")

    assert site.boot("gpu:1").host == opened
    with pytest.raises(NoValidHost):
        site.boot("gpu:1")
    [room] = gpu_rows("capacity")
    assert room["Fits"] == 0 and "spare" in room["Limited By"]


def test_the_table_on_the_page_passes(local_data):
    names = {}
    exec(TABLE, names)
    [test] = [value for name, value in names.items() if name.startswith("test_")]
    [(_, rows)] = [mark.args for mark in test.pytestmark]
    assert rows
    for row in rows:
        test(*row)
