"""Cyborg's agent and its Intel driver, with fake cards in place of sysfs and ``fpgaconf``."""

import os
from pathlib import Path

from cyborg.accelerator.drivers.fpga.intel import sysinfo
from cyborg.accelerator.drivers.fpga.intel.driver import IntelFPGADriver
from cyborg.agent.manager import AgentManager
from cyborg.cmd import agent
from cyborg.conf import CONF

from controlplane.cards import CARDS, Cards

UUID_LENGTH = 36
POLL_INTERVAL = 0.2

cards = Cards(Path(os.environ["CARDS"]), Path(os.environ["PROGRAM_CALLS"]))


def discover(driver):
    return [
        sysinfo._generate_driver_device(_describe(card), bool(card.virtual_functions))
        for card in CARDS
        if card.host == CONF.host
    ]


def program(driver, controlpath_id, path):
    bus = controlpath_id["cpid_info"]["bus"]
    (card,) = (card for card in CARDS if (card.host, card.bus) == (CONF.host, bus))
    # The agent names the file that it downloads after the image.
    return cards.program(card, Path(path).name[:UUID_LENGTH], Path(path).read_text())


def report_when_asked(manager, context):
    """A real agent reports each minute, which would change traits at any point of a test."""
    request = cards.report_request(CONF.host)
    if request.exists():
        manager.update_available_resource(context)
        request.unlink()
    return POLL_INTERVAL


def _describe(card):
    """What the driver gathers from sysfs."""
    traits = [
        "CUSTOM_FPGA_INTEL",
        "CUSTOM_FPGA_INTEL_PAC_ARRIA10",
        f"CUSTOM_FPGA_REGION_INTEL_{card.region_type.upper()}",
    ]
    # Last, because Cyborg compares two reports' traits by position.
    if (bitstream := cards.contents(card)) and bitstream.function:
        traits.append(f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{bitstream.function.upper()}")
    return {
        **_pci_function(card, 0),
        "type": "FPGA",
        "rc": "FPGA",
        "vendor": "0x8086",
        "product_id": "0x09c4",
        "stub": False,
        "traits": traits,
        "regions": [_pci_function(card, number) for number in card.virtual_functions],
    }


def _pci_function(card, number):
    return {"name": f"{card.host}_{card.address(number)}", "devices": card.address(number)}


if __name__ == "__main__":
    IntelFPGADriver.discover = discover
    IntelFPGADriver.program = program
    AgentManager.periodic_tasks = report_when_asked
    agent.main()
