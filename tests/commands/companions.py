"""Devices that are no accelerators, and a Blazar lease, which is no device."""

from accel_sched.sandbox import Provider

NIC, DISK, LEASE = "CUSTOM_PCI_15B3_101E", "CUSTOM_NVME", "CUSTOM_RESERVATION_5E1F"
# The site has named this class, and only its provider's trait shows that it is a NIC.
PORT = "CUSTOM_FAST"
CLASSES = NIC, DISK, LEASE, PORT


def companions(host):
    return [
        Provider(f"{host}.nic", {NIC: 2}, ["COMPUTE_MANAGED_PCI_DEVICE"]),
        Provider(f"{host}.disk", {DISK: 2}),
        Provider(f"{host}.lease", {LEASE: 2}),
        Provider(f"{host}.port", {PORT: 2}, ["CUSTOM_PHYSNET_A"]),
    ]
