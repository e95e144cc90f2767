"""Draining a PCI GPU, against real placement and nova-compute's real updates of it."""

import itertools
import json
import types

import pytest
from nova import objects
from nova.compute import pci_placement_translator
from nova.pci import whitelist
from nova.scheduler.client import report

from accel_sched.clients.rest import Service
from accel_sched.drains import drain, drain_notes
from accel_sched.errors import ServiceError
from accel_sched.sandbox import NoValidHost, Provider
from tests.sites import pci
from tests.sites.machines import Machine

FIRST, SECOND = pci.Device(pci.GPU, 0xAF), pci.Device(pci.GPU, 0xB0)
NIC = pci.Device(pci.NIC, 0x18)
BROKEN, SOUND = "a_0000:AF:00.0", "a_0000:B0:00.0"


class NovaCompute:
    """The part of the resource tracker's periodic task that writes PCI devices to placement."""

    def __init__(self, cloud, monkeypatch):
        monkeypatch.setattr(
            pci_placement_translator, "_is_placement_tracking_enabled", lambda: True
        )
        self._context = cloud.context
        self.restart()

    def restart(self):
        self._client = report.SchedulerReportClient()

    def update(self, **tags):
        specs = [{**json.loads(model.device_spec()), **tags} for model in (pci.GPU, pci.NIC)]
        tracker = types.SimpleNamespace(
            pci_devs=list(map(_tracked, (FIRST, SECOND, NIC))),
            dev_filter=whitelist.Whitelist(list(map(json.dumps, specs))),
            stats=types.SimpleNamespace(populate_pools_metadata_from_assigned_devices=lambda: None),
        )
        client, context = self._client, self._context
        tree = client.get_provider_tree_and_ensure_root(context, Provider("a").uuid, name="a")
        allocations = client.get_allocations_for_provider_tree(context, "a")
        pci_placement_translator.update_provider_tree_for_pci(tree, "a", tracker, allocations, [])
        client.update_from_provider_tree(context, tree)


def _tracked(device):
    return objects.PciDevice(
        address=device.address,
        parent_addr=None,
        vendor_id=device.model.vendor_id,
        product_id=device.model.product_id,
        dev_type=device.model.dev_type,
        status="available",
        instance_uuid=None,
    )


@pytest.fixture
def site(cloud, gpu_site):
    for note in notes(cloud):  # No provider has a note, so it outlasts a fleet.
        cloud.placement.client.delete_trait(note)
    return gpu_site.start(pci.Mode.PLACEMENT, Machine("a", [FIRST, SECOND, NIC]))


def read(cloud, name):
    client = cloud.placement.client
    return client.read(client.providers(name=name)[0])


def notes(cloud):
    return cloud.placement.client.traits_beginning(drain_notes.PREFIX)


def reserve(cloud, name, amount=1):
    """As an operator does by hand, and as earlier releases did."""
    device = read(cloud, name)
    inventories = {c: found._replace(reserved=amount) for c, found in device.inventories.items()}
    cloud.placement.client.set_inventories(device.uuid, device.generation, inventories)


def reserved(cloud, **filters):
    """Return the names of the providers that have something reserved."""
    client = cloud.placement.client
    providers = map(client.read, client.providers(**filters))
    return {p.name for p in providers if any(one.reserved for one in p.inventories.values())}


def test_a_drain_outlasts_novas_updates_and_the_server_that_had_the_gpu(
    cloud, site, cli, monkeypatch
):
    compute = NovaCompute(cloud, monkeypatch)
    compute.update()
    holder = site.occupy("a", FIRST)
    drained = cli("inventory", "drain", BROKEN, "-f", "value")
    assert drained.out == f"{BROKEN} {pci.GPU.resource_class} 1 1 1\n"
    assert "Servers keep the drained devices" in drained.err

    compute.update()  # This goes by what Nova cached before the drain.
    site.delete(holder)
    compute.restart()
    compute.update(traits="CUSTOM_REWRITTEN")
    assert "CUSTOM_REWRITTEN" in read(cloud, BROKEN).traits
    assert reserved(cloud) == {BROKEN}

    rows = json.loads(cli("status", "-f", "json").out)
    assert [BROKEN in row.values() for row in rows if row["State"] == "drained"] == [True]
    assert site.boot("gpu:1").devices == [SECOND]
    with pytest.raises(NoValidHost):
        site.boot("gpu:1")

    assert cli("inventory", "undrain", BROKEN).status == 0
    compute.update(traits="CUSTOM_REWRITTEN")
    assert site.boot("gpu:1").devices == [FIRST]


def test_a_host_stands_for_its_gpus_and_a_nic_has_to_be_named(cloud, site, cli):
    cli("inventory", "drain", "a")
    assert reserved(cloud) == {BROKEN, SOUND}
    cli("inventory", "drain", "a_0000:18:00.0")
    cli("inventory", "undrain", "a")
    assert reserved(cloud) == {"a_0000:18:00.0"}


