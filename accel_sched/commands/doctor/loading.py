"""Whether the scheduler would start, with which options, and with which of our classes."""

import contextlib
import importlib.metadata
import os
from collections.abc import Iterator, Sequence
from typing import Any

import nova.conf
from nova.scheduler import filters as nova_filters
from nova.scheduler import weights as nova_weights

from accel_sched import conf
from accel_sched.commands.shared import configuration
from accel_sched.commands.shared.findings import ERROR, OK, WARNING, Finding
from accel_sched.errors import BadInput
from accel_sched.fpga.catalog import file
from accel_sched.nova import hooks, seam
from accel_sched.nova.extension import Extension
from accel_sched.nova.filters import AcceleratorFilter
from accel_sched.nova.runtime import Runtime
from accel_sched.nova.weighers import FunctionWeigher
from accel_sched.text import nearest

_SECTIONS = (conf.GROUP, "filter_scheduler", "scheduler")

CONF = nova.conf.CONF

_NOVA_WEIGHERS, _OUR_WEIGHERS = "nova.scheduler.weights.all_weighers", "accel_sched.all_weighers"
_NOVA_FILTERS, _OUR_FILTERS = "nova.scheduler.filters.all_filters", "accel_sched.all_filters"
_RETIRED_OPTIONS = {
    "fold_groups": "identical groups are always folded",
    "warm_first": "the choice is always made from the whole fleet",
}


def reading_order(files: Sequence[str]) -> Iterator[Finding]:
    """Nothing here shows how the scheduler is started, so say when that matters."""
    yield Finding(OK, f"Read in this order, and the last wins: {', '.join(files)}.")
    as_read = _last_values(files)
    for index, path in enumerate(files):
        drop_ins = configuration.files_in(f"{path}.d")
        read_later = {os.path.abspath(later) for later in files[index:]}
        if read_later.issuperset(map(os.path.abspath, drop_ins)):
            continue
        readable = [drop_in for drop_in in drop_ins if os.access(drop_in, os.R_OK)]
        for (section, name), value in _last_values(readable).items():
            if as_read.get((section, name)) != value:
                yield Finding(
                    WARNING,
                    f"{path}.d sets [{section}] {name} = {value}, which has no effect when the "
                    "scheduler is started with these arguments.",
                    "If it is started with none, run this with --default-config.",
                )


def _last_values(files: Sequence[str]) -> dict[tuple[str, str], str]:
    return {
        (section.lower(), name): value
        for path in files
        for section, name, value in configuration.settings_in(path)
        # Its lines add up, whatever their order.
        if section.lower() in _SECTIONS and name != "available_filters"
    }


def nova_release() -> Iterator[Finding]:
    hooks.check(seam.HOOKS)
    version = importlib.metadata.version("nova")
    if int(version.partition(".")[0]) in hooks.SUPPORTED_VERSIONS:
        yield Finding(OK, f"Nova {version} is supported.")
    else:
        yield Finding(
            WARNING,
            f"Nova {version} has the methods that the plugin wraps, but only "
            f"{hooks.SUPPORTED_RELEASES} is tested.",
        )


def options() -> Iterator[Finding]:
    runtime = Runtime()
    detail = "[accel_sched] is valid"
    if path := runtime.options.catalog_file:
        detail += f"; bitstreams in {path}: {len(file.read(path, runtime.catalog.vocabulary))}"
    yield from list(_misspellings()) or [Finding(OK, f"{detail}.")]


def weighers() -> Iterator[Finding]:
    classes = weigher_classes()
    ours = [cls.__name__ for cls in classes if issubclass(cls, Extension)]
    names = ",".join([*CONF.filter_scheduler.weight_classes, _OUR_WEIGHERS])
    fix = f"Set [filter_scheduler] weight_classes = {names}"
    if FunctionWeigher in classes:
        yield Finding(OK, f"The scheduler loads {', '.join(ours)}.")
    elif ours:
        yield Finding(ERROR, "FunctionWeigher is not loaded, so a warm host has no advantage.", fix)
    elif AcceleratorFilter.__name__ in CONF.filter_scheduler.enabled_filters:
        cause = "Only AcceleratorFilter is loaded, so the plugin refuses unsafe devices"
        yield Finding(WARNING, f"{cause} and ranks no hosts.", fix)
    else:
        cause = "The plugin is not loaded, so unsafe devices are not refused"
        yield Finding(ERROR, f"{cause} and a warm host has no advantage.", fix)
    if ours and len(ours) == len(classes):
        yield Finding(
            WARNING, "weight_classes drops all of Nova's own weighers.", f"Add {_NOVA_WEIGHERS}."
        )


