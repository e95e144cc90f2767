"""Our reading of PCI aliases, beside Nova's own."""

import json

import pytest
from nova import exception, objects
from nova.pci import request

from accel_sched.commands.shared.aliases import KEY, Aliases

IDS = {"vendor_id": "10de", "product_id": "20b5"}


@pytest.fixture
def novas_groups(cloud):
    def read(lines, value):
        aliases = "".join(f"alias = {line}\n" for line in lines)
        cloud.restart(f"[filter_scheduler]\npci_in_placement = true\n[pci]\n{aliases}")
        flavor = objects.Flavor(extra_specs={KEY: value})
        spec = objects.RequestSpec(requested_resources=[])
        spec.pci_requests = request.get_pci_requests_from_flavor(flavor)
        spec.generate_request_groups_from_pci_requests()
        return [(group.resources, group.required_traits) for group in spec.requested_resources]

    return read


def test_the_groups_are_novas(novas_groups):
    fields = [
        {"name": " a100 ", **IDS},
        {"name": "b", "resource_class": "a100-80g", "traits": "fast,custom_big, hw_gpu_api_vulkan"},
        {"name": "c", "resource_class": "pgpu", "traits": "HW_GPU_API_VULKAN", **IDS},
        {"name": "d d", "resource_class": "custom_h100", "traits": ""},
    ]
    lines, value = list(map(json.dumps, fields)), "a100:2, b:1,c: 1 ,d d:1,a100:1,b:0"
    groups = Aliases(lines, in_placement=True).read({KEY: value}).groups
    assert [(g.resources, g.required_traits) for g in groups] == novas_groups(lines, value)
    assert len({group.suffix for group in groups}) == 6


GPU = json.dumps({"name": "gpu", **IDS})


@pytest.mark.parametrize(
    ("lines", "value", "code"),
    [
        ([GPU], "gpu", "bad-value"),
        ([GPU], "gpu:two", "bad-value"),
        ([GPU], "gpu:1,", "bad-value"),
        ([GPU], "gpus:1", "unknown-alias"),
        ([GPU, GPU.replace('"', "'")], "gpu:1", "bad-alias"),
        ([GPU, "[]"], "gpu:1", "bad-alias"),
        ([GPU, '{"name": "x", "resource_class": 1}'], "gpu:1", "bad-alias"),
    ],
)
def test_what_nova_refuses_is_a_problem(novas_groups, lines, value, code):
    with pytest.raises((exception.NovaException, ValueError)):
        novas_groups(lines, value)
    assert Aliases(lines, in_placement=True).read({KEY: value}).problem.code == code


@pytest.mark.parametrize(
    ("lines", "value", "words"),
    [
        ([GPU, GPU], "gpu:1", "several lines"),
        (['{"name": "gpu"}'], "gpu:1", "neither resource_class"),
        ([GPU], "gpu:999999999", "more than 64"),
    ],
)
def test_what_cannot_be_asked_of_placement(lines, value, words):
    assert words in Aliases(lines, in_placement=True).read({KEY: value}).problem.cause
