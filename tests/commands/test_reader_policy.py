"""The policy files in etc/policy, under placement's and Nova's own enforcement."""

import pathlib
import uuid

import pytest
import yaml
from nova import context, exception, policy

from accel_sched import sandbox
from accel_sched.clients.rest import Service
from accel_sched.errors import HttpError
from accel_sched.sandbox.placement_process import PlacementProcess
from tests.flavors import BARE

POLICY = pathlib.Path(__file__).parents[2] / "etc" / "policy"
READER, TENANT = "reader,accel_sched_reader", "reader,member"
SERVER = str(uuid.UUID(int=1))
FPGA = sandbox.hardware.FPGA
COMMANDS = [["status"], ["check", "f"], ["explain", "f"], ["allocation", SERVER]]


@pytest.fixture(scope="module")
def placement():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OS_OSLO_POLICY__POLICY_FILE", str(POLICY / "placement.yaml"))
        started = PlacementProcess()
        started.setUp()
    # The full host is one whose providers status reads one by one.
    full = sandbox.fpga_host("full", "gzip", ram=1)
    started.replace_fleet([sandbox.fpga_host("a", None), full])
    held = {full.uuid: {"MEMORY_MB": 1}, sandbox.Provider("full.r0").uuid: {FPGA: 1}}
    started.client.allocate(SERVER, held, "project", "user")
    yield started
    started.cleanUp()


@pytest.fixture
def with_roles(placement, services, tmp_path, monkeypatch):
    """Placement takes the roles from the header in which Keystone's middleware puts them."""
    entry = {
        "auth_type": "admin_token",
        "auth": {"endpoint": placement.url, "token": "someone:operations"},
        **{f"{kind}_endpoint_override": f"{services.url}/{kind}" for kind in ("compute", "image")},
    }
    (tmp_path / "clouds.yaml").write_text(yaml.dump({"clouds": {"c": entry}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    monkeypatch.setenv("OS_CLOUD", "c")
    services.add_flavor("f", {**BARE, "trait1:CUSTOM_PROGRAMMABLE": "required"})
    services.list_nodes = lambda: [sandbox.Provider(name).uuid for name in ("a", "full")]
    request = Service.request

    def give(roles):
        def with_header(self, *arguments, headers=None, **options):
            headers = {**(headers or {}), "X-Roles": roles}
            return request(self, *arguments, headers=headers, **options)

        monkeypatch.setattr(Service, "request", with_header)

    return give


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_the_reader_may_run_what_a_tenant_may_not(with_roles, cli, command):
    with_roles(READER)
    result = cli(*command)
    assert (result.status, result.err) == (0, "")
    with_roles(TENANT)
    assert "placement answered 403" in cli(*command).err


@pytest.mark.parametrize("roles", ["admin", "service"])
def test_administrators_and_services_keep_their_access(with_roles, cli, roles):
    with_roles(roles)
    assert cli("status").status == 0


def test_the_reader_may_ask_what_confirms_a_region(with_roles, placement):
    with_roles(READER)
    region = sandbox.Provider("full.r0").uuid
    assert placement.client.last_change(region)[0] == "full.r0"
    assert placement.client.consumers_of(region) == {SERVER}


def test_the_reader_writes_nothing(with_roles, placement):
    with_roles(READER)
    with pytest.raises(HttpError, match="403"):
        placement.client.delete_allocations(SERVER)


@pytest.mark.parametrize(("roles", "allowed"), [(READER, True), ("admin", True), (TENANT, False)])
def test_nova_opens_the_same_to_the_reader_alone(cloud, roles, allowed):
    rules = yaml.safe_load((POLICY / "nova.yaml").read_text()).keys() - {"accel_sched_read"}
    policy.reset()
    policy.init(policy_file=str(POLICY / "nova.yaml"))
    try:
        someone = context.RequestContext("someone", "operations", roles=roles.split(","))
        assert {someone.can(rule, target={}, fatal=False) for rule in rules} == {allowed}
        if roles != "admin":
            with pytest.raises(exception.Forbidden):
                someone.can("os_compute_api:os-aggregates:create", target={})
    finally:
        policy.reset()
