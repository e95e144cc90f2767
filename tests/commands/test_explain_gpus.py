import json

import pytest

from accel_sched.sandbox import gpus


@pytest.fixture
def explain(cloud, os_cloud, cli, tmp_path):
    cloud.reset(gpus.gpu_host("empty", 8, link_size=2), gpus.gpu_host("used", 8, link_size=2))
    for number in 0, 2, 4:
        cloud.occupy(f"used.gpu{number}", {gpus.GPU: 1})
    cloud.placement.requests()

    def run(specs, *arguments, nova_conf=gpus.PLUGIN):
        (tmp_path / "nova.conf").write_text(nova_conf)
        keys = [f"--property={key}={value}" for key, value in specs.items()]
        result = cli(
            "explain", "--config-file", tmp_path / "nova.conf", "-f", "json", *keys, *arguments
        )
        result.rows = json.loads(result.out)
        return result

    return run


def test_its_first_choice_is_what_the_scheduler_claims(explain, cloud):
    first = explain(gpus.flavor(2)).rows[0]
    assert first["Reason"] == (
        "used.gpu6, used.gpu7: each a free device; in one link group; leaves 3 of 8 free"
    )
    cloud.restart(gpus.PLUGIN)
    assert sorted(cloud.boot(gpus.flavor(2)).devices) == sorted(first["Devices"].split(", "))


@pytest.mark.parametrize(("count", "status"), [(8, 0), (9, 1)])
def test_placement_is_never_asked_for_permutations(explain, cloud, count, status):
    result = explain(gpus.flavor(count), nova_conf=gpus.PLUGIN)
    assert result.status == status
    assert max(request.count(gpus.GPU) for request in cloud.placement.requests()) == 1
    assert ("best combinations", "no host has 9 GPUs")[status] in result.err


@pytest.mark.parametrize("placement_conf", ["", "[placement]\nmax_allocation_candidates = 4\n"])
def test_eight_gpus_go_where_the_scheduler_sends_them(explain, cloud, placement_conf):
    cloud.restart(gpus.PLUGIN, placement_conf)
    [row] = (row for row in explain(gpus.flavor(8)).rows if row["Rank"])
    server = cloud.boot(gpus.flavor(8))
    assert (row["Host"], sorted(row["Devices"].split(", "))) == ("empty", sorted(server.devices))


def test_a_batch_is_not_cut_short_by_placements_cap(explain, cloud):
    cloud.restart(gpus.PLUGIN, "[placement]\nmax_allocation_candidates = 8\n")
    assert explain(gpus.flavor(1), "--count", 13).status == 0
    assert "after 13 of the 14 servers" in explain(gpus.flavor(1), "--count", 14).err


def test_a_batch_takes_every_linked_pair_and_no_more(explain):
    result = explain(gpus.flavor(2) | {"others:together:link": "required"}, "--count", 6)
    assert "after 5 of the 6 servers" in result.err
    assert (result.rows[-2]["Verdict"], result.rows[-1]["Code"]) == ("refused", "together")


@pytest.mark.parametrize(
    ("nova_conf", "words"),
    [
        ("", "was not read: give the --config-file"),
        (gpus.PLUGIN.replace('"gpu"', '"a100"'), "[pci] alias has no 'gpu'"),
        (gpus.PLUGIN.replace('{"', '{"traits": "liquid", "'), "without the trait CUSTOM_LIQUID"),
    ],
    ids=["no aliases", "another alias", "a trait"],
)
def test_an_alias_that_leads_nowhere_is_not_ranked_as_a_plain_server(explain, nova_conf, words):
    result = explain(gpus.flavor(8), nova_conf=nova_conf)
    assert (result.status, [row for row in result.rows if row["Host"]]) == (1, [])
    assert words in result.err
