"""Each state of a region and its mark, for a device profile that names an image."""

import json

import pytest

from accel_sched.fpga.marks import Mark
from accel_sched.sandbox import Provider, function_trait, host
from tests.flavors import function_id

# The region's use, its mark and its function trait; then the verdict, and some of the reason.
TABLE = {
    "loading": (1, "v1", None, "warm", "gzip is being loaded"),
    "busy-with-another-image": (1, "v2", "gzip", "refused", "a server of another image"),
    "busy-unmarked": (1, None, "gzip", "risky", "perhaps with another image"),
    "confirmed": (0, "v1", "gzip", "warm", "warm, holds gzip"),
    "contradicted": (0, "v1", "aes", "suspect", "its mark and its function trait disagree"),
    "idle-with-another-image": (0, "v2", "gzip", "overwrite", "overwrites gzip"),
    "idle-unmarked": (0, None, "gzip", "warm", "perhaps from another image"),
    "blank": (0, None, None, "blank", "blank, for gzip"),
}


@pytest.fixture
def explain(cloud, os_cloud, services, cli):
    """The rows by region. Each is on a host of its own."""
    gzip = {"accel:function_id": function_id("gzip"), "accel:function_name": "gzip"}
    images = {version: services.add_image(gzip) for version in ("v1", "v2")}
    services.add_profile("p", {"resources:FPGA": "1", "accel:bitstream_id": images["v1"]})
    hosts = []
    for name, (_, mark, function, *_) in TABLE.items():
        traits = [Mark(images[mark]).trait] if mark else []
        traits += [function_trait(function)] if function else []
        hosts.append(host(f"{name}.host", Provider(name, {"FPGA": 4}, traits)))
    cloud.reset(*hosts)
    for name in (name for name, (used, *_) in TABLE.items() if used):
        cloud.occupy(name, {"FPGA": 1})

    def run(*arguments):
        result = cli("explain", "--property=accel:device_profile=p", "-f", "json", *arguments)
        return {row["Devices"]: row for row in json.loads(result.out)}

    return run


def test_each_row_has_its_verdict_and_its_place(explain):
    rows = explain()
    for name, (*_, verdict, words) in TABLE.items():
        assert (name, rows[name]["Verdict"]) == (name, verdict)
        assert words in rows[name]["Reason"]
    verdicts = list(dict.fromkeys(row["Verdict"] for row in rows.values()))
    assert verdicts == ["warm", "blank", "overwrite", "suspect", "risky", "refused"]


def test_with_marks_off_only_function_traits_count(explain, tmp_path):
    (tmp_path / "nova.conf").write_text("[accel_sched]\nmark_regions = false")
    rows = explain("--config-file", tmp_path / "nova.conf")
    assert rows["idle-with-another-image"]["Verdict"] == "warm"
    assert rows["contradicted"]["Verdict"] == "overwrite"
