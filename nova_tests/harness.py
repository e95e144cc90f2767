"""Put the plugin into each scheduler that a test starts, and watch what it does there."""

from __future__ import annotations

import collections
import functools
import logging
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import fixtures
from nova.conf import CONF
from nova.scheduler import host_manager
from nova.tests.fixtures import conf as conf_fixtures

import accel_sched
from accel_sched import conf
from accel_sched.nova import runtime


class Harness(fixtures.Fixture):
    def __init__(self, options: Mapping[str, str]) -> None:
        super().__init__()
        self._options = options
        self.running_test = ""
        # Our own tests write the line of configuration themselves, and their controls leave it out.
        self.adds_plugin = True
        # Each of our weighers has the tests in which Nova called it.
        self.callers: dict[str, set[str]] = {
            cls.__name__: set() for cls in accel_sched.all_weighers()
        }
        # The plugin hides its faults from Nova, so a test can pass in spite of one.
        self.tracebacks: dict[str, list[str]] = collections.defaultdict(list)

    def _setUp(self) -> None:
        self._wrap(conf_fixtures.ConfFixture, "setUp", self._configure)
        self._wrap(host_manager.HostManager, "__init__", self._load_plugin)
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
        """Many tests list their own weighers, so add ours at the last moment."""
        runtime.shared.cache_clear()  # Each test has a cloud and a configuration of its own.
        if self.adds_plugin:
            listed = [*CONF.filter_scheduler.weight_classes, "accel_sched.all_weighers"]
            CONF.set_override("weight_classes", list(dict.fromkeys(listed)), "filter_scheduler")
        initialize(manager)
        for weigher in manager.weighers:
            if type(weigher).__name__ in self.callers:
                self._note_calls(weigher)

    def _note_calls(self, weigher: Any) -> None:
        weigh = weigher.weigh_objects

        @functools.wraps(weigh)
        def noted(*args: Any) -> Any:
            self.callers[type(weigher).__name__].add(self.running_test)
            return weigh(*args)

        weigher.weigh_objects = noted


class _TracebackHandler(logging.Handler):
    def __init__(self, harness: Harness) -> None:
        super().__init__()
        self._harness = harness

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            self._harness.tracebacks[self._harness.running_test].append(self.format(record))
