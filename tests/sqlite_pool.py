"""Keeps SQLite's connections open, as Nova does a database server's.

oslo.db opens one for each transaction, and SQLite then parses Nova's whole schema again.
"""

import collections
import contextlib
import sqlite3

import sqlalchemy as sa

_idle = collections.defaultdict(list)


class _Connection(sqlite3.Connection):
    def close(self):
        self.rollback()
        _idle[self.arguments].append(self)


def _connect(dialect, record, args, options):
    arguments = *args, *options.items()
    with contextlib.suppress(IndexError):
        return _idle[arguments].pop()
    made = sqlite3.connect(*args, **{**options, "check_same_thread": False}, factory=_Connection)
    made.arguments = arguments
    return made


def install():
    sa.event.listen(sa.engine.Engine, "do_connect", _connect)
