"""The commands load their libraries before Nova, which is too late for eventlet's patches."""

import os
import subprocess
import sys

PROGRAM = """
import socket
plain = socket.socket
from accel_sched.commands.main import main
main(["help", "demo"])
import accel_sched.sandbox
assert socket.socket is plain, socket.socket
"""


def test_a_command_that_loads_nova_keeps_its_own_sockets_and_threads():
    environment = {**os.environ, "OS_NOVA_DISABLE_EVENTLET_PATCHING": "false"}
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
