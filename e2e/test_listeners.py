"""The control plane cannot be reached from another machine."""

import psutil
from controlplane.workspace import LISTENERS, LOOPBACK


def test_every_listener_is_on_loopback_and_on_its_reserved_port(control_plane):
    ours = {process.pid for process in psutil.Process().children(recursive=True)}

    listening = {
        tuple(connection.laddr)
        for connection in psutil.net_connections("tcp")
        if connection.pid in ours and connection.status == psutil.CONN_LISTEN
    }

    port = control_plane.workspace.port
    listening.discard(("::1", port("epmd")))  # epmd adds IPv6 loopback to whatever it is given
    assert listening == {(LOOPBACK, port(name)) for name in LISTENERS}
