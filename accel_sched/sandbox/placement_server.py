"""The placement application as a program: ``placement_server.py DATABASE_URL CONF_FILE``.

It prints its loopback port, logs each request to standard error, and ends when
its standard input does, so that it cannot outlive its sandbox. For each line
of input it reads CONF_FILE again, and prints a line.
"""

import contextlib
import socketserver
import sys
import threading
from collections.abc import Iterable
from typing import Any
from wsgiref import simple_server

from oslo_config import cfg
from oslo_policy import opts as policy_opts
from placement import conf, db_api, deploy
from placement.db.sqlalchemy import migration


class _Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 256


class _Handler(simple_server.WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        """``serve`` logs before it replies instead, so that a client never misses its own."""


def _load_config(database_url: str, conf_file: str) -> Any:
    config = cfg.ConfigOpts()
    conf.register_opts(config)
    policy_opts.set_defaults(config)
    config.set_override("auth_strategy", "noauth2", group="api")
    config.set_override("connection", database_url, group="placement_database")
    config.set_override("sqlite_synchronous", False, group="placement_database")
    config(["--config-file", conf_file], default_config_files=[])
    return config


def main(database_url: str, conf_file: str) -> None:
    config = _load_config(database_url, conf_file)
    db_api.configure(config)
    migration.create_schema()
    application = deploy.loadapp(config)
    # SQLite fails a second writer where a database server would make it wait.
    write_lock = threading.Lock()

    def serve(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        method = environ["REQUEST_METHOD"]
        sys.stderr.write(f"> {method} {environ['PATH_INFO']}?{environ['QUERY_STRING']}\n")
        with contextlib.nullcontext() if method == "GET" else write_lock:
            return list(application(environ, start_response))

    server = simple_server.make_server("127.0.0.1", 0, serve, _Server, _Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    for _ in sys.stdin:
        config.reload_config_files()
        print(flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
