"""What Nova and a site's own filters have decided about candidates stands."""

import pytest
from nova import objects
from nova.scheduler import filters
from nova.virt import hardware

from accel_sched.sandbox import Provider, fpga_host, host, region
from tests.flavors import region_of, wanting


@pytest.mark.parametrize("specs", [wanting("gzip"), {"resources:VGPU": "1"}])
def test_a_pinned_server_never_takes_novas_vcpu_fallback_beside_pcpus(cloud, specs):
    devices = region("a.r0", "gzip", slots=12), Provider("a.gpu", {"VGPU": 12})
    cloud.reset(host("a", *devices, inventory={"PCPU": 12}))
    for _ in range(12):
        spec = cloud.request_spec({**specs, "hw:cpu_policy": "dedicated"})
        spec.numa_topology = hardware.numa_get_constraints(
            spec.flavor, objects.ImageMeta.from_dict({})
        )
        cloud.schedule(spec)
    usages = cloud.placement.api.get(f"/resource_providers/{Provider('a').uuid}/usages")["usages"]
    assert (usages["PCPU"], usages["VCPU"]) == (12, 0)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_candidate_that_a_later_filter_drops_stays_dropped(cloud, in_place):
    class NotTheWarmOne(filters.BaseHostFilter):
        def host_passes(self, host_state, spec):
            candidates = host_state.allocation_candidates
            kept = [c for c in candidates if Provider("a.r0").uuid not in c["allocations"]]
            if in_place:
                candidates[:] = kept
            else:
                host_state.allocation_candidates = kept
            return True

    cloud.scheduler.host_manager.enabled_filters.append(NotTheWarmOne())
    cloud.reset(fpga_host("a", "gzip", None))
    assert region_of(cloud.boot(wanting("gzip"))) == "a.r1"


def test_nor_once_the_hosts_pcpus_are_spent(cloud):
    cloud.reset(
        *(host(name, Provider(f"{name}.gpu", {"VGPU": 4}), inventory={"PCPU": 1}) for name in "ab")
    )
    spec = cloud.request_spec({"resources:VGPU": "1", "hw:cpu_policy": "dedicated"})
    spec.numa_topology = hardware.numa_get_constraints(spec.flavor, objects.ImageMeta.from_dict({}))
    assert {server.host for server in cloud.schedule(spec, 2)} == {"a", "b"}


@pytest.mark.parametrize("spent", "ab")
def test_a_host_with_spent_pcpus_does_not_hide_a_like_one_that_reports_none(cloud, spent):
    def gpu_host(name):
        pcpus = {"PCPU": 1} if name == spent else {}
        return host(name, Provider(f"{name}.gpu", {"VGPU": 4}), inventory=pcpus)

    cloud.reset(gpu_host("a"), gpu_host("b"))
    cloud.occupy(spent, {"PCPU": 1})
    spec = cloud.request_spec({"resources:VGPU": "1", "hw:cpu_policy": "dedicated"})
    spec.numa_topology = hardware.numa_get_constraints(spec.flavor, objects.ImageMeta.from_dict({}))
    assert cloud.schedule(spec)[0].host != spent
