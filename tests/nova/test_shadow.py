"""In shadow mode Nova does exactly what it would do without us."""

import gc
import random
import re

import pytest
from nova.scheduler.filters.compute_filter import ComputeFilter

from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host, gpus, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import SMALL, gpu_host, group_with_members, our_log, questions, wanting
from tests.nova import cyborg

# Nova then draws random numbers, which we must not disturb.
CHANCY = "host_subset_size = 2\nshuffle_best_same_weighed_hosts = true\n"


def replay(cloud, nova_conf, seed):
    cloud.restart(nova_conf)
    gc.collect()  # Ends the background refreshes of earlier schedulers.
    # Nova takes equal hosts in the order of a set, so no two are equal.
    cloud.reset(
        *(gpus.gpu_host(f"gpu{n}", 4, link_size=2, ram=200_000 + n) for n in range(2)),
        *(fpga_host(f"fpga{n}", "aes", "gzip", None, ram=100_000 + n) for n in range(2)),
        host("fixed", region("fixed.r0", "md5", programmable=False)),
        host("cyborg", cyborg.device("shared"), ram=50_000),
    )
    chance, running, landed = random.Random(seed), [], []
    random.seed(seed)
    for _ in range(24):
        if running and chance.random() < 0.4:
            cloud.delete(running.pop(chance.randrange(len(running))))
        flavors = [{}, wanting("gzip"), wanting("fft", strength="misspelt"), gpus.flavor(2), None]
        specs, count = chance.choice(flavors), chance.choice([1, 1, 2])
        try:
            if specs is None:
                servers = cloud.schedule(
                    cyborg.request_spec(cloud, chance.choice(["gzip", "aes"])), count
                )
            else:
                servers = cloud.boot_many(count, specs)
        except NoValidHost:
            servers = []
        running += servers
        landed.append([[(s.host, s.devices) for s in (one, *one.alternates)] for one in servers])
    calls = [re.sub("[0-9a-f]{8}-[0-9a-f-]{27}", "ID", call) for call in cloud.placement.requests()]
    return landed, [sorted(re.split("[?&]", call)) for call in calls], random.random()


def writes(calls):
    return [call for call in calls if not any(part.startswith("GET") for part in call)]


def test_hosts_devices_and_writes_are_those_of_stock_nova(cloud, services, monkeypatch):
    client = type(cloud.scheduler.placement_client)
    get, seed = client.get, 0

    def in_a_fixed_order(self, url, **kwargs):
        """Placement lists candidates in the order of a set of suffixes, which are new each time."""
        reply = get(self, url, **kwargs)
        if url.startswith("/allocation_candidates"):
            found = reply.json()
            found["allocation_requests"].sort(key=lambda one: sorted(one["allocations"]))
            reply.json = lambda: found
        return reply

    monkeypatch.setattr(client, "get", in_a_fixed_order)
    for profile in ("gzip", "aes"):
        cyborg.add_bitstream(services, profile)
    stock = replay(cloud, gpus.STOCK + CHANCY, seed)
    landed, calls, chance = replay(
        cloud, f"{gpus.PLUGIN}{CHANCY}{services.nova_conf()}shadow = true", seed
    )
    assert (landed, chance) == (stock[0], stock[2])
    # Nova's calls are all there in their order, and ours only read.
    novas = iter(calls)
    assert all(call in novas for call in stock[1])
    assert writes(calls) == writes(stock[1])
    assert [] in stock[0] and any(len(servers) == 2 for servers in stock[0])


def test_the_log_says_where_we_would_have_done_better(cloud, caplog):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\nshadow = true")
    cloud.reset(fpga_host("big", "aes"), fpga_host("small", "gzip", **SMALL))
    assert [cloud.boot(wanting("gzip")).host for _ in "12"] == ["big", "small"]
    (line,) = (line for line in our_log(caplog, "INFO") if line.startswith("Shadow"))
    assert f"chosen small: group 1 on {Provider('small.r0').uuid}: warm" in line


def test_and_where_we_would_have_refused(cloud, caplog):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\nshadow = true")
    cloud.reset(host("a", region("a.r0", "aes", slots=2)))
    cloud.occupy("a.r0", {FPGA: 1})
    cloud.boot(wanting("gzip"))
    assert "we would have refused it: " in our_log(caplog, "INFO")[-1]


def test_but_not_where_only_a_mark_could_have_told(cloud, services, caplog):
    cyborg.add_bitstream(services, "gzip")
    cloud.restart(f"{gpus.PLUGIN}{services.nova_conf()}shadow = true")
    cloud.reset(host("a", cyborg.device("shared")))
    assert [cyborg.boot(cloud, "gzip").host for _ in "12"] == ["a", "a"]
    assert not [line for line in our_log(caplog, "INFO") if line.startswith("Shadow")]


@pytest.mark.parametrize("best", [0, 9, 19])
def test_it_reports_the_gain_past_novas_limit(cloud, caplog, best):
    cloud.restart(f"{WEIGHERS}[scheduler]\nmax_placement_results = 2\n[accel_sched]\nshadow = true")
    cloud.reset(*(gpu_host(f"h{n}", 4, **(SMALL if n == best else {})) for n in range(20)))
    cloud.occupy(f"h{best}.gpu0", {"PGPU": 1})
    server = cloud.boot({"resources1:PGPU": "1"})
    said = [line for line in our_log(caplog, "INFO") if f"we would have chosen h{best}:" in line]
    assert len(said) == (server.host != f"h{best}")


def test_it_does_not_report_a_host_that_novas_filters_would_refuse(cloud, caplog):
    cloud.restart(f"{WEIGHERS}[accel_sched]\nshadow = true")
    cloud.reset(fpga_host("cold", "aes"), fpga_host("warm", "gzip"))
    group = group_with_members(cloud, "anti-affinity", "warm")
    assert cloud.boot(wanting("gzip"), instance_group=group).host == "cold"
    assert not [line for line in our_log(caplog, "INFO") if line.startswith("Shadow")]


def test_a_plain_server_costs_no_further_question_or_filtering(cloud, caplog, monkeypatch):
    cloud.restart(f"{WEIGHERS}[accel_sched]\nshadow = true")
    cloud.reset(gpu_host("gpu"), host("plain", **SMALL))
    seen = []
    monkeypatch.setattr(ComputeFilter, "host_passes", lambda _, h, __: not seen.append(h.host))
    assert cloud.boot({}).host == "gpu"
    assert (len(questions(cloud)), sorted(seen)) == (1, ["gpu", "plain"])
    assert "we would have chosen plain" in our_log(caplog, "INFO")[-1]


def test_a_malformed_flavor_counts_as_one_that_we_would_have_refused(cloud, caplog):
    cloud.restart(f"{WEIGHERS}[accel_sched]\nshadow = true")
    cloud.reset(fpga_host("a", "gzip"))
    cloud.boot(wanting("gzip", strength="misspelt"))
    assert our_log(caplog, "INFO")[-1].endswith("we would have refused it")
