"""The policy recipe that lets a user who is no administrator run the read-only commands."""

import pytest
from controlplane import manual
from controlplane.api import Api
from controlplane.cards import SINGLE
from controlplane.tenant import Tenant

COMMANDS = ("check", "explain", "status", "allocation")


@pytest.fixture(scope="module")
def server(control_plane, cloud):
    """It belongs to another project than the readers'."""
    cloud.reset(*SINGLE)
    tenant = Tenant(control_plane, cloud)
    with control_plane.scheduler("reader"):
        return tenant.boot(tenant.workload("watched"), name="watched")


@pytest.fixture(scope="module")
def run(cloud, run_as, server):
    flavor = cloud.view(server)["flavor"]["original_name"]
    arguments = {"check": [flavor], "explain": [flavor], "status": [], "allocation": ["watched"]}
    return lambda user, command: run_as(user, "accel-sched", command, *arguments[command])


@pytest.fixture(scope="module", autouse=True)
def recipe(control_plane, as_admin):
    """Follow it for alice. Bob stays a plain reader."""
    control_plane.create_user("alice", "operations")
    control_plane.create_user("bob", "operations", "reader")
    etc = control_plane.workspace.etc
    script = "\n".join(manual.commands("docs/commands.rst")["Without an administrator"])
    script = script.replace(" /etc/", f" {etc}/")
    result = as_admin("bash", "-exc", f"cd {manual.ROOT}\n{script}")
    assert result.returncode == 0, result.stderr
    yield
    for service in "placement", "nova":
        (etc / service / "policy.d" / "accel-sched.yaml").unlink()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_plain_reader_is_refused_in_one_line(run, command):
    result = run("bob", command)

    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "403" in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_with_the_role_a_reader_sees_what_an_administrator_sees(run, command):
    readers, admins = run("alice", command), run("admin", command)

    assert (readers.returncode, readers.stderr) == (0, admins.stderr)
    assert readers.stdout == admins.stdout != ""


def test_the_role_grants_no_write(control_plane, cloud, server):
    api = Api(control_plane.workspace, "alice", "operations")
    provider = f"/resource_providers/{cloud.devices.provider(*server.cards)}"
    # What she reads is a valid body to write back, so only policy can refuse it.
    writes = [
        (api.placement, "PUT", url, api.placement.get(url).json())
        for url in (f"{provider}/traits", f"{provider}/inventories", f"/allocations/{server.id}")
    ]
    profile = {"name": "by-alice", "groups": [{"resources:FPGA": "1"}]}
    flavor = {"name": "by-alice", "vcpus": 1, "ram": 64, "disk": 1}
    writes += [
        (api.placement, "POST", "/resource_providers", {"name": "by-alice"}),
        (api.placement, "DELETE", provider, None),
        (api.placement, "DELETE", f"/allocations/{server.id}", None),
        (api.placement, "PUT", "/traits/CUSTOM_BY_ALICE", None),
        (api.placement, "PUT", "/resource_classes/CUSTOM_BY_ALICE", None),
        (api.compute, "POST", "/os-aggregates", {"aggregate": {"name": "by-alice"}}),
        (api.compute, "POST", "/flavors", {"flavor": flavor}),
        (api.compute, "POST", f"/servers/{server.id}/action", {"os-stop": None}),
        (api.compute, "DELETE", f"/servers/{server.id}", None),
        (api.accelerator, "POST", "/device_profiles", [profile]),
        (api.image, "POST", "/images", {"name": "by-alice"}),
    ]

    answers = {
        f"{method} {url}": service.request(url, method, json=body, raise_exc=False).status_code
        for service, method, url, body in writes
    }

    # Nova does not admit to her that another project's server exists.
    assert answers == {write: 404 if "/servers/" in write else 403 for write in answers}
