"""Cyborg's agent and its Intel driver, with fake cards in place of sysfs and ``fpgaconf``."""

import functools
import os
import traceback
from pathlib import Path

import sqlalchemy
from cyborg.accelerator.drivers.fpga.intel import sysinfo
from cyborg.accelerator.drivers.fpga.intel.driver import IntelFPGADriver
from cyborg.agent.manager import AgentManager
from cyborg.cmd import agent
from cyborg.conf import CONF

from controlplane.cards import CARDS, Cards, card_at

UUID_LENGTH = 36
POLL_INTERVAL = 0.2
KEEPERS_CONSUMER = "acce15ed-"

# A bind that has lasted a minute is taken to hang, and holds up no report.
BINDS = sqlalchemy.text(
    "SELECT name, instance_uuid FROM extended_accelerator_requests AS request"
    " JOIN deployables ON rp_uuid = device_rp_uuid"
    " WHERE state = 'BindStarted' AND hostname = :host"
    " AND request.updated_at > UTC_TIMESTAMP() - INTERVAL 1 MINUTE"
)

cards = Cards(Path(os.environ["CARDS"]), Path(os.environ["PROGRAM_CALLS"]))


def discover(driver):
    return [
        sysinfo._generate_driver_device(_describe(card), bool(card.virtual_functions))
        for card in CARDS
        if card.host == CONF.host
    ]


def program(driver, controlpath_id, path):
    card = card_at(CONF.host, controlpath_id["cpid_info"]["bus"])
    by_keeper = any(
        name == card.name and consumer.startswith(KEEPERS_CONSUMER) for name, consumer in _binds()
    )
    # The agent names the file that it downloads after the image.
    image = Path(path).name[:UUID_LENGTH]
    return cards.program(card, image, Path(path).read_text(), by_keeper=by_keeper)


def report_when_asked(manager, context):
    """A real agent reports each minute, which would change traits at any point of a test."""
    request = cards.report_request(CONF.host)
    if request.exists():
        with cards.no_report():
            # Cyborg writes a region's traits only once, so a bind that meets a report hangs.
            if not _binds():
                _report(manager, context, request)
    return POLL_INTERVAL


def _report(manager, context, request):
    try:
        manager.update_available_resource(context)
    except Exception:
        # A report fails when it meets a claim. A real agent also tries again.
        traceback.print_exc()
    else:
        request.unlink()


def _binds():
    """The card and the consumer of each bind that is in progress on this host."""
    with _database().connect() as connection:
        return connection.execute(BINDS, {"host": CONF.host}).all()


@functools.cache
def _database():
    return sqlalchemy.create_engine(os.environ["DATABASE"])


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
