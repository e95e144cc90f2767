"""accel-sched why"""

from __future__ import annotations

import argparse
import functools
import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from accel_sched.cli.base import Rows, TextListing
from accel_sched.errors import BadInput, Error
from accel_sched.text import printable

if TYPE_CHECKING:
    from accel_sched.cli.deployment import Cloud

LOG = logging.getLogger(__name__)


class Why(TextListing):
    """Say why a server went where it did, or found no host, from the decision log."""

    def get_parser(self, prog_name: str) -> argparse.ArgumentParser:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "subject",
            metavar="SERVER|REQUEST_ID",
            help="A server's id or name, or a request's id (req-...), local or global.",
        )
        parser.add_argument("files", metavar="FILE", nargs="+", help="A decision log, or its .gz.")
        parser.add_argument(
            "--offline", action="store_true", help="Ask no cloud, and show providers by uuid."
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> Rows:
        from accel_sched.tools import why

        self._offline = parsed_args.offline
        uuid = why.as_id(parsed_args.subject) or self._server_named(parsed_args.subject)
        records = why.records_of(uuid, parsed_args.files, functools.partial(LOG.warning, "%s"))
        if not records:
            raise BadInput(
                f"these files have no record of {printable(parsed_args.subject)}; "
                "give the logs of every scheduler host, and the rotated ones too"
            )
        names = self._names() if any(map(why.providers, records)) else {}
        self._lines = [line for one in records for line in ("", *why.lines(one, names))][1:]
        return why.COLUMNS, [row for one in records for row in why.rows(one, names)]

    def as_text(self, rows: Iterable[Any]) -> Iterable[str]:
        return self._lines

    @property
    def _cloud(self) -> Cloud:
        if self._offline:
            raise Error("--offline was given")
        return self.deployment.cloud

    def _server_named(self, name: str) -> str:
        from accel_sched.tools.allocation import holdings

        try:
            return holdings.find_server(self._cloud.nova, name)
        except Error as error:
            raise BadInput(f"{name!r} is no id, and as a name it needs Nova: {error}") from None

    def _names(self) -> dict[str, str]:
        """Records have no names, because placement's reply to the scheduler has none."""
        try:
            return {one.uuid: one.name for one in self._cloud.placement.providers()}
        except Error as error:
            self.notes.append(f"Providers are shown by uuid, as no cloud gave their names: {error}")
            return {}
