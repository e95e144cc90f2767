import pytest

from accel_sched.commands.shared import configuration, on_demand
from accel_sched.fpga.fit import CONDUCTOR_LINE

SECTION = "[oslo_messaging_notifications]\n"
LINE = f"{SECTION}driver = accel_sched\n"


@pytest.fixture
def read(tmp_path):
    def run(*contents):
        files = [str(tmp_path / f"{number}.conf") for number in range(len(contents))]
        for number, content in enumerate(contents):
            (tmp_path / f"{number}.conf").write_text(content)
        config = configuration.read(files)
        return on_demand.read(files, config.oslo_messaging_notifications.driver, config.accel_sched)

    return run


@pytest.mark.parametrize(
    "contents",
    [[LINE], [f"{LINE}driver = messagingv2"], [LINE, f"{SECTION}driver = noop"]],
)
def test_the_line_counts_beside_the_sites_own(read, contents):
    setup = read(*contents)
    assert (setup.is_known, setup.is_on, setup.garbled) == (True, True, ())


@pytest.mark.parametrize(
    ("content", "fix"),
    [
        ("", CONDUCTOR_LINE),
        (f"{SECTION}driver = messagingv2", CONDUCTOR_LINE),
        ("[DEFAULT]\ndriver = accel_sched", CONDUCTOR_LINE),
        (f"{SECTION}driver = messagingv2,accel_sched", "on a line of its own"),
        (f"{SECTION}driver = accel-sched", CONDUCTOR_LINE),
        (f"{LINE}[accel_sched]\nmark_regions = false", "mark_regions = true"),
        (f"{LINE}[accel_sched]\nshadow = true", "shadow = false"),
    ],
)
def test_what_turns_it_off_has_a_fix(read, content, fix):
    setup = read(content)
    assert (setup.is_known, setup.is_on, len(setup.gaps)) == (True, False, 1)
    assert fix in setup.fix


def test_without_a_configuration_it_is_unknown_and_not_counted_on(read):
    setup = read()
    assert (setup.is_known, setup.is_on) == (False, False)
    assert CONDUCTOR_LINE in setup.fix
