"""Fleets and requests without Nova, for the tables of every folder that needs none.

    cycle = request([fpga("gzip")], {"a": host(region("gzip"), region()), "b": host(gpu())})

A provider's uuid says where it is: "a" is a host, "a.0" is its first device or card, and "a.0.1" is
the second device on that card. Request groups are numbered from 1.
"""

from __future__ import annotations

import collections
import itertools
import types
from typing import NamedTuple

from accel_sched import order
from accel_sched.engine import weights
from accel_sched.engine.cycle import Cycle, Services
from accel_sched.engine.facts import HostDirectory
from accel_sched.engine.fleet import Fleet
from accel_sched.engine.history import History
from accel_sched.engine.ports import Claimant
from accel_sched.engine.ranking import Site
from accel_sched.engine.weights import Competition
from accel_sched.fpga import profiles, resolution
from accel_sched.fpga.bitstreams import Bitstream, Knowledge, Library
from accel_sched.fpga.demand import Demand
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.scheduling import RequestRegions
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.model.candidates import Reply, by_host, candidate_of
from accel_sched.model.fragmentation import Shape
from accel_sched.model.groups import Group, flavor_groups, profile_group
from accel_sched.model.hosts import Multipliers, PciPool, Report
from accel_sched.model.numa import Cell, Node
from accel_sched.model.query import CandidateQuery, format_amounts
from accel_sched.model.request import PciRequest, Request, ServerGroup
from accel_sched.pci.tracker import PciTracker
from accel_sched.request import extra_specs

GIB = 1024
DEFAULTS = Multipliers(function=100, scarcity=10, packing=20)
MEMORY, VF, SHARING = "CUSTOM_ACCELERATOR_MEMORY_HBM", "SRIOV_NET_VF", "MISC_SHARES_VIA_AGGREGATE"
H100, AUDIO, IB = "CUSTOM_PCI_10DE_2330", "CUSTOM_PCI_10DE_228E", "CUSTOM_PCI_15B3_1021"
A100, T4 = "CUSTOM_A100", "CUSTOM_T4"
TOPOLOGY_KEYS = ("rack", "spine")
PINNED = (Cell(2 * GIB, pinned_cpus=4),)

# The catalog has these functions, with one image each. Only fft says which region type it fits.
FUNCTIONS = {"gzip": "AA", "aes": "BB", "fft": "CC"}
IMAGES = {name: f"{id_.lower() * 4}-0000-0000-0000-000000000000" for name, id_ in FUNCTIONS.items()}
FFT_SHELL, OTHER_SHELL = "01", "02"
LIBRARY = Library(
    Bitstream(Ident(id_), IMAGES[name], name, frozenset([Ident(FFT_SHELL)] * (name == "fft")))
    for name, id_ in FUNCTIONS.items()
)


class Provider(NamedTuple):
    # Each class has its capacity and its use.
    resources: dict[str, tuple[int, int]]
    traits: tuple[str, ...] = ()
    children: tuple[Provider, ...] = ()
    # Only Nova knows the rest. A PCI device has a pool, and may be missing from placement.
    pool: PciPool | None = None
    in_placement: bool = True
    nodes: tuple[Node, ...] = ()
    location: str = ""
    metadata: tuple[tuple[str, str], ...] = ()


def host(*devices, ram=256, cpus=64, disk=1000, own=(), traits=(), nodes=(), at="", **use):
    """RAM is in GiB. ``own`` has the compute node's further classes, as in the flat model.

    ``at`` has a letter for its rack and one for its spine. It may have RAM ``used``, and
    the ``metadata`` of an aggregate.
    """
    totals = {"MEMORY_MB": ram * GIB, "VCPU": cpus, "DISK_GB": disk, **dict(own)}
    resources = {name: (total, 0) for name, total in totals.items() if total}
    used = use.get("used", 0) * GIB
    if used:
        resources["MEMORY_MB"] = ram * GIB, used
    known_to_nova = {
        "nodes": tuple(nodes),
        "location": at,
        "metadata": tuple(use.get("metadata", {}).items()),
    }
    return Provider(resources, ("COMPUTE_NODE", *traits), devices, **known_to_nova)


