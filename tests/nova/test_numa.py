"""Servers with a NUMA topology get devices that their nodes can use."""

import random

import pytest
from nova import objects
from nova.virt import hardware

from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import DEDICATED_NODE, GIB, Machine, Node
from tests.sites.pci import GPU, NIC, NIC_VF, PORT_VF, Device, Mode, spread

GPUS, NICS = spread(GPU, 8), spread(NIC, 8)
TWO_NODES = [DEDICATED_NODE] * 2
POLICY = "hw:pci_numa_affinity_policy"
HUGE_PAGES = {"hw:mem_page_size": "1GB"}

both_modes = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda m: m.value)


def one_host(cloud, devices, nodes=TWO_NODES, mode=Mode.PLACEMENT):
    return GpuSite(cloud, mode, [Machine("a", devices, nodes)])


def device_nodes(guest):
    return {device.node for device in guest.devices}


def boots(site, *args, **fields):
    """Say whether the server gets a host. That host must build it, and then it is deleted."""
    try:
        site.delete(site.boot(*args, **fields))
    except NoValidHost:
        return False
    return True


@pytest.mark.parametrize("as_batch", [False, True], ids=["one by one", "batch"])
def test_small_servers_fill_one_node_and_leave_the_other_whole(cloud, as_batch):
    site = one_host(cloud, GPUS)
    small = []
    for count in [4] if as_batch else [1] * 4:
        small += site.boot_many(count, "gpu:1", PINNED, vcpus=8, ram=48 * GIB)
    [used] = {node for guest in small for node in guest.nodes}
    assert site.boot("gpu:4", PINNED, vcpus=32, ram=192 * GIB).nodes == [1 - used]


@both_modes
def test_a_batch_can_fill_both_nodes(cloud, mode):
    site = one_host(cloud, GPUS + NICS, mode=mode)
    batch = site.boot_many(4, "gpu:2,nic:2", PINNED, vcpus=16, ram=96 * GIB)
    assert sorted(guest.nodes for guest in batch) == [[0], [0], [1], [1]]


@both_modes
@pytest.mark.parametrize("whole", ["a", "b"])
def test_of_hosts_with_as_many_gpus_free_the_one_with_a_whole_node_is_spared(cloud, mode, whole):
    site = GpuSite(cloud, mode, [Machine(name, GPUS, TWO_NODES) for name in "ab"])
    for name in "ab":
        site.occupy(name, *(GPUS[4:] if name == whole else GPUS[::2]))
    for _ in range(4):
        assert boots(site, "gpu:4", PINNED, vcpus=24)
    assert site.boot("gpu:1", PINNED, vcpus=6).host != whole


@pytest.mark.parametrize("taken", [[], [GPUS[1]], [NICS[6]]], ids=["empty", "a GPU", "a NIC"])
def test_four_gpus_and_four_nics_take_a_handful_of_fits(cloud, monkeypatch, taken):
    site = one_host(cloud, GPUS + NICS)
    site.occupy("a", *taken, pinned_to=0)
    fit, fits = hardware.numa_fit_instance_to_host, []

    def counting(*args, **kwargs):
        fits.append(args)
        # An endless search would otherwise hold up the test run for minutes.
        return fit(*args, **kwargs) if len(fits) <= 100 else None

    monkeypatch.setattr(hardware, "numa_fit_instance_to_host", counting)
    [server] = site.schedule(site.request_spec("gpu:4,nic:4", PINNED, vcpus=24))
    assert len(fits) <= 10
    guest = site.build(server)
    assert device_nodes(guest) == set(guest.nodes)


def test_a_server_that_no_node_holds_is_refused_without_a_search(cloud, monkeypatch):
    site = one_host(cloud, GPUS + NICS)
    site.occupy("a", GPUS[0], NICS[7])
    fits = []
    monkeypatch.setattr(hardware, "numa_fit_instance_to_host", lambda *a, **k: fits.append(a))
    with pytest.raises(NoValidHost):
        site.boot("gpu:4,nic:4", PINNED, vcpus=24)
    assert len(fits) <= 10


