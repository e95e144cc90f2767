"""Whatever a rule reads, it sees the same in a command as in the scheduler."""

import pytest

from accel_sched import order
from accel_sched.model.options import Obstacle, Severity
from accel_sched.model.rule import FleetRule, Rule, Score, Tier
from accel_sched.sandbox import NoValidHost
from tests.flavors import SMALL, fail_builds, gpu_host
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, Mode, spread

ONE_GPU = {"resources1:PGPU": "1"}
REFUSED = Obstacle(Severity.UNSAFE, "own", "the site's own rule says so")


@pytest.fixture
def add(monkeypatch):
    return lambda rule: monkeypatch.setitem(order.ORDER, Tier.FIT, [*order.ORDER[Tier.FIT], rule])


class Watching(Rule):
    def __init__(self):
        self.seen = {}

    def score(self, context, option):
        self.seen[option.host.uuid] = option.host
        return Score()


class KeepsLastHosts(FleetRule[int]):
    def survey(self, context, fleet):
        return len(fleet.hosts)

    def refuses(self, context, option):
        return REFUSED if self.findings(context) <= 2 else None


class OneForEachFeed(FleetRule):
    """The first letter of a host's name stands for its power feed."""

    def survey(self, context, fleet):
        return fleet.placed

    def refuses(self, context, option):
        feeds = [host.name[0] for host in self.findings(context)]
        return REFUSED if option.host.name[0] in feeds else None


@pytest.mark.parametrize(
    "weighers", ["accel_sched.all_weighers", "accel_sched.nova.weighers.FunctionWeigher"]
)
def test_explain_shows_a_rule_the_same_hosts_as_the_scheduler(cloud, add, gpu_rows, weighers):
    cloud.reset(gpu_host("failing", 1), gpu_host("narrow", 2, **SMALL), gpu_host("wide", 8))
    classes = f"nova.scheduler.weights.all_weighers,{weighers}"
    cloud.restart(f"[filter_scheduler]\nweight_classes = {classes}")
    cloud.add_flavor("gpu", ONE_GPU)
    fail_builds(cloud, "failing")
    add(rule := Watching())

    best = gpu_rows("explain")[0]["Host"]
    in_explain, rule.seen = rule.seen, {}
    assert cloud.boot(ONE_GPU).host == best
    assert rule.seen == in_explain
    assert [host.name for host in in_explain.values() if host.fails_builds] == ["failing"]


def test_a_survey_loses_a_host_that_fills_as_a_later_request_would(cloud, add, gpu_rows):
    site = GpuSite(cloud, Mode.PLACEMENT, [Machine(f"h{n}", spread(GPU, 2)) for n in range(5)])
    cloud.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1"})
    add(KeepsLastHosts())
    assert gpu_rows("capacity")[0]["Fits"] == 6
    with pytest.raises(NoValidHost):
        site.boot_many(7, "gpu:1")
    for _ in range(6):
        site.boot("gpu:1")
    with pytest.raises(NoValidHost):
        site.boot("gpu:1")


def test_a_survey_may_return_the_hosts_that_are_placed(cloud, add):
    cloud.reset(*(gpu_host(f"{feed}{n}", 1) for feed in "abc" for n in range(2)))
    add(OneForEachFeed())
    assert {server.host[0] for server in cloud.boot_many(3, ONE_GPU)} == set("abc")
