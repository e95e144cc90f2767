"""Limits, guarantees and whole hosts, through Nova's scheduler."""

import functools
import json
import random
from unittest.mock import Mock

import pytest
import sqlalchemy as sa
from nova import objects
from nova.db.main import models
from oslo_db import exception as db_exception

from accel_sched.errors import ServiceError
from accel_sched.nova import tenants
from accel_sched.nova.runtime import Runtime
from accel_sched.sandbox import STOCK, WEIGHERS, NoValidHost, Provider
from accel_sched.sandbox.hardware import FPGA, region
from tests.flavors import our_log
from tests.nova.busy_site import BusySite
from tests.nova.interleaving import Interleaving
from tests.nova.pool_site import (
    BOTH,
    POOL,
    A,
    B,
    C,
    add_to_flavors,
    boot,
    machine,
    ours,
    pool_site,
    send,
)
from tests.sites.machines import Machine
from tests.sites.pci import Mode


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch, request):
    """Only racers have anyone to wait for, and their clock is the test's own."""
    if not request.node.name.startswith("test_racers"):
        monkeypatch.setattr("accel_sched.engine.verification.pause", lambda _: None)


@pytest.mark.parametrize("mode", list(Mode), ids=lambda mode: mode.value)
def test_a_project_stops_at_its_limit_and_is_told_of_it(cloud, mode):
    site = pool_site(cloud, mode, {"limit": 1, f"limit:{A}": 3}, a=0, b=0)
    first = site.send("gpu:2,nic:1", project_id=A)
    site.finish(first)
    on_its_way = send(site, A, 1)
    with pytest.raises(NoValidHost, match="The project's limit for these accelerators is 3"):
        cloud.schedule(site.request_spec("gpu:1", project_id=A))
    assert [len(boot(site, B, gpus)) for gpus in (1, 1, 0)] == [1, 0, 1]
    site.finish(on_its_way)
    site.remove(first[1][0].uuid)
    assert boot(site, A, 2)


@pytest.mark.parametrize(
    ("device", "specs"),
    [
        (lambda name: Provider(name, {"VGPU": 4}), {"resources:VGPU": "1"}),
        (
            lambda name: Provider(name, {"CUSTOM_NVIDIA_700": 4}),
            {"resources1:CUSTOM_NVIDIA_700": "1"},
        ),
        (lambda name: region(name, slots=4), {f"resources1:{FPGA}": "1"}),
    ],
    ids=["vgpu", "mig", "fpga"],
)
def test_slices_and_regions_count_and_a_licence_does_not(cloud, device, specs):
    class WithSlices(Machine):
        def provider_tree(self):
            root = super().provider_tree()
            root.children.append(device(f"{self.name}.device"))
            root.inventory["CUSTOM_LICENCE"] = 100
            return root

    site = BusySite(cloud, Mode.TRACKER, [WithSlices(n, location={"pool": "h100"}) for n in "ab"])
    site.set_keys(POOL, ours({"limit": 3, f"guarantee:{C}": 3}))
    licensed = {**specs, "resources:CUSTOM_LICENCE": "5"}
    placed = [len(site.finish(site.send("", licensed, project_id=p))) for p in [A] * 4 + [B] * 3]
    assert placed == [1, 1, 1, 0, 1, 1, 0]


def test_a_licence_does_not_count_while_no_host_on_offer_has_it(cloud):
    class Licensed(Machine):
        def provider_tree(self):
            root = super().provider_tree()
            root.inventory["CUSTOM_LICENCE"] = 100
            return root

    site = BusySite(cloud, Mode.PLACEMENT, [machine("full", Licensed), machine("b")])
    site.run_on("full", "gpu:4", {"resources:CUSTOM_LICENCE": "5"}, project_id=A)
    site.set_keys(POOL, ours({"limit": 6}))
    assert boot(site, A, 1) == ["b"]
    cloud.placement.requests()
    assert [boot(site, A, 1), boot(site, A, 1)] == [["b"], []]
    [licensed] = site.consumers("full")
    assert f"GET /allocations/{licensed}" not in cloud.placement.requests()


def test_a_profile_that_cannot_be_read_is_asked_for_once_for_all_its_servers(cloud, monkeypatch):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 3}, a=1, b=1, outside=0)
    add_to_flavors(site, {"accel:device_profile": "p"})
    monkeypatch.setattr(Runtime, "profile", profile := Mock(side_effect=ServiceError("down")))
    assert (boot(site, A, 1), profile.call_count) == (["outside"], 1)


