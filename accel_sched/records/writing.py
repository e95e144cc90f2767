"""Appending to the decision log, from any number of threads and processes."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable

from accel_sched.records import lines
from accel_sched.records.record import Record

# Without O_NONBLOCK, opening a FIFO or a device might wait for ever.
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
_MODE = 0o640


def append(path: str, records: Iterable[Record]) -> None:
    """Raises OSError.

    The file is opened each time, so rotation needs no signal. The kernel keeps one write to a
    regular file in one piece, so workers need no lock that a stopped one could hold.
    """
    data = b"".join(map(lines.encode, records))
    descriptor = os.open(path, _FLAGS, _MODE)
    try:
        if _ends_within_a_line(descriptor):
            data = b"\n" + data
        if os.write(descriptor, data) < len(data):
            raise OSError(errno.ENOSPC, "Only a part was written, as on a full disk")
    finally:
        os.close(descriptor)


def _ends_within_a_line(descriptor: int) -> bool:
    """A full disk or a crash can leave half a line. So can another worker's unfinished write.

    That mistake is rare, and costs an empty line.
    """
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    return status.st_size > 0 and os.pread(descriptor, 1, status.st_size - 1) not in (b"\n", b"")
