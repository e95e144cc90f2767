"""Our own calls to placement. They go through Nova's client, with its session and credentials."""

from __future__ import annotations

import contextlib
import urllib.parse
from collections.abc import Collection, Mapping
from typing import Any, cast

from nova.scheduler.client import report

from accel_sched.clients.rest import Service
from accel_sched.errors import HttpError, ServiceError
from accel_sched.fpga.catalog.stored_traits import StoredTraits
from accel_sched.fpga.marks import Mark
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.model.candidates import Reply
from accel_sched.model.query import CandidateQuery
from accel_sched.nova.reminders import Reminders

# Seconds between a worker's sweeps for marks that no provider has.
SWEEP_INTERVAL = 3600


class _ReportClient:
    """Nova's report client, in the shape of the keystoneauth adapter that a Service expects."""

    endpoint_override = "/"

    def __init__(self, request_id: str | None) -> None:
        self._request_id = request_id

    def request(
        self, path: str, method: str, json: Any, params: Any, headers: Mapping[str, str], **_: Any
    ) -> Any:
        # Like requests, leave out a parameter whose value is None.
        pairs = params.items() if isinstance(params, Mapping) else params or ()
        query = urllib.parse.urlencode([pair for pair in pairs if pair[1] is not None])
        url = f"{path}?{query}" if query else path
        send = getattr(report.report_client_singleton(), method.lower())
        body = [json] if method == "PUT" else []
        version = headers["OpenStack-API-Version"].split()[-1]
        return send(url, *body, version=version, global_request_id=self._request_id)


def service(request_id: str | None = None) -> Service:
    return Service("placement", cast(Any, _ReportClient(request_id)))


class RequestPlacement(RegionPlacement):
    """For one request. It keeps the worker's list of stored traits in step with what it sees."""

    def __init__(self, request_id: str, stored: StoredTraits, sweeps: Reminders) -> None:
        super().__init__(service(request_id))
        self._stored = stored
        self._sweeps = sweeps
        self._has_marked = False

    def find(self, query: CandidateQuery) -> Reply:
        try:
            return super().find(query)
        except HttpError as error:
            if error.status == 400:  # Someone may have deleted a trait.
                self._stored.refresh()
            raise

    def set_marks(
        self, uuid: str, generation: int, traits: Collection[str], marks: Collection[Mark]
    ) -> bool:
        written = super().set_marks(uuid, generation, traits, marks)
        self._stored.note(marks)
        self._has_marked |= written
        return written

    def sweep_if_due(self) -> None:
        """Marks fall out of use only as others are written, so that is when to look."""
        if self._has_marked and self._sweeps.is_due("marks"):
            with contextlib.suppress(ServiceError):
                self.delete_unused_marks()
