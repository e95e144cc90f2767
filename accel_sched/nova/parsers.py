"""What the installed Nova makes of a configuration and of a flavor's keys, for the commands."""

from __future__ import annotations

import importlib.util
import re
import types
from collections.abc import Iterator, Sequence

from nova import exception
from nova.api.validation.extra_specs import validators
from nova.conf import opts
from nova.pci import request
from oslo_config import cfg

from accel_sched.model.keys import Problem
from accel_sched.text import nearest


def nova_options() -> Iterator[tuple[str, cfg.Opt]]:
    """Yield each of Nova's own options, with the name of its section."""
    for group, options in opts.list_opts():
        section = group.name if isinstance(group, cfg.OptGroup) else group
        yield from ((section, option) for option in options)


def key_refusal(key: str, value: str) -> Problem | None:
    """Return what Nova's API would say to a flavor's key, from microversion 2.86."""
    try:
        validators.validate(key, value)
    except exception.ValidationError as error:
        reason = str(error).removeprefix("Validation failed; ").rstrip(".")
    else:
        return None
    if any(re.fullmatch(known.name_regex, key) for known in validators.VALIDATORS.values()):
        cause = f"Nova's API refuses the value: {reason}"
        return Problem("bad-value", key, value, cause, "correct the value, or remove the key")
    close = nearest(key, validators.VALIDATORS, 1)
    fix = "remove the key" + "".join(f"; the nearest that Nova knows is {name}" for name in close)
    return Problem("bad-key", key, value, "Nova's API knows no such key in this namespace", fix)


def alias_refusal(lines: Sequence[str], in_placement: bool) -> str | None:
    """Return Nova's reason for refusing these ``[pci] alias`` lines, if it does."""
    # The parser reads the global configuration, and newer releases cache its result. A private
    # copy of its module leaves both alone, for a scheduler that runs in this process.
    spec = request.__spec__
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    vars(parser)["CONF"] = types.SimpleNamespace(
        pci=types.SimpleNamespace(alias=lines),
        filter_scheduler=types.SimpleNamespace(pci_in_placement=in_placement),
    )
    # The function is private up to Nova 30.
    parse = getattr(parser, "get_alias_from_config", None) or parser._get_alias_from_config
    try:
        parse()
    except exception.PciInvalidAlias as error:
        # Any further sentences are advice, which the caller gives in its own words.
        reason = str(error).removeprefix("Invalid PCI alias definition: ")
        return reason.partition(". ")[0].rstrip(".")
    return None
