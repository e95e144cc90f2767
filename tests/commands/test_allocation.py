import collections
import json
import pathlib
import uuid

import pytest

from accel_sched import hostlist, sandbox
from accel_sched.fpga.marks import Mark
from accel_sched.sandbox import Provider, gpus

ETC = pathlib.Path(__file__).parents[2] / "etc"
FPGA, GPU = "CUSTOM_ACCELERATOR_FPGA", "CUSTOM_ACCELERATOR_GPU"
DDR = "CUSTOM_ACCELERATOR_MEMORY_DDR"
ONE_FPGA = {f"resources1:{FPGA}": "1"}
LOADED = "CUSTOM_FPGA_FUNCTION_INTEL_3AFB"

pytestmark = pytest.mark.usefixtures("os_cloud")


def card_host(name):
    region = sandbox.region(f"{name}.r0", None, LOADED, slots=2)
    return sandbox.host(name, Provider(f"{name}.card", {DDR: 8192}, children=[region]))


def rows(cli, *servers):
    result = cli("allocation", *servers, "-f", "json")
    return [list(row.values())[:7] for row in json.loads(result.out)]


def flux_r(cli, *servers):
    result = cli("allocation", *servers, "-f", "flux-r")
    assert "logical" in result.err
    return json.loads(result.out)


def paths(document):
    """What the graph's leaves add up to, by the types on the way to them from the cluster."""
    graph = document["scheduling"]["graph"]
    nodes = {node["id"]: node["metadata"] for node in graph["nodes"]}
    parents = {edge["target"]: edge["source"] for edge in graph["edges"]}
    assert_fluxion_can_read(document, nodes, parents)

    def path(vertex):
        return (f"{path(parents[vertex])}/" if vertex in parents else "") + nodes[vertex]["type"]

    sizes = collections.Counter()
    for leaf in nodes.keys() - parents.values():
        sizes[path(leaf).removeprefix("cluster/"), nodes[leaf]["unit"]] += nodes[leaf]["size"]
    return sorted(f"{way} {size}{unit}" for (way, unit), size in sizes.items())


def assert_fluxion_can_read(document, nodes, parents):
    """What its JGF reader demands. It takes two vertices with one path for one vertex."""
    for node in nodes.values():
        assert {type(node[field]) for field in ("type", "basename", "name", "unit")} == {str}
        assert {type(node[field]) for field in ("id", "uniq_id", "rank", "size")} == {int}
        assert isinstance(node["exclusive"], bool)
    where = {vertex: node["paths"]["containment"] for vertex, node in nodes.items()}
    assert len({*where.values()}) == len({node["uuid"] for node in nodes.values()}) == len(nodes)
    assert [path for path in where.values() if path.count("/") == 1] == ["/cluster0"]
    assert all(where[child].rpartition("/")[0] == where[parents[child]] for child in parents)

    execution = document["execution"]
    hosts = {node["rank"]: node["name"] for node in nodes.values() if node["type"] == "node"}
    assert hosts == dict(enumerate(hostlist.expand(execution["nodelist"][0])))
    for entry in execution["R_lite"]:
        for rank in map(int, hostlist.expand(f"[{entry['rank']}]")):
            for kind, ids in entry["children"].items():
                own = [n for n in nodes.values() if (n["rank"], n["type"]) == (rank, kind)]
                assert [n["name"] for n in own] == hostlist.expand(f"{kind}[{ids}]")
                assert hostlist.idset(n["id"] for n in own) == ids


def test_from_a_margo_document_to_a_server_and_its_r_document(cloud, cli, tmp_path):
    cloud.reset(sandbox.host("edge01"), sandbox.host("edge02", Provider("small", {GPU: 1, DDR: 8})))
    made = cli("inventory", "from-margo", ETC / "margo-device.json", "--host", "edge01")
    (tmp_path / "inventory.yaml").write_text(made.out)
    assert cli("inventory", "apply", tmp_path / "inventory.yaml").status == 0

    server = cloud.boot({f"resources1:{GPU}": "1", "device_memory1:16GB": "required"}, vcpus=4)

    assert rows(cli, server.uuid) == [
        [server.uuid, "edge01", "edge01_gpu0", "", f"{GPU}=1", "", ""]
    ]
    document = flux_r(cli, server.uuid)
    assert document["version"] == 1
    assert document["execution"] == {
        "R_lite": [{"rank": "0", "children": {"core": "0-3", "gpu": "0"}}],
        "nodelist": ["edge01"],
    }
    assert paths(document) == [
        "node/card/gpu 1",
        "node/core 4",
        "node/memory 2048MiB",
        "node/storage 1GiB",
    ]


