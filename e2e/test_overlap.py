"""Simultaneous requests for GPUs that only the PCI tracker counts end with no failed build."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from controlplane import logs
from controlplane.tenant import unique

RACKS = {"gpu1": "r1", "gpu2": "r1", "gpu3": "r2", "gpu4": "r2"}
GPUS_PER_HOST = 4
# As at real sites, a flavor takes about the same share of its host's RAM as of its GPUs.
RAM_PER_GPU = 180 * 1024

# A site that has only GPUs changes nothing in its conductor.
pytestmark = pytest.mark.conductor("stock")


@pytest.fixture(scope="module")
def scheduler_log(control_plane, cloud):
    with (
        cloud.gpu_hosts(*RACKS, gpus=GPUS_PER_HOST),
        cloud.racks(RACKS),
        control_plane.scheduler("overlap", topology_keys="rack") as log,
    ):
        yield log


@pytest.fixture(autouse=True)
def empty_hosts(control_plane, cloud, scheduler_log):
    cloud.delete_all()
    control_plane.computes.wait_until_gpus_are_free()


@pytest.fixture
def flavor(cloud):
    """Make a flavor with this many GPUs."""
    made = []

    def create(gpus, extra_specs=None):
        specs = {"pci_passthrough:alias": f"h100:{gpus}", **(extra_specs or {})}
        made.append(cloud.create_flavor(unique("h100"), specs, ram=gpus * RAM_PER_GPU))
        return made[-1]

    yield create
    # Where other tests configure no racks, doctor would complain of a flavor that names one.
    for name in made:
        cloud.delete_flavor(name)


@pytest.fixture
def occupy(cloud, flavor):
    """Boot a server on each of these hosts, with this many GPUs."""

    def boot(**gpus_by_host):
        requests = [cloud.request(flavor(gpus), host=host) for host, gpus in gpus_by_host.items()]
        return [cloud.active(request) for request in requests]

    return boot


@pytest.fixture
def race(control_plane, cloud):
    """Make each wave's calls at once, and return the Requests when all have ended. None may fail.

    No compute claims a server until the scheduler has answered for every wave. So each request is
    scheduled while the hosts' reports still lack the others, however fast the machine is.
    """

    def is_scheduled(request):
        return cloud.builds.is_delayed(request.id) or cloud.at_rest(request)

    def schedule(calls):
        requests = at_once(calls)
        control_plane.processes.wait_for("the scheduler", lambda: all(map(is_scheduled, requests)))
        return requests

    def run(*waves):
        earlier = len(cloud.builds.failures())
        with cloud.builds.delaying_claims():
            requests = [request for calls in waves for request in schedule(calls)]
        for request in requests:
            cloud.settled(request)
        assert cloud.builds.failures()[earlier:] == []
        return requests

    return run


@pytest.fixture
def typed(as_admin):
    """Type a line into the administrator's shell."""

    def run(line):
        result = as_admin("sh", "-c", line)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def at_once(calls):
    starting_line = threading.Barrier(len(calls))

    def send(call):
        starting_line.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(send, calls))


def member_of_new_group(cloud, policy, flavor):
    """A call that asks for one more member each time."""
    hints = {"group": cloud.create_server_group(unique("job"), policy)}
    return functools.partial(cloud.request, flavor, hints=hints)


def assert_only_these_have_allocations(control_plane, servers):
    expected = sorted((server.id, server.host) for server in servers)
    assert control_plane.computes.allocations() == expected


def test_a_burst_that_the_used_hosts_can_just_hold_leaves_the_whole_host_whole(
    control_plane, cloud, flavor, occupy, race, scheduler_log
):
    # A worker that had seen a request for three GPUs would rather keep the three of gpu3.
    residents = [*occupy(gpu1=1, gpu2=1, gpu3=1), *occupy(gpu1=1, gpu2=1), *occupy(gpu1=1)]

    requests = race(6 * [functools.partial(cloud.request, flavor(1))])

    servers = [cloud.active(request) for request in requests]
    assert sorted(server.host for server in servers) == ["gpu1", *2 * ["gpu2"], *3 * ["gpu3"]]
    assert_only_these_have_allocations(control_plane, residents + servers)
    assert cloud.boot(flavor(GPUS_PER_HOST)).host == "gpu4"
    records = logs.of_plugin(scheduler_log)
    workers = {
        record.process
        for record in records
        if any(request.request_id in record.text for request in requests)
    }
    assert len(workers) > 1


