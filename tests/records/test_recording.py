"""The decision log and statsd, through the scheduler."""

import os
import resource
import socket
import threading

import pytest

from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, fpga_host
from tests.decisions import load, recording_to
from tests.flavors import our_log, region_of, wanting

GZIP = wanting("gzip")


@pytest.fixture
def log(cloud, tmp_path):
    cloud.reset(fpga_host("a", "gzip", "aes", None))
    cloud.restart(WEIGHERS + recording_to(tmp_path / "log"))
    return tmp_path / "log"


@pytest.fixture
def listener(cloud, log):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(10)
        yield udp


def send_to(cloud, listener, *more):
    lines = ["statsd_host = localhost", f"statsd_port = {listener.getsockname()[1]}", *more]
    cloud.restart(WEIGHERS + "\n".join(["[accel_sched]", *lines]))


def counters(listener):
    *counted, timing = listener.recv(1500).decode().split("\n")
    name, _, milliseconds = timing.removesuffix("|ms").partition(":")
    assert name.endswith(".request_time")
    assert 0 < int(milliseconds) < 60_000
    return set(counted)


def test_a_record_has_the_decision_and_its_request(cloud, log, monkeypatch):
    monkeypatch.setattr(cloud.context, "global_request_id", "req-from-heat")
    server = cloud.boot(GZIP, vcpus=2, ram=512)
    [record], _ = load(log)
    request, made = record.request, record.decision
    assert (request.id, request.global_id) == (cloud.context.request_id, "req-from-heat")
    assert (request.project, request.flavor, request.vcpus, request.ram) == ("project", "f", 2, 512)
    assert (request.is_move, request.servers, request.seconds > 0) == (False, 1, True)
    assert (made.server, made.choice.host, made.choice.verdict) == (server.uuid, "a", "warm")
    assert made.choice.devices[0].provider == Provider(region_of(server)).uuid
    assert [one.verdict for one in made.runners_up] == ["blank", "overwrite"]


def test_plain_servers_moves_batches_and_failures_each_have_records(cloud, log):
    cloud.boot({}, ignore_hosts=["elsewhere"])
    cloud.boot_many(2, GZIP)
    with pytest.raises(NoValidHost):
        cloud.boot_many(2, GZIP)
    seen = [(r.request.is_move, r.request.servers, r.decision.cause) for r in load(log)[0]]
    assert seen == [(True, 1, None), *[(False, 2, None)] * 2, *[(False, 2, "too-few")] * 2]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (os.mkfifo, "Not a regular file"),
        (os.mkdir, "Is a directory"),
        (lambda path: path.symlink_to("no/folder"), "No such file or directory"),
    ],
    ids=["fifo", "folder", "no folder"],
)
def test_a_bad_path_costs_no_boot_and_one_warning(cloud, log, caplog, make, cause):
    make(log)
    assert [region_of(cloud.boot(GZIP)) for _ in range(3)] == ["a.r0", "a.r2", "a.r1"]
    with pytest.raises(NoValidHost):
        cloud.boot(GZIP)
    [warning] = our_log(caplog, "WARNING")
    assert f"decision_log = {log}: {cause}" in warning


def test_a_full_disk_costs_no_boot_and_recording_goes_on_when_there_is_room(cloud, log, caplog):
    # The limit holds for every file of this process, so this one is the largest, and is a hole.
    size, limits = 2**32, resource.getrlimit(resource.RLIMIT_FSIZE)
    with log.open("wb") as file:
        file.truncate(size)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, limits[1]))
    try:
        assert [region_of(cloud.boot(GZIP)) for _ in range(2)] == ["a.r0", "a.r2"]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    last = cloud.boot(GZIP)
    with log.open("rb") as file:
        file.seek(size)
        tail = file.read()
    log.write_bytes(tail)
    [record], [skipped] = load(log)
    assert (record.decision.server, "torn" in skipped) == (last.uuid, True)
    [warning] = our_log(caplog, "WARNING")
    assert "full disk" in warning


def test_statsd_gets_one_datagram_for_each_request(cloud, listener):
    send_to(cloud, listener)
    cloud.boot_many(3, GZIP)
    assert counters(listener) == {
        "accel_sched.placed.accelerated:3|c",
        "accel_sched.regions.warm:1|c",
        "accel_sched.regions.cold:2|c",
        "accel_sched.regions.overwrites:1|c",
    }
    with pytest.raises(NoValidHost):
        cloud.boot(GZIP)
    assert counters(listener) == {"accel_sched.refused.no_candidates:1|c"}


def test_statsd_counts_shadow_decisions_under_the_sites_prefix(cloud, listener):
    send_to(cloud, listener, "shadow = true", "statsd_prefix = east.nova")
    cloud.boot({})
    assert counters(listener) == {"east.nova.placed.plain:1|c", "east.nova.shadow.decisions:1|c"}


def test_no_boot_waits_for_dns(cloud, listener, monkeypatch, caplog):
    real, answer, lookups = socket.getaddrinfo, threading.Event(), []

    def hang_then_fail(host, *args, **kwargs):
        if host != "localhost":
            return real(host, *args, **kwargs)
        lookups.append(threading.current_thread())
        answer.wait(60)
        raise socket.gaierror("Temporary failure in name resolution")

    send_to(cloud, listener)
    monkeypatch.setattr(socket, "getaddrinfo", hang_then_fail)
    cloud.boot(GZIP)
    cloud.boot(GZIP)
    [lookup] = lookups
    assert lookup.is_alive()
    answer.set()
    lookup.join()
    cloud.boot(GZIP)
    [warning] = our_log(caplog, "WARNING")
    assert "statsd_host = localhost: Temporary failure" in warning


def test_a_statsd_that_is_down_costs_nothing(cloud, listener, caplog):
    send_to(cloud, listener)
    listener.close()
    assert [region_of(cloud.boot(GZIP)) for _ in range(2)] == ["a.r0", "a.r2"]
    assert not our_log(caplog, "WARNING")
