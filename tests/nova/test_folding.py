"""A request is placed exactly when placement itself would list a candidate for it."""

import random
import uuid

import pytest
from nova import objects
from nova.scheduler import filters, utils
from nova.scheduler.client import report
from nova.virt import hardware

from accel_sched.model.providers import Inventory
from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider, fpga_host, gpus, host
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import (
    BANDWIDTH,
    gpu_host,
    held_by,
    network_agent,
    port,
    questions,
    wanting,
    with_ports,
)


def groups(count, resource_class="VGPU", policy="none"):
    return {
        "group_policy": policy,
        **{f"resources{n}:{resource_class}": "1" for n in range(1, count + 1)},
    }


def random_host(chance, name):
    def device(number):
        inventory = {chance.choice(["VGPU", "VGPU", "PGPU"]): chance.choice([1, 1, 2, 3])}
        traits = ["CUSTOM_FAST"] * (chance.random() < 0.7)
        return Provider(
            f"{name}.d{number}", inventory, [*traits, f"CUSTOM_LINK_GROUP_{number % 2}"]
        )

    devices = [device(number) for number in range(chance.randint(2, 5))]
    nics = [Provider(f"{name}.nic{n}", {BANDWIDTH: 1000}) for n in range(chance.randint(0, 2))]
    cut = chance.randint(0, len(devices))
    return host(
        name,
        Provider(f"{name}.card", {"PCI_DEVICE": 2}, children=devices[:cut] + nics),
        *devices[cut:],
    )


def random_request(chance, cloud):
    count = chance.randint(2, 3)
    specs = groups(count, policy=chance.choice(["none", "none", "isolate"]))
    for n in range(1, chance.choice([0, 0, 1, count, count]) + 1):
        specs[f"trait{n}:CUSTOM_FAST"] = "required"
    for n in range(chance.choice([0, 0, 0, 1, 2])):
        specs[f"resources_p{n}:PGPU"] = "1"
    # With isolate, placement itself lists wrong amounts for a class that the unsuffixed group has.
    if chance.random() < 0.35 and specs["group_policy"] == "none":
        specs[f"resources:{chance.choice(['VGPU', 'PGPU'])}"] = "1"
    if chance.random() < 0.2:
        specs["resources2:VGPU"] = "2"
    if chance.random() < 0.25 and not any(key.startswith("resources:") for key in specs):
        specs[f"others:together:{chance.choice(['link', 'card'])}"] = "required"
    others, subtree = [], []
    if chance.random() < 0.3:
        port = str(uuid.uuid4())
        others = [
            objects.RequestGroup(requester_id=name, resources=amounts)
            for name, amounts in ((port, {BANDWIDTH: 600}), ("card", {"PCI_DEVICE": 1}))
        ]
        subtree = chance.choice([[], [["card", port]], [["card", "1"]]])
    params = objects.RequestLevelParams(same_subtree=subtree)
    return cloud.request_spec(specs, requested_resources=others, request_level_params=params)


def is_together(candidate, specs, parents, links):
    devices = {
        u for s, (u, *_) in candidate["mappings"].items() if s[:1] in tuple("123_") and len(s) < 4
    }
    parts = {"others:together:link": links, "others:together:card": parents}
    return all(len({part[u] for u in devices}) == 1 for key, part in parts.items() if key in specs)


def essence(candidate):
    return candidate["allocations"], {s: sorted(u) for s, u in candidate["mappings"].items()}


@pytest.mark.parametrize("seed", range(16))
def test_folded_places_what_placement_itself_would_list(cloud, monkeypatch, seed):
    chance = random.Random(seed)
    cloud.restart(f"{WEIGHERS}[scheduler]\nmax_placement_results = 1000000")
    client = cloud.placement.client
    client.create_trait("CUSTOM_FAST")
    hosts = [random_host(chance, name) for name in "ab"]
    cloud.reset(*hosts)
    devices = [(d, parent) for root in hosts for d, parent in root.walk() if ".d" in d.name]
    cards = {d.uuid: parent.uuid if "card" in parent.name else d.uuid for d, parent in devices}
    links = {d.uuid: d.traits[-1] for d, _ in devices}
    for one, _ in devices:
        [(name, total)] = one.inventory.items()
        client.set_inventories(
            one.uuid, 0, {name: Inventory(total, max_unit=chance.choice([1, 2, total, total]))}
        )
    claim, claimed = utils.claim_resources, []
    monkeypatch.setattr(
        utils, "claim_resources", lambda *a, **k: claimed.append(a[4]) or claim(*a, **k)
    )

    for _ in range(6):
        spec = random_request(chance, cloud)
        resources = utils.resources_from_request_spec(
            cloud.context, spec, cloud.scheduler.host_manager
        )
        listed = cloud.scheduler.placement_client.get_allocation_candidates(
            cloud.context, resources
        )[0]
        valid = [
            essence(c) for c in listed if is_together(c, spec.flavor.extra_specs, cards, links)
        ]
        claimed.clear()
        try:
            [server] = cloud.schedule(spec)
        except NoValidHost:
            assert not valid
        else:
            # Nova asks for the claim that the cycle has made, and for no other.
            [ours, novas] = claimed
            assert ours is novas and essence(ours) in valid, spec.flavor.extra_specs
            if chance.random() < 0.6:
                cloud.delete(server)


