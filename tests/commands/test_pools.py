"""What capacity, explain, status and doctor say of pools."""

import json
import random

import pytest

from accel_sched.sandbox import WEIGHERS
from tests.nova.pool_site import BOTH, POOL, A, B, C, boot, ours, pool_site, send
from tests.sites.pci import Mode

ALIAS = "pci_passthrough:alias"


@pytest.fixture
def rows(scheduler_cli):
    return lambda *words: json.loads(scheduler_cli(*words, "-f", "json").out)


@BOTH
@pytest.mark.parametrize("seed", range(4))
def test_as_many_fit_as_then_boot(cloud, rows, monkeypatch, mode, seed):
    monkeypatch.setattr("accel_sched.engine.verification.pause", lambda _: None)
    chance = random.Random(seed)
    keys = [{"limit": 7}, {f"guarantee:{B}": 6}, {"whole_hosts": 2}, {"limit": 9, "whole_hosts": 1}]
    used = {"a": chance.randint(1, 3), "b": 0, "c": 0, "d": 0, "outside": 2}
    site, gpus = pool_site(cloud, mode, keys[seed], **used), chance.randint(1, 2)
    send(site, A, 1)
    cloud.add_flavor("f", {ALIAS: f"gpu:{gpus}"})
    [row] = rows("capacity", "f", "--project", A)
    assert [bool(boot(site, A, gpus)) for _ in range(row["Fits"] + 1)][-2:] == [True, False]
    assert row["Code"] == rows("explain", "f", "--project", A)[-1]["Code"]
    assert row["Code"] == ["limit", "guarantee", "whole_hosts", "limit"][seed]


def test_a_running_server_at_its_limit_can_still_move(cloud, rows):
    site = pool_site(cloud, Mode.TRACKER, {"limit": 2}, a=0, b=0)
    best = rows("explain", "--server", site.lodge("a", 2, A))[0]
    assert (best["Host"], best["Verdict"]) == ("b", "free")


def test_with_only_api_credentials_no_figure_is_given(cloud, cli, os_cloud, services):
    pool_site(cloud, Mode.PLACEMENT, {}, a=0)
    services.aggregates = [{"name": "h100", "hosts": ["a"], "metadata": ours({"limit": "1"})}]
    services.add_flavor("f", {})
    [row] = json.loads(cli("capacity", "f", "-f", "json").out)
    assert row["Fits"] is None and "the use of the pool h100" in row["Limited By"]
    result = cli("status", "--projects")
    assert result.status == 1 and "--config-file" in result.err


@BOTH
def test_status_shows_each_projects_use_in_each_pool_and_outside(cloud, scheduler_cli, rows, mode):
    keys = {"limit": 2, f"limit:{B}": 9, f"guarantee:{B}": 7}
    site = pool_site(cloud, mode, {}, a=1, b=0, outside=3)
    send(site, A, 2, ignore_hosts=["b", "outside"])
    site.lodge("b", 0, A)
    site.set_keys(POOL, ours(keys))
    assert [tuple(row.values()) for row in rows("status", "--projects")] == [
        (POOL, A, 2, 2, None),
        (POOL, C, 1, 2, None),
        (POOL, B, 0, 9, 7),
        ("", C, 3, None, None),
    ]
    *table, totals = scheduler_cli("status", "--projects").out.splitlines()
    assert table[-1].split() == ["(no", "pool)", C, "3", "-", "-"]
    assert totals == (
        "Pool pool-h100: 5 of 8 free; whole hosts: 1; owed under guarantees: 7, of which 2 cannot "
        "be met now."
    )


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        (ours({"limit": 2, f"guarantee:{A}": 2}), "ok", "The pools are pool-h100."),
        (ours({"limt": 2}), "error", "accel_sched:limt='2' of aggregate pool-h100 is ignored"),
        ({"accell_sched:limit": 2}, "error", "it is none of"),
        (ours({"limit": "two"}), "error", "not a whole number"),
        (ours({"limit:physics": 2}), "error", "openstack project show"),
        (ours({f"guarantee:{A}": 5, f"guarantee:{B}": 4}), "error", "add up to 9, and it has 8"),
        (ours({f"guarantee:{A}": 7}), "warning", "is 1 short"),
        (ours({"limit": 2, f"guarantee:{A}": 3}), "warning", "whose limit there is 2"),
    ],
)
def test_doctor_finds_what_is_wrong_with_the_keys(cloud, rows, keys, status, words):
    pool_site(
        cloud, Mode.TRACKER, {}, f"{WEIGHERS}[accel_sched]\nuse_glance = false\n", a=2, b=0
    ).set_keys(POOL, keys)
    [row] = (row for row in rows("doctor") if row["Check"] == "pools")
    assert (row["Status"], words in row["Detail"]) == (status, True), row
