import subprocess
import sys

import pytest

from accel_sched.clients import cyborg, endpoints
from accel_sched.errors import ServiceError
from tests.catalog.helpers import nova_conf

GREEN_WORKER = """
import eventlet
eventlet.monkey_patch()
import logging, pathlib, sys
from accel_sched.fpga.catalog import cache, cached
from accel_sched.fpga.vocabulary import Vocabulary
from accel_sched.clients import endpoints
from tests.catalog.helpers import eventually, nova_conf, soon

logging.basicConfig(stream=sys.stdout, format="%(message)s")
endpoints.TIMEOUT, cache.MISS_MEMORY = 1, 0
config = nova_conf(pathlib.Path(sys.argv[1]), sys.argv[2])
catalog = cached.from_config(config, Vocabulary(), frozenset)
catalog.profile("p", soon())
sys.stdout.flush()
input()
sys.exit(not eventually(lambda: catalog.profile("p", soon())))
"""


@pytest.fixture(params=["http", "https"])
def server(request, services, tls_services):
    chosen = tls_services() if request.param == "https" else services
    chosen.endpoints["accelerator"] = f"{chosen.url}/accelerator"
    chosen.add_profile("p", {})
    chosen.section = f"[placement]\n{chosen.credentials()}cafile = {getattr(chosen, 'cafile', '')}"
    return chosen


@pytest.mark.parametrize(("fault", "signed_in"), [("drip", True), ("drip headers", False)])
def test_a_connection_that_drips_is_closed_and_blocks_no_later_call(
    server, tmp_path, fault, signed_in
):
    service = endpoints.service(nova_conf(tmp_path, server.section), "cyborg")
    if signed_in:  # And connected.
        cyborg.list_profiles(service)
    server.fault, service._time_limit = fault, 0.5
    with pytest.raises(ServiceError, match=r"Cyborg did not finish its answer in 0\.5 seconds"):
        cyborg.list_profiles(service)
    assert server.hung_up.wait(30)
    server.fault, service._time_limit = None, 30
    assert list(cyborg.list_profiles(service)) == ["p"]


def test_the_same_holds_under_eventlet(server, tmp_path, pytestconfig):
    server.fault = "drip"
    command = [sys.executable, "-Wignore", "-c", GREEN_WORKER, tmp_path, server.section]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as worker:
        logged = worker.stdout.readline()
        hung_up = server.hung_up.wait(30)
        server.fault = None
        worker.communicate("\n")
    assert logged.startswith("Cannot read Cyborg: Cyborg did not finish its answer")
    assert hung_up
    assert worker.returncode == 0
