"""Which GPUs a server gets, whoever reports them."""

import pytest

from accel_sched.sandbox import NoValidHost, Provider, fpga_host, gpus, host, region
from tests.flavors import (
    BARE,
    SMALL,
    fail_builds,
    gpu_host,
    group_with_members,
    set_aggregate,
    wanting,
)

LINKED = {"others:together:link": "required"}


@pytest.fixture
def pci(cloud):
    cloud.restart(gpus.PLUGIN)
    return cloud


def take(cloud, name, *numbers, resource_class=gpus.GPU):
    for number in numbers:
        cloud.occupy(f"{name}.gpu{number}", {resource_class: 1})


@pytest.mark.parametrize("kind", ["VGPU", "PGPU", "CUSTOM_NVIDIA_700", "CUSTOM_QAT", "FPGA"])
@pytest.mark.parametrize(("multiplier", "expected"), [(20, "broken"), (0, "big"), (-20, "whole")])
def test_one_device_goes_where_a_host_is_broken_already(cloud, kind, multiplier, expected):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\npacking_weight_multiplier = {multiplier}")
    cloud.reset(
        gpu_host("big", 3, kind),
        gpu_host("whole", 4, kind, **SMALL),
        gpu_host("broken", 4, kind, **SMALL),
    )
    take(cloud, "broken", 0, 1, resource_class=kind)
    assert cloud.boot({f"resources:{kind}": "1"}).host == expected


@pytest.mark.parametrize(("multiplier", "shares"), [("20", True), ("-20", False)])
def test_an_aggregate_says_whether_a_slice_joins_a_shared_card(cloud, multiplier, shares):
    cloud.reset(host("a", *(Provider(f"a.gpu{n}", {"VGPU": 4}) for n in range(4))))
    set_aggregate(cloud, ["a"], packing_weight_multiplier=multiplier)
    take(cloud, "a", 2, resource_class="VGPU")
    assert (cloud.boot({"resources1:VGPU": "1"}).devices == ["a.gpu2"]) is shares


def test_warmth_and_loss_come_before_it(cloud):
    cloud.reset(fpga_host("roomy", "gzip", None, None, None), fpga_host("tight", "aes"))
    assert [cloud.boot(specs).host for specs in (wanting("gzip"), wanting("md5"), BARE)] == [
        "roomy"
    ] * 3


def test_a_host_that_fails_builds_does_not_weaken_it(cloud):
    small = {"failing": 1, "failing-too": 2, "tight": 3}
    cloud.reset(*(gpu_host(name, n, **SMALL) for name, n in small.items()), gpu_host("big", 8))
    fail_builds(cloud, "failing"), fail_builds(cloud, "failing-too")
    assert cloud.boot({"resources:PGPU": "1"}).host == "tight"


def test_a_plain_server_moves_only_to_keep_from_stranding_gpus(cloud):
    cloud.reset(gpu_host("a", 4, ram=65536), gpu_host("b", 1, vcpus=8, ram=61440))
    cloud.delete(cloud.boot({"resources:PGPU": "1"}, ram=8192))
    assert [cloud.boot({}, ram=ram).host for ram in (1024, 51200)] == ["a", "b"]


def test_room_is_kept_for_a_request_that_was_refused(cloud):
    cloud.restart(gpus.PLUGIN)
    cloud.reset(host("plain"))
    for _ in range(4):
        with pytest.raises(NoValidHost):
            cloud.boot(gpus.flavor(1), ram=200_000)
    cloud.reset(gpus.gpu_host("just-enough", 1, ram=204_800), gpus.gpu_host("small", 1, **SMALL))
    assert cloud.boot({}, ram=16384).host == "small"


@pytest.mark.parametrize(("ignored", "expected"), [("", "plain"), (gpus.GPU, "a100")])
def test_a_pci_class_is_scarce_unless_ignored(cloud, ignored, expected):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\nignored_resource_classes = {ignored}")
    vgpus = [gpu_host(f"vgpu{n}", 1, "VGPU", **SMALL) for n in range(2)]
    cloud.reset(gpus.gpu_host("a100", 4), *vgpus, host("plain", **SMALL))
    assert cloud.boot({}).host == expected


def test_a_custom_class_on_the_compute_node_is_no_accelerator(cloud, caplog):
    cloud.reset(host("licensed", inventory={"CUSTOM_LICENCE": 4}), host("plain", **SMALL))
    assert cloud.boot({}).host == "licensed"
    assert (
        cloud.boot({"resources:CUSTOM_LICENCE": "1", "function:x": "requierd"}).host == "licensed"
    )
    assert "goes to" not in caplog.text


