"""Racers whose steps are interleaved by a seed, with the hosts' own saves among them."""

import collections
import contextlib
import functools
import random
import threading

import pytest

from accel_sched.engine import verification
from accel_sched.sandbox import WEIGHERS, NoValidHost
from tests.nova import cyborg
from tests.nova.busy_site import BusySite
from tests.nova.interleaving import Interleaving
from tests.sites.gpu_site import PINNED
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, Mode, spread

GPUS = spread(GPU, 4)
RACKS = f"{WEIGHERS}[accel_sched]\ntopology_keys = rack\n"
SMALL_NODE = Node(shared_cpus=0, dedicated_cpus=8)


class Race:
    def __init__(self, site, monkeypatch, seed, nova_conf=WEIGHERS):
        self.site, self.chance = site, random.Random(seed)
        self.steps = Interleaving(monkeypatch, self.chance)
        self._claiming = set()
        site.restart(nova_conf)  # The servers that filled the hosts are no guide to packing.

    def run(self, *requests):
        """Each request is a function that asks the API. Return the hosts, with None for a refusal.

        A build that fails raises ClaimFailed.
        """
        before = {host: self.site.consumers(host) for host in self.site.computes}
        ended = self.steps.run(*(functools.partial(self._follow, ask) for ask in requests))
        for host, earlier in before.items():
            built = {server.uuid for chosen in ended for server in chosen if server.host == host}
            assert self.site.consumers(host) == earlier | built, "an allocation has leaked"
        return [chosen[0].host if chosen else None for chosen in ended]

    def _follow(self, ask):
        self.steps.step(self.chance.choice([0.001, 0.001, 0.001, 0.1, 0.3]))
        request = ask()
        chosen = self.site.choose(request)
        self.steps.step()
        self.site.answer(request, chosen)
        for server in chosen:
            self.steps.step(self.chance.choice([0.01, 0.05, 3]))
            while server.host in self._claiming:  # A host claims for one server at a time.
                self.steps.step()
            self._claiming.add(server.host)
            for _ in self.site.build_in_steps(request, server):
                self.steps.step()
            self._claiming.remove(server.host)
        return chosen


def boot(site, *args, **fields):
    return functools.partial(site.accept, *args, **fields)


