"""Only for "make kolla", so named that pytest does not collect it elsewhere.

INSTALLED is the program in an environment that has Nova, and no extra of ours.
"""

import json
import os
import subprocess

from accel_sched.sandbox import WEIGHERS
from tests.nova.busy_site import BusySite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, Mode, spread


def test_the_commands_need_only_novas_libraries_and_its_configuration(cloud, tmp_path):
    log = tmp_path / "decisions.jsonl"
    lines = f"{WEIGHERS}[accel_sched]\ndecision_log = {log}\n"
    site = BusySite(cloud, Mode.TRACKER, [Machine("a", spread(GPU, 4))], lines)
    server = site.run_on("a", "gpu:1")
    cloud.add_flavor("f", {"pci_passthrough:alias": "gpu:1"})
    for words, column, expected in (
        (["capacity"], "Fits", 3),
        (["explain", "f"], "Host", "a"),
        (["status"], "Server", server),
        (["allocation", server], "Address", spread(GPU, 4)[0].address),
        (["why", server, log], "Role", "now"),
        (["check", "f", "--property=pci_passthrough:alias=gpu:5"], "Code", "no_such_host"),
        (["doctor"], "Check", "weighers"),
        (["simulate", f"--save-trace={tmp_path}/trace.csv"], "GPUs", 4),
    ):
        command = [
            os.environ["INSTALLED"],
            "--config-file",
            cloud.config_file,
            *words,
            "-f",
            "json",
        ]
        done = subprocess.run(command, capture_output=True, text=True, env={}, cwd=tmp_path)
        assert done.stdout, done.stderr
        assert expected in [row[column] for row in json.loads(done.stdout)], words
