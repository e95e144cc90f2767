"""The share of GPUs allocated in the experiment of Weng et al., USENIX ATC 2023.

A pod list is shuffled, and filled with random copies, or cut, to 130% of the GPUs. The pods are
placed in turn, and none leaves. Each card is 1,000 units of VGPU, and each CPU 1,000 of VCPU.

The engine places every pod, with the default multipliers and no history at the start. Ranking all
1,213 hosts each time would take many hours, so it is offered the few that lead by its own packing
costs, one for each distinct state. ``--offer 1213`` offers every state that has room. Nova's
weighers do not run; ties go to the host with the most RAM and CPUs free, as they would have it.
"""

from __future__ import annotations

import argparse
import csv
import dataclasses
import heapq
import pathlib
import random
import statistics
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from os_resource_classes import MEMORY_MB, VCPU, VGPU

from accel_sched import conf, order
from accel_sched.engine import facts as multipliers
from accel_sched.engine import weights
from accel_sched.engine.cycle import Cycle, Services
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.history import History
from accel_sched.engine.ports import Claimant, Regions, Weighed, Weights
from accel_sched.engine.ranking import Site
from accel_sched.engine.weights import Competition
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.candidates import Candidate, Reply, Summaries
from accel_sched.model.fragmentation import Packer, Shape
from accel_sched.model.groups import Group
from accel_sched.model.hosts import Device, Host, HostFacts
from accel_sched.model.locations import Topology
from accel_sched.model.models import Ask
from accel_sched.model.query import CandidateQuery, Params
from accel_sched.model.request import Request
from accel_sched.pci.tracker import PciTracker
from accel_sched.request import extra_specs, resolution

LISTS = ("default", "multigpu50", "cpu250", "gpushare100")
CARD = 1000
DEMAND = 1.3

VOCABULARY = Vocabulary()
DEFAULTS = {option.name: str(option.default) for option in conf.OPTS}
MULTIPLIERS = multipliers.Multipliers(*(float(DEFAULTS[name]) for name in multipliers.OPTIONS))


@dataclasses.dataclass(eq=False)
class State:
    """Hosts with the same room. Their cards are sorted, the emptiest last."""

    number: int
    room: Host
    hosts: int = 0


class Cluster:
    def __init__(self, rooms: Sequence[Host]) -> None:
        self._history = History()
        self._most_ram = max(room.free_ram for room in rooms)
        self._most_cpus = max(room.free_cpus for room in rooms)
        # In the order of their numbers, with those that no host is in any more.
        self._states: list[State] = []
        self._current: dict[Hashable, State] = {}
        # For each shape, a heap of the states that the packer has judged, and how far it has got.
        self._packer = Packer({})
        self._judged: dict[Shape, tuple[list[tuple[float, bool, float, int]], int]] = {}
        for room in rooms:
            self._add_host(room)

    def place(self, pod: Shape, offer: int) -> bool:
        states = {str(state.number): state for state in self._leaders(pod, offer)}
        if not states:
            return False
        winner, after = ask_engine(self._history, pod, {n: s.room for n, s in states.items()})
        state = states[winner]
        state.hosts -= 1
        if not state.hosts:
            del self._current[state.room.hardware]
        cards = sorted(card.free for card in after.accelerators)
        self._add_host(host_with(after.free_ram, after.free_cpus, cards))
        return True

    def _add_host(self, room: Host) -> None:
        if not (state := self._current.get(room.hardware)):
            state = self._current[room.hardware] = State(len(self._states), room)
            self._states.append(state)
        state.hosts += 1

    def _leaders(self, pod: Shape, most: int) -> list[State]:
        if self._history.shapes.packer() is not self._packer:
            self._packer, self._judged = self._history.shapes.packer(), {}
        heap, seen = self._judged.get(pod, ([], 0))
        for state in self._states[seen:] if seen else self._current.values():
            room = state.room
            if state.hosts and has_room(room, pod):
                ways = (taking(room, pod, cards) for cards in choices(room, pod))
                cost = min(self._packer.cost(room, pod, taken) for taken in ways)
                has_spares = not pod.devices and room.accelerators[-1].free > 0
                roominess = room.free_ram / self._most_ram + room.free_cpus / self._most_cpus
                heapq.heappush(heap, (cost, has_spares, -roominess, state.number))
        leaders: list[tuple[float, bool, float, int]] = []
        while heap and len(leaders) < most:
            entry = heapq.heappop(heap)
            if self._states[entry[-1]].hosts:
                leaders.append(entry)
        for entry in leaders:
            heapq.heappush(heap, entry)
        self._judged[pod] = heap, len(self._states)
        return [self._states[entry[-1]] for entry in leaders]


def has_room(room: Host, pod: Shape) -> bool:
    count = len(pod.devices)
    if room.free_cpus < pod.cpus or room.free_ram < pod.ram or len(room.accelerators) < count:
        return False
    return not count or room.accelerators[-count].free >= pod.devices[0].amount


def choices(room: Host, pod: Shape) -> Iterator[Sequence[int]]:
    """The different sets of cards that a pod could get. Several cards are always whole ones."""
    if len(pod.devices) == 1:
        cards = {card.free: index for index, card in enumerate(room.accelerators)}
        yield from ([index] for free, index in cards.items() if free >= pod.devices[0].amount)
    else:
        yield range(len(room.accelerators) - len(pod.devices), len(room.accelerators))


def host_with(ram: int, cpus: int, free: Sequence[int]) -> Host:
    cards = (Device(str(number), VGPU, units, CARD) for number, units in enumerate(free))
    return Host("", ram, cpus, tuple(cards))


def taking(room: Host, pod: Shape, cards: Sequence[int]) -> list[tuple[Device, int]]:
    return [(room.accelerators[index], ask.amount) for index, ask in zip(cards, pod.devices)]


