"""The words for a refusal: an operator's names for resources, and what a tenant is told."""

from __future__ import annotations

import re
from collections.abc import Collection

import os_resource_classes as orc

from accel_sched.engine.supply import Need
from accel_sched.model import causes
from accel_sched.model.classes import HOST_CLASSES, ResourceClasses
from accel_sched.model.hosts import format_mebibytes
from accel_sched.text import printable

_RESOURCES = {
    orc.MEMORY_MB: "RAM",
    orc.VCPU: "vCPUs",
    orc.PCPU: "dedicated CPUs",
    orc.DISK_GB: "disk",
}
_GPU = re.compile("PGPU|CUSTOM_PCI_(10DE|1002|1ED5)_....|CUSTOM_(.*_)?GPU(_.*)?")

# Nova keeps 255 characters of a fault, its own first sentence included. So a name is cut at this.
_LONGEST_NAME = 64
_SMALLER, _LATER = "A smaller flavor may fit.", "Try again later."
_ASK = "Ask the cloud's operators."
_FOR_TENANTS = {
    causes.NO_SUCH_HOST: "No host could ever hold this flavor with {all}. Another flavor may fit.",
    causes.DEVICES_IN_USE: f"The cloud does not have {{free}} now. {_LATER}",
    causes.DEVICES_SCATTERED: f"No host has {{free}}. {_SMALLER}",
    causes.NAMED_HOST: "No host that this request allows has {free}.",
    causes.ZONE: "No host in the availability zone has {free}. Another zone may fit.",
    causes.PROJECT: f"No host that is open to the project has {{free}}. {_LATER}",
    causes.AGGREGATE: f"No host that this server may use has {{free}}. {_LATER}",
    causes.TRAITS: "No host with {free} has the traits that the flavor and the image need.",
    causes.HOSTS_DOWN: f"No host that is in service has {{free}}. {_LATER}",
    causes.RAM: f"No host with {{free}} has enough RAM left. {_SMALLER}",
    causes.CPUS: f"No host with {{free}} has enough CPUs left. {_SMALLER}",
    causes.DISK: "No host with {free} has enough disk left. Booting from a volume may fit.",
    causes.RESOURCES: f"No host with {{free}} has all else that the server needs. {_LATER}",
    causes.SERVER_GROUP: "The server group's policy allows no host that has {free}.",
    causes.NUMA: f"No host has {{free}} beside enough CPUs and RAM on its NUMA nodes. {_SMALLER}",
    causes.DEVICE_MEMORY: "No host has {free} with the device memory that the flavor requires.",
    causes.TOGETHER: f"No host with {{free}} has the link, card or rack that is required. {_LATER}",
    causes.FUNCTION: f"The free FPGAs cannot provide {{functions}} now. {_LATER}",
    causes.GUARANTEE: f"The cloud does not have {{free}} beside its reserved ones. {_LATER}",
    causes.WHOLE_HOSTS: f"The hosts with {{free}} are kept for larger servers. {_LATER}",
    causes.POOL_UNREAD: f"The project's use of {{noun}} could not be checked. {_LATER}",
    causes.CLAIMS_LOST: "Other requests took the free {noun} first. Try again.",
    causes.FLAVOR: f"The flavor requires something that this cloud cannot enforce. {_ASK}",
}
_OTHERWISE = f"No host with {{free}} accepts this server. {_ASK}"


def resource(need: Need) -> str:
    return _RESOURCES.get(need.resource_class, need.resource_class)


def is_gpu(resource_class: str) -> bool:
    return bool(_GPU.fullmatch(resource_class))


def noun(need: Need, count: int, roles: ResourceClasses) -> str:
    """Return words such as "GPU", "GPUs" or "h100 GPUs"."""
    name = need.resource_class
    word = "vGPU" if name == orc.VGPU else "GPU" if is_gpu(name) else f"{name} device"
    if need.is_one_of_several_models and need.alias and word == "GPU":
        word = f"{need.alias} GPU"
    return ("FPGA slot" if name in roles.fpgas else word) + "s" * (count != 1)


def amount(need: Need, count: int, roles: ResourceClasses) -> str:
    """Return words such as "2 GPUs" or "16 GiB of RAM"."""
    if need.resource_class == orc.MEMORY_MB:
        return f"{format_mebibytes(count)} of RAM"
    if need.resource_class == orc.DISK_GB:
        return f"{count:,} GiB of disk"
    is_device = need.resource_class not in HOST_CLASSES
    word = noun(need, count, roles) if is_device else resource(need)
    return f"{count:,} {word.removesuffix('s') if count == 1 else word}"


def shortage(need: Need, count: int, roles: ResourceClasses, state: str = " free") -> str:
    """Say that one host has only so much of a need."""
    needs = f"the server needs {amount(need, need.amount, roles)}{layout(need, count)}"
    return f"it has {amount(need, count, roles)}{state}, and {needs}"


def layout(need: Need, count: int) -> str:
    """Say what is wrong with so many units, if they would be enough by their number."""
    if count < need.amount:
        return ""
    return " of separate providers" if need.is_isolated else " of one provider"


def for_tenant(code: str, need: Need, roles: ResourceClasses, functions: Collection[str]) -> str:
    """A tenant knows a device by the flavor's alias. ``functions`` may be their own text."""
    name = _cut(need.alias or noun(need, need.amount, roles))
    named = f"the function{'s' * (len(functions) > 1)} {_cut(' and '.join(sorted(functions)))}"
    return _FOR_TENANTS.get(code, _OTHERWISE).format(
        all=f"{need.amount} {name}",
        free=f"{need.amount} free {name}",
        noun=name,
        functions=named if functions else "what the flavor asks for",
    )


def error_for_tenant(key: str) -> str:
    return f"The request has an error in {_cut(key)}. {_ASK}"


def _cut(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 3]}..."
