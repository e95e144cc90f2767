"""nova-compute, with fake GPUs. It waits or fails when asked, and notes how each build went."""

import functools
import json
import os
import sys
from pathlib import Path

# First, because it chooses Nova's kind of threads as it is imported.
from nova.cmd import compute
from nova.compute.manager import ComputeManager
from nova.virt import fake

from controlplane.builds import Builds
from controlplane.cards import Cards, card_at

cards = Cards(Path(os.environ["CARDS"]), Path(os.environ["PROGRAM_CALLS"]))
builds = Builds(Path(os.environ["BUILDS"]), Path(os.environ["GUEST_EVENTS"]))


class Driver(fake.FakeDriverWithoutFakeNodes):
    def get_available_resource(self, nodename):
        gpus = [_gpu(number) for number in range(int(os.environ["GPUS"]))]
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


def _gpu(number):
    """What the libvirt driver reports of a card that can do SR-IOV."""
    bus = f"{0x80 + number:02x}"
    return {
        "dev_id": f"pci_0000_{bus}_00_0",
        "address": f"0000:{bus}:00.0",
        "vendor_id": "10de",
        "product_id": "2330",
        "label": "label_10de_2330",
        "dev_type": "type-PF",
        "numa_node": None,
    }


def _watched(build):
    """Wrap a method that claims the host's resources, checks the server's group and spawns."""

    @functools.wraps(build)
    def watched(manager, context, instance, *arguments, **options):
        builds.delay_if_asked(instance.uuid)
        try:
            return build(manager, context, instance, *arguments, **options)
        except Exception as error:
            builds.failed(manager.host, instance.uuid, error)
            raise

    return watched


def _describe(card):
    bitstream = cards.contents(card)
    return card.name, cards.image(card), bitstream and bitstream.function


if __name__ == "__main__":
    # Nova loads a driver only from its own package.
    fake.FakeDriverWithoutFakeNodes = Driver
    for method in "_build_and_run_instance", "_do_rebuild_instance_with_claim":
        setattr(ComputeManager, method, _watched(getattr(ComputeManager, method)))
    # Nova names the service after the program.
    sys.argv[0] = "nova-compute"
    compute.main()
