"""What the exporter last read from a service, and how reading it goes."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from accel_sched.errors import Error

T = TypeVar("T")


class Source(Generic[T]):
    def __init__(self, name: str, read: Callable[[], T], log: logging.Logger) -> None:
        self.name = name
        # The last good one.
        self.value: T | None = None
        # None until the first reading has ended.
        self.is_up: bool | None = None
        # In seconds since 1970.
        self.last_success = 0.0
        self._read = read
        self._log = log

    def refresh(self) -> None:
        """An outage is logged when it begins and when it ends."""
        try:
            self.value = self._read()
        except Exception as error:  # An exporter runs for months, whatever a service answers.
            if self.is_up is not False:
                is_a_bug = not isinstance(error, Error)
                self._log.warning("Cannot read the %s: %s", self.name, error, exc_info=is_a_bug)
            self.is_up = False
        else:
            if self.is_up is False:
                self._log.info("Reading the %s works again.", self.name)
            self.is_up, self.last_success = True, time.time()
