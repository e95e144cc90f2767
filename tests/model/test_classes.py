import pytest

from accel_sched.model.classes import ResourceClasses, Role

ACCELERATOR, COMPANION = Role.ACCELERATOR, Role.COMPANION


@pytest.mark.parametrize(
    ("name", "on_a_device", "on_the_compute_node"),
    [
        ("FPGA", ACCELERATOR, ACCELERATOR),
        ("PGPU", ACCELERATOR, ACCELERATOR),
        ("VGPU", ACCELERATOR, ACCELERATOR),
        ("CUSTOM_ACCELERATOR_FPGA", ACCELERATOR, ACCELERATOR),
        ("CUSTOM_ACCELERATOR_TPU", ACCELERATOR, ACCELERATOR),
        # The site has named these. On the compute node they may be licences or bare metal.
        ("CUSTOM_A100", ACCELERATOR, None),
        ("CUSTOM_SONIC_DSP", ACCELERATOR, None),
        ("SRIOV_NET_VF", COMPANION, None),
        ("NET_BW_EGR_KILOBIT_PER_SEC", COMPANION, None),
        ("CUSTOM_NIC", COMPANION, None),
        ("CUSTOM_MLX_NIC_VF", COMPANION, None),
        ("CUSTOM_SSD", COMPANION, None),
        ("CUSTOM_NVME_2TB", COMPANION, None),
        ("CUSTOM_PCI", COMPANION, None),
        ("CUSTOM_RESERVATION_4D17D41A_830D_47B2_91C7_4F9FC0AE611E", None, None),
        ("CUSTOM_ACCELERATOR_MEMORY_HBM", None, None),
        ("VCPU", None, None),
        ("PCPU", None, None),
        ("MEMORY_MB", None, None),
        ("DISK_GB", None, None),
        ("MEM_ENCRYPTION_CONTEXT", None, None),
    ],
)
def test_a_class_has_its_role_with_no_configuration(name, on_a_device, on_the_compute_node):
    classes = ResourceClasses()
    assert classes.role(name, nested=True) is on_a_device
    assert classes.role(name, nested=False) is on_the_compute_node


@pytest.mark.parametrize(
    ("ids", "role"),
    [
        pytest.param("10DE_20B0", ACCELERATOR, id="NVIDIA A100"),
        pytest.param("10DE_2330", ACCELERATOR, id="NVIDIA H100"),
        pytest.param("1002_740F", ACCELERATOR, id="AMD MI210"),
        pytest.param("10EE_5004", ACCELERATOR, id="Xilinx U250"),
        pytest.param("1DA3_1020", ACCELERATOR, id="Habana Gaudi 2"),
        pytest.param("8086_56C0", ACCELERATOR, id="Intel Flex 170"),
        pytest.param("8086_09C4", ACCELERATOR, id="Intel PAC"),
        pytest.param("19E5_D801", ACCELERATOR, id="Huawei Ascend 910"),
        pytest.param("10DE_22A3", COMPANION, id="an NVSwitch"),
        pytest.param("8086_1889", COMPANION, id="an Intel virtual function"),
        pytest.param("8086_0A54", COMPANION, id="an Intel disk"),
        pytest.param("8086_154C", COMPANION, id="an Intel NIC"),
        pytest.param("15B3_101E", COMPANION, id="a Mellanox NIC"),
        pytest.param("19E5_1822", COMPANION, id="a Huawei NIC"),
        pytest.param("144D_A808", COMPANION, id="a Samsung disk"),
        pytest.param("1ED2_0000", ACCELERATOR, id="FuriosaAI Warboy"),
        pytest.param("ABCD_0001", ACCELERATOR, id="a new maker"),
        pytest.param("8086_E20B", ACCELERATOR, id="a new card of a maker of NICs"),
    ],
)
def test_a_pci_device_goes_by_its_vendor_and_product(ids, role):
    assert ResourceClasses().role(f"CUSTOM_PCI_{ids}", nested=True) is role


@pytest.mark.parametrize(
    ("name", "trait", "role"),
    [
        ("CUSTOM_FAST", "CUSTOM_PHYSNET_PROVIDER", COMPANION),
        ("CUSTOM_FAST", "CUSTOM_VNIC_TYPE_DIRECT", COMPANION),
        ("CUSTOM_FAST", "HW_NIC_SRIOV", COMPANION),
        ("CUSTOM_FAST", "STORAGE_DISK_SSD", COMPANION),
        ("CUSTOM_FAST", "COMPUTE_MANAGED_PCI_DEVICE", ACCELERATOR),
        ("CUSTOM_PCI_10EE_903F", "CUSTOM_PHYSNET_PROVIDER", COMPANION),
        ("FPGA", "CUSTOM_PHYSNET_PROVIDER", ACCELERATOR),
    ],
)
def test_a_trait_can_show_that_a_custom_class_is_a_nic_or_a_disk(name, trait, role):
    assert ResourceClasses().role(name, nested=True, traits=[trait]) is role


NIC = "CUSTOM_PCI_8086_37CD"


@pytest.mark.parametrize(
    ("name", "lists", "role"),
    [
        (NIC, {"accelerators": [NIC]}, ACCELERATOR),
        (NIC, {"accelerators": ["CUSTOM_PCI_8086_*"]}, ACCELERATOR),
        (NIC, {"accelerators": ["CUSTOM_PCI_8086_37C?"]}, ACCELERATOR),
        (NIC, {"accelerators": ["CUSTOM_PCI_8086"]}, COMPANION),
        ("CUSTOM_A100", {"ignored": ["CUSTOM_A*"]}, COMPANION),
        ("VGPU", {"ignored": ["VGPU"]}, COMPANION),
        ("FPGA", {"ignored": ["FPGA"]}, COMPANION),
        # A full name beats a pattern, and otherwise the ignored classes win.
        (NIC, {"accelerators": [NIC], "ignored": ["CUSTOM_PCI_*"]}, ACCELERATOR),
        (NIC, {"accelerators": ["CUSTOM_PCI_*"], "ignored": [NIC]}, COMPANION),
        (NIC, {"accelerators": [NIC], "ignored": [NIC]}, COMPANION),
        (NIC, {"accelerators": ["CUSTOM_PCI_8086_*"], "ignored": ["CUSTOM_PCI_*"]}, COMPANION),
        ("CUSTOM_PR", {"fpgas": ["CUSTOM_PR"], "ignored": ["CUSTOM_*"]}, ACCELERATOR),
        ("CUSTOM_PR", {"fpgas": ["CUSTOM_PR"], "ignored": ["CUSTOM_PR"]}, COMPANION),
    ],
)
def test_the_sites_lists_override_what_is_guessed(name, lists, role):
    assert ResourceClasses(**lists).role(name, nested=True) is role


def test_a_listed_accelerator_is_one_on_the_compute_node_and_in_spite_of_its_traits():
    classes = ResourceClasses(accelerators=["CUSTOM_DPU"])
    assert classes.is_accelerator("CUSTOM_DPU", nested=False)
    assert classes.is_accelerator("CUSTOM_DPU", nested=True, traits=["CUSTOM_PHYSNET_PROVIDER"])


def test_an_ignored_class_on_the_compute_node_is_no_device():
    assert ResourceClasses(ignored=["VGPU"]).role("VGPU", nested=False) is None
