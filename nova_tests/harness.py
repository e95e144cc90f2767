"""Put the plugin into each scheduler that a test starts, and watch what it does there."""

from __future__ import annotations

import collections
import functools
import logging
import os
import sys
import urllib.parse
from collections.abc import Callable, Mapping
from typing import Any

import fixtures
from nova.conf import CONF
from nova.scheduler import host_manager, utils
from nova.tests.fixtures import conf as conf_fixtures

import accel_sched
from accel_sched import conf
from accel_sched.nova import runtime


class Harness(fixtures.Fixture):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__()
        self._options = options
        self.running_test = ""
        # For each of our weighers and filters, the tests in which Nova called it.
        self.callers: dict[str, set[str]] = {
            cls.__name__: set() for cls in accel_sched.all_weighers() + accel_sched.all_filters()
        }
        # The plugin hides its faults from Nova, so a test can pass in spite of one.
        self.tracebacks: dict[str, list[str]] = collections.defaultdict(list)
        self.tests_with_several_groups: set[str] = set()

    def _setUp(self) -> None:
        self._wrap(conf_fixtures.ConfFixture, "setUp", self._configure)
        self._wrap(host_manager.HostManager, "__init__", self._load_plugin)
        self._wrap(utils.ResourceRequest, "to_querystring", self._count_groups)
        logger, handler = logging.getLogger("accel_sched"), _TracebackHandler(self)
        logger.addHandler(handler)
        self.addCleanup(logger.removeHandler, handler)

    def _wrap(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        # Not with mock: Nova's tests stop all of its patches as they end.
        setattr(owner, name, lambda obj: wrapper(original, obj))
        self.addCleanup(setattr, owner, name, original)

    def _configure(self, set_up: Callable[[Any], None], fixture: Any) -> None:
        set_up(fixture)
        # Nova looks for this file where its source tree has it, not where pip puts it.
        paste_file = os.path.join(sys.prefix, "etc", "nova", "api-paste.ini")
        CONF.set_default("api_paste_config", paste_file, "wsgi")
        CONF.register_opts(conf.OPTS, conf.GROUP)
        # The tests fake Glance inside Nova, and name a port where nothing of theirs listens.
        CONF.set_override("use_glance", False, conf.GROUP)
        for name, value in self._options.items():
            CONF.set_override(name, value, conf.GROUP)

    def _load_plugin(self, initialize: Callable[[Any], None], manager: Any) -> None:
        runtime.shared.cache_clear()  # Each test has a cloud and a configuration of its own.
        """Many tests list their own filters or weighers, so add ours at the last moment."""
        _append("weight_classes", "accel_sched.all_weighers")
        _append("available_filters", "accel_sched.all_filters")
        _append("enabled_filters", *(cls.__name__ for cls in accel_sched.all_filters()))
        initialize(manager)
        for weigher in manager.weighers:
            self._note_calls(weigher, "weigh_objects")
        for host_filter in manager.enabled_filters:
            self._note_calls(host_filter, "filter_all")

    def _note_calls(self, extension: Any, method_name: str) -> None:
        callers = self.callers.get(type(extension).__name__)
        if callers is None:
            return
        method = getattr(extension, method_name)

        @functools.wraps(method)
        def noted(*args: Any) -> Any:
            callers.add(self.running_test)
            return method(*args)

        setattr(extension, method_name, noted)

    def _count_groups(self, to_querystring: Callable[[Any], str], request: Any) -> str:
        query = to_querystring(request)
        keys = urllib.parse.parse_qs(query).keys() - {"resources"}
        if sum(key.startswith("resources") for key in keys) > 1:
            self.tests_with_several_groups.add(self.running_test)
        return query


class _TracebackHandler(logging.Handler):
    def __init__(self, harness: Harness) -> None:
        super().__init__()
        self._harness = harness

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self._harness.tracebacks[self._harness.running_test].append(self.format(record))


def _append(option: str, *names: str) -> None:
    listed = CONF.filter_scheduler[option]
    missing = [name for name in names if name not in listed]
    CONF.set_override(option, [*listed, *missing], "filter_scheduler")