def filters() -> Iterator[Finding]:
    if joined := [line for line in CONF.filter_scheduler.available_filters if "," in line]:
        raise BadInput(f"available_filters takes one name on each line, not {joined[0]!r}.")
    handler, enabled = nova_filters.HostFilterHandler(), CONF.filter_scheduler.enabled_filters
    missing = set(enabled) - _names(_load(handler, "available_filters"))
    stock, ours = missing & _names(nova_filters.all_filters()), AcceleratorFilter.__name__
    for names, line in (stock, _NOVA_FILTERS), (missing & {ours}, _OUR_FILTERS):
        if names:
            yield Finding(
                ERROR,
                "The scheduler will not start: available_filters lacks "
                f"{', '.join(sorted(names))}.",
                f"Add the line available_filters = {line}",
            )
    if unknown := missing - stock - {ours}:
        yield Finding(
            ERROR,
            "The scheduler will not start: enabled_filters has "
            f"{', '.join(sorted(unknown))}, which available_filters does not provide.",
        )
    if enabled == [ours]:
        yield Finding(
            WARNING, "enabled_filters drops all of Nova's own filters.", f"List them before {ours}."
        )
    elif not missing:
        yield Finding(OK, "Every filter in enabled_filters loads.")


def shadow() -> Iterator[Finding]:
    if CONF.accel_sched.shadow:
        cause = "shadow is on: the plugin only watches, and Nova places servers as if without it."
        yield Finding(WARNING, cause, "To let it steer, set [accel_sched] shadow = false")
    else:
        yield Finding(OK, "shadow is off, so the plugin steers.")


def retired_options() -> Iterator[Finding]:
    found = [
        Finding(WARNING, f"{path}: {name} does nothing, because {why}.", "Remove it.")
        for path in CONF.config_file
        for section, name in sorted({setting[:2] for setting in configuration.settings_in(path)})
        if section.lower() == conf.GROUP and (why := _RETIRED_OPTIONS.get(name))
    ]
    yield from found or [Finding(OK, "Identical groups are folded, and the whole fleet is seen.")]


def is_enabled(wanted: type) -> bool:
    """Say whether the scheduler runs this filter of Nova's, or a site's own subclass of it."""
    names = {wanted.__name__}
    with contextlib.suppress(BadInput):  # The filters check says why they do not load.
        classes = _load(nova_filters.HostFilterHandler(), "available_filters")
        names |= _names([cls for cls in classes if issubclass(cls, wanted)])
    return not names.isdisjoint(CONF.filter_scheduler.enabled_filters)


def weigher_classes() -> list[type]:
    return _load(nova_weights.HostWeightHandler(), "weight_classes")


def _misspellings() -> Iterator[Finding]:
    """oslo.config passes over what it does not know."""
    known = {opt.dest for opt in conf.OPTS}
    for path in CONF.config_file:
        settings = sorted({setting[:2] for setting in configuration.settings_in(path)})
        for section, name in settings:
            if section.lower() == conf.GROUP and name not in known | _RETIRED_OPTIONS.keys():
                guess = "".join(f"Did you mean {close}?" for close in nearest(name, known, 1))
                yield Finding(WARNING, f"{path}: [{section}] has no option {name}.", guess)
        for section in sorted({section for section, _ in settings}):
            if section.lower() in ("accelsched", "accel-sched"):
                fix = f"Write [{conf.GROUP}]."
                yield Finding(WARNING, f"{path}: nothing reads [{section}].", fix)


def _load(handler: Any, option: str) -> list[type]:
    classes = []
    for name in CONF.filter_scheduler[option]:
        try:
            classes += handler.get_matching_classes([name])
        except Exception as failure:  # Importing a site's module can raise anything.
            # oslo.utils puts a whole traceback in the message, in brackets.
            cause = str(failure).partition(" ([")[0]
            raise BadInput(
                f"The scheduler will not start: {option} has {name!r}, which does not load: {cause}"
            ) from None
    return classes


def _names(classes: list[type]) -> set[str]:
    return {cls.__name__ for cls in classes}
