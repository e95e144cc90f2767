import json
import re
import subprocess
import sys

from accel_sched.commands import demo

# The program, on a machine that lacks the modules named in its first argument.
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from accel_sched.commands.main import main
sys.exit(main(sys.argv[2:]))
"""


def run_without(modules, *arguments):
    command = [sys.executable, "-c", WITHOUT, modules, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def reprogrammings(rows, scheduler):
    """Follow what each region holds, and check every row's word against that."""
    names = [f"host{host}.r{region}" for host in (1, 2) for region in range(4)]
    held = dict(zip(names, demo.LOADED))
    for row in rows:
        region, word = row[scheduler].split()
        assert word == ("warm" if held[region] == row["Function"] else "reprogrammed")
        held[region] = row["Function"]
    return sum(row[scheduler].endswith("reprogrammed") for row in rows)


def test_the_plugin_programs_only_what_no_region_held_and_strands_the_fewest_gpus():
    result = run_without("matplotlib", "demo", "-f", "json")
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)
    stock, plugin = reprogrammings(rows, "Stock Nova"), reprogrammings(rows, "accel-sched")
    assert stock > plugin == len({row["Function"] for row in rows} - set(demo.LOADED))
    assert f"{stock} with stock Nova, {plugin} with accel-sched" in result.stderr
    free_gpus = {
        name: hosts.count(".") for name, hosts in re.findall(r"  (\S.*?) +(\[.*\])", result.stderr)
    }
    assert free_gpus["Stock Nova"] > free_gpus["Tuned Nova"] >= free_gpus["accel-sched"]


def test_a_missing_extra_is_named_with_its_install_command():
    result = run_without("nova placement", "demo")
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert "nova, openstack-placement" in line
    assert "pip install '.[sandbox]'" in line


def test_help_needs_none_of_the_heavy_libraries():
    for name in "demo", "simulate", "doctor":
        result = run_without("nova placement matplotlib openstack tqdm", name, "--help")
        assert f"usage: accel-sched {name}" in result.stdout
