import pytest

from accel_sched.model.pci_roles import PciFunction, PciRoles

NPU, EXTRA = "CUSTOM_PCI_ABCD_0001", "CUSTOM_PCI_ABCD_0002"
GPU, AUDIO, NVSWITCH = "CUSTOM_PCI_10DE_2BB5", "CUSTOM_PCI_10DE_22E8", "CUSTOM_PCI_10DE_22A3"
MANAGEMENT, FPGA, IB = "CUSTOM_PCI_10EE_5004", "CUSTOM_PCI_10EE_5005", "CUSTOM_PCI_15B3_1021"


def at(product, address, named=None, **tags):
    return PciFunction(named or product, product, f"0000:{address}", **tags)


@pytest.mark.parametrize(
    ("hosts", "companions"),
    [
        ([[at(NPU, "17:00.0"), at(EXTRA, "17:00.1")]], {EXTRA}),
        ([[at(NPU, "17:00.0"), at(EXTRA, "18:00.0")]], set()),
        # Nothing shows that a lone later function of an unknown maker belongs to another.
        ([[at(NPU, "17:00.0"), at(EXTRA, "18:00.1")]], set()),
        ([[at(NPU, "17:00.0")], [at(EXTRA, "17:00.1")]], set()),
        ([[at(NPU, "17:00.0"), at(EXTRA, "17:00.1")], [at(EXTRA, "17:00.1")]], {EXTRA}),
        # A card may have several functions of one product.
        ([[at(NPU, "17:00.1"), at(NPU, "17:00.0")]], set()),
        # The GPU of this card is taken, so the tracker leaves it out.
        ([[at(AUDIO, "17:00.1")]], {AUDIO}),
        ([[at(AUDIO, "17:00.0")]], set()),
        ([[at(GPU, "17:00.4", is_virtual=True)]], set()),
        ([[at(MANAGEMENT, "17:00.0"), at(FPGA, "17:00.1")]], set()),
        ([[at(NPU, "17:00.0")], [at(NPU, "17:00.0", is_nic=True)]], {NPU}),
        ([[at(GPU, "17:00.0", "CUSTOM_A"), at(AUDIO, "17:00.1", "CUSTOM_B")]], {"CUSTOM_B"}),
        ([[at(GPU, "17:00.0", "CUSTOM_A"), at(AUDIO, "17:00.1", "CUSTOM_A")]], set()),
        ([[at(IB, "17:00.0", "CUSTOM_FAST")]], {"CUSTOM_FAST"}),
        ([[at(GPU, "17:00.0", "CUSTOM_A"), at(NVSWITCH, "18:00.0", "CUSTOM_A")]], set()),
    ],
)
def test_addresses_tags_and_makers_show_the_companions_in_any_order(hosts, companions):
    classes = {function.resource_class for functions in hosts for function in functions}
    for in_order in hosts, hosts[::-1]:
        roles = PciRoles()
        for functions in in_order:
            roles.learn(functions)
        assert set(filter(roles.is_companion, classes)) == companions
