"""What the seam relies on in Nova, and which Novas it accepts."""

import threading
import types

import pytest
from nova import context
from nova.scheduler import filters, manager, utils, weights

from accel_sched.errors import UnsupportedNova
from accel_sched.nova import runtime
from accel_sched.sandbox import FULL, STOCK, WEIGHERS, Provider, fpga_host
from tests.flavors import BARE, held_by, region_of, spy_on_loads, start_worker, wanting
from tests.nova import cyborg


@pytest.fixture
def stock(cloud):
    cloud.restart(STOCK)
    cloud.reset(fpga_host("a", None, None), fpga_host("b", None, None))
    return cloud


def test_nova_claims_and_binds_a_hosts_first_candidate(stock, monkeypatch):
    sort, firsts = stock.scheduler._get_sorted_hosts, []

    def reversing(*args):
        hosts = sort(*args)
        hosts[0].allocation_candidates.reverse()
        firsts.append(hosts[0].allocation_candidates[0])
        return hosts

    monkeypatch.setattr(stock.scheduler, "_get_sorted_hosts", reversing)
    server = stock.boot(BARE)
    assert held_by(stock, server.uuid) == firsts[0]["allocations"].keys()
    assert [Provider(region_of(server)).uuid] == firsts[0]["mappings"]["1"]


def test_nova_loads_only_the_hosts_that_the_summaries_name(stock, monkeypatch):
    client = type(stock.scheduler.placement_client)
    ask, only = client.get_allocation_candidates, Provider("b").uuid

    def trimmed(*args):
        candidates, summaries, version = ask(*args)
        return candidates, {only: summaries[only]}, version

    monkeypatch.setattr(client, "get_allocation_candidates", trimmed)
    loads = spy_on_loads(stock, monkeypatch)
    assert (stock.boot(BARE).host, loads) == ("b", [["b"]])


def test_nova_asks_its_cells_through_one_function_in_the_requests_thread(stock, monkeypatch):
    def scatter(*args, real=context.scatter_gather_cells):
        threads.append(threading.get_ident())
        return real(*args)

    threads = []
    monkeypatch.setattr(context, "scatter_gather_cells", scatter)
    list(stock.scheduler.host_manager.get_host_states_by_uuids(stock.context, None, None))
    assert threads == [threading.get_ident()]


def test_nova_does_not_clamp_weights():
    weigher = types.SimpleNamespace(
        minval=0, maxval=1, weigh_objects=lambda *_: [3, -2], weight_multiplier=lambda _: 1
    )
    hosts = [types.SimpleNamespace(host=name, nodename=name) for name in "ab"]
    weighed = weights.HostWeightHandler().get_weighed_objects([weigher], hosts, None)
    assert [one.weight for one in weighed] == [3, -2]


def test_claiming_a_candidate_twice_gives_no_more(stock, monkeypatch):
    claim = utils.claim_resources
    monkeypatch.setattr(utils, "claim_resources", lambda *a, **k: claim(*a, **k) and claim(*a, **k))
    held = stock.placement.client.allocations(stock.boot(BARE).uuid)
    assert sorted(amount for some in held.values() for amount in some.values()) == [1, 1, 1, 2048]


def test_loading_twice_wraps_once_and_the_classes_share_one_runtime(cloud):
    wrapped = manager.SchedulerManager._get_sorted_hosts
    cloud.restart(FULL)
    assert manager.SchedulerManager._get_sorted_hosts is wrapped
    hosts = cloud.scheduler.host_manager
    ours = [one for one in (*hosts.weighers, *hosts.enabled_filters) if hasattr(one, "runtime")]
    assert [one.runtime for one in ours] == [runtime.shared()] * 4


@pytest.mark.parametrize("replacement", [lambda self, spec: None, None])
@pytest.mark.parametrize(
    ("owner", "name"), [(manager.SchedulerManager, "_get_sorted_hosts"), (utils, "claim_resources")]
)
def test_a_different_nova_is_refused(cloud, monkeypatch, owner, name, replacement):
    monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(UnsupportedNova, match=f"{name}.*Nova 27"):
        cloud.restart(WEIGHERS)


def test_a_nova_whose_hosts_have_no_candidates_is_refused(cloud, monkeypatch):
    monkeypatch.delattr(filters, "CandidateFilterMixin")
    with pytest.raises(UnsupportedNova, match=r"allocation candidates.*Nova 27"):
        cloud.restart(WEIGHERS)


def test_a_new_optional_argument_passes_through(cloud, monkeypatch):
    original, passed = manager.SchedulerManager._get_sorted_hosts.__wrapped__, []

    def newer(self, spec_obj, host_states, index, thoroughly=False):
        passed.append(thoroughly)
        return original(self, spec_obj, host_states, index)

    monkeypatch.setattr(manager.SchedulerManager, "_get_sorted_hosts", newer)
    cloud.restart(WEIGHERS)
    sort = cloud.scheduler._get_sorted_hosts
    monkeypatch.setattr(cloud.scheduler, "_get_sorted_hosts", lambda *a: sort(*a, thoroughly=True))
    cloud.reset(fpga_host("a", *"uvwxyz"))
    assert (region_of(cloud.boot(wanting("x"))), passed) == ("a.r3", [True])


def test_a_worker_reads_the_catalog_before_its_first_request(cloud, services):
    image = cyborg.add_bitstream(services, "gzip")
    cloud.restart(f"{WEIGHERS}{services.nova_conf()}catalog_wait = 0")
    start_worker(cloud)
    services.fault = "hang"
    cloud.reset(*cyborg.one_each(cyborg.device("blank"), cyborg.device("warm", "gzip", image)))
    assert cyborg.region(cyborg.boot(cloud, "gzip")) == "warm"
