"""An exception in any function of ours costs no boot.

Each scenario runs once to see which functions it calls, and then once for each of those, with a
trace function that raises as that function is entered.
"""

import contextlib
import copy
import pathlib
import sys
import threading

import pytest
from nova import objects

import accel_sched
from accel_sched.engine import verification
from accel_sched.engine.history import History
from accel_sched.nova import guard, runtime
from accel_sched.nova.reminders import Reminders
from accel_sched.sandbox import (
    STOCK,
    WEIGHERS,
    NoValidHost,
    Provider,
    fpga_host,
    gpus,
    host,
    region,
)
from accel_sched.sandbox.hardware import FPGA
from tests.flavors import hard_group, held_by, set_aggregate, start_worker, wanting
from tests.nova import cyborg
from tests.nova.busy_site import BusySite
from tests.sites.gpu_site import PINNED
from tests.sites.machines import Machine, Node
from tests.sites.pci import GPU, Mode, spread

PACKAGE = pathlib.Path(accel_sched.__file__).parent
# The guard itself, and the sandbox, which is not part of the scheduler.
SPARED = {"wrapped", "entry", "proceed"}


class Injected(Exception):
    pass


def is_ours(code):
    name = code.co_filename
    if not name.startswith(str(PACKAGE)) or "sandbox" in name or code.co_name.startswith("<"):
        return False
    return not (name == guard.__file__ and code.co_name in {*SPARED, "__init__"})


@contextlib.contextmanager
def tracing(on_call):
    request_thread = threading.get_ident()

    def trace(frame, *_):
        # Under eventlet the catalog's lookups are traced too, and a fault there is an outage.
        if is_ours(frame.f_code) and threading.get_ident() == request_thread:
            on_call(frame.f_code)

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


def one_server(cloud, services):
    """It is first because it is quick, and most functions are met here."""
    hosts = [fpga_host("a", "aes"), fpga_host("b", "gzip")]
    return WEIGHERS, "", hosts, lambda: cloud.request_spec(wanting("gzip")), 1


def warm_batch(cloud, services):
    """More servers than warm hosts, so the reply must be widened midway."""
    warm = [fpga_host(f"warm{n}", "gzip") for n in range(2)]
    lines = "[scheduler]\nmax_attempts = 1"
    return (
        WEIGHERS,
        lines,
        [*warm, fpga_host("cold", "aes")],
        lambda: cloud.request_spec(wanting("gzip")),
        3,
    )


def marked_profile(cloud, services):
    cyborg.add_bitstream(services, "gzip")
    hosts = cyborg.one_each(cyborg.device("a"), cyborg.device("b", "aes"))
    group = objects.InstanceGroup(
        policy="soft-affinity", policies=[], members=[], hosts=[], rules={}
    )
    return WEIGHERS, "", hosts, lambda: cyborg.request_spec(cloud, "gzip", instance_group=group), 1


def folded_gpus(cloud, services):
    specs = {**gpus.flavor(2), "others:together:link": "required", "device_memory:1GB": "preferred"}
    hosts = [gpus.gpu_host(name, 2, link_size=2) for name in "ab"]
    return gpus.PLUGIN, "", hosts, lambda: cloud.request_spec(specs), 1


def past_the_cut(cloud, services):
    fixed = [host(f"h{n}", region(f"r{n}", "aes", programmable=False)) for n in range(2)]
    lines = "[scheduler]\nmax_placement_results = 1"
    return (
        WEIGHERS,
        lines,
        [fixed[0], fpga_host("blank", None), fixed[1]],
        lambda: cloud.request_spec(wanting("gzip")),
        1,
    )


def lost_claim(cloud, services):
    hosts = [fpga_host("stolen", "gzip"), fpga_host("b", None)]
    return WEIGHERS, "", hosts, lambda: cloud.request_spec(wanting("gzip")), 1


def affinity_group(cloud, services):
    """The slices must share a card, so placement is asked about max_unit."""
    specs = {"resources1:VGPU": "1", "resources2:VGPU": "1", "group_policy": "none"}
    hosts = [host(name, Provider(f"{name}.gpu", {"VGPU": 4})) for name in "ab"]
    fields = {"instance_group": hard_group("affinity")}
    return WEIGHERS, "", hosts, lambda: cloud.request_spec(specs, **copy.deepcopy(fields)), 1


