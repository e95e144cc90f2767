"""A GPU site that the commands can see: its placement, its aggregates and its configuration."""

import json

from accel_sched.sandbox import WEIGHERS, Provider
from tests.sites import pci
from tests.sites.gpu_site import GpuSite
from tests.sites.machines import Machine

RACKS = "[accel_sched]\ntopology_keys = rack,spine\n"


def machine(name, gpus=2, **location):
    return Machine(name, pci.spread(pci.GPU, gpus), location=location)


class CommandSite:
    def __init__(self, cloud, services, cli, folder):
        self._cloud, self._services, self._cli = cloud, services, cli
        self._file = folder / "site.conf"

    def start(self, mode, *machines, lines=RACKS):
        """Returns the GpuSite. Nova's API has its hosts under other names than placement does."""
        site = GpuSite(self._cloud, mode, machines, WEIGHERS + lines)
        self._file.write_text(pci.scheduler_conf(mode) + lines)
        for one in machines:
            self._services.add_aggregate(one.name, dict(one.location), Provider(one.name))
        return site

    def run(self, command, aliases, specs, *arguments, configured=True):
        """The result has the ``rows`` too."""
        specs = {"pci_passthrough:alias": aliases, **specs} if aliases else specs
        keys = [f"--property={key}={value}" for key, value in specs.items()]
        files = ["--config-file", self._file] * configured
        result = self._cli(command, *files, "-f", "json", *keys, *arguments)
        result.rows = json.loads(result.out)
        return result

    def check(self, aliases, specs, **options):
        """Findings by "level code"."""
        result = self.run("check", aliases, specs, **options)
        self.notes = result.err
        return {f"{row['Level']} {row['Code']}": row for row in result.rows}
