"""A cloud whose regions are Cyborg's, for the commands that judge a flavor."""

import json
import uuid

from accel_sched.fpga.marks import Mark
from accel_sched.sandbox import host
from tests.flavors import function_id

LINE = "[oslo_messaging_notifications]\ndriver = accel_sched\n"
TYPE_A, TYPE_B = "A" * 32, "B" * 32
GENERIC = {"accel:device_profile": "generic"}
BY_NAME = GENERIC | {"function_name:gzip": "required"}


class CyborgCloud:
    def __init__(self, cloud, services, cyborg, cli, folder):
        self.cloud, self.services, self.cyborg = cloud, services, cyborg
        self.placement = cloud.placement.client
        self._cli, self._folder = cli, folder
        self.add_profile("generic")

    def add_profile(self, name, keys=()):
        self.cyborg.profiles[name] = [{"resources:FPGA": "1", **dict(keys)}]
        return {"accel:device_profile": name}

    def add_regions(self, *names, slots=1):
        """Each is of type A, and on a host of its own."""
        self.cloud.reset(*(host(f"{name}.host") for name in names))
        for name in names:
            traits = "CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{TYPE_A}"
            self.cyborg.add_device(f"{name}.host", name, *traits, slots=slots)

    def upload(self, name, region_type=TYPE_A, **properties):
        usual = {"accel:function_id": function_id(name), "accel:function_name": name}
        return self.services.add_image({**usual, "region_uuid": region_type, **properties})

    def load(self, region, image):
        request = self.cyborg.bind_for("loader", region, image)
        self.cyborg.change_traits(region, [Mark(image).trait])
        self.cyborg.finish_programming()
        self.cyborg.delete(request)

    def occupy(self, region):
        held = {self.cyborg.devices[region].provider.uuid: {"FPGA": 1}}
        self.placement.allocate(str(uuid.uuid4()), held, "project", "user")

    def run(self, command, specs, nova_conf, *arguments):
        """``nova_conf`` is None to name no configuration. The result also has ``rows``."""
        if nova_conf is not None:
            (self._folder / "nova.conf").write_text(nova_conf)
            arguments += "--config-file", self._folder / "nova.conf"
        keys = [f"--property={key}={value}" for key, value in specs.items()]
        result = self._cli(command, "-f", "json", *keys, *arguments)
        result.rows = json.loads(result.out)
        return result
