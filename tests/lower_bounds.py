"""Only for tox's lower-bounds environment, so named that pytest does not collect it elsewhere."""

import os
import pathlib
import pkgutil
import subprocess
import sys
from importlib import import_module, metadata, util

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

import accel_sched

ETC = pathlib.Path(__file__).parents[1] / "etc"

REQUIREMENTS = [
    requirement
    for requirement in map(Requirement, metadata.requires("accel-sched"))
    if not requirement.marker
    or any(
        requirement.marker.evaluate({"extra": extra}) for extra in ("client", "exporter", "report")
    )
]


def run(*arguments):
    program = pathlib.Path(sys.executable).with_name("accel-sched")
    no_cloud = {name: value for name, value in os.environ.items() if not name.startswith("OS_")}
    return subprocess.run([program, *arguments], capture_output=True, text=True, env=no_cloud)


@pytest.mark.parametrize("requirement", REQUIREMENTS, ids=str)
def test_the_lower_bound_itself_is_installed(requirement):
    [bound] = requirement.specifier
    assert Version(metadata.version(requirement.name)) == Version(bound.version)


def test_nova_is_not_installed():
    assert util.find_spec("nova") is None


def test_each_module_imports_unless_it_needs_the_sandbox_extra():
    missing = set()
    for module in pkgutil.walk_packages(accel_sched.__path__, "accel_sched."):
        try:
            import_module(module.name)
        except ModuleNotFoundError as error:
            missing.add(error.name)
    # Nova brings SQLAlchemy, and oslo.messaging, which alone loads the conductor's driver.
    assert missing <= {"fixtures", "nova", "oslo_messaging", "sqlalchemy"}


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("--help", "Only for FPGAs:\n  keep  "),
        ("help keep", "--metrics-port"),
        ("keep --help", "--metrics-port"),
        ("complete", "--metrics-port"),
    ],
)
def test_every_command_loads_and_help_works(arguments, shown):
    done = run(*arguments.split())
    assert (done.returncode, done.stderr) == (0, "")
    assert shown in done.stdout


def test_check_accepts_a_good_flavor():
    done = run("check", "--property", "resources1:FPGA=1")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("output", ["table", "json"])
def test_check_finds_a_misspelt_key(output):
    keys = ["--property=resources1:FPGA=1", "--property=traits1:CUSTOM_FPGA_INTEL=required"]
    done = run("check", *keys, "--format", output)
    assert done.returncode == 1, done.stderr
    assert "trait1" in done.stdout


def test_a_margo_document_becomes_an_inventory():
    done = run("inventory", "from-margo", ETC / "margo-device.json", "--host=edge01")
    assert done.returncode == 0, done.stderr
    assert "version: 1" in done.stdout
