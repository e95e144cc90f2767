"""The commands of the two starts and of docs/fpgas.rst, as they are printed there."""

import pytest
from controlplane import logs, manual
from controlplane.cards import SHARED, TYPE_A, Bitstream
from controlplane.devices import mark_of

FUNCTION, NEW_VERSION = "d8424dc4a4a3c413f89e433683f9040b", "f7df405cbd7acf7222f144b0b93acd18"


@pytest.fixture
def type_in(control_plane, as_admin):
    """Run commands in one shell, and return their output."""

    def run(commands):
        # The run itself has done what these do.
        script = "\n".join(c for c in commands if "pip install" not in c and c[:5] != "make ")
        configs = " ".join(control_plane.scheduler_configs())
        script = script.replace("--config-file /etc/nova/nova.conf", configs)
        result = as_admin("bash", "-exc", script)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def cirros(cloud):
    cloud.create_image("cirros")


@pytest.fixture
def bitstreams(control_plane, cloud):
    """The shell starts in the folder that has these files."""
    cloud.reset(*SHARED)
    profiles = cloud.device_profiles()
    for name, function in ("gzip", FUNCTION), ("gzip-2", NEW_VERSION):
        path = control_plane.workspace.state / f"{name}.gbs"
        path.write_text(Bitstream(name, function, TYPE_A).dumps())
    yield
    # Both pages use these names.
    cloud.reset()
    cloud.delete_flavor(cloud.flavor_named("fpga.gzip"))
    for profile in cloud.device_profiles().keys() - profiles:
        cloud.delete_device_profile(profile)
    for image in control_plane.api.image.get("/images?name=in:gzip,gzip-2").json()["images"]:
        control_plane.api.image.delete(f"/images/{image['id']}")


@pytest.fixture
def scheduler_log(control_plane):
    with control_plane.scheduler("manual") as log:
        yield log


@pytest.mark.usefixtures("bitstreams")
def test_the_on_demand_flavor_gets_a_device_with_its_function(type_in, cloud, scheduler_log):
    type_in(manual.commands("docs/fpgas.rst")["Loading on demand"])

    server = cloud.boot(cloud.flavor_named("fpga.gzip"))

    (card,) = server.cards
    assert cloud.bound_to(server) == [cloud.devices.provider(card)]
    assert cloud.cards.contents(card).function == FUNCTION


# Neither start sets up anything in the conductor.
@pytest.mark.conductor("stock")
@pytest.mark.usefixtures("bitstreams", "cirros")
def test_the_fpga_start_leads_to_a_warm_boot_a_new_version_and_out(control_plane, type_in, cloud):
    def marks():
        return {mark for card in SHARED for mark in cloud.devices.show(card).marks}

    sections = {title: c for title, c in manual.commands("docs/start-fpgas.rst").items() if c}

    with control_plane.scheduler("manual-start") as log:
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


@pytest.mark.conductor("stock")
@pytest.mark.usefixtures("cirros")
def test_the_gpu_start_leads_to_a_boot_and_its_reason(control_plane, type_in, cloud, rows):
    sections = {title: c for title, c in manual.commands("docs/start-gpus.rst").items() if c}
    log, host = control_plane.workspace.logs / "decisions-gpus.jsonl", "gpu0"
    cloud.reset()
    # Other tests leave flavors with mistakes, which check --all would find.
    doctor, check = sections.pop("Check the set-up")

    with (
        cloud.gpu_hosts(host, gpus=13),
        control_plane.scheduler("gpus", decision_log=log),
    ):
        type_in([*sections.pop("Install"), doctor])
        assert "|    1 | Then 5 GPUs are free, but no host has 8." in type_in(
            sections.pop("Ask how many fit")
        )
        assert "errors: 0, warnings: 0" in type_in([check.replace("--all", "h100.8")])
        commands = sections.pop("Boot, and ask why")
        why = type_in([c.replace("/var/log/nova/decisions.jsonl", str(log)) for c in commands])
        classes = rows("status", "--devices", *control_plane.scheduler_configs())
        refused = cloud.settled(cloud.request(cloud.flavor_named("h100.8"), "train2"))
        why_not = rows("why", "train2", str(log))

    assert f"chosen         {host}" in why
    (devices,) = (row for row in classes if row["Resource Class"] == "CUSTOM_PCI_10DE_2330")
    assert (devices["Capacity"], devices["Used"], devices["Free"]) == (13, 8, 5)
    assert refused["status"] == "ERROR"
    assert "5 GPUs are free, but no host has 8" in [row["Reason"] for row in why_not]
    assert not sections, "these sections' commands were not run"
