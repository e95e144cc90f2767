"""In shadow mode Nova does exactly what it would do without us."""

import gc
import random
import re

from accel_sched.sandbox import NoValidHost, Provider, fpga_host, gpus, host, region
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import SMALL, our_log, wanting
from tests.nova import cyborg

EVERYTHING = "shadow = true\nwarm_first = true\nfold_groups = true\n"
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


def test_hosts_devices_and_placement_calls_are_those_of_stock_nova(cloud, services, monkeypatch):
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
    assert replay(cloud, f"{gpus.PLUGIN}{CHANCY}{services.nova_conf()}{EVERYTHING}", seed) == stock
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
    assert our_log(caplog, "INFO")[-1].endswith("we would have refused it")


def test_but_not_where_only_a_mark_could_have_told(cloud, services, caplog):
    cyborg.add_bitstream(services, "gzip")
    cloud.restart(f"{gpus.PLUGIN}{services.nova_conf()}shadow = true")
    cloud.reset(host("a", cyborg.device("shared")))
    assert [cyborg.boot(cloud, "gzip").host for _ in "12"] == ["a", "a"]
    assert not [line for line in our_log(caplog, "INFO") if line.startswith("Shadow")]
