"""Sites whose devices and CPUs are not all of one kind, through Nova's own scheduler."""

import itertools
import json
import random

import pytest
from nova import objects
from nova.virt import hardware

from accel_sched.engine import options
from accel_sched.nova import pci as reading
from accel_sched.sandbox import WEIGHERS, NoValidHost, Provider, host
from tests.decisions import load, recording_to
from tests.sites.gpu_site import PINNED, GpuSite
from tests.sites.machines import GIB, Machine, Node
from tests.sites.pci import GPU, GPU_VF, Device, Mode, Model, spread

BOTH = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)
# Even untuned, Nova's PCI weigher keeps plain servers off devices, which could hide that we do not.
UNAIDED = f"{WEIGHERS}pci_weight_multiplier = 0\n"
SMALL = [Node(shared_cpus=16, ram=64 * GIB)] * 2
NPU, NPU_EXTRA = Model("npu", "abcd", "0001"), Model("extra", "abcd", "0002")
NEW_AUDIO = Model("new-audio", "10de", "22e8")


def with_aliases(*lines):
    return f"{UNAIDED}[pci]\n" + "".join(f"alias = {json.dumps(line)}\n" for line in lines)


def alias_of(model, **tags):
    ids = {"vendor_id": model.vendor_id, "product_id": model.product_id}
    return {"name": model.alias, **ids, "device_type": model.dev_type, **tags}


def land(site, *args, **fields):
    """Return the host of a server, which is then deleted."""
    guest = site.boot(*args, **fields)
    site.delete(guest)
    return guest.host


def sliced(bus, count=4):
    return Device(GPU_VF, bus, count=count)


def whole(bus):
    """A card that is passed through has the ids, and so the class, of its virtual functions."""
    return Device(GPU_VF._replace(dev_type="type-PF"), bus)


class TestAliasThatMatchesPartOfAClass:
    @pytest.mark.parametrize("place", range(3))
    def test_each_server_gets_all_of_its_functions(self, cloud, place):
        cards = [(whole if bus == place else sliced)(bus) for bus in range(3)]
        site = GpuSite(cloud, Mode.PLACEMENT, [Machine("a", cards)])
        assert [len(site.boot("gpu-vf:2").having(GPU_VF)) for _ in range(4)] == [2] * 4
        with pytest.raises(NoValidHost):
            site.boot("gpu-vf:2")

    def test_so_does_each_server_of_a_batch_and_each_alternate(self, cloud):
        machines = [Machine(name, [whole(1), sliced(2)]) for name in "abc"]
        site = GpuSite(cloud, Mode.PLACEMENT, machines)
        servers = site.schedule(site.request_spec("gpu-vf:2"), 2)
        offered = [*servers, *(other for server in servers for other in server.alternates)]
        assert len(offered) > len(servers)
        for server in offered:
            providers = {
                name for suffix, names in server.groups.items() if suffix for name in names
            }
            assert providers == {f"{server.host}_0000:02:00.0"}

    @pytest.mark.parametrize(
        ("tag", "value"),
        [("live_migratable", "false"), ("remote_managed", "true"), ("product_id", "26b9")],
    )
    def test_any_tag_that_nova_filters_on_counts(self, cloud, tag, value):
        asked = {"live_migratable": "true"}
        site = GpuSite(cloud, Mode.PLACEMENT, [Machine("a", [sliced(1), sliced(2)])])
        odd, usual = site.computes["a"]._stats.pools
        for pool in odd, usual:
            pool.update(asked)
        odd[tag] = value
        site.computes["a"].report(cloud.context)
        spec = site.request_spec("gpu-vf:2")
        spec.pci_requests.requests[0].spec = [{**spec.pci_requests.requests[0].spec[0], **asked}]
        assert site.build(*site.schedule(spec)).devices == [sliced(2)] * 2

    def test_a_host_is_refused_where_only_a_mismatch_keeps_the_cards_apart(self, cloud, tmp_path):
        conf = WEIGHERS + recording_to(tmp_path / "log")
        site = GpuSite(cloud, Mode.PLACEMENT, [Machine("a", [whole(1), sliced(2)])], conf)
        with pytest.raises(NoValidHost):
            site.boot("gpu-vf:2", {"group_policy": "isolate"})
        [record], _ = load(tmp_path / "log")
        assert [refusal.code for refusal in record.decision.refusals] == ["alias"]

    def test_an_affinity_group_counts_no_room_on_the_rest(self, cloud):
        mixed = Machine("mixed", [sliced(1, count=2), *map(whole, range(2, 8))])
        site = GpuSite(cloud, Mode.PLACEMENT, [mixed, Machine("sliced", [sliced(1)])])
        assert site.boot("gpu-vf:1", instance_group=site.group("affinity")).host == "sliced"

    def test_capacity_counts_none_either(self, cloud, scheduler_cli):
        GpuSite(cloud, Mode.PLACEMENT, [Machine("a", [whole(1), whole(2), sliced(3)])])
        result = scheduler_cli(
            "capacity", "-f", "json", "--property=pci_passthrough:alias=gpu-vf:2"
        )
        assert [row["Fits"] for row in json.loads(result.out)] == [2]