def test_a_host_does_not_stand_for_a_cards_side_function(cloud, gpu_site, cli):
    audio = pci.Device(pci.AUDIO, FIRST.bus, function=1)
    gpu_site.start(pci.Mode.PLACEMENT, Machine("a", [FIRST, audio]))
    cli("inventory", "drain", "a")
    assert reserved(cloud) == {BROKEN}


@pytest.mark.parametrize("order", [[BROKEN, "a"], ["a", BROKEN], ["a", BROKEN, "a"], [BROKEN]])
def test_undraining_a_host_leaves_a_gpu_that_was_drained_by_itself(
    cloud, site, cli, monkeypatch, order
):
    for name in order:
        cli("inventory", "drain", name)
    NovaCompute(cloud, monkeypatch).update(traits="CUSTOM_REWRITTEN")
    result = cli("inventory", "undrain", "a")
    assert (result.status, reserved(cloud)) == (0, {BROKEN})
    assert f"left so: {BROKEN}." in result.out
    cli("inventory", "undrain", BROKEN)
    assert (reserved(cloud), notes(cloud)) == (set(), [])


def test_it_leaves_one_that_someone_else_had_reserved(cloud, site, cli):
    reserve(cloud, BROKEN)
    cli("inventory", "drain", "a")
    assert (cli("inventory", "undrain", "a").status, reserved(cloud)) == (0, {BROKEN})


def test_a_drain_of_an_earlier_release_is_ended_by_name(cloud, site, cli):
    for name in (BROKEN, SOUND):
        reserve(cloud, name)
    result = cli("inventory", "undrain", "a")
    assert (result.status, reserved(cloud)) == (1, {BROKEN, SOUND})
    assert f"{BROKEN} {SOUND}. Name those" in result.out
    assert (cli("inventory", "undrain", "a", SOUND).status, reserved(cloud)) == (1, {BROKEN})


def test_a_drain_that_ended_with_a_repair_does_not_outlast_the_hosts_next(cloud, site, cli):
    cli("inventory", "drain", BROKEN)
    reserve(cloud, BROKEN, 0)
    for command in ("drain", "drain", "undrain"):
        assert cli("inventory", command, "a").status == 0
    assert (reserved(cloud), notes(cloud)) == (set(), [])


@pytest.mark.parametrize("interruption", ["drain the GPU", "kill"])
@pytest.mark.parametrize("command", ["drain", "undrain"])
def test_no_interruption_of_a_hosts_command_offers_the_broken_gpu(
    cloud, site, cli, monkeypatch, command, interruption
):
    def interrupted(self, *arguments, **options):
        if self is not cloud.placement.api and next(countdown) == 0:
            interrupted_at.append(arguments)
            if interruption == "kill":
                raise ServiceError("killed")
            drain.drain_by_itself(cloud.placement.client, read(cloud, BROKEN))
        return request(self, *arguments, **options)

    request = Service.request
    monkeypatch.setattr(Service, "request", interrupted)
    monkeypatch.setattr("accel_sched.clients.concurrency.CONCURRENT_REQUESTS", 1)
    for calls_before in itertools.count():
        countdown, interrupted_at = itertools.repeat(None), []
        cli("inventory", "undrain", BROKEN, SOUND)
        for name in [BROKEN] * (interruption == "kill") + ["a"] * (command == "undrain"):
            cli("inventory", "drain", name)
        countdown = itertools.count(calls_before, -1)
        cli("inventory", command, "a")
        if not interrupted_at:
            break
        cli("inventory", "undrain", "a")
        assert reserved(cloud, name=BROKEN) == {BROKEN}, interrupted_at
    assert calls_before > 10


def test_undraining_a_host_does_not_offer_a_device_that_may_need_cleaning(cloud, site, cli):
    client, device = cloud.placement.client, read(cloud, BROKEN)
    traits = device.traits | {"HW_PCI_ONE_TIME_USE"}
    if not traits <= client.traits():
        pytest.skip("this placement has no one-time-use devices")
    client.set_traits(device.uuid, device.generation, traits)
    cli("inventory", "drain", "a")
    assert f"For one-time use, and left reserved: {BROKEN}." in cli("inventory", "undrain", "a").out
    assert reserved(cloud) == {BROKEN}
    cli("inventory", "undrain", BROKEN)
    assert not reserved(cloud)


@pytest.mark.parametrize(
    ("mode", "name", "said"),
    [
        (pci.Mode.TRACKER, "a", "only the PCI tracker knows"),
        (pci.Mode.TRACKER, BROKEN, "only the PCI tracker knows"),
        (pci.Mode.HALFWAY, BROKEN, "pci_in_placement is off"),
        (pci.Mode.PLACEMENT, BROKEN.lower(), f"did you mean {BROKEN}?"),
    ],
)
def test_a_drain_that_could_not_work_is_refused(cloud, gpu_site, cli, tmp_path, mode, name, said):
    gpu_site.start(mode, Machine("a", [FIRST, SECOND]))
    (tmp_path / "nova.conf").write_text(pci.scheduler_conf(mode))
    result = cli("--config-file", tmp_path / "nova.conf", "inventory", "drain", name)
    assert (result.status, reserved(cloud)) == (1, set())
    assert said in result.err