def pci(resource_class=H100, node=0, total=1, used=0, address="", in_placement=True, **fields):
    found = device(resource_class, total, used, ["COMPUTE_MANAGED_PCI_DEVICE"], **fields)
    pool = PciPool("", resource_class, total - used, address, node)
    return found._replace(pool=pool, in_placement=in_placement)


def on_nodes(*counts, resource_class=H100, **fields):
    """Return this many free PCI devices for each NUMA node."""
    return [
        pci(resource_class, n, **fields) for n, count in enumerate(counts) for _ in range(count)
    ]


def tracked(*counts, **fields):
    """Return a host whose free GPUs only the PCI tracker has, with this many on each node."""
    return host(*on_nodes(*counts, in_placement=False), **fields)


def numa_nodes(*cpus, ram=128):
    """Each node has this many CPUs free to pin, and two nodes share a socket."""
    return [Node(n, n // 2, ram * GIB, free, 0) for n, free in enumerate(cpus)]


def alias(count=1, resource_class=H100, policy="legacy", in_placement=True):
    return {"alias": (count, resource_class, policy, in_placement)}


def of_tracker(count=1, resource_class=H100, policy="legacy"):
    return alias(count, resource_class, policy, in_placement=False)


def shared_storage(disk=1000):
    """It serves every host of the fleet."""
    return Provider({"DISK_GB": (disk, 0)}, (SHARING,))


def card(*devices, link="", memory=0):
    """Each letter of ``link`` is a link group, and ``memory`` is in GiB."""
    links = tuple(f"CUSTOM_LINK_GROUP_{letter}" for letter in link)
    return Provider({MEMORY: (memory * GIB, 0)} if memory else {}, links, devices)


def device(resource_class, total=1, used=0, traits=(), **of_card):
    resources, links, *_ = card(**of_card)
    return Provider({resource_class: (total, used), **resources}, (*traits, *links))


def gpu(**fields):
    return device("PGPU", **fields)


def gpus(free, of=8, **fields):
    return host(*(gpu(used=int(number >= free)) for number in range(of)), **fields)


def vgpus(total=4, **fields):
    return device("VGPU", total, **fields)


def nic(total=8, **fields):
    return device(VF, total, **fields)


def region(holds=None, slots=1, mark=None, shell=None, programmable=True, **fields):
    """``holds`` names the function of its trait, and ``mark`` the one whose image is marked."""
    traits = [
        holds and f"CUSTOM_FPGA_FUNCTION_{FUNCTIONS[holds]}",
        mark and Mark(image=IMAGES[mark]).trait,
        shell and f"CUSTOM_FPGA_REGION_{shell}",
        programmable and "CUSTOM_PROGRAMMABLE",
    ]
    return device("FPGA", slots, traits=filter(None, traits), **fields)


def group(resource_class, amount=1):
    """A request group is its flavor keys, with # in place of its suffix."""
    return {f"resources#:{resource_class}": str(amount)}


GPU, VGPU, FPGA, NIC = map(group, ("PGPU", "VGPU", "FPGA", VF))
ISOLATE = {"group_policy": "isolate"}


def fpga(function, strength="required"):
    return {**FPGA, f"function_name#:{function}": strength}


def with_trait(asked, trait, strength="required"):
    return {**asked, f"trait#:{trait}": strength}


def with_memory(asked, gibibytes, strength="required"):
    return {**asked, f"device_memory#:{gibibytes}GB": strength}


def together(unit, strength="required"):
    return {f"others:together:{unit}": strength}


def image(function):
    """A group of the device profile, whose image Cyborg loads."""
    return {"resources:FPGA": "1", "accel:bitstream_id": IMAGES[function]}


def function_id(function):
    """A group of the device profile, for which Cyborg programs the region every time."""
    return {"resources:FPGA": "1", "accel:function_id": FUNCTIONS[function]}


def summaries_of(fleet):
    """Return placement's provider summaries."""
    summaries = {}

    def add(uuid, provider, parent):
        resources = provider.resources.items()
        summaries[uuid] = {
            "resources": {name: {"capacity": n, "used": used} for name, (n, used) in resources},
            "traits": list(provider.traits),
            "parent_provider_uuid": parent,
            "root_provider_uuid": uuid.split(".")[0],
        }
        for number, child in enumerate(provider.children):
            if child.in_placement:
                add(f"{uuid}.{number}", child, uuid)

    for name, provider in fleet.items():
        add(name, provider, None)
    return summaries


def placement(query, summaries, max_units=()):
    """Return placement's whole reply, found by brute force. ``max_units`` is by provider."""
    # A suffixed group has one provider, but each class of the unsuffixed group has its own.
    parts = [("", {name: amount}) for name, amount in query.amounts("").items()]
    parts += [(suffix, query.amounts(suffix)) for suffix in sorted(query.groups()) if suffix]
    isolates = query.values("group_policy") == ["isolate"]

    def has_room(uuid, amounts):
        own, most = summaries[uuid]["resources"], dict(max_units).get(uuid, 2**31)
        return all(
            name in own and amount <= min(own[name]["capacity"] - own[name]["used"], most)
            for name, amount in amounts.items()
        )

    sharing = [uuid for uuid, one in summaries.items() if SHARING in one["traits"]]
    trees = collections.defaultdict(list)
    for uuid, summary in summaries.items():
        trees[summary["root_provider_uuid"]].append(uuid)
    candidates = []
    for tree in trees.values():
        within_reach = dict.fromkeys([*tree, *sharing])
        choices = [[uuid for uuid in within_reach if has_room(uuid, some)] for _, some in parts]
        for providers in itertools.product(*choices):
            amounts, mappings = [], {}
            for (suffix, some), uuid in zip(parts, providers):
                amounts += [(uuid, name, amount) for name, amount in some.items()]
                mappings[suffix] = list(dict.fromkeys([*mappings.get(suffix, ()), uuid]))
            suffixed = [uuids[0] for suffix, uuids in mappings.items() if suffix]
            candidate = candidate_of(amounts, mappings)
            fits = all(has_room(u, a["resources"]) for u, a in candidate["allocations"].items())
            if fits and not (isolates and len(set(suffixed)) < len(suffixed)):
                candidates.append(candidate)
    offered = {summaries[u]["root_provider_uuid"] for c in candidates for u in c["allocations"]}
    return Reply(candidates, {u: summaries[u] for root in sorted(offered) for u in trees[root]})


class Placement:
    """Answers the engine by brute force. ``max_units`` is by provider."""

    def __init__(self, summaries, fleet, max_units=()):
        self.summaries, self.fleet, self.max_units = summaries, fleet, max_units

    def find(self, query):
        """The servers that the cycle has taken count as claimed."""
        return placement(query, self.summaries | self.fleet.summaries, self.max_units)

    def providers_matching(self, params):
        reply = self.find(CandidateQuery((("resources1", dict(params)["resources"]),)))
        return {uuid for candidate in reply.candidates for uuid in candidate["allocations"]}


class Nova:
    """It has no weighers of its own, and its one filter removes the hosts that are ``down``."""

    subset_size = max_attempts = 1

    def __init__(self, facts, down=(), weighed=None):
        self.removed_by = {}
        self._facts, self._down, self._weighed = facts, down, weighed

    def read(self, hosts):
        return {host: self._facts[host] for host in hosts}

    def filter(self, candidates):
        self.removed_by.setdefault("ComputeFilter", set()).update(candidates.keys() & self._down)
        return {host: some for host, some in candidates.items() if host not in self._down}

    def weigh(self, hosts, ours):
        totals = weights.totals(hosts, ours)
        in_order = sorted(totals, key=lambda host: (-totals[host], host))
        return self._weighed or {host: totals[host] for host in in_order}


def request(wants, fleet, servers=1, ram=2, policy=None, members=(), demand=(), **fields):
    """Return the cycle once placement has answered. ``wants`` lists groups and further keys.

    ``policy`` is the server group's, and ``members`` counts its servers by host. ``demand`` lists
    the functions that were asked for lately. ``cells`` are the server's NUMA cells, and ``facts``
    changes what Nova knows of some hosts. The other ``fields`` go where their names say.
    """
    aliases = {f"alias{n}": keys["alias"] for n, keys in enumerate(wants) if "alias" in keys}
    wants = [keys for keys in wants if "alias" not in keys]
    cells = tuple(fields.pop("cells", ()))
    specs = {
        "resources:VCPU": "1",
        "resources:MEMORY_MB": str(ram * GIB),
        "resources:DISK_GB": "10",
    }
    profile = tuple(keys for keys in wants if any(key.startswith("accel:") for key in keys))
    for number, keys in enumerate((keys for keys in wants if keys not in profile), 1):
        specs.update({key.replace("#", str(number)): value for key, value in keys.items()})
    groups = [*flavor_groups(specs), *itertools.starmap(profile_group, enumerate(profile))]
    groups += [
        Group(f"{name}-{number}", {resource_class: 1}, tracked=None if in_placement else name)
        for name, (count, resource_class, _, in_placement) in aliases.items()
        for number in range(count)
    ]
    vocabulary = Vocabulary(topology_keys=TOPOLOGY_KEYS)
    parsed = extra_specs.parse(specs, {one.suffix for one in groups}, vocabulary)
    parsed.requested_keys.extend(profiles.parse(profile, groups).requested_keys)
    asked = resolution.resolve(groups, parsed, Knowledge(LIBRARY), vocabulary)
    recent = Demand()
    for function in demand:
        recent.record(FUNCTIONS[function])
    asked.demand = recent.share
    topology, facts = _read_hosts(fleet, fields.pop("multipliers", DEFAULTS))
    for name, changes in fields.pop("facts", {}).items():
        facts[name] = facts[name]._replace(**changes)
    facts.update({name: facts[name]._replace(group_members=n) for name, n in dict(members).items()})

    def serves(pool):
        return frozenset(name for name in aliases if aliases[name][1] == pool.resource_class)

    tracker = PciTracker(vocabulary.classes, serves, any(group.tracked for group in groups))
    competition, history = (
        fields.pop("competition", Competition()),
        fields.pop("history", History()),
    )
    site = Site(fields.pop("order", order.ORDER), topology, competition, history)
    known = Fleet(vocabulary, tracker, RequestRegions(asked, vocabulary, reads_marks=True))
    services = Services(
        Placement(summaries_of(fleet), known, fields.pop("max_units", ())),
        Nova(facts, fields.pop("down", ()), fields.pop("weighed", None)),
        fields.pop("claimant", Claimant()),
    )
    screens_all = fields.pop("screens_all", False)
    whole = Request(
        asked,
        Shape(ram * GIB, 1, (), cells, is_bound=bool(cells)),
        [str(number + 1) for number in range(servers)],
        [
            PciRequest(name, count, numa_policy, not in_placement)
            for name, (count, _, numa_policy, in_placement) in aliases.items()
        ],
        ServerGroup(policy, tuple(members), exists=bool(policy)),
        peer_hosts=list(members),
        **fields,
    )
    cycle = Cycle(whole, site, known, services, screens_all)
    params = [
        (f"resources{g.suffix}", format_amounts(g.resources)) for g in groups if not g.tracked
    ]
    query = CandidateQuery((*params, ("group_policy", specs.get("group_policy", "none"))))
    cycle.ask(query, lambda: services.placement.find(query))
    return cycle


def _read_hosts(fleet, multipliers):
    aggregates = [
        types.SimpleNamespace(
            name=name,
            uuid=name,
            hosts=[name],
            metadata={**dict(zip(TOPOLOGY_KEYS, host.location)), **dict(host.metadata)},
        )
        for name, host in fleet.items()
    ]
    directory = HostDirectory(aggregates, TOPOLOGY_KEYS, lambda _: multipliers)
    facts = {name: directory.facts(name, None, report_of(name, fleet[name])) for name in fleet}
    return directory.topology, facts


def report_of(name, provider):
    """Like nova-compute, this leaves out the pools that have nothing free."""
    pools = tuple(
        pool._replace(name=f"{name}.{number}" if child.in_placement else f"pool {number}")
        for number, child in enumerate(provider.children)
        if (pool := child.pool) and pool.free
    )
    return Report(pools, provider.nodes)


def every_option(cycle, name, max_units=()):
    """Return a host's options as placement would list them, with no folding."""
    [offer] = cycle.offers.by_host[name]
    reply = placement(offer.fold.query, cycle.fleet.summaries, max_units)
    return [cycle.ranking.judge.option(name, found) for found in by_host(reply).get(name, ())]


def batch(cycle):
    """Return a decision for each server, up to the first that has no host."""
    decisions = []
    for _ in cycle.request.servers:
        decisions.append(cycle.place())
        if not decisions[-1].choice:
            break
        cycle.take(decisions[-1].ranking[0])
    return decisions
