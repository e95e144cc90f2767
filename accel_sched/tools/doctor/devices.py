"""Whether the scheduler would see the fleet's accelerators."""

from __future__ import annotations

from collections.abc import Iterator

import nova.conf
import os_traits

from accel_sched.fleet.fleet import Fleet
from accel_sched.tools.findings import OK, WARNING, Finding

CONF = nova.conf.CONF


def size(fleet: Fleet) -> Iterator[Finding]:
    # The summaries cover each host's whole tree, so they count the busy ones too.
    regions = len(fleet.regions())
    providers = {device.provider for device in fleet.accelerators()}
    others = len(providers) - regions
    if others:
        yield Finding(OK, f"Accelerators in placement that are no FPGA regions: {others}.")
    elif not regions:
        fix = "Is their class in fpga_resource_classes, or [pci] report_in_placement off?"
        yield Finding(WARNING, "Placement has no FPGA regions, and no other accelerators.", fix)
    if regions:
        yield Finding(OK, f"FPGA regions in placement: {regions}.")
    traits = (trait for uuid in providers for trait in fleet.summaries[uuid]["traits"])
    in_placement = CONF.filter_scheduler.pci_in_placement
    if os_traits.COMPUTE_MANAGED_PCI_DEVICE in traits and not in_placement:
        yield Finding(
            WARNING,
            "Placement has PCI devices, but the plugin does not see the aliases that ask for them.",
            "Set [filter_scheduler] pci_in_placement = true for nova-api and nova-conductor too.",
        )