@pytest.mark.parametrize(
    ("profile", "room"), [(({"resources:FPGA": "1"},) * 2, 1), (None, 2), (ServiceError("down"), 0)]
)
def test_a_device_profile_counts_for_its_groups_or_as_one_if_deleted(
    cloud, monkeypatch, profile, room
):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 3}, a=0)
    site.lodge("a", 0, A)
    add_to_flavors(site, {"accel:device_profile": "two"})
    monkeypatch.setattr(Runtime, "profile", Mock(side_effect=[profile] * 99))
    assert sum(len(boot(site, A, 1)) for _ in range(3)) == room


@BOTH
def test_a_batch_is_placed_whole_or_not_at_all(cloud, mode):
    site = pool_site(cloud, mode, {"limit": 3}, a=0, b=0)
    assert not boot(site, A, 1, count=4)
    assert not site.consumers("a") | site.consumers("b")
    _, chosen = send(site, A, 1, count=3)
    assert [len(server.alternates) for server in chosen] == [1, 1, 1]


@BOTH
def test_alternates_obey_the_keys(cloud, mode):
    site = pool_site(cloud, mode, {"limit": 1, "whole_hosts": 1}, a=1, b=1, whole=0, outside=2)

    def alternates(project):
        [server] = send(site, project, 1)[1]
        return server.host, sorted(other.host for other in server.alternates)

    assert alternates(A) == ("outside", ["a", "b"])
    # Both servers may fail on their host, and the pool has room for only one.
    assert alternates(A) == ("outside", [])
    host, others = alternates(B)
    assert sorted([host, *others]) == ["a", "b"]


@BOTH
def test_no_key_refuses_an_evacuation_or_a_move_inside_the_pool(cloud, mode):
    site = pool_site(cloud, mode, {}, a=0, b=0, outside=0)
    inside, other = site.lodge("a", 2, A), site.lodge("outside", 1, A)
    site.set_keys(POOL, ours({"limit": 0, f"guarantee:{B}": 8, "whole_hosts": 2}))
    assert site.migrate(other) is None
    assert site.migrate(inside, "b") == "b"
    assert site.migrate(inside, "a", aliases="gpu:1") == "a"
    assert site.migrate(inside, "b", aliases="gpu:2") is None
    cloud.force_down("outside")
    # It still keeps off the whole host, as it can.
    assert [server.host for server in site.choose(site.accept_evacuation(other, "outside"))] == [
        "a"
    ]


@BOTH
def test_a_resize_on_its_way_counts_as_its_difference(cloud, mode):
    site = pool_site(cloud, mode, {"limit": 4}, a=0, b=0)
    server = site.lodge("a", 2, A)
    cloud.add_flavor("three", {"pci_passthrough:alias": "gpu:3"})
    larger = objects.Flavor.get_by_name(cloud.context, "three").id
    move = {"instance_uuid": server, "source_compute": "a", "dest_compute": "b"}
    site.in_cell(
        sa.insert(models.Migration).values(**move, status="migrating", new_instance_type_id=larger)
    )
    site.update(server, task_state="resize_migrating")
    cloud.placement.client.delete_allocations(server)
    cloud.placement.client.allocate(server, {Provider("b").uuid: {"MEMORY_MB": 1}}, A, "user")
    assert [len(boot(site, A, 1)) for _ in range(2)] == [1, 0]


def test_a_host_that_is_out_of_service_keeps_no_promise(cloud):
    site = pool_site(cloud, Mode.TRACKER, {f"guarantee:{A}": 4}, a=0, b=0)
    assert site.choose(site.accept("gpu:1", project_id=C, force_hosts=["b"]))
    cloud.force_down("b")
    assert not boot(site, B, 1)
    assert boot(site, A, 4) == ["a"]


@pytest.mark.parametrize("fails_at", [0, 1], ids=["before the claim", "after it"])
def test_a_pool_that_cannot_be_read_is_refused_and_other_hosts_are_not(
    cloud, monkeypatch, caplog, fails_at
):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 4}, a=2, outside=0)
    read = Mock(side_effect=[{}] * fails_at + [db_exception.DBError("gone")] * 9)
    monkeypatch.setattr(tenants, "_open_moves", read)
    assert boot(site, A, 1) == ["outside"]
    assert len(site.consumers("a")) == 1
    assert "The use of a pool could not be read: cell cell1: gone" in our_log(caplog, "WARNING")[0]


