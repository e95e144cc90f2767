"""The site's options, as the scheduler would read them."""

from oslo_config import cfg

from accel_sched import conf
from accel_sched.errors import BadInput
from accel_sched.model.text import printable


def options(config_files: list[str]) -> cfg.ConfigOpts.GroupAttr:
    """``[accel_sched]`` of the ``--config-file`` arguments; the defaults if there are none."""
    config = cfg.ConfigOpts()
    try:
        config([f"--config-file={path}" for path in config_files], default_config_files=[])
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(printable(f"{', '.join(config_files)}: {error}")) from None
    return conf.load(config)
