"""The benchmarks of packing that run without Nova."""

import pytest

from accel_sched.model.fragmentation import Shape
from accel_sched.model.models import Ask
from accel_sched.simulation.gpus import replay, workload
from accel_sched.simulation.gpus.workload import Host
from benchmarks import packing_model, packing_paper, packing_seeds

FLEET = [Host("", 96, 786432, 8), Host("", 64, 393216, 4), Host("", 48, 262144, 2)] * 2
FLEET += [Host("", 64, 262144, 0)]


@pytest.mark.parametrize(
    ("real", "model"),
    [
        (replay.PLUGIN, packing_model.Plugin),
        (replay.TUNED, lambda: packing_model.Nova(packing_seeds.TUNED_MULTIPLIER)),
    ],
    ids=["plugin", "tuned"],
)
def test_the_model_agrees_with_the_sandbox(cloud, real, model):
    servers = workload.generate(FLEET)[:40]
    expected = replay.run(cloud, real, FLEET, servers).landings
    assert packing_model.run(model(), FLEET, servers).landings == expected


@pytest.mark.parametrize("family", packing_seeds.FAMILIES.values())
def test_a_seed_fixes_the_trace(family):
    assert family(1) == family(1) != family(2)


@pytest.mark.parametrize(("share", "cpus", "percent"), [(500, 1, 100), (600, 1, 60), (500, 4, 50)])
def test_the_papers_experiment_fills_the_cards_until_something_runs_out(share, cpus, percent):
    hosts = [packing_paper.host_with(1024, 8, [packing_paper.CARD] * 2)] * 3
    pods = [Shape(1, cpus, (Ask("VGPU", share),))]
    assert packing_paper.allocated(hosts, pods, seed=0, offer=3) == percent