def test_one_pool_is_still_verified_while_another_cannot_be_read(cloud, monkeypatch):
    site = BusySite(cloud, Mode.TRACKER, [machine("a"), machine("outside", row="1")])
    for pool in POOL, "row-1":
        site.set_keys(pool, ours({"limit": 1}))
    read = tenants.TenantReader.books

    def books(reader, pools):
        found = read(reader, pools)._replace(failures={"outside": "gone"})
        if not site.consumers("a"):  # A racer comes between this reading and the claim.
            site.lodge("a", 1, A)
        return found

    monkeypatch.setattr(tenants.TenantReader, "books", books)
    assert not boot(site, A, 1)


def test_a_racer_that_cannot_be_looked_up_closes_the_pool_but_not_to_an_evacuation(
    cloud, monkeypatch
):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1}, a=0, outside=0)
    evacuee = site.lodge("outside", 1, A)
    cloud.force_down("outside")
    site.accept("gpu:1", project_id=A)
    monkeypatch.setattr(tenants.TenantReader, "hosts_of", Mock(side_effect=ServiceError("gone")))
    assert (len(boot(site, A, 1)), len(boot(site, B, 1))) == (0, 1)
    assert site.choose(site.accept_evacuation(evacuee, "outside"))


def test_an_evacuated_server_counts_before_its_row_names_the_new_host(cloud):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1}, a=0, outside=0)
    evacuee = site.lodge("outside", 1, A)
    cloud.force_down("outside")
    assert site.choose(site.accept_evacuation(evacuee, "outside"))
    site.in_cell(sa.update(models.Migration).values(migration_type="evacuation", dest_compute="a"))
    site.update(evacuee, task_state=None)
    assert not boot(site, A, 1)


def test_a_resize_off_a_host_out_of_service_takes_all_of_its_gpus_from_the_free(cloud):
    site = pool_site(cloud, Mode.TRACKER, {f"guarantee:{B}": 2}, old=0, new=0)
    server = site.lodge("old", 2, A)
    cloud.force_down("old")
    assert site.migrate(server, aliases="gpu:3") is None
    assert site.migrate(server) == "new"


def test_a_fault_of_ours_stops_no_boot(cloud, monkeypatch, caplog):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1}, a=0)
    monkeypatch.setattr(tenants, "_open_moves", Mock(side_effect=KeyError))
    assert boot(site, A, 1) == ["a"]
    assert "accel-sched failed" in caplog.text
    caplog.clear()


def test_a_bad_key_is_logged_once_and_the_others_hold(cloud, caplog):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1, "guarantee:physics": 4}, a=0)
    assert [len(boot(site, A, 1)) for _ in range(3)] == [1, 0, 0]
    [line] = our_log(caplog, "WARNING")
    assert "accel_sched:guarantee:physics='4' of aggregate pool-h100 is ignored" in line


def test_shadow_mode_shows_whom_a_key_would_refuse(cloud, cli, caplog, tmp_path):
    log = tmp_path / "log.jsonl"
    lines = f"{WEIGHERS}[accel_sched]\nshadow = true\ndecision_log = {log}\n"
    site = pool_site(cloud, Mode.TRACKER, {"limit": 1}, lines, a=0)
    assert [len(boot(site, project, 1)) for project in (A, A, A, B)] == [1] * 4
    assert "would have refused it: the project would pass its limit of 1" in caplog.text
    report = json.loads(cli("report", log, "-f", "json").out)
    assert report["would_refuse_by_project"] == {A: {"limit": 2}}
    assert f"{A}: limit" in cli("report", log).out


@BOTH
def test_far_from_its_keys_a_pool_costs_no_call_and_no_pool_is_not_read(cloud, monkeypatch, mode):
    site = pool_site(cloud, mode, {}, a=1, b=0, c=0, d=0, e=0)
    for project in A, B:
        site.accept("gpu:1", project_id=project)
    books = Mock(side_effect=tenants.TenantReader.books, autospec=True)
    monkeypatch.setattr(tenants.TenantReader, "books", lambda *args: books(*args))

    def calls():
        request = site.accept("gpu:1", project_id=A)
        cloud.placement.requests()
        chosen = site.choose(request)
        made = len(cloud.placement.requests())
        site.answer(request, chosen)
        site.finish((request, chosen))
        return made

    without = calls()
    assert not books.called
    site.set_keys(POOL, ours({"limit": 8, f"guarantee:{B}": 2, "whole_hosts": 1}))
    assert (calls(), books.call_count) == (without, 2)


def test_stock_nova_knows_no_pool(cloud):
    assert boot(pool_site(cloud, Mode.TRACKER, {"limit": 0}, STOCK, a=0), A, 1) == ["a"]


