"""What every command has in common: its help, its columns and its CSV."""

import csv
import io

import pytest
from hypothesis import given, strategies

from accel_sched.commands import main
from accel_sched.commands.shared.base import Listing, aligned
from accel_sched.text import as_cell, from_cell


def test_every_command_is_in_one_group():
    listed = [name for group in main.GROUPS.values() for name in group]
    assert sorted(listed) == sorted(name for name, _ in main.App().command_manager)


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"], ["help"]], ids=str)
def test_help_lists_the_commands_by_group(arguments, monkeypatch):
    # The program's log handler would otherwise stay for every later test of this process.
    monkeypatch.setattr(main.App, "configure_logging", lambda _: None)
    out = io.StringIO()
    with pytest.raises(SystemExit) as ended:
        main.App(stdout=out).run(arguments)
    assert not ended.value.code
    options, *groups = out.getvalue().rsplit("\n\n", len(main.GROUPS))
    assert "--os-cloud" in options
    for text, (title, commands) in zip(groups, main.GROUPS.items()):
        heading, *lines = text.splitlines()
        assert heading == f"{title}:"
        assert [line.split("  ")[1] for line in lines] == list(commands)
        assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("arguments", ["help inventory drain", "inventory drain --help"])
def test_a_command_has_its_own_help(cli, arguments):
    assert cli(*arguments.split()).out.startswith("usage: accel-sched inventory drain")


def test_columns_have_the_name_to_the_left_and_figures_to_the_right():
    rows = [("Class", "Free", "Used"), ("two\nlines", 12345, "-"), ("VGPU", 0, "")]
    assert list(aligned(rows)) == [
        "Class        Free  Used",
        "two\\nlines  12345     -",
        "VGPU            0      ",
    ]
    assert list(aligned([])) == []


@pytest.mark.parametrize("sign", "=+-@\N{FULLWIDTH EQUALS SIGN}\uff0b\uff0d\uff20\ufe66\t\r")
@pytest.mark.parametrize("before", ["", "  ", "\N{IDEOGRAPHIC SPACE}", "\xa0", "\ufeff", "'"])
def test_a_formula_becomes_text(before, sign):
    assert as_cell(f"{before}{sign}1+1") == f"'{before}{sign}1+1"


@pytest.mark.parametrize("text", ["", "gpu-01", "a=b", "'quoted'", "-1", "-0.25", "-1e-05"])
def test_other_text_and_numbers_are_left_alone(text):
    assert as_cell(text) == from_cell(text) == text


@given(strategies.text("'=-1a. \t"))
def test_a_cell_reads_back_as_it_was(text):
    assert from_cell(as_cell(text)) == text


@pytest.mark.parametrize(("output", "name"), [("csv", "'=1+1"), ("value", "=1+1")])
def test_only_csv_is_changed_for_spreadsheets(output, name):
    class Names(Listing):
        def take_action(self, parsed_args):
            return ("Name", "Weight"), [("=1+1", -1.5)]

    out = io.StringIO()
    command = Names(main.App(stdout=out), None)
    command.run(command.get_parser("names").parse_args(["-f", output]))
    delimiter = "," if output == "csv" else " "
    assert list(csv.reader(out.getvalue().splitlines(), delimiter=delimiter))[-1] == [name, "-1.5"]


def test_a_table_leaves_an_unknown_figure_blank_and_sorts_it_last():
    class Counts(Listing):
        def take_action(self, parsed_args):
            return ("Name", "Fits"), [("a", None), ("b", 2), ("c", 0)]

    out = io.StringIO()
    command = Counts(main.App(stdout=out), None)
    command.run(command.get_parser("counts").parse_args(["--sort-column", "Fits"]))
    assert out.getvalue().splitlines()[3:-1] == [
        "| c    |    0 |",
        "| b    |    2 |",
        "| a    |      |",
    ]
