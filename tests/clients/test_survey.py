"""What a survey of real placement costs, and that it loses no accelerator."""

import dataclasses
import uuid

import pytest

from accel_sched.fpga.placement import RegionPlacement
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.sandbox import Provider, gpus, host

SMALL, LARGE = 10, 25
BARE_METAL = "CUSTOM_BAREMETAL_GOLD"
LEASE = "CUSTOM_RESERVATION_4F1C0A52_9E0B_4A57_8C3D_2B6E7F801A9D"
BANDWIDTH = {"NET_BW_EGR_KILOBIT_PER_SEC": 10**7, "NET_BW_IGR_KILOBIT_PER_SEC": 10**7}
RAM, EVERYTHING = ("MEMORY_MB",), ("MEMORY_MB", "VCPU", "DISK_GB")


@dataclasses.dataclass
class NamedByUuid(Provider):
    """Its name ends with its uuid."""

    @property
    def uuid(self):
        return self.name[-36:]


def ironic_node(n, reserved=0, resource_class=BARE_METAL):
    limits = {resource_class: {"reserved": reserved}}
    traits = ["COMPUTE_NODE", "COMPUTE_NET_ATTACH_INTERFACE"]
    return NamedByUuid(str(uuid.UUID(int=n + 1)), {resource_class: 1}, traits, limits=limits)


def host_with_bandwidth(name):
    traits = ["CUSTOM_PHYSNET_PUBLIC", "CUSTOM_VNIC_TYPE_NORMAL"]
    bridge = Provider(f"{name}:Open vSwitch agent:br-ex", BANDWIDTH, traits)
    return host(name, Provider(f"{name}:Open vSwitch agent", children=[bridge]))


def segment(n):
    return NamedByUuid(f"Neutron segment id {uuid.UUID(int=n + 1)}", {"IPV4_ADDRESS": 250})


# Each kind is a way to make its nth tree, and the classes that are all allocated in that tree.
WITHOUT_ACCELERATORS = {
    "available Ironic node": (ironic_node, ()),
    "Ironic node that is being cleaned": (lambda n: ironic_node(n, reserved=1), ()),
    "Ironic node in use": (ironic_node, (BARE_METAL,)),
    "host with no RAM": (lambda n: host(f"h{n}"), RAM),
    "host with no RAM and no vCPU": (lambda n: host(f"h{n}"), ("MEMORY_MB", "VCPU")),
    "full host with bandwidth": (lambda n: host_with_bandwidth(f"h{n}"), EVERYTHING),
    "leased host": (
        lambda n: host(f"h{n}", Provider(f"blazar_h{n}", {LEASE: 1})),
        ("MEMORY_MB", "VCPU", LEASE),
    ),
    "shared storage": (
        lambda n: Provider(f"pool{n}", {"DISK_GB": 10**5}, ["MISC_SHARES_VIA_AGGREGATE"]),
        (),
    ),
    "segment of a routed network": (segment, ("IPV4_ADDRESS",)),
}


@pytest.fixture
def placement(cloud):
    """A client that remembers nothing, of a placement that has no class left from other tests."""
    client = RegionPlacement(cloud.placement.api)
    for name in client.resource_classes():
        if name.startswith("CUSTOM_"):
            cloud.placement.api.request("DELETE", f"/resource_classes/{name}")
    return client


def build(cloud, trees, exhausted):
    """Allocate all that the trees have of the classes in ``exhausted``."""
    cloud.placement.replace_fleet(trees)
    allocations = {
        node.uuid: amounts
        for root in trees
        for node, _ in root.walk()
        if (amounts := {name: n for name, n in node.inventory.items() if name in exhausted})
    }
    if allocations:
        cloud.placement.client.allocate(str(uuid.uuid4()), allocations, "project", "user")
    cloud.placement.requests()


def survey(cloud, placement, **vocabulary):
    """Return the providers by name, and the number of calls."""
    found = {provider.name: provider for provider in placement.survey(Vocabulary(**vocabulary))}
    return found, len(cloud.placement.requests())


@pytest.mark.parametrize("kind", WITHOUT_ACCELERATORS)
def test_calls_do_not_grow_with_providers_that_have_no_accelerator(cloud, placement, kind):
    make, exhausted = WITHOUT_ACCELERATORS[kind]
    calls = []
    for size in (SMALL, LARGE):
        trees = list(map(make, range(size)))
        build(cloud, trees, exhausted)
        found, count = survey(cloud, RegionPlacement(cloud.placement.api))
        assert found.keys() == {node.name for root in trees for node, _ in root.walk()}
        calls.append(count)
    assert calls[0] == calls[1]


