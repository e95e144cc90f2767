"""Asking Nova's cells, of which any may be slow or failing, and judging what they said earlier."""

from __future__ import annotations

import collections
import datetime
import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from nova import context as nova_context
from nova import exception
from oslo_db import exception as db_exception
from oslo_log import log
from oslo_utils import timeutils
from sqlalchemy import exc as sql_exception

from accel_sched import background
from accel_sched.errors import ServiceError

LOG = log.getLogger(__name__)
T = TypeVar("T")

DATABASE_ERRORS = (db_exception.DBError, sql_exception.SQLAlchemyError)
_OUTAGES = (*DATABASE_ERRORS, OSError, exception.NovaException)
# These come from a statement that is wrong, which is no fault of the cell's.
_WRONG_STATEMENTS = (
    sql_exception.ArgumentError,
    sql_exception.CompileError,
    sql_exception.ProgrammingError,
)
# A cell that takes longer than this many seconds to fail is spared our optional questions.
_SLOW_FAILURE = 1
_BRIEF_WAIT = 5
_NEGLIGIBLE_AGE = datetime.timedelta(seconds=1)


class Question(NamedTuple):
    """A question of ours, which the seam tells from Nova's own."""

    ask: Callable[[Any], Any]

    def __call__(self, in_cell: Any) -> Any:
        return self.ask(in_cell)


class Cells:
    """The cells during one request, which does not ask again a cell that has failed."""

    def __init__(self) -> None:
        # This is when Nova last put a question to the cells.
        self.asked_at = timeutils.utcnow()
        # Each host that has been read has the uuid of its cell.
        self.cell_of: dict[str, str] = {}
        # These cells failed before they gave any host, and are asked nothing more.
        self._silent: set[str] = set()
        # These gave hosts, and were then slow to fail a question that stock Nova does not ask.
        self._slow: set[str] = set()
        # Each of Nova's own questions has the cells that failed it, which are spared its repeats.
        self._failed: dict[str, set[str]] = collections.defaultdict(set)

    def gather(
        self, cells: Sequence[Any], question: str, scatter: Callable[[list[Any]], dict[str, Any]]
    ) -> dict[str, Any]:
        """Put one of Nova's questions through ``scatter``, which is its scatter_gather_cells."""
        failed = self._failed[question]
        self.asked_at = timeutils.utcnow()
        answers = scatter([cell for cell in cells if cell.uuid not in self._silent | failed])
        failed.update(u for u in answers if nova_context.is_cell_failure_sentinel(answers[u]))
        return {cell.uuid: nova_context.did_not_respond_sentinel for cell in cells} | answers

    def that_may_have(self, hosts: Iterable[str], cells: Sequence[Any]) -> list[Any]:
        own = {self.cell_of.get(host) for host in hosts}
        return [cell for cell in cells if cell.uuid in own or None in own]

    def ask_for_hosts(
        self, context: Any, cells: Sequence[Any], question: Callable[[Any], T]
    ) -> dict[str, T]:
        """Ask the cells at once. As in stock Nova, one that fails is left out of the request."""
        self.asked_at = timeutils.utcnow()
        asked = [cell for cell in cells if cell.uuid not in self._silent]
        answers = self._scatter(context, asked, question) if asked else {}
        for cell, answer in list(answers.items()):
            if nova_context.is_cell_failure_sentinel(answer):
                LOG.warning("Cell %s did not list its hosts.", cell)
                self._silent.add(cell)
                del answers[cell]
        return answers

    def ask(self, context: Any, cell: Any, question: Callable[[Any], T]) -> T:
        """Raise ServiceError unless the cell answers within the time that Nova gives it."""
        start, name = time.monotonic(), cell.name or cell.uuid
        if cell.uuid in self._silent | self._slow:
            raise ServiceError(f"cell {name} does not answer")
        answer: T = self._scatter(context, [cell], question)[cell.uuid]
        if not nova_context.is_cell_failure_sentinel(answer):
            return answer
        if time.monotonic() - start > _SLOW_FAILURE:
            has_given_hosts = cell.uuid in self.cell_of.values()
            (self._slow if has_given_hosts else self._silent).add(cell.uuid)
        cause = first_line(answer) if isinstance(answer, Exception) else "no answer in time"
        raise ServiceError(f"cell {name}: {cause}")

    def ask_briefly(
        self, context: Any, cells: Sequence[Any], question: Callable[[Any], T]
    ) -> list[T]:
        """Raise ServiceError unless every cell answers soon. Stock Nova may have asked none."""
        has_failed = self._silent.union(self._slow, *self._failed.values())
        is_hopeful = has_failed.isdisjoint(cell.uuid for cell in cells)
        answers = ask_each(context, cells, _BRIEF_WAIT, question) if is_hopeful else {}
        if len(answers) < len(cells):
            raise ServiceError("a cell did not list its hosts")
        return list(answers.values())

    def _scatter(self, context: Any, cells: Sequence[Any], question: Any) -> dict[str, Any]:
        scatter, ours = nova_context.scatter_gather_cells, Question(question)
        answers: dict[str, Any] = scatter(context, cells, nova_context.CELL_TIMEOUT, ours)
        for answer in answers.values():
            is_outage = isinstance(answer, _OUTAGES) and not isinstance(answer, _WRONG_STATEMENTS)
            if isinstance(answer, Exception) and not is_outage:
                raise answer
        return answers


def first_line(error: BaseException) -> str:
    """A database's error goes on to quote the whole statement."""
    return str(error).partition("\n")[0]


def ask_each(
    context: Any, cells: Iterable[Any], seconds: float, question: Callable[[Any], T]
) -> dict[str, T]:
    """Ask the cells at once, and return the answers that came in time, by the cell's uuid.

    Nova's scatter_gather_cells has a time limit only under eventlet before Nova 32. Since then, a
    cell that hangs keeps a thread of a small pool, and keeps the process from exiting.
    """
    deadline = time.monotonic() + seconds
    asked = {
        cell.uuid: background.start(functools.partial(_in_cell, context, cell, question))
        for cell in cells
    }
    return {
        uuid: answer.result()
        for uuid, answer in asked.items()
        if background.finishes(answer, deadline - time.monotonic()) and not answer.exception()
    }


def _in_cell(context: Any, cell: Any, question: Callable[[Any], T]) -> T:
    with nova_context.target_cell(context, cell) as in_cell:
        return question(in_cell)


def unaged(service: Mapping[str, Any], asked_at: datetime.datetime) -> Mapping[str, Any]:
    """Return a service's record with a heartbeat that is as old now as when it was asked for.

    Nova compares the heartbeat with the time now, so a live host would seem to die while a request
    waits for another cell, or works through a batch.
    """
    now = timeutils.utcnow()
    if now - asked_at < _NEGLIGIBLE_AGE or not (heartbeat := service.get("last_seen_up")):
        return service
    # A cell that answers late has heartbeats from after the question.
    age = max(asked_at - heartbeat.replace(tzinfo=None), datetime.timedelta())
    return {**service, "last_seen_up": now - age}