def shadow(cloud, services):
    hosts = [fpga_host("a", "aes"), fpga_host("b", "gzip")]
    return WEIGHERS, "shadow = true", hosts, lambda: cloud.request_spec(wanting("gzip")), 1


SCENARIOS = [
    one_server,
    marked_profile,
    folded_gpus,
    shadow,
    past_the_cut,
    lost_claim,
    warm_batch,
    affinity_group,
]
# A function that an earlier scenario of this process has tried is not tried again.
tried, tried_in_races = set(), set()
# These modules read and verify the claims of other requests.
RACING = {"arrivals", "cells", "ledgers", "overlap", "projection", "racers", "rows"}
RACING |= {"claims", "steering", "verification"}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_fault_anywhere_is_logged_once_and_costs_no_boot(
    cloud, services, caplog, monkeypatch, scenario
):
    nova_conf, options, hosts, make_spec, count = scenario(cloud, services)
    if scenario is lost_claim:
        client = type(cloud.scheduler.placement_client)
        claim = client.claim_resources

        def steal_first(*args, **kwargs):
            with contextlib.suppress(accel_sched.errors.Error), tracing_paused():
                cloud.occupy("stolen.r0", {FPGA: 1})
            return claim(*args, **kwargs)

        monkeypatch.setattr(client, "claim_resources", steal_first)

    def boot(on_call):
        # What a worker remembers, and what it does only now and then, must be the same each time.
        shared = runtime.shared()
        shared.history, shared.sweeps = History(), Reminders(1)
        if scenario is warm_batch:
            shared.history.replies.note_large(frozenset({FPGA}))
        cloud.reset(*hosts)
        set_aggregate(cloud, [hosts[0].name], function_weight_multiplier="200")
        spec, select = make_spec(), cloud.scheduler.select_destinations

        def traced(*args, **kwargs):
            with tracing(on_call):
                return select(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(cloud.scheduler, "select_destinations", traced)
            servers = cloud.schedule(spec, count)
        for server in servers:
            assert len(held_by(cloud, server.uuid)) == len({server.host, *server.devices})

    cloud.restart(f"{gpus.STOCK if nova_conf is gpus.PLUGIN else STOCK}[accel_sched]\n{options}")
    boot(lambda _: None)
    cloud.restart(f"{nova_conf}{services.nova_conf()}{options}")
    called = {}
    boot(lambda _: None)  # What is cached from now on runs only in a worker's first request.
    boot(lambda code: called.setdefault(code))
    assert len(called) > 80

    for target in [code for code in called if code not in tried]:
        tried.add(target)
        fired = []

        def fail(code, target=target, fired=fired):
            if code is target:
                fired.append(code)
                raise Injected

        caplog.clear()
        try:
            boot(fail)
        except (Injected, NoValidHost):
            pytest.fail(f"a fault in {target} lost the boot")
        assert fired, f"{target} was not called again, so its fault was never tried"
        logged = [record.exc_info[0] for record in caplog.records if record.exc_info]
        assert logged == [Injected] * len(fired), target
    caplog.clear()


def last_gpu(site):
    """A racer takes the tightest host's last GPU, and a pinned server is on its way to the next."""
    site.send("gpu:1", PINNED, force_hosts=["b"])
    return site.accept("gpu:1", PINNED, count=2), lambda: site.send("gpu:1", force_hosts=["a"])


def group_elsewhere(site):
    """The request starts again, to join a member that has claimed the smaller host."""
    group = site.server_group("affinity")
    return site.accept(group=group), lambda: site.send(group=group, force_hosts=["a"])


def group_apart(site):
    group = site.server_group("anti-affinity")
    request = site.accept("gpu:1", group=group)
    return request, lambda: site.send(group=group, force_hosts=["a"])


@pytest.mark.parametrize("scenario", [last_gpu, group_elsewhere, group_apart])
def test_a_fault_in_a_race_costs_no_boot_and_leaks_no_claim(cloud, caplog, monkeypatch, scenario):
    node = Node(dedicated_cpus=8)
    machines = [Machine("a", spread(GPU, 1), [node]), Machine("b", spread(GPU, 4), [node] * 2)]
    client = type(cloud.scheduler.placement_client)
    claim = client.claim_resources
    monkeypatch.setattr(verification, "FIRST_PAUSE", 0)

    def boot(on_call):
        site = BusySite(cloud, Mode.TRACKER, machines)
        request, *racers = scenario(site)

        def claim_too_late(*args, **kwargs):
            with tracing_paused():
                while racers:
                    racers.pop()()
            return claim(*args, **kwargs)

        with monkeypatch.context() as patch, tracing(on_call):
            patch.setattr(client, "claim_resources", claim_too_late)
            servers = site.choose(request)
        assert [held_by(cloud, server) for server in request.servers] == [
            {Provider(server.host).uuid} for server in servers
        ]

    called = {}
    boot(called.setdefault)
    of_racing = [code for code in called if pathlib.Path(code.co_filename).stem in RACING]
    assert len(of_racing) > 20
    for target in [code for code in of_racing if code not in tried_in_races]:
        tried_in_races.add(target)

        def fail(code, target=target):
            if code is target:
                raise Injected

        caplog.clear()
        boot(fail)
        assert Injected in [record.exc_info[0] for record in caplog.records if record.exc_info]
    caplog.clear()


@contextlib.contextmanager
def tracing_paused():
    trace = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(trace)


def test_a_refusal_stays_a_refusal_after_a_fault(cloud, monkeypatch, caplog):
    cloud.reset(fpga_host("a", None))
    monkeypatch.setattr("accel_sched.engine.cycle.Cycle.take", lambda *_: 1 / 0)
    spec = cloud.request_spec(wanting("gzip"))
    first = spec.instance_uuid
    with pytest.raises(NoValidHost):
        cloud.schedule(spec, 2)
    assert not held_by(cloud, first)
    caplog.clear()


def test_a_batch_is_not_started_again_while_it_may_hold_claims(cloud, monkeypatch, caplog):
    cloud.reset(fpga_host("a", None, None))
    client = type(cloud.scheduler.placement_client)
    monkeypatch.setattr("accel_sched.engine.cycle.Cycle.take", lambda *_: 1 / 0)
    monkeypatch.setattr(client, "delete_allocation_for_instance", lambda *_, **__: None)
    spec = cloud.request_spec(wanting("gzip"))
    first = spec.instance_uuid
    with pytest.raises(NoValidHost):
        cloud.schedule(spec, 3)
    assert len(held_by(cloud, first)) == 2
    caplog.clear()


def test_a_fault_at_a_workers_start_does_not_stop_it(cloud, monkeypatch, caplog):
    monkeypatch.setattr(runtime.shared().catalog, "warm_up", lambda: 1 / 0)
    start_worker(cloud)
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [
        ZeroDivisionError
    ]
    caplog.clear()


@pytest.mark.parametrize("strength", ["required", "preferred"])
def test_a_fault_in_the_conductor_never_gives_a_required_function_a_wrong_card(
    site, caplog, strength
):
    def build(on_call):
        site.reset("a1", slots=2)
        [server] = site.schedule("any", {"function_name:gzip": strength})
        bind = site.conductor._create_and_bind_arq_for_instance

        def traced(*args):
            with tracing(on_call):
                return bind(*args)

        site.conductor._create_and_bind_arq_for_instance = traced
        try:
            return site.build(server)
        finally:
            del site.conductor._create_and_bind_arq_for_instance

    called, outcomes = {}, set()
    build(lambda _: None)
    build(called.setdefault)
    # The engine's functions are many, and all lie inside those of the conductor's own modules.
    targets = [
        code for code in called if "conductor" in code.co_filename or "binding" in code.co_filename
    ]
    assert targets.pop(0).co_name == "_bind"  # It is the guard here, and is spared like the other.
    for target in targets:

        def fail(code, target=target):
            if code is target:
                raise Injected

        server = build(fail)
        outcomes.add((server.status, server.got))
        if strength == "required":
            assert server.got in ("gzip-a", None), target
        assert not site.cyborg.requests or server.status == "ACTIVE", target
    assert (("ERROR", None) if strength == "required" else ("ACTIVE", "None")) in outcomes
    caplog.clear()
