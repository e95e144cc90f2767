"""The commands as programs of their own, where the order in which Nova's parts load matters."""

import os
import pathlib
import subprocess
import sys

import pytest

from tests.commands.gpu_sites import machine
from tests.sites.gpu_site import GpuSite
from tests.sites.pci import Mode

PROGRAM = """
import socket
plain = socket.socket
from accel_sched.commands.main import main
main(["help", "demo"])
import accel_sched.sandbox
assert socket.socket is plain, socket.socket
"""


def test_a_command_that_loads_nova_keeps_its_own_sockets_and_threads():
    """The commands load their libraries before Nova, which is too late for eventlet's patches."""
    environment = {**os.environ, "OS_NOVA_DISABLE_EVENTLET_PATCHING": "false"}
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("capacity -f value", "gpu 2 Then no GPU is free."),
        ("explain gpu", "1. a"),
        ("status", "0 of 2"),
        ("doctor", "Nova accepts [pci] alias"),
        ("check --property=pci_passthrough:alias=gpu:1 --property=hw:numa_nodes=1", "errors: 0"),
    ],
)
def test_a_command_runs_with_the_schedulers_configuration(cloud, arguments, said):
    site = GpuSite(cloud, Mode.TRACKER, [machine("a")])
    for compute in site.computes.values():
        compute.list_devices(cloud.context)
    cloud.add_flavor("gpu", {"pci_passthrough:alias": "gpu:1"})
    program = pathlib.Path(sys.executable).with_name("accel-sched")
    command = [program, "--config-file", cloud.config_file, *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, env={}, timeout=300)
    assert said in done.stdout, done.stdout + done.stderr