@BOTH
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("keys", "gpus", "room"),
    [({"limit": 2}, 1, 2), ({f"guarantee:{B}": 9}, 1, 3), ({"whole_hosts": 1}, 3, 2)],
    ids=["limit", "guarantee", "whole_hosts"],
)
def test_racers_stop_exactly_at_a_key(cloud, monkeypatch, mode, seed, keys, gpus, room):
    site = pool_site(cloud, mode, keys, a=0, b=0, c=0)
    racers = [functools.partial(send, site, A, gpus)] * 5
    sent = Interleaving(monkeypatch, random.Random(seed)).run(*racers)
    assert len(site.finish(*sent)) == room
    assert sum(len(site.consumers(host)) for host in "abc") == room


class Books:
    """The test's own reckoning, which shares nothing with the plugin's."""

    def __init__(self, pools):
        self.pools, self.keys = pools, {name: {} for name in pools}
        # Each server has its project, its host and its GPUs.
        self.servers = {}

    def on(self, *hosts):
        return [own for own in self.servers.values() if own[1] in hosts]

    def free(self, *hosts):
        return 4 * len(hosts) - sum(gpus for _, _, gpus in self.on(*hosts))

    def allows(self, host, project, gpus, mover=None):
        own = (name for name, hosts in self.pools.items() if host in hosts)
        return self.free(host) >= gpus and all(
            self._pool_allows(self.pools[name], self.keys[name], host, project, gpus, mover)
            for name in own
        )

    def _pool_allows(self, hosts, keys, host, project, gpus, mover):
        was_inside = mover and self.servers[mover][1] in hosts
        growth = gpus - (self.servers[mover][2] if was_inside else 0)
        if was_inside and growth <= 0:
            return True
        held = {p: sum(n for owner, _, n in self.on(*hosts) if owner == p) for p in (A, B, C)}
        owed = {p: max(keys.get(f"guarantee:{p}", 0) - held[p], 0) for p in held}
        others = sum(owed.values()) - owed[project]
        if growth and held[project] + growth > keys.get(f"limit:{project}", keys.get("limit", 99)):
            return False
        if growth > owed[project] and self.free(*hosts) - growth < others:
            return False
        whole = [name for name in hosts if self.free(name) == 4]
        empty = [name for name in hosts if not self.on(name)]
        kept = (some for some in (whole, empty) if len(some) <= keys.get("whole_hosts", 0))
        return gpus == 4 or not any(host in some for some in kept)


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_a_server_is_admitted_exactly_where_the_keys_allow_it(cloud, mode, seed):
    chance, names = random.Random(seed), ["a", "b", "c", "outside-1", "outside-2"]
    books = Books({POOL: names[:3], "row-1": names[2:4]})
    rows = [{"row": "1"} if name in books.pools["row-1"] else {} for name in names]
    site = BusySite(cloud, mode, [machine(name, **row) for name, row in zip(names, rows)])
    site.lodge("outside-2", 3, C)
    books.servers["resident"] = C, "outside-2", 3
    on_their_way, running = [], []
    possible = ["limit", f"limit:{A}", f"guarantee:{A}", f"guarantee:{B}", "whole_hosts"]
    for step in range(45):
        action = chance.choice(["boot"] * 5 + ["build", "build", "delete", "move", "move", "keys"])
        project, gpus = chance.choice([A, B, C]), chance.choice([0, 1, 1, 1, 2, 4])
        if action == "keys" or step < 2:
            pool = [*books.pools][step % 2]
            keys = chance.sample(possible, chance.randint(1, 3))
            books.keys[pool] = {k: chance.randint(1, 2 if k == "whole_hosts" else 5) for k in keys}
            site.set_keys(pool, ours(books.keys[pool]))
        elif action == "boot":
            allowed = [host for host in names if books.allows(host, project, gpus)]
            _, chosen = sent = send(site, project, gpus)
            assert bool(chosen) == bool(allowed), (step, allowed)
            for server in chosen:
                assert {own.host for own in (server, *server.alternates)} <= {*allowed}, step
                books.servers[server.uuid] = project, server.host, gpus
                on_their_way.append(sent)
        elif action == "build" or not running:
            site.finish(*on_their_way)
            running += [chosen[0].uuid for _, chosen in on_their_way]
            on_their_way.clear()
        elif action == "delete":
            site.remove(server := running.pop(chance.randrange(len(running))))
            del books.servers[server]
        else:
            server, to = chance.choice(running), chance.choice(names)
            project, source, before = books.servers[server]
            gpus = chance.choice([before, gpus])
            is_allowed = to != source and books.allows(to, project, gpus, server)
            assert bool(site.migrate(server, to, f"gpu:{gpus}" * bool(gpus))) == is_allowed, step
            books.servers[server] = (project, to, gpus) if is_allowed else (project, source, before)
