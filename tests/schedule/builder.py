"""Fleets and requests without Nova, for the tables of every folder that needs none.

    state = request([fpga("gzip")], {"a": host(region("gzip"), region()), "b": host(gpu())})

A provider's uuid says where it is: "a" is a host, "a.0" is its first device or card, and "a.0.1" is
the second device on that card. Request groups are numbered from 1.
"""

from __future__ import annotations

import collections
import itertools
from typing import NamedTuple

from accel_sched.fleet.candidates import Reply, by_host, candidate_of
from accel_sched.fleet.fragmentation import Shape
from accel_sched.fleet.identifiers import Ident
from accel_sched.fleet.locations import Topology
from accel_sched.fleet.marks import Mark
from accel_sched.fleet.numa import Cell, Node
from accel_sched.fleet.sources.pci_tracker import PciPool, Report
from accel_sched.fleet.vocabulary import Vocabulary
from accel_sched.request import extra_specs, profiles, resolution
from accel_sched.request.bitstreams import Bitstream, Knowledge, Library
from accel_sched.request.groups import Group, flavor_groups, profile_group
from accel_sched.request.pci import PciRequest
from accel_sched.request.query import CandidateQuery, format_amounts
from accel_sched.schedule import options
from accel_sched.schedule.folding import Fold, Offer
from accel_sched.schedule.multipliers import Multipliers
from accel_sched.schedule.state import HostFacts, RequestState, ServerGroup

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


def host(*devices, ram=256, cpus=64, disk=1000, own=(), traits=(), nodes=(), at="", **use):
    """RAM is in GiB. ``own`` has the compute node's further classes, as in the flat model.

    ``at`` has a letter for its rack and one for its spine. It may have RAM ``used``.
    """
    totals = {"MEMORY_MB": ram * GIB, "VCPU": cpus, "DISK_GB": disk, **dict(own)}
    resources = {name: (total, 0) for name, total in totals.items() if total}
    used = use.get("used", 0) * GIB
    if used:
        resources["MEMORY_MB"] = ram * GIB, used
    known_to_nova = {"nodes": tuple(nodes), "location": at}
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


def request(wants, fleet, servers=1, ram=2, policy=None, members=(), demand=(), **fields):
    """Return the state once placement has answered. ``wants`` lists groups and further keys.

    ``policy`` is the server group's, and ``members`` counts its servers by host. ``demand`` lists
    the functions that were asked for lately. ``cells`` are the server's NUMA cells, and other
    ``fields`` go to the RequestState.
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
    aggregates = [(dict(zip(TOPOLOGY_KEYS, one.location)), [name]) for name, one in fleet.items()]
    parsed = extra_specs.parse(specs, {one.suffix for one in groups}, vocabulary)
    parsed.requested_keys.extend(profiles.parse(profile, groups).requested_keys)
    state = RequestState(
        resolution.resolve(groups, parsed, Knowledge(LIBRARY), vocabulary),
        vocabulary,
        Shape(ram * GIB, 1, (), cells, is_bound=bool(cells)),
        servers=[str(number + 1) for number in range(servers)],
        server_group=ServerGroup(policy, has_hosts=bool(members), exists=bool(policy)),
        pci_requests=[
            PciRequest(name, count, numa_policy, not in_placement)
            for name, (count, _, numa_policy, in_placement) in aliases.items()
        ],
        topology=Topology(TOPOLOGY_KEYS, aggregates),
        peer_hosts=list(members),
        **{"multipliers": DEFAULTS, **fields},
    )
    for function in demand:
        state.history.demand.record(FUNCTIONS[function])
    asked = (one for one in groups if not one.tracked)
    params = [(f"resources{one.suffix}", format_amounts(one.resources)) for one in asked]
    query = CandidateQuery((*params, ("group_policy", specs.get("group_policy", "none"))))
    _ask(state, query, summaries_of(fleet))
    loaded = state.offers if aliases or state.topology or _have_pools(fleet) else members
    state.note_facts(
        {
            name: HostFacts(
                name,
                state.multipliers,
                group_members=dict(members).get(name, 0),
                report=_report(name, fleet[name], aliases),
            )
            for name in loaded
        }
    )
    return state


def _have_pools(fleet):
    return any(child.pool for one in fleet.values() for child in one.children)


def _report(name, provider, aliases):
    """Like nova-compute, this leaves out the pools that have nothing free."""
    asked = {id_: fields[1] for id_, fields in aliases.items()}
    pools = tuple(
        pool._replace(
            name=f"{name}.{number}" if child.in_placement else f"pool {number}",
            serves=frozenset(id_ for id_ in asked if asked[id_] == pool.resource_class),
        )
        for number, child in enumerate(provider.children)
        if (pool := child.pool) and pool.free
    )
    return Report(pools, provider.nodes) if pools else None


def every_option(state, name, max_units=()):
    """Return a host's options as placement would list them, with no folding."""
    [offer] = state.offers[name]
    reply = placement(offer.fold.query, state.fleet.summaries, max_units)
    return [options.option_of(state, name, one) for one in by_host(reply).get(name, ())]


def _ask(state, query, summaries):
    fold, offers = Fold.of(query), {}
    if fold.unfolded or not fold.pools:
        fold, reply = Fold(query), placement(query, summaries)
        state.fleet.update(reply.summaries)
        offers = {name: Offer(fold, found) for name, found in by_host(reply).items()}
    for index, pool in enumerate(fold.pools):
        reply = placement(fold.pool_query(pool), summaries)
        state.fleet.update(reply.summaries)
        fold.add_pool(offers, index, reply)
    state.learn(fold, {name: offer for name, offer in offers.items() if offer.serves_every_pool})
