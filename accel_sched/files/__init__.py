"""The one way to read an operator's file, and to say what is wrong with it and where."""

from accel_sched.files.entry import Entry, load_schema
from accel_sched.files.reading import read_bytes, read_json, read_yaml

__all__ = ["Entry", "load_schema", "read_bytes", "read_json", "read_yaml"]
