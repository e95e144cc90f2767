"""nova-compute, whose fake driver fails when asked and notes what each guest's card holds."""

import json
import os
import sys
from pathlib import Path

# First, because it chooses Nova's kind of threads as it is imported.
from nova.cmd import compute
from nova.virt import fake

from controlplane.builds import Builds
from controlplane.cards import Cards, card_at

cards = Cards(Path(os.environ["CARDS"]), Path(os.environ["PROGRAM_CALLS"]))
builds = Builds(Path(os.environ["BUILDS"]), Path(os.environ["GUEST_EVENTS"]))


class Driver(fake.FakeDriverWithoutFakeNodes):
    def get_available_resource(self, nodename):
        gpu = {"vendor_id": "10de", "product_id": "2330", "dev_type": "type-PF", "label": "h100"}
        gpus = [
            {**gpu, "address": f"0000:{0x80 + n:02x}:00.0", "numa_node": None, "parent_addr": None}
            for n in range(int(os.environ.get("GPUS", 0)))
        ]
        resources = super().get_available_resource(nodename)
        return {**resources, "pci_passthrough_devices": json.dumps(gpus)}

    def spawn(self, context, instance, *arguments, accel_info=None, **options):
        host = compute.CONF.host
        builds.fail_if_asked(host, instance.display_name)
        super().spawn(context, instance, *arguments, accel_info=accel_info, **options)
        # A real driver also attaches the PCI address that Cyborg's request gives.
        handles = [request["attach_handle_info"] for request in accel_info or ()]
        devices = [_describe(card_at(host, handle["bus"])) for handle in handles if handle]
        builds.spawned(host, instance.uuid, devices)

    def destroy(self, context, instance, *arguments, **options):
        super().destroy(context, instance, *arguments, **options)
        builds.destroyed(compute.CONF.host, instance.uuid)


def _describe(card):
    bitstream = cards.contents(card)
    return card.name, cards.image(card), bitstream and bitstream.function


if __name__ == "__main__":
    # Nova loads a driver only from its own package.
    fake.FakeDriverWithoutFakeNodes = Driver
    # Nova names the service after the program.
    sys.argv[0] = "nova-compute"
    compute.main()
