"""The commands read what a scheduler with the same arguments reads."""

import sys

import pytest
from oslo_config import cfg

from accel_sched.commands import main
from accel_sched.commands.shared.deployment import Deployment
from accel_sched.errors import BadInput


@pytest.fixture
def etc(tmp_path, monkeypatch):
    """A usual place for nova.conf, in which each file names itself as the catalog."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ".nova/nova.conf", ".nova/nova.conf.d/99-site.conf", "d/1.conf", "d/2.conf", "own":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"[accel_sched]\ncatalog_file = {name}\n")
    (tmp_path / "d/3.conf.rpmnew").write_text("[accel_sched]\ncatalog_file = stale\n")
    (tmp_path / "blank").write_text("")
    return tmp_path


def options(*arguments):
    return Deployment(main.App().parser.parse_args(arguments)).options


@pytest.mark.parametrize(
    ("arguments", "winner"),
    [
        ("", ".nova/nova.conf.d/99-site.conf"),
        ("--config-file .nova/nova.conf", ".nova/nova.conf"),
        ("--config-file blank", ".nova/nova.conf.d/99-site.conf"),
        ("--config-dir d", "d/2.conf"),
        ("--config-dir .", ".nova/nova.conf"),
        ("--config-file own --config-dir d", "d/2.conf"),
        ("--config-dir d --config-file own", "own"),
        ("--config-dir . --config-file blank", None),
    ],
)
def test_the_file_that_wins_in_the_scheduler_wins(etc, arguments, winner):
    scheduler = cfg.ConfigOpts()
    scheduler.register_opt(cfg.StrOpt("catalog_file"), "accel_sched")
    scheduler(arguments.split(), project="nova", prog="nova-scheduler")
    ours = options(*arguments.split() or ["--default-config"])
    assert ours.catalog_file == scheduler.accel_sched.catalog_file == winner


def test_unless_asked_a_command_reads_no_file(etc):
    assert options().catalog_file is None


@pytest.mark.parametrize("has_nova", [True, False])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("$state_path/c.yaml", "/srv/a/c.yaml"),
        ("$log_dir/${placement.region_name}", "/log/east"),
        ("$auth_section$$", "placement$"),
    ],
)
def test_a_value_may_refer_to_other_options(etc, monkeypatch, has_nova, value, expected):
    if not has_nova:
        monkeypatch.setitem(sys.modules, "nova", None)
    (etc / "own").write_text(
        "[DEFAULT]\nhost = a\nstate_path = /srv/$host\nlog_dir = /log\n"
        f"[placement]\nregion_name = east\n[accel_sched]\ncatalog_file = {value}\n"
    )
    assert options("--config-file", "own").catalog_file == expected


def test_only_nova_knows_its_defaults(etc, monkeypatch):
    (etc / "own").write_text("[accel_sched]\ncatalog_file = ${scheduler.max_attempts}.yaml")
    assert options("--config-file", "own").catalog_file == "3.yaml"
    monkeypatch.setitem(sys.modules, "nova", None)
    with pytest.raises(BadInput, match=r"max_attempts.*Nova is not here"):
        options("--config-file", "own")


def test_an_option_that_the_scheduler_lacks_is_refused(etc):
    (etc / "own").write_text("[DEFAULT]\nmine = /x\n[accel_sched]\ncatalog_file = $mine")
    with pytest.raises(BadInput, match="no such option mine"):
        options("--config-file", "own")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--config-dir", "nowhere"], "nowhere: No such file"),
        (["--config-dir", "own"], "own: Not a directory"),
        (["--default-config", "--config-dir", "d"], "give either"),
        (["--default-config"], "found no .conf file in /etc/nova"),
    ],
)
def test_a_configuration_that_is_not_there_gives_one_line(etc, cli, monkeypatch, arguments, cause):
    monkeypatch.setattr(cfg, "find_config_files", lambda *_: [])
    monkeypatch.setattr(cfg, "find_config_dirs", lambda *_: [])
    result = cli("check", "--property", "resources:FPGA=1", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err