def ask_engine(history: History, pod: Shape, rooms: dict[str, Host]) -> tuple[str, Host]:
    """The host that wins, and its room afterwards. Ties go to the first."""
    groups = [Group(str(n), {name: amount}) for n, (name, amount, _) in enumerate(pod.devices, 1)]
    parsed = extra_specs.parse({}, (), VOCABULARY)
    asked = resolution.resolve(groups, parsed, VOCABULARY)
    candidates = [candidate(n, pod, cards) for n in rooms for cards in choices(rooms[n], pod)]
    cloud = PaperCloud(Reply(candidates, summaries(rooms)))
    cycle = Cycle(
        Request(asked, pod, tie_break=list(rooms).index),
        Site(order.ORDER, Topology(), Competition.of(0, [MULTIPLIERS]), history),
        Fleet(VOCABULARY, PciTracker(VOCABULARY.classes), Regions()),
        Services(cloud, cloud, Claimant()),
    )
    cycle.ask(CandidateQuery(()), lambda: cloud.reply)
    best = cycle.place().ranking[0]
    cycle.take(best)
    return best.host.uuid, cycle.fleet.hosts[best.host.uuid]


class PaperCloud:
    """Placement with one reply, and a Nova that has no filters and no weighers of its own."""

    subset_size = max_attempts = 1

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self.removed_by: dict[str, set[str]] = {}

    def find(self, query: CandidateQuery) -> Reply:
        return self.reply

    def providers_matching(self, params: Params) -> set[str]:
        return set(self.reply.summaries)

    def read(self, hosts: Collection[str]) -> dict[str, HostFacts]:
        return dict.fromkeys(hosts, HostFacts(multipliers=MULTIPLIERS))

    def filter(self, candidates: Mapping[str, list[Candidate]]) -> Mapping[str, list[Candidate]]:
        return candidates

    def weigh(self, hosts: Collection[Host], ours: Weights) -> Weighed:
        totals = weights.totals(hosts, ours)
        return {host: totals[host] for host in sorted(totals, key=lambda host: -totals[host])}


def summaries(rooms: dict[str, Host]) -> Summaries:
    """As placement would report these hosts."""

    def summary(root: str, parent: str | None, **resources: tuple[int, int]) -> dict[str, object]:
        return {
            "root_provider_uuid": root,
            "parent_provider_uuid": parent,
            "traits": [],
            "resources": {
                name: {"capacity": capacity, "used": capacity - free}
                for name, (free, capacity) in resources.items()
            },
        }

    found = {}
    for name, room in rooms.items():
        ram, cpus = room.free_ram, room.free_cpus
        found[name] = summary(name, None, MEMORY_MB=(ram, ram), VCPU=(cpus, cpus))
        for index, card in enumerate(room.accelerators):
            found[f"{name}.{index}"] = summary(name, name, VGPU=(card.free, CARD))
    return found


def candidate(host: str, pod: Shape, cards: Sequence[int]) -> Candidate:
    allocations = {host: {"resources": {MEMORY_MB: pod.ram, VCPU: pod.cpus}}}
    mappings = {"": [host]}
    for number, (index, (name, amount, _)) in enumerate(zip(cards, pod.devices), 1):
        allocations[f"{host}.{index}"] = {"resources": {name: amount}}
        mappings[str(number)] = [f"{host}.{index}"]
    return {"allocations": allocations, "mappings": mappings}


def units(pod: Shape) -> int:
    return sum(ask.amount for ask in pod.devices)


def arrivals(pods: Sequence[Shape], capacity: int, seed: int) -> Iterator[Shape]:
    rng = random.Random(seed)
    waiting, asked = rng.sample(pods, len(pods)), 0
    while asked < DEMAND * capacity:
        pod = waiting.pop() if waiting else rng.choice(pods)
        asked += units(pod)
        yield pod


def allocated(rooms: Sequence[Host], pods: Sequence[Shape], seed: int, offer: int) -> float:
    """The percentage of all GPU units."""
    capacity = CARD * sum(len(room.accelerators) for room in rooms)
    cluster = Cluster(rooms)
    placed = (pod for pod in arrivals(pods, capacity, seed) if cluster.place(pod, offer))
    return 100 * sum(map(units, placed)) / capacity


def read(path: pathlib.Path, *columns: str) -> list[list[int]]:
    with path.open(newline="") as lines:
        return [[int(row[column]) for column in columns] for row in csv.DictReader(lines)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="with the paper's openb_*.csv files")
    parser.add_argument("--lists", nargs="+", default=LISTS, help="the pod lists to place")
    parser.add_argument("--seeds", type=int, default=10, help="runs for each list")
    parser.add_argument("--offer", type=int, default=3, help="hosts that the engine chooses among")
    args = parser.parse_args()

    nodes = read(args.folder / "openb_node_list_gpu_node.csv", "memory_mib", "cpu_milli", "gpu")
    rooms = [host_with(ram, cpus, [CARD] * cards) for ram, cpus, cards in nodes]
    for name in args.lists:
        path = args.folder / f"openb_pod_list_{name}.csv"
        rows = read(path, "memory_mib", "cpu_milli", "num_gpu", "gpu_milli")
        pods = [Shape(ram, cpus, (Ask(VGPU, share),) * cards) for ram, cpus, cards, share in rows]
        runs = [allocated(rooms, pods, seed, args.offer) for seed in range(args.seeds)]
        spread = f"{min(runs):.2f} to {max(runs):.2f} over {len(runs)} seeds"
        print(f"{name}: {statistics.mean(runs):.2f}% of GPUs allocated ({spread})", flush=True)


if __name__ == "__main__":
    main()