def test_a_group_that_requires_a_rack_ends_in_one(control_plane, cloud, flavor, race):
    in_one_rack = flavor(2, {"others:together:rack": "required"})
    boot = member_of_new_group(cloud, "soft-anti-affinity", in_one_rack)

    # Either rack can just hold them.
    members = [cloud.active(request) for request in race(4 * [boot])]

    assert len({RACKS[member.host] for member in members}) == 1
    assert_only_these_have_allocations(control_plane, members)


def test_an_affinity_group_ends_on_one_host(control_plane, cloud, flavor, race):
    boot = member_of_new_group(cloud, "affinity", flavor(1))

    # The second pair finds less room on the first pair's host than on any other.
    members = [cloud.active(request) for request in race(2 * [boot], 2 * [boot])]

    assert len({member.host for member in members}) == 1
    assert_only_these_have_allocations(control_plane, members)


def test_a_refused_tenant_reads_the_cause_and_the_operator_sees_it_on_each_host(
    control_plane, cloud, flavor, occupy, rows
):
    residents = occupy(gpu1=1, gpu2=1, gpu3=2, gpu4=4)
    request = cloud.request(flavor(GPUS_PER_HOST))

    assert cloud.settled(request)["fault"]["message"] == (
        "No valid host was found. No host has 4 free h100. A smaller flavor may fit."
    )
    files = control_plane.scheduler_configs()
    listed = rows(*files, "explain", "--server", request.id, status=1)
    assert {row["Host"] for row in listed if row["Code"] == "devices_in_use"} == {*RACKS}
    assert (listed[-1]["Code"], listed[-1]["Reason"]) == (
        "devices_scattered",
        "8 GPUs are free, but no host has 4",
    )
    holders = [(row["Host"], row["Server"]) for row in rows(*files, "status") if row["Server"]]
    assert (len(holders), set(holders)) == (8, {(own.host, own.id) for own in residents})
    trace = control_plane.workspace.logs / "trace.csv"
    rows(*files, "simulate", f"--save-trace={trace}")
    assert trace.read_text().splitlines()[-1].split(",")[4:6] == ["4", "CUSTOM_PCI_10DE_2330"]


def test_a_burst_stops_exactly_at_a_projects_limit(control_plane, cloud, flavor, race, rows, typed):
    typed("openstack aggregate set --property accel_sched:limit=3 r1")
    try:
        # Only the four GPUs of gpu4 are free outside the pool.
        residents = [cloud.active(cloud.request(flavor(4), host="gpu3"))]
        requests = race(10 * [functools.partial(cloud.request, flavor(1))])
        views = [cloud.settled(request) for request in requests]
        servers = [
            cloud.active(r) for r, view in zip(requests, views) if view["status"] == "ACTIVE"
        ]
        assert sorted(RACKS[server.host] for server in servers) == [*3 * ["r1"], *4 * ["r2"]]
        faults = [view["fault"]["message"] for view in views if view["status"] == "ERROR"]
        assert ["limit for these accelerators is 3" in fault for fault in faults] == 3 * [True]
        assert_only_these_have_allocations(control_plane, residents + servers)
        first = rows(*control_plane.scheduler_configs(), "status", "--projects")[0]
        assert (first["Pool"], first["Used"], first["Limit"]) == ("r1", 3, 3)
    finally:
        typed("openstack aggregate unset --property accel_sched:limit r1")


def test_the_commands_of_a_plan_make_room_for_a_large_server(
    control_plane, cloud, flavor, occupy, rows, typed
):
    small, *_ = occupy(gpu1=1, gpu2=3, gpu3=2, gpu4=4)
    large, files = flavor(GPUS_PER_HOST), control_plane.scheduler_configs()

    [step] = rows(*files, "plan", "--room-for", large)
    assert (step["Server"], step["From"], step["To"]) == (small.id, "gpu1", "gpu2")
    typed(step["Command"])

    control_plane.computes.wait_until_gpus_are_free("gpu1")
    assert cloud.boot(large).host == "gpu1"
    assert cloud.active(small).host == "gpu2"


# Last, so that no other test has to wait for the evacuated servers' GPUs.
def test_a_dead_hosts_servers_are_evacuated_at_once_to_the_last_free_gpus(
    control_plane, cloud, flavor, occupy, race
):
    residents = occupy(gpu1=3, gpu2=3, gpu3=2)
    evacuees = [server for _ in range(GPUS_PER_HOST) for server in occupy(gpu4=1)]

    # Nova keeps the old allocations until the failed host is back.
    with control_plane.host_down("gpu4"):
        requests = race([functools.partial(cloud.act, s, "evacuate", {}) for s in evacuees])

    servers = [cloud.active(request) for request in requests]
    assert sorted(server.host for server in servers) == ["gpu1", "gpu2", "gpu3", "gpu3"]
    assert_only_these_have_allocations(control_plane, residents + servers)
