"""The cloud that ``--os-cloud``, clouds.yaml or the OS_* variables name."""

from __future__ import annotations

from keystoneauth1 import adapter, exceptions

from accel_sched.cli import extras
from accel_sched.clients.compute import Compute
from accel_sched.clients.endpoints import VERSION_PATH
from accel_sched.clients.rest import Service
from accel_sched.clients.scheduling import SchedulingPlacement
from accel_sched.errors import BadInput
from accel_sched.text import printable

# Seconds, unless clouds.yaml sets api_timeout.
TIMEOUT = 60


class Cloud:
    def __init__(self, name: str | None) -> None:
        extras.require("client")
        import openstack.config
        import openstack.exceptions
        import yaml

        try:
            self._region = openstack.config.OpenStackConfig().get_one(cloud=name)
            self._session = self._region.get_session()
        except exceptions.MissingRequiredOptions as error:
            raise BadInput(f"name a cloud with --os-cloud or OS_* variables: {error}") from None
        except (
            exceptions.ClientException,
            openstack.exceptions.SDKException,
            yaml.YAMLError,
            AttributeError,  # An entry that is empty, or no mapping.
            TypeError,
        ) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise BadInput(printable(f"{cause}. Check clouds.yaml, and its indentation.")) from None
        self._session.timeout = self._session.timeout or TIMEOUT
        placement = self._service("placement", "placement")
        self.placement = SchedulingPlacement(placement)
        self.nova = Compute(self._service("Nova", "compute"))
        self.glance = self._service("Glance", "image", VERSION_PATH)
        self.cyborg = self._service("Cyborg", "accelerator", VERSION_PATH)
        placement.sign_in()

    def _service(self, name: str, service_type: str, version_path: str = "") -> Service:
        client = adapter.Adapter(
            self._session,
            service_type=service_type,
            interface=self._region.get_interface(service_type),
            region_name=self._region.get_region_name(service_type),
            endpoint_override=self._region.get_endpoint(service_type),
        )
        return Service(name, client, version_path)
