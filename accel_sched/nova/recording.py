"""From the end of a request to the decision log and statsd. Neither can fail a boot."""

from __future__ import annotations

import dataclasses
import datetime
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from accel_sched.engine.cycle import Cycle
from accel_sched.model.decision import Decision
from accel_sched.nova import request_spec
from accel_sched.records import facts, writing
from accel_sched.records.record import Record, RecordedRequest
from accel_sched.records.statsd import Statsd


class Recorder:
    """Writes each decision to the log file and to statsd, whichever the site has."""

    def __init__(self, options: Any, warn: Callable[[Hashable, str], None]) -> None:
        self._warn = warn
        self._path: str | None = options.decision_log
        self._statsd = None
        if host := options.statsd_host:
            lost = functools.partial(self._report_loss, "Metrics", "statsd_host", host)
            self._statsd = Statsd(host, options.statsd_port, options.statsd_prefix, lost)

    def record(
        self,
        context: Any,
        spec: Any,
        seconds: float,
        cycle: Cycle,
        decisions: Sequence[Decision],
    ) -> None:
        request = RecordedRequest(
            time=datetime.datetime.now(datetime.timezone.utc),
            seconds=round(seconds, 4),
            id=context.request_id,
            global_id=context.global_request_id,
            project=request_spec.project(spec),
            flavor=request_spec.flavor_name(spec),
            vcpus=spec.vcpus,
            ram=spec.memory_mb,
            is_move=request_spec.is_move(spec),
            servers=len(decisions),
            is_bare_metal=request_spec.is_bare_metal(spec),
        )
        if self._path:
            try:
                writing.append(self._path, self._records(request, cycle, decisions))
            except OSError as error:
                self._report_loss("Records", "decision_log", self._path, error.strerror)
        if self._statsd:
            self._statsd.send(request, decisions)

    def _records(
        self, request: RecordedRequest, cycle: Cycle, decisions: Sequence[Decision]
    ) -> Iterator[Record]:
        """Only the log has these facts, so a site without one does not pay for them."""
        asked = facts.accelerators(cycle)
        request = dataclasses.replace(
            request,
            accelerators=asked,
            whole_hosts=facts.whole_hosts(cycle, asked),
            spans=facts.spans(cycle.ranking.context.topology, decisions),
        )
        for index, made in enumerate(decisions):
            yield Record(request, made, index, facts.location(cycle.ranking.context.topology, made))

    def _report_loss(self, what: str, option: str, value: str, cause: object) -> None:
        where = f"[accel_sched] {option} = {value}"
        self._warn(option, f"{what} are being lost, and servers go ahead. {where}: {cause}.")