def test_eight_gpus_cost_one_question_about_one(cloud):
    cloud.restart(gpus.PLUGIN)
    cloud.reset(*(gpus.gpu_host(name, 8) for name in "abc"))
    server = cloud.boot(gpus.flavor(8))
    (question,) = questions(cloud)
    assert question.count(gpus.GPU) == 1
    for one in (server, *server.alternates):
        assert one.devices == [f"{one.host}.gpu{n}" for n in range(8)]
    assert len(server.alternates) == 2


def test_a_batch_fills_a_host(cloud):
    cloud.restart(gpus.PLUGIN)
    cloud.reset(gpus.gpu_host("a", 8, link_size=2))
    pairs = sorted(server.devices for server in cloud.boot_many(4, gpus.flavor(2)))
    assert pairs == [[f"a.gpu{n}", f"a.gpu{n + 1}"] for n in (0, 2, 4, 6)]


def test_hundreds_of_virtual_functions_make_few_candidates(cloud):
    seen = []

    class Counting(filters.BaseHostFilter):
        def host_passes(self, host_state, spec):
            return not seen.append(len(host_state.allocation_candidates))

    cloud.scheduler.host_manager.enabled_filters.append(Counting())
    cloud.reset(host("a", *(Provider(f"a.vf{n}", {"VGPU": 1}) for n in range(300))))
    assert len(set(cloud.boot(groups(8)).devices)) == 8
    assert seen == [1]


def test_the_one_combination_that_the_numa_filter_accepts_is_found(cloud):
    enabled = "PciPassthroughFilter,NUMATopologyFilter"
    cloud.restart(f"{gpus.PLUGIN}enabled_filters = {enabled}")
    cloud.reset(gpus.gpu_host("a", 8, numa_nodes=2))
    node = objects.ComputeNode.get_by_uuid(cloud.context, Provider("a").uuid)
    cells = [
        objects.NUMACell(
            id=n, cpuset={2 * n, 2 * n + 1}, pcpuset=set(), memory=8192, cpu_usage=0,
            memory_usage=0, pinned_cpus=set(), siblings=[{2 * n}, {2 * n + 1}], mempages=[],
            socket=n,
        )
        for n in range(2)
    ]  # fmt: skip
    node.numa_topology = objects.NUMATopology(cells=cells)._to_json()
    node.save()
    cloud.occupy("a.gpu0", {gpus.GPU: 1})
    spec = cloud.request_spec({**gpus.flavor(4), "hw:numa_nodes": "1"})
    spec.numa_topology = hardware.numa_get_constraints(spec.flavor, objects.ImageMeta.from_dict({}))
    assert cloud.schedule(spec)[0].devices == [f"a.gpu{n}" for n in range(4, 8)]


def test_so_is_one_among_hundreds(cloud):
    wanted = {Provider(f"a.gpu{n}").uuid for n in range(0, 12, 2)}

    class Choosy(filters.BaseHostFilter):
        def host_passes(self, host_state, spec):
            kept = [c for c in host_state.allocation_candidates if wanted < set(c["allocations"])]
            host_state.allocation_candidates = kept
            return bool(kept)

    cloud.scheduler.host_manager.enabled_filters.append(Choosy())
    cloud.reset(gpu_host("a", 12))
    for _ in range(3):
        server = cloud.boot(groups(6, "PGPU"))
        assert wanted < held_by(cloud, server.uuid)
        cloud.delete(server)


