"""The commands of docs/start-fpgas.rst and docs/fpgas.rst, as they are printed there."""

import pytest
from controlplane import logs, manual
from controlplane.cards import SHARED, TYPE_A, Bitstream
from controlplane.devices import mark_of

FUNCTION = "d8424dc4a4a3c413f89e433683f9040b"


@pytest.fixture
def type_in(control_plane, cloud, as_admin):
    """Run commands in one shell, in a folder with the bitstreams, and return their output."""
    cloud.reset(*SHARED)
    profiles = cloud.device_profiles()
    for name in "gzip", "gzip-2":
        path = control_plane.workspace.state / f"{name}.gbs"
        path.write_text(Bitstream(name, FUNCTION, TYPE_A).dumps())

    def run(commands):
        # The run itself has done what these do.
        script = "\n".join(c for c in commands if "pip install" not in c and c[:5] != "make ")
        configs = " ".join(control_plane.scheduler_configs())
        script = script.replace("--config-file /etc/nova/nova.conf", configs)
        result = as_admin("bash", "-exc", script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    yield run
    # Both pages use these names.
    cloud.reset()
    control_plane.api.compute.delete(f"/flavors/{cloud.flavor_named('fpga.gzip')}")
    for profile in cloud.device_profiles().keys() - profiles:
        cloud.delete_device_profile(profile)
    for image in control_plane.api.image.get("/images?name=in:gzip,gzip-2").json()["images"]:
        control_plane.api.image.delete(f"/images/{image['id']}")


@pytest.fixture
def scheduler_log(control_plane):
    with control_plane.scheduler("manual") as log:
        yield log


def test_the_on_demand_flavor_gets_a_device_with_its_function(type_in, cloud, scheduler_log):
    type_in(manual.commands("docs/fpgas.rst")["Loading on demand"])

    server = cloud.boot(cloud.flavor_named("fpga.gzip"))

    (card,) = server.cards
    assert cloud.bound_to(server) == [cloud.devices.provider(card)]
    assert cloud.cards.contents(card).function == FUNCTION


def test_the_fpga_start_leads_to_a_warm_boot_a_new_version_and_out(control_plane, type_in, cloud):
    def marks():
        return {mark for card in SHARED for mark in cloud.devices.show(card).marks}

    sections = {title: c for title, c in manual.commands("docs/start-fpgas.rst").items() if c}
    cloud.create_image("cirros")

    # The page sets up nothing in the conductor.
    with control_plane.scheduler("manual", seam=False) as log:
        output = type_in(sections.pop("From install to the first warm boot"))
        assert len(cloud.cards.program_calls()) == 1
        assert "errors: 0, warnings: 0" in output
        assert "warm" in output
        assert "warm" in logs.of_plugin(log)[-1].text

        type_in(sections.pop("A new version of a bitstream"))
        cloud.boot(cloud.flavor_named("fpga.gzip"))

    old, new = cloud.cards.program_calls()
    assert (old.bitstream, new.bitstream) == ("gzip", "gzip-2")
    assert old.device != new.device
    assert marks() == {mark_of(old.image), mark_of(new.image)}

    type_in(sections.pop("Taking it out"))

    assert marks() == set()
    assert not sections, "these sections' commands were not run"