def test_a_server_without_a_topology_gets_the_devices_of_one_node(cloud):
    site = one_host(cloud, GPUS + NICS, [Node()] * 2)
    site.occupy("a", *GPUS[:2], *NICS[4:7])
    assert device_nodes(site.boot("gpu:2,nic:2")) == {0}
    assert device_nodes(site.boot("gpu:3,nic:1")) == {1}


@both_modes
@pytest.mark.parametrize(
    ("gpu_node", "policies"),
    [
        (0, {"required", "legacy", "socket", "preferred"}),
        (1, {"socket", "preferred"}),
        (2, {"preferred"}),
        (None, {"legacy", "preferred"}),
    ],
    ids=["own node", "own socket", "other socket", "no node"],
)
def test_each_policy_reaches_the_gpus_that_it_does_in_stock_nova(cloud, mode, gpu_node, policies):
    """Only node 0 has enough CPUs. It shares its socket with node 1."""
    nodes = [Node(0, cpus, socket=n // 2) for n, cpus in enumerate([16, 2, 2, 2])]
    site = one_host(cloud, [Device(GPU, 0x20, gpu_node)], nodes, mode)
    for nova_conf in STOCK, WEIGHERS:
        site.restart(nova_conf)
        assert policies == {
            policy
            for policy in ("required", "legacy", "socket", "preferred")
            if boots(site, "gpu:1", {**PINNED, POLICY: policy}, vcpus=8)
        }


def test_the_legacy_policy_makes_up_a_nodes_gpus_with_those_of_no_node(cloud):
    gpus = [Device(GPU, 0x20 + n, node) for n, node in enumerate([0, 0, 1, None, None])]
    site = one_host(cloud, gpus)
    site.occupy("a", vcpus=30, pinned_to=0)
    assert site.boot("gpu:3", PINNED, vcpus=8).devices == gpus[2:]


def test_the_socket_policy_takes_the_gpus_of_one_socket(cloud):
    nodes = [DEDICATED_NODE._replace(socket=n % 2) for n in range(4)]
    site = one_host(cloud, spread(GPU, 8, nodes=4), nodes)
    pair = [site.boot("gpu:4", {**PINNED, POLICY: "socket"}, vcpus=8) for _ in range(2)]
    assert sorted(sorted(device_nodes(guest)) for guest in pair) == [[0, 2], [1, 3]]


def test_the_preferred_policy_crosses_nodes_only_when_it_must(cloud):
    site = one_host(cloud, GPUS)
    site.occupy("a", *GPUS[:2], vcpus=30, pinned_to=0)
    specs = {**PINNED, POLICY: "preferred"}
    near = site.boot("gpu:2", specs, vcpus=8)
    assert (near.nodes, device_nodes(near)) == ([1], {1})
    assert device_nodes(site.boot("gpu:4", specs, vcpus=8)) == {0, 1}


@both_modes
def test_a_server_of_two_nodes_can_have_the_gpus_of_both(cloud, mode):
    site = one_host(cloud, GPUS + NICS, mode=mode)
    assert not boots(site, "gpu:6,nic:6", PINNED, vcpus=16)
    guest = site.boot("gpu:6,nic:6", {**PINNED, "hw:numa_nodes": "2"}, vcpus=16)
    assert (guest.nodes, len(guest.devices)) == ([0, 1], 12)


def test_a_server_of_two_nodes_finds_the_two_of_four_that_hold_it(cloud):
    gpus, nics = spread(GPU, 8, nodes=4), spread(NIC, 8, nodes=4)
    site = one_host(cloud, gpus + nics, [DEDICATED_NODE] * 4)
    site.occupy("a", vcpus=30, pinned_to=0)
    site.occupy("a", nics[4])
    guest = site.boot("gpu:4,nic:4", {**PINNED, "hw:numa_nodes": "2"}, vcpus=16)
    assert (guest.nodes, device_nodes(guest)) == ([1, 3], {1, 3})


@pytest.mark.parametrize("specs", [HUGE_PAGES, {"hw:mem_page_size": "large"}], ids=["1GB", "large"])
@pytest.mark.parametrize("paged", [0, 1])
def test_huge_pages_decide_the_node_though_the_other_packs_better(cloud, paged, specs):
    site = one_host(cloud, GPUS + NICS, [Node(huge_pages=48 * (n == paged)) for n in range(2)])
    site.occupy("a", *[gpu for gpu in GPUS if gpu.node != paged][:2])
    guest = site.boot("gpu:2,nic:2", specs, ram=32 * GIB)
    assert (guest.nodes, device_nodes(guest)) == ([paged], {paged})
    assert not boots(site, "gpu:2,nic:2", specs, ram=32 * GIB)


@pytest.mark.parametrize("used", [{"vcpus": 30}, {"ram": 250 * GIB}], ids=["CPUs", "RAM"])
@pytest.mark.parametrize("full", [0, 1])
def test_the_last_gpu_of_a_full_node_is_passed_over(cloud, full, used):
    site = one_host(cloud, GPUS)
    site.occupy("a", *[gpu for gpu in GPUS if gpu.node == full][:3], pinned_to=full, **used)
    assert device_nodes(site.boot("gpu:1", PINNED, vcpus=4, ram=16 * GIB)) == {1 - full}


def test_a_server_without_a_topology_takes_the_gpu_that_pinned_servers_cannot_use(cloud):
    site = one_host(cloud, GPUS, [Node(8, 32)] * 2)
    site.occupy("a", GPUS[0], pinned_to=0)
    site.occupy("a", vcpus=32, pinned_to=1)
    for _ in range(4):
        assert boots(site, "gpu:1", PINNED, vcpus=8)
    assert device_nodes(site.boot("gpu:1")) == {1}


@both_modes
def test_a_server_does_not_take_the_cpus_that_its_nodes_other_gpus_need(cloud, mode):
    """The tight host would have CPUs enough left, but on the node without GPUs."""
    tight = Machine("tight", spread(GPU, 3, nodes=1), [DEDICATED_NODE, Node(0, 96)])
    roomy = Machine("roomy", spread(GPU, 4, nodes=1), [Node(0, 64), Node(0, 8)])
    site = GpuSite(cloud, mode, [tight, roomy])
    for _ in range(8):
        usual = site.boot("gpu:1", PINNED, vcpus=8)
        site.delete(usual)
    assert (usual.host, site.boot("gpu:1", PINNED, vcpus=30).host) == ("tight", "roomy")


@pytest.mark.parametrize("port_node", [0, 1])
def test_the_gpus_come_from_the_node_of_a_port_that_placement_does_not_know(cloud, port_node):
    site = one_host(cloud, [*GPUS, Device(PORT_VF, 0xC0, port_node, count=4)])
    site.occupy("a", *[gpu for gpu in GPUS if gpu.node != port_node][:2])
    guest = site.boot("gpu:2", PINNED, vcpus=4, ports=["physnet1"])
    assert (guest.nodes, device_nodes(guest)) == ([port_node], {port_node})


def used_host(cloud, mode, chance):
    node_ids = range(chance.choice([2, 4]))
    nodes = [Node(8, 8, 32 * GIB, chance.choice([0, 16]), socket=n // 2) for n in node_ids]
    models = [GPU] * 4 + [NIC] * 3
    devices = [
        Device(model, 0x20 + n, chance.choice([*node_ids, *node_ids, None]))
        for n, model in enumerate(models)
    ]
    site = one_host(cloud, devices, nodes, mode)
    site.occupy("a", *chance.sample(devices, chance.randint(0, 2)))
    for node in node_ids:
        site.occupy(
            "a", vcpus=chance.randint(1, 8), ram=chance.randint(1, 15) * GIB, pinned_to=node
        )
    return site


def random_request(chance):
    specs = {
        "hw:cpu_policy": chance.choice(["dedicated", "dedicated", "shared"]),
        "hw:numa_nodes": chance.choice("112"),
        POLICY: chance.choice(["required", "legacy", "socket", "preferred"]),
        **chance.choice([{}, {}, HUGE_PAGES, {"hw:mem_page_size": "any"}]),
    }
    aliases = f"gpu:{chance.randint(1, 2)}{chance.choice(['', ',nic:1'])}"
    return aliases, specs, {"vcpus": chance.choice([2, 4]), "ram": chance.choice([4, 16]) * GIB}


@both_modes
@pytest.mark.parametrize("seed", range(1, 4))
def test_whatever_stock_nova_boots_we_boot(cloud, mode, seed):
    chance = random.Random(seed)
    site = used_host(cloud, mode, chance)
    requests = [random_request(chance) for _ in range(6)]
    site.restart(STOCK)
    booted = [one for one in requests if boots(site, *one[:2], **one[2])]
    site.restart(WEIGHERS)
    assert booted
    assert [one for one in booted if not boots(site, *one[:2], **one[2])] == []


def with_network_on_second_node(site):
    """The plugin does not model this limit, so Nova's filter must overrule its forecast."""
    network = objects.NetworkMetadata(physnets={"physnet1"}, tunneled=False)
    for compute in site.computes.values():
        compute._topology.cells[1].network_metadata = network
        compute.report(site.cloud.context)
    return {"network_metadata": network}


@pytest.mark.parametrize("nova_conf", [STOCK, WEIGHERS], ids=["stock", "plugin"])
def test_an_evacuation_is_placed_where_nova_passes_over_the_foreseen_node(cloud, nova_conf):
    site = GpuSite(cloud, Mode.PLACEMENT, [Machine("a", spread(GPU, 4), TWO_NODES)], nova_conf)
    fields = with_network_on_second_node(site)
    [server] = site.schedule(site.request_spec("gpu:1", PINNED, ignore_hosts=["b"], **fields), 1)
    assert server.devices in (["a_0000:22:00.0"], ["a_0000:23:00.0"])


def test_a_required_rack_counts_a_host_whose_first_devices_fail_novas_filters(cloud):
    gpus = [Device(GPU, 0x20 + n, int(n >= 2)) for n in range(5)]
    machines = [Machine(name, gpus, TWO_NODES, {"rack": "r"}) for name in "ab"]
    site = GpuSite(
        cloud, Mode.PLACEMENT, machines, f"{WEIGHERS}[accel_sched]\ntopology_keys = rack"
    )
    specs = {**PINNED, "others:together:rack": "required"}
    spec = site.request_spec("gpu:2", specs, **with_network_on_second_node(site))
    assert {server.host for server in site.schedule(spec, 2)} == {"a", "b"}


@pytest.mark.parametrize("policy", ["legacy", "socket", "preferred"])
def test_a_pinned_server_is_built_with_all_of_its_virtual_functions(cloud, policy):
    site = one_host(cloud, spread(NIC_VF, 2, count=8), [Node(0, 32, socket=0)] * 2)
    guests = [site.boot("nic-vf:2", {**PINNED, POLICY: policy}) for _ in range(3)]
    assert [len(guest.having(NIC_VF)) for guest in guests] == [2, 2, 2]


def test_an_unshelve_chooses_its_devices_as_a_boot_does(cloud):
    gpus = [Device(GPU, 0x20 + n, 0, links=("AB"[n // 2],)) for n in range(4)]
    site = GpuSite(cloud, Mode.PLACEMENT, [Machine("a", gpus)])
    site.occupy("a", gpus[0])
    [cell] = objects.CellMappingList.get_all(cloud.context)
    spec = site.request_spec("gpu:2", requested_destination=objects.Destination(cell=cell))
    assert site.schedule(spec, 1)[0].devices == ["a_0000:22:00.0", "a_0000:23:00.0"]