def test_a_server_holds_the_function_that_is_being_loaded_for_it(cloud, services, cli, tmp_path):
    def held(*arguments):
        (row,) = json.loads(cli("allocation", server.uuid, "-f", "json", *arguments).out)
        return row["Function"], row["State"], row["Image"]

    image = services.add_image({"accel:function_id": "AE5"})
    cloud.reset(sandbox.host("a", sandbox.region("r", None, LOADED, Mark(image).trait)))
    server = cloud.boot(ONE_FPGA)
    assert held() == ("AE5", "loading", image)
    (tmp_path / "nova.conf").write_text("[accel_sched]\nmark_regions = false")
    assert held("--config-file", tmp_path / "nova.conf") == ("3AFB", "busy", "")


def test_gpus_from_pci_in_placement(cloud, cli):
    cloud.restart(gpus.PLUGIN)
    cloud.reset(gpus.gpu_host("a", 2))
    assert [row[2:5] for row in rows(cli, cloud.boot(gpus.flavor(2)).uuid)] == [
        [f"a.gpu{number}", "", f"{gpus.GPU}=1"] for number in (0, 1)
    ]


def test_a_server_by_name_with_its_card_region_and_named_function(cloud, services, cli):
    cloud.reset(card_host("a"))
    server = cloud.boot({**ONE_FPGA, f"resources2:{DDR}": "512", "group_policy": "none"})
    services.add_server("db (1)\x1b", server.uuid)
    services.add_server("db", str(uuid.uuid4()))
    services.add_image({"function_uuid": "3afb", "function_name": "gzip"})
    assert rows(cli, "db (1)\x1b") == [
        [r"db (1)\x1b", "a", "a.card", "", f"{DDR}=512", "", ""],
        [r"db (1)\x1b", "a", "a.card", "a.r0", f"{FPGA}=1", "3AFB", "gzip"],
    ]


def test_in_the_flat_model_only_a_server_with_an_accelerator_has_the_function(cloud, cli):
    cloud.reset(sandbox.host("a", inventory={FPGA: 1}, traits=[LOADED]))
    assert [row[1:] for row in rows(cli, cloud.boot(ONE_FPGA).uuid, cloud.boot({}).uuid)] == [
        ["a", "", "", f"{FPGA}=1", "3AFB", ""],
        ["a", "", "", "", "", ""],
    ]


def test_without_glance_a_function_has_only_its_id(cloud, services, cli):
    cloud.reset(card_host("a"))
    services.fault = 503
    result = cli("allocation", cloud.boot(ONE_FPGA).uuid, "-f", "value", "-c", "Function")
    assert (result.status, result.out) == (0, "3AFB\n")
    assert "without their names" in result.err


def test_servers_add_up_on_a_host_and_hosts_that_are_alike_share_an_entry(cloud, services, cli):
    cloud.reset(card_host("n10"), card_host("n9"), sandbox.host("n11"))
    with_fpga = cloud.boot_many(4, ONE_FPGA)
    plain = cloud.boot({}, force_hosts=["n11"])
    services.add_server("twice", plain.uuid)
    document = flux_r(cli, plain.uuid, "twice", *(server.uuid for server in with_fpga))
    assert document["execution"] == {
        "R_lite": [
            {"rank": "0-1", "children": {"core": "0-1"}},
            {"rank": "2", "children": {"core": "0"}},
        ],
        "nodelist": ["n[9-11]"],
        "properties": {"fpga": "0-1", LOADED: "0-1"},
    }
    assert "node/card/region/fpga 4" in paths(document)


def test_a_storage_pool_is_no_host(cloud, cli):
    host = sandbox.host("n1", inventory={"PCPU": 4})
    pool = Provider("ceph/vms", {"DISK_GB": 9}, ["MISC_SHARES_VIA_AGGREGATE"])
    cloud.placement.replace_fleet([host, pool])
    server = str(uuid.uuid4())
    shares = {host.uuid: {"resources": {"PCPU": 2}}, pool.uuid: {"resources": {"DISK_GB": 5}}}
    body = {"allocations": shares, "consumer_generation": None, "project_id": "p", "user_id": "u"}
    cloud.placement.api.request("PUT", f"/allocations/{server}", body)
    assert [row[1] for row in rows(cli, server)] == ["n1"]
    document = flux_r(cli, server)
    assert document["execution"]["nodelist"] == ["n1"]
    assert paths(document) == ["node/core 2", "provider/storage 5GiB"]


@pytest.mark.parametrize(
    ("server", "message"),
    [
        ("web", "several servers are named 'web'"),
        ("we", "no server is named 'we'"),
        (str(uuid.UUID(int=1)), "placement has no allocations for server"),
    ],
)
def test_a_server_that_cannot_be_found(services, cli, server, message):
    for number in (1, 2):
        services.add_server("web", str(uuid.UUID(int=number)))
    result = cli("allocation", server)
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith(message)
