"""Cyborg's agent, with a fake FPGA that can be programmed.

Cyborg's own fake driver discovers a device but has no ``program()``.
"""

import json
import os
from pathlib import Path

from cyborg.accelerator.drivers.fpga.base import FPGADriver
from cyborg.cmd import agent
from cyborg.conf import CONF


class RecordingDriver(FPGADriver):
    """Cyborg finds this class among FPGADriver's subclasses, by its vendor."""

    VENDOR = "fake"

    def program(self, device_path, image):
        call = {"host": CONF.host, "bitstream": Path(image).read_text()}
        with open(os.environ["PROGRAM_CALLS"], "a") as calls:
            calls.write(json.dumps(call) + "\n")
        return True


if __name__ == "__main__":
    agent.main()
