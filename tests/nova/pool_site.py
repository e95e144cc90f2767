"""A site whose hosts have four GPUs each, and are in the pool unless their names say otherwise."""

import json

import pytest
import sqlalchemy as sa
from nova.db.main import models

from accel_sched.sandbox import WEIGHERS
from tests.nova.busy_site import BusySite
from tests.sites.machines import Machine
from tests.sites.pci import GPU, NIC, Mode, spread

A, B, C = (letter * 32 for letter in "abc")
POOL = "pool-h100"
BOTH = pytest.mark.parametrize("mode", [Mode.TRACKER, Mode.PLACEMENT], ids=lambda mode: mode.value)


def ours(keys):
    return {f"accel_sched:{key}": value for key, value in keys.items()}


def machine(name, kind=Machine, **location):
    location |= {} if name.startswith("outside") else {"pool": "h100"}
    return kind(name, spread(GPU, 4) + spread(NIC, 2), location=location)


def pool_site(cloud, mode, keys, nova_conf=WEIGHERS, **used):
    """Each host has a server of project C with this many GPUs."""
    site = BusySite(cloud, mode, map(machine, used), nova_conf)
    for host, gpus in used.items():
        if gpus:
            site.lodge(host, gpus, C)
    site.set_keys(POOL, ours(keys))
    return site


def add_to_flavors(site, specs):
    """Add these keys to every server's own copy of its flavor."""
    extra = models.InstanceExtra
    for number, text in site.in_cell(sa.select(extra.id, extra.flavor)):
        flavors = json.loads(text)
        flavors["cur"]["nova_object.data"]["extra_specs"].update(specs)
        site.in_cell(sa.update(extra).where(extra.id == number).values(flavor=json.dumps(flavors)))


def send(site, project, gpus, **fields):
    return site.send(f"gpu:{gpus}" if gpus else "", project_id=project, **fields)


def boot(site, project, gpus, **fields):
    """Return the hosts of the request's servers."""
    return site.finish(send(site, project, gpus, **fields))
