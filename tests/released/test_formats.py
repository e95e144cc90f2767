"""What release 0.1.0 read and stored. Never edit these samples; add new ones beside them."""

import json
import pathlib

from accel_sched import sandbox
from accel_sched.fpga.bitstreams import Bitstream
from accel_sched.fpga.catalog import file
from accel_sched.fpga.identifiers import Ident
from accel_sched.fpga.vocabulary import Vocabulary

HERE = pathlib.Path(__file__).parent


def store(cloud, provider):
    api, path = cloud.placement.api, f"/resource_providers/{provider['uuid']}"
    identity = {field: provider[field] for field in ("uuid", "name", "parent_provider_uuid")}
    reply = api.request("POST", "/resource_providers", identity)
    generation = reply["generation"]
    for part, kind in ("traits", "traits"), ("inventories", "resource_classes"):
        for name in provider[part]:
            api.request("PUT", f"/{kind}/{name}")
        body = {"resource_provider_generation": generation, part: provider[part]}
        generation = api.request("PUT", f"{path}/{part}", body)["resource_provider_generation"]


def test_a_version_1_catalog_opens_whole():
    image = "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"
    shell = frozenset({Ident("9926AB6D6C925A68AABCA7D84C545738")})
    assert file.read(str(HERE / "catalog-v1.yaml"), Vocabulary()) == [
        Bitstream(Ident("D8424DC4A4A3C413F89E433683F9040B"), image, "gzip", shell),
        Bitstream(Ident("3AFB", "XILINX"), None, "gzip"),
        Bitstream(Ident("F7DF405CBD7ACF7222F144B0B93ACD18"), None, "aes"),
    ]


def test_a_version_1_inventory_still_matches_and_owns_the_providers_that_it_made(
    cloud, os_cloud, cli, tmp_path
):
    cloud.reset(*map(sandbox.host, ["fpga01", "fpga02", "mixed01"]))
    for provider in json.loads((HERE / "providers-v1.json").read_text()):
        store(cloud, provider)
    same = cli("inventory", "apply", HERE / "inventory-v1.yaml", "--prune")
    assert (same.status, same.out) == (0, "Nothing to change.\n")

    empty = tmp_path / "empty.yaml"
    empty.write_text("version: 1\nhosts: [{name: 'fpga[01-02],mixed01', devices: []}]")
    assert cli("inventory", "apply", empty, "--prune").out.endswith("Providers: 9 removed.\n")
