"""What decides a boot in ways that Nova's API does not show, so that no figure can be given."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from accel_sched.clients.compute import Aggregate
from accel_sched.fpga.boot import HINT
from accel_sched.model.pools import read_pool
from accel_sched.request.boot_options import BootOptions

_NUMA_KEY = re.compile("hw:(numa_.*|mem_page_size|pmem)")
# AggregateInstanceExtraSpecsFilter and ComputeCapabilitiesFilter also read any key with no colon.
_FILTERS_KEY = re.compile(r"(aggregate_instance_extra_specs|capabilities):.*|[^:]*")
_NOT_FOR_FILTERS = re.compile(r"group_policy|(function|function_name|bitstream|others)\w*")
# Nova's filters, or Blazar's, keep the hosts of an aggregate with such a key for some servers.
_RESERVING_KEY = re.compile("filter_tenant_id.*|trait:.*|instance_type|blazar:.*|max_instances_.*")


def find(
    specs: Mapping[str, str], boot: BootOptions, aggregates: Sequence[Aggregate] | None
) -> Iterator[str]:
    """Yield words that follow "It depends on". ``aggregates`` is None if they could not be read."""
    if specs.get("hw:cpu_policy") in ("dedicated", "mixed") or any(map(_NUMA_KEY.fullmatch, specs)):
        yield "the hosts' NUMA nodes"
    for key in specs:
        if _FILTERS_KEY.fullmatch(key) and not _NOT_FOR_FILTERS.fullmatch(key):
            yield f"what Nova's filters make of the key {key}"
    yield from (f"what Nova's filters make of the hint {key}" for key in boot.hints if key != HINT)
    if boot.image:
        yield "what Nova makes of the image"
    if boot.host or boot.node:
        yield "Nova's record of the host that is named"
    if aggregates is None and boot.project:
        yield "the aggregates, which could not be read"
    for aggregate in aggregates or ():
        if read_pool(aggregate)[0]:
            yield f"the use of the pool {aggregate.name}"
        for key in filter(_RESERVING_KEY.fullmatch, aggregate.metadata):
            yield f"what Nova makes of the key {key} of aggregate {aggregate.name}"