class TestCpusAndRam:
    WIDE = (("hw:cpu_policy", "dedicated"), ("hw:numa_nodes", "2"))

    @staticmethod
    def machine(name, dedicated, ram=256):
        nodes = [Node(16, dedicated // 2, ram * GIB)] * 2
        return Machine(name, spread(GPU, 4), nodes, cpu_allocation_ratio=4)

    @BOTH
    def test_a_pinned_plain_server_spares_the_dedicated_cpus_of_free_gpus(self, cloud, mode):
        site = GpuSite(cloud, mode, [self.machine("tight", 64, ram=512), self.machine("roomy", 96)])
        for _ in range(4):
            land(site, "gpu:4", dict(self.WIDE), vcpus=48)
        assert land(site, "", dict(self.WIDE), vcpus=32) == "roomy"

    @BOTH
    @pytest.mark.parametrize(("pinned_to", "stranded"), [(0, 4), (None, 0)])
    def test_status_strands_gpus_by_the_kind_of_cpu_that_they_lack(
        self, cloud, scheduler_cli, mode, pinned_to, stranded
    ):
        site = GpuSite(cloud, mode, [self.machine("a", 64)])
        cloud.add_flavor("gpu.4", {**dict(self.WIDE), "pci_passthrough:alias": "gpu:4"}, vcpus=48)
        site.occupy("a", vcpus=32, pinned_to=pinned_to)
        [row] = json.loads(scheduler_cli("status", "--devices", "-f", "json").out)
        assert row["Stranded"] == stranded

    @pytest.mark.parametrize(
        ("specs", "expected"),
        [
            ({}, (8, 0, 0)),
            ({"hw:numa_nodes": "2"}, (8, 0, 0)),
            (PINNED, (0, 8, 8)),
            ({**PINNED, "hw:emulator_threads_policy": "isolate"}, (0, 9, 8)),
            ({"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "0-2"}, (5, 3, 0)),
            ({"resources:PCPU": "8"}, (0, 8, 0)),
        ],
    )
    def test_a_shape_has_the_cpus_that_nova_asks_placement_for(self, cloud, specs, expected):
        spec = GpuSite(cloud, Mode.TRACKER, []).request_spec("", specs, vcpus=8)
        shape = reading.PciReader(spec).shape()
        assert (shape.cpus, shape.pinned_cpus, shape.fallback_cpus) == expected

    @BOTH
    def test_pinned_servers_share_a_host_at_a_ram_ratio_below_one(self, cloud, mode):
        nodes = [Node(0, 32, 256 * GIB)] * 2
        machines = [Machine(name, spread(GPU, 8), nodes, ram_allocation_ratio=0.9) for name in "ab"]
        site = GpuSite(cloud, mode, machines)
        assert len({site.boot("gpu:1", PINNED, vcpus=8, ram=60 * GIB).host for _ in range(7)}) == 1

    @pytest.mark.parametrize("ratio", [0.5, 0.9, 1.0, 1.5])
    def test_a_node_holds_the_cells_that_nova_fits_on_it(self, cloud, ratio):
        rng, site = random.Random(ratio), GpuSite(cloud, Mode.TRACKER, [])
        limits = objects.NUMATopologyLimits(cpu_allocation_ratio=4, ram_allocation_ratio=ratio)
        mixed = {"hw:cpu_policy": "mixed", "hw:cpu_dedicated_mask": "0"}
        for huge_pages, _ in itertools.product((0, 32), range(4)):
            topology = Machine("a", nodes=[Node(4, 16, 64 * GIB, huge_pages)]).numa_topology()
            # Nova 27 differs where pinned servers share a node that others have overcommitted.
            policies = [PINNED, mixed] if ratio > 1 and rng.random() < 0.5 else [{}]
            policies = policies if ratio > 1 else [{}, PINNED, mixed]
            for _ in range(10):
                pages = rng.choice([{"hw:mem_page_size": size} for size in ("small", "1GB")])
                policy = rng.choice(policies)
                pages = rng.choice([pages, {}]) if not (policy and huge_pages) else pages
                specs = {"hw:numa_nodes": "1", **policy, **pages}
                sizes = {"vcpus": rng.choice([2, 6]), "ram": rng.choice([4, 16, 40]) * GIB}
                spec = site.request_spec("", specs, **sizes)
                [cell] = reading.PciReader(spec).shape().cells
                stored = (
                    topology._to_json(),
                    limits.ram_allocation_ratio,
                    limits.cpu_allocation_ratio,
                )
                room = reading.stored_report(None, *stored).nodes[0].room_for(cell)
                fit = hardware.numa_fit_instance_to_host(topology, spec.numa_topology, None, limits)
                assert (room >= 1) == bool(fit), (specs, sizes)
                topology = hardware.numa_usage_from_instance_numa(topology, fit)


class TestModelsOfOneClass:
    @staticmethod
    def numbered(resource_class, count, trait, value):
        numbers = range(1, count + 1)
        specs = {f"resources{n}:{resource_class}": "1" for n in numbers}
        return {**specs, **{f"trait{n}:{trait}": value for n in numbers}, "group_policy": "none"}

    @staticmethod
    def fleet(cloud, resource_class):
        """One host has a single large card free. The other has four, and fewer cards in all."""

        def cards(name):
            return [
                Provider(f"{name}.{model}{n}", {resource_class: 1}, [f"CUSTOM_{model}"])
                for model in ("LARGE", "SMALL")
                for n in range(4)
            ]

        cloud.reset(
            *(host(name, *cards(name), traits=["HW_CPU_X86_AVX2"]) for name in ("broken", "whole"))
        )
        for n in range(4):
            cloud.occupy(f"whole.SMALL{n}", {resource_class: 1})
        for n in range(3):
            cloud.occupy(f"broken.LARGE{n}", {resource_class: 1})
        cloud.restart(f"{WEIGHERS}[accel_sched]\nscarcity_weight_multiplier = 0\n")

    @pytest.mark.parametrize("resource_class", ["PGPU", "VGPU"])
    @pytest.mark.parametrize("trait", [("CUSTOM_LARGE", "required"), ("CUSTOM_SMALL", "forbidden")])
    def test_one_card_goes_where_its_model_is_broken(self, cloud, resource_class, trait):
        self.fleet(cloud, resource_class)
        assert cloud.boot(self.numbered(resource_class, 1, *trait)).host == "broken"

    def test_so_it_does_for_the_unsuffixed_group_beside_a_trait_of_the_host(self, cloud):
        self.fleet(cloud, "VGPU")
        traits = dict.fromkeys(["trait:CUSTOM_LARGE", "trait:HW_CPU_X86_AVX2"], "required")
        assert cloud.boot({"resources:VGPU": "1", **traits}).host == "broken"

    @pytest.mark.parametrize(
        "traits", [{"required_traits": {"CUSTOM_LARGE"}}, {"forbidden_traits": {"CUSTOM_SMALL"}}]
    )
    def test_and_for_the_groups_of_device_profiles_and_aliases(self, cloud, traits):
        self.fleet(cloud, "PGPU")
        group = objects.RequestGroup(
            requester_id="device_profile_0", resources={"PGPU": 1}, **traits
        )
        assert cloud.boot({}, requested_resources=[group]).host == "broken"

    def test_status_strands_the_model_that_no_flavor_can_use(self, cloud, scheduler_cli):
        self.fleet(cloud, "PGPU")
        cloud.add_flavor("large", self.numbered("PGPU", 4, "CUSTOM_LARGE", "required"))
        cloud.add_flavor("small", self.numbered("PGPU", 1, "CUSTOM_SMALL", "required"))
        [row] = json.loads(scheduler_cli("status", "--devices", "-f", "json").out)
        assert (row["Free"], row["Stranded"]) == (9, 1)


class TestNewHardware:
    @staticmethod
    def cards(model, side, count):
        first = [Device(model, bus) for bus in range(1, count + 1)]
        return first, [Device(side, device.bus, function=1) for device in first]

    @BOTH
    def test_a_plain_server_keeps_off_a_new_makers_cards_without_any_alias(self, cloud, mode):
        machines = [Machine("npu", [Device(NPU, 1)]), Machine("plain", nodes=SMALL)]
        assert land(GpuSite(cloud, mode, machines, UNAIDED)) == "plain"

    @BOTH
    @pytest.mark.parametrize(("model", "side"), [(NPU, NPU_EXTRA), (GPU, NEW_AUDIO)])
    def test_a_plain_server_does_not_keep_off_a_side_function(self, cloud, mode, model, side):
        first, later = self.cards(model, side, 1)
        machines = [Machine(name, first + later) for name in ("free", "spent")]
        site = GpuSite(cloud, mode, [*machines, Machine("plain", nodes=SMALL)], UNAIDED)
        site.occupy("spent", *first)
        assert land(site) == "spent"

    @BOTH
    def test_they_are_packed_from_a_workers_first_request(self, cloud, mode, tmp_path):
        first, later = self.cards(NPU, NPU_EXTRA, 4)
        machines = [Machine("whole", first + later), Machine("broken", first + later, SMALL)]
        conf = with_aliases(alias_of(NPU), alias_of(NPU_EXTRA)) + recording_to(tmp_path / "log")
        site = GpuSite(cloud, mode, machines, conf)
        site.occupy("broken", first[0])
        assert land(site, "npu:1,extra:1") == "broken"
        [record], _ = load(tmp_path / "log")
        [asked] = record.request.accelerators
        assert asked.resource_classes == (NPU.resource_class,)

    @BOTH
    def test_the_commands_count_the_cards_and_not_their_side_functions(
        self, cloud, scheduler_cli, mode
    ):
        first, later = self.cards(NPU, NPU_EXTRA, 2)
        site = GpuSite(cloud, mode, [Machine("a", first + later)], with_aliases(alias_of(NPU)))
        site.occupy("a", *first)
        site.computes["a"].list_devices(cloud.context)
        cloud.add_flavor("npu.1", {"pci_passthrough:alias": "npu:1"})
        [row] = json.loads(scheduler_cli("status", "--devices", "-f", "json").out)
        assert (row["Resource Class"], row["Used"]) == (NPU.resource_class, 2)
        [row] = json.loads(scheduler_cli("capacity", "-f", "json").out)
        assert (row["Flavor"], row["Fits"]) == ("npu.1", 0)

    def test_with_the_apis_alone_the_providers_names_show_them(self, cloud, os_cloud, cli):
        GpuSite(
            cloud,
            Mode.PLACEMENT,
            [Machine("a", [*itertools.chain(*self.cards(NPU, NPU_EXTRA, 2))])],
        )
        [row] = json.loads(cli("status", "--devices", "-f", "json").out)
        assert (row["Resource Class"], row["Free"]) == (NPU.resource_class, 2)


@BOTH
def test_the_work_for_an_affinity_group_does_not_grow_with_virtual_functions(
    cloud, mode, monkeypatch
):
    def count_work(functions):
        site = GpuSite(cloud, mode, [Machine("a", [sliced(bus, functions) for bus in (1, 2)])])
        sizes, option_of = [], options.Judge.option

        def counted(*arguments):
            option = option_of(*arguments)
            sizes.append(len(option.host.devices))
            return option

        with monkeypatch.context() as patch:
            patch.setattr(options.Judge, "option", counted)
            site.boot("gpu-vf:1", instance_group=site.group("affinity"))
        return sum(sizes)

    assert 0 < count_work(160) <= count_work(4)
