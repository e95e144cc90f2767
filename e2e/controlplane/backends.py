"""MariaDB and RabbitMQ, as private instances of the invoking user."""

import getpass
import socket

from controlplane.workspace import LOOPBACK

# The script of this name on the PATH switches to the system's rabbitmq account.
RABBITMQ_SERVER = "/usr/lib/rabbitmq/bin/rabbitmq-server"


def start(workspace, processes):
    _start_rabbitmq(workspace, processes)
    _start_mariadb(workspace, processes)
    processes.wait_for("MariaDB", lambda: _is_listening(workspace.port("mariadb")))
    processes.wait_for("RabbitMQ", lambda: _is_listening(workspace.port("rabbitmq")))


def sql(workspace, processes, statement):
    """Run a statement, and return its rows as lines of text."""
    socket_option = f"--socket={workspace.state}/mariadb.sock"
    client = "mariadb", "--no-defaults", socket_option, "--user=root", "--skip-column-names"
    return processes.run(*client, "--execute", statement).stdout.splitlines()


def _start_mariadb(workspace, processes):
    config = workspace.render("mariadb.cnf", port=workspace.port("mariadb"), user=getpass.getuser())
    workspace.render("databases.sql")
    processes.run(
        "mariadb-install-db",
        f"--defaults-file={config}",
        "--auth-root-authentication-method=normal",
        "--skip-test-db",
    )
    processes.start(
        "mariadb",
        "mariadbd",
        f"--defaults-file={config}",
        f"--init-file={workspace.etc}/databases.sql",
    )


def _start_rabbitmq(workspace, processes):
    # Left to itself, Erlang would start an epmd that listens everywhere and outlives us.
    epmd_port = workspace.port("epmd")
    processes.start("epmd", "epmd", "-address", LOOPBACK, "-port", str(epmd_port))
    processes.wait_for("epmd", lambda: _is_listening(epmd_port))
    processes.start(
        "rabbitmq",
        RABBITMQ_SERVER,
        ERL_EPMD_PORT=epmd_port,
        ERL_FLAGS="-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        RABBITMQ_NODENAME="e2e@localhost",
        RABBITMQ_DIST_PORT=workspace.port("erlang"),
        RABBITMQ_CONFIG_FILE=workspace.render("rabbitmq.conf"),
        RABBITMQ_MNESIA_BASE=workspace.state / "rabbitmq",
        RABBITMQ_LOG_BASE=workspace.state / "rabbitmq",
        RABBITMQ_LOGS="-",
        # These do not exist, and keep the machine's own settings out.
        RABBITMQ_CONF_ENV_FILE=workspace.etc / "rabbitmq-env.conf",
        RABBITMQ_ADVANCED_CONFIG_FILE=workspace.etc / "advanced.config",
        RABBITMQ_ENABLED_PLUGINS_FILE=workspace.etc / "enabled_plugins",
    )


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