@pytest.mark.parametrize("seed", range(12))
def test_racers_overfill_no_host_and_none_is_refused_beside_room(cloud, monkeypatch, seed):
    site = BusySite(cloud, Mode.TRACKER, [Machine(name, GPUS) for name in "ab"])
    chance = random.Random(seed)
    for host in "ab":
        site.run_on(host, f"gpu:{chance.randint(1, 3)}")
    asked = [(chance.choice([1, 1, 1, 2, 3]), chance.choice([1, 1, 1, 2])) for _ in range(5)]
    requests = [boot(site, f"gpu:{gpus}", count=count) for gpus, count in asked]
    hosts = Race(site, monkeypatch, seed).run(*requests)
    for (gpus, count), host in zip(asked, hosts):
        assert host or sum(site.free_gpus(name) // gpus for name in "ab") < count


@pytest.mark.parametrize("seed", range(6))
def test_racers_that_the_used_hosts_can_hold_break_no_whole_host(cloud, monkeypatch, seed):
    site = BusySite(cloud, Mode.TRACKER, [Machine(name, GPUS) for name in ("a", "b", "c", "whole")])
    for host, gpus in ("a", 3), ("b", 3), ("c", 1):
        site.run_on(host, f"gpu:{gpus}")
    hosts = Race(site, monkeypatch, seed).run(*[boot(site, "gpu:1")] * 5)
    assert sorted(hosts) == list("abccc")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
def test_pinned_racers_get_a_numa_node_each(cloud, monkeypatch, mode, seed):
    """Each node has two GPUs, and CPUs for one such server. Placement sees room for three."""
    site = BusySite(cloud, mode, [Machine("a", GPUS, [SMALL_NODE] * 2)])
    hosts = Race(site, monkeypatch, seed).run(*[boot(site, "gpu:1", PINNED, vcpus=5)] * 3)
    assert collections.Counter(hosts) == {"a": 2, None: 1}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("aliases", ["", "gpu:1"])
def test_the_members_of_an_affinity_group_share_a_host(cloud, monkeypatch, aliases, seed):
    site = BusySite(cloud, Mode.TRACKER, [Machine(name, GPUS) for name in "abc"])
    member = boot(site, aliases, vcpus=16, group=site.server_group("affinity"))
    hosts = Race(site, monkeypatch, seed).run(*[member] * 4)
    assert hosts[0] and hosts == hosts[:1] * 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most", [1, 2])
def test_the_members_of_an_anti_affinity_group_keep_their_limit(cloud, monkeypatch, most, seed):
    site = BusySite(cloud, Mode.TRACKER, [Machine(name, GPUS) for name in "ab"])
    member = boot(site, group=site.server_group("anti-affinity", max_server_per_host=str(most)))
    hosts = Race(site, monkeypatch, seed).run(*[member] * (2 * most + 1))
    assert collections.Counter(hosts) == {"a": most, "b": most, None: 1}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
def test_a_required_rack_holds(cloud, monkeypatch, mode, seed):
    machines = [Machine(f"{r}{n}", GPUS, location={"rack": r}) for r in "ab" for n in range(3)]
    site = BusySite(cloud, mode, machines)
    specs, group = {"others:together:rack": "required"}, site.server_group("soft-anti-affinity")
    member = boot(site, "gpu:4", specs, vcpus=64, ram=400 * GIB, group=group)
    hosts = Race(site, monkeypatch, seed, RACKS).run(*[member] * 3)
    assert sorted(hosts, key=str) in (["a0", "a1", "a2"], ["b0", "b1", "b2"])


@pytest.mark.parametrize("seed", range(2))
def test_it_holds_beside_a_plain_member_that_is_in_no_rack(cloud, monkeypatch, seed):
    machines = [Machine(f"{r}{n}", GPUS, location={"rack": r}) for r in "ab" for n in range(3)]
    site = BusySite(cloud, Mode.TRACKER, [*machines, Machine("head")])
    specs, group = {"others:together:rack": "required"}, site.server_group("soft-anti-affinity")
    site.run_on("head", group=group)
    member = boot(site, "gpu:4", specs, vcpus=64, ram=400 * GIB, group=group)
    hosts = Race(site, monkeypatch, seed, RACKS).run(*[member] * 3)
    assert sorted(hosts, key=str) in (["a0", "a1", "a2"], ["b0", "b1", "b2"])


@pytest.mark.parametrize("seed", range(3))
def test_of_two_racers_that_both_give_way_one_gets_the_last_gpu(cloud, monkeypatch, seed):
    site = BusySite(cloud, Mode.TRACKER, [Machine("a", GPUS[:1])])
    race, verify = Race(site, monkeypatch, seed), verification.Verifier.may_stay
    chosen, claimed, verdicts = set(), set(), []
    look = verification.Verifier.looks_again

    def meet(arrived):
        arrived.add(threading.get_ident())
        while len(arrived) < 2:
            race.steps.step()

    def look_together(*args):
        again = look(*args)
        meet(chosen)
        return again

    def verify_together(*args):
        meet(claimed)
        verdicts.append(may_stay := verify(*args))
        while len(verdicts) < 2:
            race.steps.step()
        return may_stay

    monkeypatch.setattr(verification.Verifier, "looks_again", look_together)
    monkeypatch.setattr(verification.Verifier, "may_stay", verify_together)
    hosts = race.run(*[boot(site, "gpu:1")] * 2)
    assert (verdicts[:2], set(hosts)) == ([False, False], {"a", None})


@pytest.mark.parametrize("seed", range(10))
def test_no_racer_for_a_shared_region_is_refused_beside_a_safe_slot(
    cloud, services, monkeypatch, seed
):
    for image in "aes", "gzip":
        cyborg.add_bitstream(services, image)
    cloud.restart(WEIGHERS + services.nova_conf())
    cloud.reset(*cyborg.one_each(cyborg.device("r", slots=2)))
    steps = Interleaving(monkeypatch, random.Random(seed))

    def land(image):
        with contextlib.suppress(NoValidHost):
            return cyborg.boot(cloud, image) and image

    placed = list(
        filter(None, steps.run(*(functools.partial(land, i) for i in ["aes", "gzip"] * 2)))
    )
    assert placed in (["aes"] * 2, ["gzip"] * 2)
