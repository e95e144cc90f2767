"""Which tests run, and which of Nova's the plugin must change."""

from __future__ import annotations

from typing import NamedTuple

NOVA_PACKAGE = "nova.tests.functional"
OUR_PACKAGE = "nova_tests"

OUR_TESTS = (
    "gpus.test_packing",
    "gpus.test_numa",
    "gpus.test_moves",
    "gpus.test_overlap",
    "gpus.test_racks",
    "gpus.test_records",
)

NOVA_TESTS = (
    # Mediated devices
    "libvirt.test_vgpu",
    "libvirt.test_reshape.VGPUReshapeTests",
    # PCI in placement
    "libvirt.test_pci_in_placement",
    "libvirt.test_pci_sriov_servers.PCIServersTest",
    "libvirt.test_pci_sriov_servers.PCIResourceRequestReschedulingTest",
    "libvirt.test_pci_sriov_servers.PCIServersWithPreferredNUMATest",
    "libvirt.test_pci_sriov_servers.PCIServersWithRequiredNUMATest",
    # The PCI tracker, with each NUMA policy
    "libvirt.test_pci_sriov_servers.PCIServersWithSRIOVAffinityPoliciesTest",
    # Cyborg
    "test_servers.AcceleratorServerTest",
    "test_servers.AcceleratorServerReschedTest",
    "test_servers.AcceleratorServerOpsTest",
    "test_servers.PortAcceleratorServerOpsTest",
    "test_servers.PortAndFlavorAccelsServerCreateTest",
    "test_servers.TwoPortsAcceleratorServerOpsTest",
    # The scheduler
    "test_scheduler",
    # Its weighers beside ours, several servers at once, alternates and lost claims
    "test_server_group.ServerGroupTestV215.test_boot_servers_with_soft_affinity",
    "test_server_group.ServerGroupTestV215.test_boot_servers_with_soft_anti_affinity",
    "test_server_group.ServerGroupTestV215.test_migrate_with_soft_affinity",
    "regressions.test_bug_1741125",
    "regressions.test_bug_1781710",
    "regressions.test_bug_1837955",
)


class Cure(NamedTuple):
    bug: str
    # Part of the failure's text, so that failing for another reason does not count.
    failure: str


# These assert a bug of Nova's that the plugin cures, so they must fail.
CURED = {
    "libvirt.test_vgpu.VGPUTests.test_multiple_instance_create_filling_up_capacity": Cure(
        bug="Nova bug 1874664: two servers of one request cannot take two GPUs of one host",
        failure="'OS-EXT-STS:vm_state': 'active'",
    ),
}