def test_scarcity_acts_where_a_soft_policy_is_indifferent(cloud):
    cloud.reset(gpu_host("gpu"), *(host(f"plain{n}", **SMALL) for n in range(2)))
    group = group_with_members(cloud, "soft-anti-affinity", "plain0")
    assert cloud.boot({}, instance_group=group).host == "plain1"
    group = group_with_members(cloud, "soft-anti-affinity", "plain0", "plain1")
    assert cloud.boot({}, instance_group=group).host == "gpu"


def test_a_servers_devices_span_few_link_groups_and_leave_others_whole(pci):
    pci.reset(gpus.gpu_host("a", 6, link_size=2))
    take(pci, "a", 0)
    assert pci.boot(gpus.flavor(2)).devices in (["a.gpu2", "a.gpu3"], ["a.gpu4", "a.gpu5"])
    assert pci.boot(gpus.flavor(1)).devices == ["a.gpu1"]


def test_a_linked_pair_beats_a_tighter_host(pci):
    pci.reset(gpus.gpu_host("linked", 4, link_size=2), gpus.gpu_host("unlinked", 2))
    assert pci.boot(gpus.flavor(2)).host == "linked"


def test_a_required_link_is_never_split(pci):
    pci.reset(gpus.gpu_host("a", 4, link_size=2), gpus.gpu_host("unlinked", 2))
    take(pci, "a", 0, 2)
    with pytest.raises(NoValidHost):
        pci.boot({**gpus.flavor(2), **LINKED})
    assert len(pci.boot({**gpus.flavor(2), **dict.fromkeys(LINKED, "preferred")}).devices) == 2


def test_a_sites_link_trait_on_a_card_counts_for_its_devices(cloud):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\nlink_trait_patterns = CUSTOM_XGMI_{{id}}")
    links = {"c0": "A", "c1": "B", "c2": "A"}
    cloud.reset(
        host(
            "a",
            *(
                Provider(c, {}, [f"CUSTOM_XGMI_{k}"], [Provider(f"{c}.gpu", {"PGPU": 1})])
                for c, k in links.items()
            ),
        )
    )
    two = {"resources1:PGPU": "1", "resources2:PGPU": "1", "group_policy": "none"}
    assert cloud.boot({**two, **LINKED}).devices == ["c0.gpu", "c2.gpu"]


def test_two_regions_come_from_one_card(pci):
    sizes = {"c0": 1, "c1": 2, "c2": 1}
    pci.reset(
        host(
            "a",
            *(
                Provider(c, children=[region(f"{c}.r{n}") for n in range(size)])
                for c, size in sizes.items()
            ),
        )
    )
    specs = {**wanting("gzip", "gzip"), "others:together:card": "required"}
    assert pci.boot(specs).devices == ["c1.r0", "c1.r1"]
    with pytest.raises(NoValidHost):
        pci.boot(specs)


@pytest.mark.parametrize("kind", ["VGPU", "CUSTOM_NVIDIA_700"])
def test_two_slices_of_one_server_come_from_two_cards_where_any_host_has_two(cloud, kind):
    def cards(name, *sizes):
        return host(name, *(Provider(f"{name}.gpu{n}", {kind: s}) for n, s in enumerate(sizes)))

    two = {f"resources1:{kind}": "1", f"resources2:{kind}": "1", "group_policy": "none"}
    cloud.reset(cards("tight", 2), cards("a", 1, 4))
    assert [cloud.boot(two).devices for _ in "12"] == [["a.gpu0", "a.gpu1"], ["tight.gpu0"] * 2]


def test_companions_are_spread_and_stay_on_the_link_of_the_servers_gpu(cloud):
    nic = "CUSTOM_PCI_15B3_101C"
    links = [f"CUSTOM_LINK_GROUP_{n}" for n in range(2)]
    devices = [Provider(f"gpu{n}", {"PGPU": 1}, [links[n // 2]]) for n in range(4)]
    devices += [Provider(f"nic{n}", {nic: 8}, [links[n // 2]]) for n in range(4)]
    cloud.reset(host("a", *devices))
    specs = {"resources1:PGPU": "1", f"resources2:{nic}": "1", "group_policy": "none"}
    landed = [cloud.boot(specs).devices for _ in range(4)]
    assert all(int(gpu[-1]) // 2 == int(nic[-1]) // 2 for gpu, nic in landed)
    assert len({nic for _, nic in landed}) == 4


def test_spreading_does_not_send_a_plain_server_to_strand_gpus(cloud):
    cloud.restart(f"{gpus.PLUGIN}[accel_sched]\npacking_weight_multiplier = -20")
    cloud.reset(gpu_host("gpu", 4, ram=16384), host("plain", ram=16384))
    assert cloud.boot({}, ram=12288).host == "plain"
