"""Asking Nova's cells, of which any may be slow or failing, and judging what they said earlier."""

from __future__ import annotations

import datetime
import functools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from nova import context as nova_context
from oslo_db import exception as db_exception
from oslo_utils import timeutils
from sqlalchemy import exc as sql_exception

from accel_sched.catalog import background

T = TypeVar("T")

DATABASE_ERRORS = (db_exception.DBError, sql_exception.SQLAlchemyError)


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
    if not (heartbeat := service.get("last_seen_up")):
        return service
    # A cell that answers late has heartbeats from after the question.
    age = max(asked_at - heartbeat.replace(tzinfo=None), datetime.timedelta())
    return {**service, "last_seen_up": timeutils.utcnow() - age}
