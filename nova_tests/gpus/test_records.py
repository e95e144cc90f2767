"""The decision log covers GPUs that only the PCI tracker knows."""

from __future__ import annotations

import json
import pathlib
from collections.abc import Mapping
from typing import Any

import fixtures

from nova_tests.gpus.base import GpuTestCase
from nova_tests.gpus.machines import Machine


class RecordTestCase(GpuTestCase):
    def options(self) -> Mapping[str, Any]:
        self.log = pathlib.Path(self.useFixture(fixtures.TempDir()).path, "decisions.jsonl")
        return {"decision_log": str(self.log)}

    def setUp(self) -> None:
        super().setUp()
        self.start_hosts(Machine("half"), Machine("empty"))
        self.boot(self.flavor(gpus=4), host="half")

    def record_of(self, server: str) -> Any:
        records = map(json.loads, self.log.read_text().splitlines())
        [record] = (record for record in records if record["server"] == server)
        return record


class Tracker(RecordTestCase):
    def test_a_record_names_the_gpus_the_host_and_the_runner_up(self) -> None:
        server = self.boot(self.flavor(gpus=2))

        self.assert_holds(server, "half", gpus=2)
        record = self.record_of(server)
        [action] = self.api.get_instance_actions(server)
        self.assertEqual(action["request_id"], record["request"]["id"])
        self.assertIn("CUSTOM_PCI_10DE_2330", " ".join(record["asked"]))
        self.assertEqual("half", record["choice"]["host"])
        [runner_up] = record["runners_up"]
        self.assertEqual("empty", runner_up["host"])
        self.assertGreater(record["choice"]["weight"], runner_up["weight"])


class TrackerInShadowMode(RecordTestCase):
    def options(self) -> Mapping[str, Any]:
        return {**super().options(), "shadow": True}

    def test_nova_spreads_and_the_record_says_that_we_would_pack(self) -> None:
        server = self.boot(self.flavor(gpus=2))

        self.assert_holds(server, "empty", gpus=2)
        record = self.record_of(server)
        self.assertEqual("empty", record["choice"]["host"])
        self.assertEqual("half", record["would_choose"]["host"])
        self.assertTrue(record["would_do_better"])
