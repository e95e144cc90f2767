"""Records for the tests of what writes and reads them."""

import dataclasses
import datetime
import uuid

from accel_sched.model.decision import Choice, Decision, DeviceChoice
from accel_sched.records import lines, reading
from accel_sched.records.record import Accelerators, Record, RecordedRequest

START = datetime.datetime(2026, 3, 2, 8, tzinfo=datetime.timezone.utc)


def choice(state="warm", function="gzip", overwrites=None, programs=False, host="node1"):
    device = DeviceChoice("1", str(uuid.UUID(int=1)), state, state, function, overwrites, programs)
    return Choice(host, state, (device,))


def gpus(count, *classes):
    return Accelerators(classes or ("PGPU",), count, count, False, None)


def regions(function, count=1):
    return Accelerators(("FPGA",), count, count, True, function)


def record(chosen=None, at=0, server=None, request=(), index=0, location=(), **fields):
    """``at`` is in seconds from START, and ``request`` replaces fields of the request."""
    time = START + datetime.timedelta(seconds=at)
    usual = RecordedRequest(
        time, 0.05, f"req-{uuid.uuid4()}", None, "project", "f", 1, 2048, False, 1
    )
    made = Decision(server or str(uuid.uuid4()), chosen, **fields)
    return Record(dataclasses.replace(usual, **dict(request)), made, index, location)


def save(path, *records):
    path.write_bytes(b"".join(map(lines.encode, records)))
    return path


def load(*paths):
    """The records, and the warnings."""
    warnings = []
    return list(reading.read(map(str, paths), warnings.append)), warnings


def recording_to(path, *more):
    """Lines of nova.conf."""
    return "\n".join(["[accel_sched]", f"decision_log = {path}", *more, ""])
