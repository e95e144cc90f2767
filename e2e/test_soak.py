"""A seeded mix of boots and faults, in which no server may get or lose its function wrongly.

The seed fixes the events. It cannot fix how they interleave, nor what the keeper does meanwhile.
"""

import collections
import random

from controlplane.cards import CARDS

WAYS = ("by_name", "by_function_id", "by_bitstream", "by_hint")
FUNCTIONS = ("gzip", "aes", "fft")
# Six regions have room for this many servers of three functions, and for a fault or two.
MOST_SERVERS = 5
LEAST_ACTIVE_SHARE = 0.7

KINDS = (
    *(f"ACTIVE {way.replace('_', ' ')}" for way in WAYS),
    *("concurrent boots", "deletes", "failed builds", "reschedules"),
    *("power cycles", "power cycles under a server", "keeper loads", "loads on demand"),
)
# A short soak can miss a kind by chance, as when a rival takes each failed build's alternate.
MOST_EXTRA_ROUNDS = 3


class Soak:
    def __init__(self, cloud, tenant, seed):
        self.counts = collections.Counter()
        self.faults = collections.Counter()
        self.functions = [tenant.function(name) for name in FUNCTIONS]
        self._cloud = cloud
        self._tenant = tenant
        self._random = random.Random(seed)
        self._workloads = {way: list(map(getattr(tenant, way), self.functions)) for way in WAYS}
        self._servers = []

    def round(self):
        """Every kind of event, in a random order."""
        events = [self.boot, self.wave, self.delete, self.failed_build]
        events = [*2 * events, self.power_cycle]
        self._random.shuffle(events)
        for event in events:
            for card in CARDS:
                self._cloud.cards.set_programming(card, seconds=self._random.uniform(0, 1.5))
            event()
        loads = [call for call in self._cloud.cards.program_calls() if call.succeeded]
        self.counts["keeper loads"] = sum(call.by_keeper for call in loads)
        self.counts["loads on demand"] = sum(not call.by_keeper for call in loads)
        self.counts["rounds"] += 1

    def missing_kinds(self):
        return [kind for kind in KINDS if not self.counts[kind]]

    def boot(self):
        self._make_room(1)
        way = self._random.choice(WAYS)
        self._settle(way, self._tenant.request(self._workload(way)))

    def wave(self):
        """Ask for a server in each way, all at once."""
        self._make_room(len(WAYS))
        requests = self._tenant.request_together([self._workload(way) for way in WAYS])
        started = [self._settle(way, request) for way, request in zip(WAYS, requests)]
        self.counts["concurrent boots"] += sum(started)

    def delete(self):
        if server := self._pick(self._servers):
            self._servers.remove(server)
            self._cloud.delete(server)
            self.counts["deletes"] += 1

    def failed_build(self):
        """Fail a spawn, and let a rival boot between the choice of alternates and their use."""
        self._make_room(2)
        way = self._random.choice(WAYS)
        request, host = self._tenant.request_failing(self._workload(way))
        self.boot()
        self._cloud.builds.release()
        self.counts["failed builds"] += bool(host)
        self.counts["reschedules"] += self._settle(way, request) and bool(host)

    def power_cycle(self):
        """Cycle a loaded card, busy or idle. No boot is under way until the agent has reported."""
        cards, devices = self._cloud.cards, self._cloud.devices
        card = self._pick([card for card in CARDS if cards.image(card)])
        if not card:
            return
        lost = [function.id for function in self.functions].index(cards.contents(card).function)
        busy = any(card in server.cards for server in self._servers)
        devices.power_cycle(card)
        self.counts["power cycles"] += 1
        self.counts["power cycles under a server"] += busy
        # The function that the card has just lost is the one most likely to be sent there.
        self._make_room(1)
        way = self._random.choice(WAYS)
        self._settle(way, self._tenant.request(self._workloads[way][lost]))

    def _workload(self, way):
        return self._random.choice(self._workloads[way])

    def _pick(self, choices):
        # One draw whatever there is to choose from, so that the later events stay the seed's.
        fraction = self._random.random()
        return choices[int(fraction * len(choices))] if choices else None

    def _make_room(self, count):
        while len(self._servers) + count > MOST_SERVERS:
            self._cloud.delete(self._servers.pop(0))
            self.counts["deletes"] += 1

    def _settle(self, way, request):
        """Count how a boot ended, and say whether its server is ACTIVE."""
        view = self._cloud.settled(request)
        self.counts["boots"] += 1
        if view["status"] != "ACTIVE":
            self.faults[view["fault"]["message"].replace(request.id, "<id>")[:90]] += 1
            self._cloud.delete(request)
            return False
        self._servers.append(self._cloud.active(request))
        self.counts["ACTIVE"] += 1
        self.counts[f"ACTIVE {way.replace('_', ' ')}"] += 1
        return True


def test_no_server_gets_a_wrong_function(control_plane, cloud, tenant, report, pytestconfig):
    seed, rounds = pytestconfig.getoption("soak_seed"), pytestconfig.getoption("soak_rounds")
    cloud.reset()
    soak = Soak(cloud, tenant, seed)
    kept = [{"name": function.name, "idle": 1} for function in soak.functions[:2]]

    with control_plane.scheduler("soak"), control_plane.keeper("soak", *kept):
        for played in range(rounds + MOST_EXTRA_ROUNDS):
            if played >= rounds and not soak.missing_kinds():
                break
            soak.round()
            assert tenant.wrong_starts() == []
            assert tenant.overwrites() == []

    counts = soak.counts
    report(f"soak with seed {seed}:")
    for what, count in [*sorted(counts.items()), *soak.faults.items()]:
        report(f"  {count:4} {what}")

    assert tenant.overwrites() == []
    assert len(tenant.stays()) == counts["ACTIVE"] >= LEAST_ACTIVE_SHARE * counts["boots"]
    assert soak.missing_kinds() == []
