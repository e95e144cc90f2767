"""The scheduler's configuration, from the files that it reads and in the order that it does."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import json
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oslo_config import cfg
from oslo_log import log

from accel_sched import conf
from accel_sched.errors import BadInput
from accel_sched.text import printable

NOTIFICATIONS = "oslo_messaging_notifications"

_PROJECT, _PROGRAM = "nova", "nova-scheduler"
_ALIAS = {("pci", "alias"), ("default", "pci_alias")}


class Argument(NamedTuple):
    """A ``--config-file`` or ``--config-dir`` that the scheduler is started with."""

    path: str
    is_directory: bool


def scheduler_files(arguments: Sequence[Argument]) -> list[str]:
    """Later files win. An argument replaces the usual places of its own kind only.

    The usual places come first. So nova.conf.d overrides nova.conf if the scheduler has no
    arguments, and nova.conf overrides nova.conf.d if ``--config-file`` names it.
    """
    files = []
    if all(argument.is_directory for argument in arguments):
        files += cfg.find_config_files(_PROJECT, _PROGRAM)
    if not any(argument.is_directory for argument in arguments):
        for directory in cfg.find_config_dirs(_PROJECT, _PROGRAM):
            files += files_in(directory if arguments else _readable(directory))
    for path, is_directory in arguments:
        files += files_in(_readable(path)) if is_directory else [path]
    if not files:
        places = ", ".join(argument.path for argument in arguments) or "/etc/nova or ~/.nova"
        raise BadInput(printable(f"found no .conf file in {places}; may this user read it?"))
    return files


def files_in(directory: str) -> list[str]:
    return sorted(glob.glob(os.path.join(os.path.expanduser(directory), "*.conf")))


def parse(config: cfg.ConfigOpts, files: Sequence[str]) -> None:
    """Read these files and no others."""
    config.clear()
    log.register_options(config)  # As the scheduler does, so a value may use $log_dir.
    try:
        config(
            [f"--config-file={path}" for path in files],
            project=_PROJECT,
            prog=_PROGRAM,
            default_config_files=[],
            default_config_dirs=[],
        )
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(printable(f"{', '.join(files)}: {error}")) from None


def read(files: Sequence[str]) -> cfg.ConfigOpts:
    """``[accel_sched]`` and the few of Nova's options that matter, with or without Nova here."""
    config = cfg.ConfigOpts()
    parse(config, files)
    config.register_opt(cfg.IntOpt("max_placement_results", default=1000, min=1), "scheduler")
    config.register_opt(cfg.BoolOpt("pci_in_placement", default=False), "filter_scheduler")
    former = cfg.DeprecatedOpt("pci_alias", "DEFAULT")
    config.register_opt(cfg.MultiStrOpt("alias", default=[], deprecated_opts=[former]), "pci")
    config.register_opt(cfg.MultiStrOpt("driver", default=[]), NOTIFICATIONS)
    # Nova takes a second to load, and only a value such as $state_path needs its options.
    settings = (setting for path in files for setting in settings_in(path))
    values = [text for section, _, text in settings if section.lower() in (conf.GROUP, "scheduler")]
    values += [value for name, value in os.environ.items() if name.startswith("OS_ACCEL_SCHED__")]
    has_nova = importlib.util.find_spec("nova") is not None
    if any("$" in value for value in values):
        _register_other_options(config, files, has_nova)
    try:
        conf.load(config)
    except BadInput as error:
        if has_nova or "no such option" not in str(error):
            raise
        raise BadInput(f"{error}; set it there, as Nova is not here to give its default") from None
    return config


def settings_in(path: str) -> Iterator[tuple[str, str, str]]:
    """Section, option and value, as they are written."""
    sections: dict[str, dict[str, list[str]]] = {}
    cfg.ConfigParser(os.path.expanduser(path), sections).parse()
    for section, options in sections.items():
        yield from ((section, name, value) for name in options for value in options[name])


def repeated_aliases(files: Sequence[str]) -> list[str]:
    """Return each ``[pci] alias`` line that an earlier one of these files has too."""
    earlier: list[object] = []
    repeated = []
    for path in files:
        lines = [
            text for section, name, text in settings_in(path) if (section.lower(), name) in _ALIAS
        ]
        repeated += [line for line in lines if _meaning(line) in earlier]
        earlier += map(_meaning, lines)
    return repeated


def _meaning(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return line


def _register_other_options(config: cfg.ConfigOpts, files: Sequence[str], has_nova: bool) -> None:
    """Nova's, or else whatever the files set."""
    if has_nova:
        from accel_sched.nova.parsers import nova_options

        options = list(nova_options())
    else:
        options = [(s, cfg.StrOpt(name)) for path in files for s, name, _ in settings_in(path)]
    for section, option in options:
        if section.lower() != conf.GROUP:
            with contextlib.suppress(cfg.DuplicateOptError):
                config.register_opt(option, None if section == "DEFAULT" else section.lower())


def _readable(directory: str) -> str:
    """A directory that only the scheduler's user may read must not pass for an empty one."""
    try:
        os.listdir(os.path.expanduser(directory))
    except OSError as error:
        raise BadInput(printable(f"{directory}: {error.strerror}")) from None
    return directory