def test_a_host_that_is_full_in_every_respect_costs_one_call_and_only_once(cloud, placement):
    first, later = [], []
    for size in (SMALL, LARGE):
        build(cloud, [host(f"h{size}.{n}") for n in range(size)], EVERYTHING)
        first.append(survey(cloud, placement)[1])
        later.append(survey(cloud, placement)[1])
    assert first[1] - first[0] == LARGE - SMALL
    assert later == [3, 3]


def test_what_is_remembered_does_not_hide_a_new_accelerator(cloud, placement):
    build(cloud, [host("h")], EVERYTHING)
    listed = survey(cloud, placement)[0]["h"]
    node = placement.read(listed)
    fpga = node.inventories["VCPU"]._replace(total=1, reserved=1)
    placement.set_inventories(node.uuid, node.generation, {**node.inventories, "FPGA": fpga})
    assert "FPGA" in survey(cloud, placement)[0]["h"].inventories


@pytest.mark.parametrize("exhausted", [RAM, EVERYTHING], ids=["no RAM", "nothing"])
@pytest.mark.parametrize("plain_hosts", [0, SMALL])
def test_no_accelerator_is_lost_however_full_its_host(cloud, placement, exhausted, plain_hosts):
    drained = Provider("drained.r0", {"FPGA": 1}, limits={"FPGA": {"reserved": 1}})
    with_accelerators = [
        gpus.gpu_host("gpu", 2),
        host("vgpu", inventory={"VGPU": 4}),
        host("flat", inventory={"CUSTOM_ACCELERATOR_FPGA": 2}),
        host("own-class", inventory={"CUSTOM_TPU": 2}),
        host("drained", Provider("drained.card", children=[drained])),
        ironic_node(0, resource_class="CUSTOM_DGX"),
    ]
    others = [ironic_node(1), *(host(f"h{n}") for n in range(plain_hosts))]
    devices = (gpus.GPU, "VGPU", "CUSTOM_ACCELERATOR_FPGA", "CUSTOM_TPU", "CUSTOM_DGX")
    build(cloud, [*with_accelerators, *others], (*exhausted, *devices))
    found, _ = survey(cloud, placement, accelerator_classes=["CUSTOM_TPU", "CUSTOM_DGX"])
    for node, _ in (pair for root in with_accelerators for pair in root.walk()):
        whole = placement.read(found[node.name], usages=True)
        assert whole.inventories.keys() == node.inventory.keys()
        assert found[node.name].summary() == whole.summary()


@pytest.mark.parametrize(
    ("name", "listed", "reserved"),
    [
        ("CUSTOM_A100", True, [0]),
        ("CUSTOM_A100", True, [1]),
        ("CUSTOM_ACCELERATOR_X", False, [0, 1]),
    ],
)
def test_an_ironic_node_may_share_its_class_with_a_host(cloud, placement, name, listed, reserved):
    nodes = [ironic_node(n, amount, name) for n, amount in enumerate(reserved)]
    build(cloud, [*nodes, host("h", Provider("h.gpu", {name: 1}))], ())
    found, _ = survey(cloud, placement, accelerator_classes=[name] * listed)
    assert all(name in found[node.name].inventories for node in nodes)


def test_a_leftover_class_costs_no_call_for_each_ironic_node(cloud, placement):
    placement.create_resource_class("CUSTOM_ACCELERATOR_FPGA")
    calls = []
    for size in (1, SMALL):
        build(cloud, list(map(ironic_node, range(size))), ())
        calls.append(survey(cloud, placement)[1])
    assert calls[0] == calls[1]


def test_a_full_host_with_only_nics_is_not_read_again(cloud, placement):
    build(cloud, [host("h", Provider("h.nic", {"CUSTOM_PCI_15B3_101C": 8}))], EVERYTHING)
    survey(cloud, placement)
    assert survey(cloud, placement)[1] == 3


def test_a_host_with_free_memory_is_read_though_placement_cuts_the_summary(cloud, placement):
    cloud.placement.configure("[placement]\nmax_allocation_candidates = 1\n")
    build(cloud, [host(f"h{n}") for n in range(3)], ())
    found, _ = survey(cloud, placement)
    assert ["MEMORY_MB" in provider.inventories for provider in found.values()] == [True] * 3


@pytest.mark.parametrize(
    "command", ["status", "audit", "unmark", "check --property=resources:VGPU=1"]
)
def test_a_command_costs_the_same_beside_more_ironic_nodes(
    cloud, os_cloud, placement, cli, command
):
    calls = []
    for size in (1, SMALL):
        nodes = [ironic_node(n, reserved=n % 2) for n in range(size)]
        build(cloud, [host("vgpu", inventory={"VGPU": 4}), *nodes], ())
        result = cli(*command.split())
        assert result.status == 0, result.err
        calls.append(len(cloud.placement.requests()))
    assert calls[0] == calls[1] > 0
