"""Which PCI devices are no accelerators: NICs, disks, switches and the side functions of cards.

Nova does not report what kind of device a function is, and the scheduler's configuration need not
have the aliases. But a server can get a device without a physical network only through an alias. So
each is an accelerator unless its maker, its tags or its address shows otherwise.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from accel_sched.model.providers import Provider

# nova-compute names each provider of a PCI device for its host and its address.
ADDRESS_IN_NAME = re.compile(r"_([0-9A-F]{4,}:[0-9A-F]{2}:[0-9A-F]{2}\.[0-7])$", re.IGNORECASE)
_NICS_DISKS_AND_SWITCHES = re.compile(
    """
    CUSTOM_PCI_(?:
      # Makers of NICs: Mellanox, Broadcom, QLogic, Emulex, Solarflare, Chelsio, Cisco, Netronome,
      # Pensando, Aquantia, Realtek, Cavium, Cornelis, Cray, Napatech and Wangxun
        (15B3|14E4|1077|1FC1|10DF|19A2|1924|1425|1137|19EE|1DD8|1D6A|10EC|177D|434E|17DB|18F4|8088)
        _....
      # Makers of disks: Samsung, Micron, SK hynix, Solidigm, Kioxia, Toshiba, SanDisk, Western
      # Digital, Seagate, Kingston, Phison, Silicon Motion, Memblaze and DapuStor
      | (144D|1344|C0A9|1C5C|025E|1E0F|1179|15B7|1B96|1C58|1BB1|2646|1987|126F|1C5F|1E3B)_....
      # Makers of disk controllers and switches: LSI, Adaptec, Marvell, Microchip and PLX
      | (1000|9005|1B4B|11F8|10B5)_....
      # QEMU's virtio and NVMe devices
      | 1AF4_.... | 1B36_0010
      # Intel, Huawei and NVIDIA make accelerators too.
      | 8086_(10..|12[45D].|145.|15..|18[89].|24F.|37C[C-F]|37D.|57[89AB].)
      | 8086_(0CF8|0D4[C-F]|0D5[358]|0D9F|0DD.)
      | 8086_(0953|0A5.|0B60|270.|4140|F1A.)
      | 19E5_(0123|02[0-2].|1822|37..|A22.)
      | 10DE_(1AC2|1AF1|22A3)
    )
    """,
    re.VERBOSE,
)
# NVIDIA's and AMD's GPUs are always function 0, so any other of theirs is a side function.
_GPU_MAKERS = ("CUSTOM_PCI_10DE_", "CUSTOM_PCI_1002_")
# Function 0 of a Xilinx card only manages it, and the accelerator comes after that.
_XILINX = "CUSTOM_PCI_10EE_"


def address_in(provider_name: str) -> str:
    """Return the address as the PCI tracker writes it, or nothing for any other provider."""
    found = ADDRESS_IN_NAME.search(provider_name)
    return found[1].lower() if found else ""


class PciFunction(NamedTuple):
    """One of a host's PCI functions, or the virtual functions of one."""

    # This is the class that it has in placement, or would have.
    resource_class: str
    # This is the class that its vendor and product ids make, or else the same class again.
    product: str
    address: str
    # Nova's tags show a network: a physical one, a network interface or vDPA.
    is_nic: bool = False
    is_virtual: bool = False


class PciRoles:
    """What the hosts have shown of each class of PCI device so far.

    It lasts as long as a worker or a command, because placement's replies have no addresses, and
    the tracker leaves out a card's first function once that is taken. Threads may share one.
    """

    def __init__(self) -> None:
        self._nic_products: set[str] = set()
        # Each class that the site has named has the products that it was seen to stand for.
        self._products: dict[str, frozenset[str]] = {}
        # These classes have been seen as a card's main function, and as one that follows it.
        self._main_functions: set[str] = set()
        self._later_functions: set[str] = set()

    def learn(self, functions: Sequence[PciFunction]) -> None:
        """Take in the functions of one host."""
        for name, product, address, is_nic, is_virtual in functions:
            if is_nic:
                self._nic_products.add(product)
            if product != name:
                self._products[name] = self._products.get(name, frozenset()) | {product}
            if is_virtual or address.endswith(".0") or product.startswith(_XILINX):
                self._main_functions.add(name)
            elif address and name not in self._main_functions:
                first = f"{address.rpartition('.')[0]}.0"
                if product.startswith(_GPU_MAKERS) or any(f.address == first for f in functions):
                    self._later_functions.add(name)

    def learn_from_names(self, devices: Iterable[tuple[Provider, Iterable[str]]]) -> None:
        """Take in placement's providers of PCI devices, each with its classes."""
        by_host: dict[str, list[PciFunction]] = collections.defaultdict(list)
        for provider, classes in devices:
            if address := ADDRESS_IN_NAME.search(provider.name):
                by_host[provider.root] += [PciFunction(name, name, address[1]) for name in classes]
        for functions in by_host.values():
            self.learn(functions)

    def is_side_function(self, resource_class: str) -> bool:
        """Say whether it comes only after another function of a card, as a GPU's audio does."""
        is_later = resource_class in self._later_functions
        return is_later and resource_class not in self._main_functions

    def is_companion(self, resource_class: str) -> bool:
        return self.is_side_function(resource_class) or all(
            product in self._nic_products or _NICS_DISKS_AND_SWITCHES.fullmatch(product)
            for product in self._products.get(resource_class, [resource_class])
        )
