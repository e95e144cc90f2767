"""The commands where Nova's PCI tracker has the devices, and where it alone knows their slots."""

import json

import pytest

from accel_sched.records import statsd
from accel_sched.sandbox import NoValidHost, gpus
from tests.commands.gpu_sites import machine
from tests.decisions import load, recording_to
from tests.sites import pci
from tests.sites.machines import Machine
from tests.sites.pci import AUDIO, GPU, Mode

FUNCTION = "3afb" * 8
CARD = {"others:together:card": "required"}
GPU_AS_FPGA = f"[accel_sched]\nfpga_resource_classes = {GPU.resource_class}\n"


@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.HALFWAY])
@pytest.mark.parametrize(
    ("aliases", "key", "lines"),
    [
        ("gpu:2", "others:together:link", ""),
        ("gpu:1,nic:1", "others:together:card", ""),
        ("gpu:1", "device_memory:16GB", ""),
        ("gpu:1", f"function:{FUNCTION}", GPU_AS_FPGA),
    ],
)
def test_check_agrees_on_unenforceable_keys(gpu_site, services, mode, aliases, key, lines):
    services.add_image({"accel:function_id": FUNCTION})
    devices = [*pci.spread(GPU, 2), *pci.spread(pci.NIC, 1)]
    site = gpu_site.start(mode, Machine("h", devices), lines=lines)
    found = gpu_site.check(aliases, {key: "required"})
    assert [(name, row["Key"]) for name, row in found.items()] == [("error not-in-placement", key)]
    with pytest.raises(NoValidHost):
        site.boot(aliases, {key: "required"})
    assert gpu_site.check(aliases, {key: "preferred"}).keys() == {"warning not-in-placement"}
    assert site.boot(aliases, {key: "preferred"}).host == "h"


@pytest.mark.parametrize("specs", [{}, CARD], ids=["no key", "one device is on one card"])
def test_check_passes_a_sound_flavor_and_says_what_it_cannot_see(gpu_site, specs):
    site = gpu_site.start(Mode.TRACKER, machine("h"))
    assert gpu_site.check("gpu:1", specs) == {}
    assert "The scheduler sees them there, and this command cannot." in gpu_site.notes
    assert site.boot("gpu:1", specs).host == "h"


def test_check_reads_an_alias_of_several_models(gpu_site):
    gpu_site.start(Mode.TRACKER, machine("h"), lines=f"[pci]\n{pci.OTHER_GPU.alias_line('gpu')}")
    [(name, row)] = gpu_site.check("gpu:2", CARD).items()
    assert name == "error not-in-placement"
    # Nova would refuse the two lines under the option that the fix goes on to advise.
    assert row["Fix"].index("keep one line") < row["Fix"].index("set [pci] report_in_placement")
    assert gpu_site.check("gpu:999999999", {}).keys() == {"error too-many"}


@pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.HALFWAY])
@pytest.mark.parametrize("aliases", ["gpu:2", "nic:1"])
def test_explain_promises_no_host(gpu_site, mode, aliases):
    gpu_site.start(mode, machine("h"), machine("plain", 0))
    result = gpu_site.run("explain", aliases, {})
    assert (result.status, result.rows) == (1, [])
    assert "this command cannot" in result.err
    assert "No valid host" not in result.err


def test_explain_knows_what_the_scheduler_refuses_everywhere(gpu_site):
    gpu_site.start(Mode.TRACKER, machine("h"))
    assert "No valid host: together:card cannot be" in gpu_site.run("explain", "gpu:2", CARD).err


def test_explain_ranks_placements_accelerators_beside_a_nic_of_the_trackers(gpu_site):
    gpu_site.start(Mode.HALFWAY, machine("h"))
    result = gpu_site.run("explain", "nic:1", {f"resources:{GPU.resource_class}": "1"})
    assert (result.status, result.rows[0]["Host"]) == (0, "h")
    assert "A host that is offered here may lack them." in result.err


def test_explain_does_not_rank_a_saved_reply_either(gpu_site, cloud, tmp_path):
    gpu_site.start(Mode.TRACKER, machine("h"))
    reply = tmp_path / "reply.json"
    reply.write_text(json.dumps(cloud.placement.client.candidates({"resources": "VCPU:1"})))
    result = gpu_site.run("explain", "gpu:1", {}, "--candidates", reply)
    assert (result.status, result.rows) == (1, [])


def test_status_says_what_it_does_not_show(gpu_site):
    gpu_site.start(Mode.TRACKER, machine("h"))
    assert "with the scheduler's --config-file" in gpu_site.run("status", "", {}).err
    gpu_site.start(Mode.PLACEMENT, machine("h"))
    assert gpu_site.run("status", "", {}).err == ""


def test_halfway_status_counts_what_the_trackers_flavors_strand(gpu_site, services):
    other_model = f"[pci]\n{pci.OTHER_GPU.alias_line('gpu')}"
    gpu_site.start(Mode.HALFWAY, machine("small", 1), machine("large", 2), lines=other_model)
    services.add_flavor("two", gpus.flavor(2))
    [row] = gpu_site.run("status", "", {}, "--devices").rows
    assert (row["Free"], row["Stranded"]) == (3, 1)


def test_a_record_counts_as_an_accelerated_server_and_as_no_region(gpu_site, cli, tmp_path):
    log = tmp_path / "decisions.jsonl"
    guest = gpu_site.start(Mode.TRACKER, machine("h"), lines=recording_to(log)).boot("gpu:2")
    out = cli("why", guest.uuid, log).out
    assert f"a free {GPU.resource_class}, which nova-compute will pick" in out
    summary = json.loads(cli("report", log, "-f", "json").out)
    assert (summary["accelerated"], summary["warm_share"], summary["functions"]) == (1, None, {})
    [record], _ = load(log)
    assert list(statsd._counters(record.decision)) == ["placed.accelerated"]


class TestSlots:
    @pytest.fixture
    def site(self, gpu_site):
        cards = [pci.Device(GPU, bus) for bus in (1, 2)]
        cards += [pci.Device(AUDIO, bus, function=1) for bus in (2, 1)]
        return gpu_site.start(Mode.PLACEMENT, Machine("h", cards), lines="")

    def test_a_gpu_and_its_audio_function_are_one_card(self, site, gpu_site):
        assert gpu_site.check("gpu:1,audio:1", CARD) == {}
        assert gpu_site.run("explain", "gpu:1,audio:1", CARD, "--count", 2).status == 0
        assert len({device.bus for device in site.boot("gpu:1,audio:1", CARD).devices}) == 1

    def test_two_slots_are_two_cards(self, site, gpu_site):
        assert gpu_site.check("gpu:2", CARD).keys() == {"error not-together"}
        assert gpu_site.run("explain", "gpu:2", CARD).status == 1
        with pytest.raises(NoValidHost):
            site.boot("gpu:2", CARD)

    def test_two_accelerators_in_one_slot_are_one_card(self, gpu_site):
        functions = [pci.Device(GPU, 1, function=number) for number in (0, 1)]
        site = gpu_site.start(Mode.PLACEMENT, Machine("h", functions), lines="")
        assert gpu_site.check("gpu:2", CARD) == {}
        assert gpu_site.run("explain", "gpu:2", CARD).status == 0
        assert site.boot("gpu:2", CARD).host == "h"

    def test_nothing_is_refused_where_names_show_no_slots(self, site, gpu_site, cloud):
        cloud.reset(gpus.gpu_host("h", 2))
        assert gpu_site.check("gpu:2", CARD) == {}
        result = gpu_site.run("explain", "gpu:2", CARD)
        assert (result.status, "together:card is left out" in result.err) == (0, True)
