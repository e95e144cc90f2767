"""The real placement service, in a process of its own."""

import collections
import pathlib
import subprocess
import sys
import urllib.parse
from collections.abc import Sequence
from typing import Any

import fixtures
import sqlalchemy
from keystoneauth1 import adapter, session, token_endpoint
from sqlalchemy import pool

from accel_sched.clients import placement
from accel_sched.clients.rest import Service
from accel_sched.errors import Error
from accel_sched.fpga.placement import RegionPlacement
from accel_sched.sandbox.databases import Usages
from accel_sched.sandbox.hardware import Provider, aggregates

# In an order that deletes a row before the rows it refers to.
_FLEET_TABLES = (
    "allocations",
    "consumers",
    "inventories",
    "resource_provider_traits",
    "resource_provider_aggregates",
    "placement_aggregates",
    "resource_providers",
)
_ALLOCATIONS_IN_TREE = sqlalchemy.text("""
    SELECT provider.uuid, class.name, allocations.used FROM allocations
    JOIN resource_classes AS class ON class.id = allocations.resource_class_id
    JOIN resource_providers AS provider ON provider.id = allocations.resource_provider_id
    JOIN resource_providers AS root ON root.id = provider.root_provider_id
    WHERE root.uuid = :root
""")


class PlacementProcess(fixtures.Fixture):
    script = pathlib.Path(__file__).with_name("placement_server.py")

    def _setUp(self) -> None:
        folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        database_url = f"sqlite:///{folder}/placement.db?timeout=60"
        self._conf_file = folder / "placement.conf"
        self._conf_file.touch()
        log_file = folder / "placement.log"
        program = [str(self.script), database_url, str(self._conf_file)]
        with log_file.open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-W", "ignore", *program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        assert process.stdin and process.stdout
        self._commands, self._replies = process.stdin, process.stdout
        port = process.stdout.readline().strip()
        if not port:
            raise Error(f"placement did not start: {log_file.read_text().splitlines()[-1:]}")
        self.url = f"http://127.0.0.1:{port}"
        client = adapter.Adapter(session.Session(token_endpoint.Token(self.url, "admin")))
        # For what tests do behind the client's back.
        self.api = Service("placement", client, headers=placement.HEADERS)
        self.client = RegionPlacement(self.api)
        self._log = log_file.open()
        self.addCleanup(self._log.close)
        self._database = sqlalchemy.create_engine(database_url, poolclass=pool.NullPool)
        self._schema = sqlalchemy.MetaData()
        self._schema.reflect(self._database)

    def configure(self, placement_conf: str) -> None:
        """For the options that placement reads at each request."""
        if placement_conf != self._conf_file.read_text():
            self._conf_file.write_text(placement_conf)
            print(file=self._commands, flush=True)
            self._replies.readline()

    def usages_in_tree(self, root: Provider) -> Usages:
        """From the tables, so that ``requests`` shows only what the scheduler asked."""
        used: Usages = collections.Counter()
        with self._database.connect() as connection:
            for row in connection.execute(_ALLOCATIONS_IN_TREE, {"root": root.uuid}):
                used[row.uuid, row.name] += row.used
        return used

    def requests(self) -> list[str]:
        """What placement was asked since the last call, as ``GET /path?query``."""
        lines = self._log.read().splitlines()
        return [urllib.parse.unquote(line[2:]).rstrip("?") for line in lines if line[:2] == "> "]

    def replace_fleet(self, hosts: Sequence[Provider]) -> None:
        """Fill the tables directly: the API needs minutes for a thousand hosts."""
        nodes = [(node, parent, root) for root in hosts for node, parent in root.walk()]
        traits = self._store("traits", {t for node, _, _ in nodes for t in node.traits})
        classes = self._store("resource_classes", {c for n, _, _ in nodes for c in n.inventory})
        ids = {node.name: number for number, (node, _, _) in enumerate(nodes, 1)}
        rows: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
        for node, parent, root in nodes:
            rows["resource_providers"].append(
                {
                    "id": ids[node.name],
                    "uuid": node.uuid,
                    "name": node.name,
                    "generation": 0,
                    "parent_provider_id": ids[parent.name] if parent else None,
                    "root_provider_id": ids[root.name],
                }
            )
            owner = {"resource_provider_id": ids[node.name]}
            rows["resource_provider_traits"] += [
                {**owner, "trait_id": traits[trait]} for trait in set(node.traits)
            ]
            rows["inventories"] += [
                {**owner, "resource_class_id": classes[name], **_inventory(node, name)}
                for name in node.inventory
            ]
        # Nova's API mirrors each host aggregate in placement.
        for number, aggregate in enumerate(aggregates(hosts), 1):
            rows["placement_aggregates"].append({"id": number, "uuid": aggregate.uuid})
            rows["resource_provider_aggregates"] += [
                {"resource_provider_id": ids[name], "aggregate_id": number}
                for name in aggregate.hosts
            ]
        tables = self._schema.tables
        with self._database.begin() as connection:
            for name in _FLEET_TABLES:
                connection.execute(tables[name].delete())
            for name in reversed(_FLEET_TABLES):
                if rows[name]:
                    insert = tables[name].insert().values(created_at=sqlalchemy.func.now())
                    connection.execute(insert, rows[name])

    def _store(self, kind: str, names: set[str]) -> dict[str, int]:
        """Create the traits or classes that are new, and return their ids by name."""
        create = self.client.create_trait if kind == "traits" else self.client.create_resource_class
        ids = self._ids(kind) if names else {}
        for name in (new := names - ids.keys()):
            create(name)
        return self._ids(kind) if new else ids

    def _ids(self, kind: str) -> dict[str, int]:
        with self._database.connect() as connection:
            return {
                row.name: row.id for row in connection.execute(self._schema.tables[kind].select())
            }


def _inventory(node: Provider, name: str) -> dict[str, float]:
    total = node.inventory[name]
    limits = {"min_unit": 1, "max_unit": total, "step_size": 1, "allocation_ratio": 1.0}
    return {"total": total, "reserved": 0, **limits, **node.limits.get(name, {})}