def test_a_move_and_a_lost_claim_are_folded_too(cloud, monkeypatch):
    cloud.restart(gpus.PLUGIN)
    cloud.reset(gpus.gpu_host("source", 4), gpus.gpu_host("a", 8, link_size=4))
    server = cloud.boot(gpus.flavor(4), force_hosts=["source"])
    client, stolen = type(cloud.scheduler.placement_client), []
    claim = client.claim_resources

    def steal_one(self, context, consumer, candidate, *args, **kwargs):
        if not stolen:
            stolen.append(
                next(n for n in range(8) if Provider(f"a.gpu{n}").uuid in candidate["allocations"])
            )
            cloud.occupy(f"a.gpu{stolen[0]}", {gpus.GPU: 1})
        return claim(self, context, consumer, candidate, *args, **kwargs)

    monkeypatch.setattr(client, "claim_resources", steal_one)
    cloud.placement.requests()
    moved = cloud.boot(gpus.flavor(4), instance_uuid=server.uuid, ignore_hosts=["source"])
    # On a move, nova-compute takes the first free devices whatever their links.
    assert (stolen, moved.devices) == ([0], [f"a.gpu{n}" for n in range(1, 5)])
    assert [question.count(gpus.GPU) for question in questions(cloud)] == [1, 0]
    assert len(held_by(cloud, server.uuid)) == 10


@pytest.mark.parametrize("functions", [("gzip", "gzip"), ("gzip", "aes"), tuple("uvwxyz")])
def test_groups_that_differ_only_in_their_functions_cost_one_question(cloud, functions):
    cloud.reset(*(fpga_host(name, "md5", *functions, None) for name in "abc"))
    server = cloud.boot(wanting(*functions))
    assert server.devices == [f"{server.host}.r{n + 1}" for n in range(len(functions))]
    assert [question.count(FPGA) for question in questions(cloud)] == [1]


@pytest.fixture
def reply_sizes(monkeypatch):
    get, sizes = report.SchedulerReportClient.get, []

    def counting(self, url, **kwargs):
        reply = get(self, url, **kwargs)
        if url.startswith("/allocation_candidates"):
            sizes.append(len(reply.json()["allocation_requests"]))
        return reply

    monkeypatch.setattr(report.SchedulerReportClient, "get", counting)
    return sizes


@pytest.mark.parametrize(
    ("amounts", "tied", "sizes"),
    [([10] * 4, False, [12] * 2), ([10, 20, 30, 40], False, [12] * 5), ([10] * 4, True, [12, 100])],
)
def test_ports_beside_gpus_do_not_permute_without_a_limit(cloud, reply_sizes, amounts, tied, sizes):
    cloud.restart(f"{WEIGHERS}[scheduler]\nmax_placement_results = 100")
    hosts = [gpu_host(name, 4) for name in "abc"]
    for root in hosts:
        root.children.append(network_agent(root.name, nics=4))
    cloud.reset(*hosts)
    server = cloud.boot(groups(2, "PGPU"), **with_ports(*(port(n, tied) for n in amounts)))
    assert tied or len({name for name in server.devices if "nic" in name}) == 4
    assert reply_sizes == sizes


@pytest.mark.parametrize("nic", ["CUSTOM_PCI_15B3_1021", "CUSTOM_IGNORED"])
@pytest.mark.parametrize(("gpu_count", "expected"), [(0, [8]), (4, [8, 8])])
def test_nics_are_folded_too(cloud, reply_sizes, nic, gpu_count, expected):
    cloud.restart(f"{WEIGHERS}[accel_sched]\nignored_resource_classes = CUSTOM_IGNORED")
    root = gpu_host("a", 8)
    root.children += [Provider(f"a.nic{n}", {nic: 1}) for n in range(8)]
    cloud.reset(root)
    specs = {**groups(gpu_count, "PGPU"), **{f"resources_nic{n}:{nic}": "1" for n in range(4)}}
    assert len(set(cloud.boot(specs).devices)) == gpu_count + 4
    assert reply_sizes == expected


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS])
@pytest.mark.parametrize(
    "mistake",
    [{"trait3:CUSTOM_PROGRAMMABLE": "required"}, {"resources3:CUSTOM_NEVER_STORED": "1"}],
)
def test_a_query_that_placement_refuses_in_part_places_nothing(cloud, nova_conf, mistake):
    cloud.restart(nova_conf)
    cloud.reset(fpga_host("a", None, None))
    with pytest.raises(NoValidHost):
        cloud.boot({**groups(2, FPGA), **mistake})


@pytest.mark.parametrize("spent", "ab")
def test_hosts_that_differ_only_in_device_memory_are_not_alike(cloud, spent):
    memory = "CUSTOM_ACCELERATOR_MEMORY_HBM"
    cloud.reset(*(host(h, Provider(f"{h}.gpu", {"VGPU": 4, memory: 8192})) for h in "ab"))
    cloud.occupy(f"{spent}.gpu", {memory: 4096})
    specs = {**groups(2), f"resources1:{memory}": "4096", f"resources2:{memory}": "4096"}
    assert cloud.boot(specs).host != spent
