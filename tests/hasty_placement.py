"""The sandbox's placement program, without the work that it would repeat for every request.

It sends the same SQL and gives the same replies. Benchmarks, the functional tests and the
end-to-end run have placement as it is.
"""

import gc
import pathlib
import runpy
import sys

import jsonschema
import placement.deploy  # noqa: F401  It is loaded now, so that the garbage collector skips it.
import sqlalchemy as sa
import sqlite_pool

SERVER = pathlib.Path(__file__).parents[1] / "accel_sched" / "sandbox" / "placement_server.py"

_make_alias, _aliases = sa.alias, {}


def _alias_once(table, name=None):
    """Each alias copies its table's columns. Two lines of one query must not share an alias."""
    if not isinstance(table, sa.Table):
        return _make_alias(table, name)
    caller = sys._getframe(1)
    key = table, name, caller.f_code, caller.f_lineno
    if key not in _aliases:
        _aliases[key] = _make_alias(table, name)
    return _aliases[key]


if __name__ == "__main__":
    sa.alias = _alias_once
    sqlite_pool.install()
    # Placement has each of its own schemas checked again for every request.
    jsonschema.validators.validator_for({}).check_schema = lambda schema: None
    gc.freeze()
    gc.set_threshold(50_000)
    runpy.run_path(str(SERVER), run_name="__main__")
