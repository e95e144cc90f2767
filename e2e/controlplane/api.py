"""A user's connection to the cloud's REST APIs."""

import requests
from keystoneauth1 import adapter, exceptions, session
from keystoneauth1.identity import v3

from controlplane.processes import TIMEOUT


class Api:
    """One keystoneauth adapter for each service; an HTTP error raises."""

    def __init__(self, workspace, user="admin", project="admin"):
        http = requests.Session()
        http.trust_env = False  # no proxy for loopback
        credentials = v3.Password(
            auth_url=workspace.url("keystone") + "/v3",
            username=user,
            password=workspace.password,
            project_name=project,
            user_domain_id="default",
            project_domain_id="default",
        )
        self._session = session.Session(credentials, session=http, timeout=TIMEOUT)

        self.identity = self._adapter("identity", workspace.url("keystone") + "/v3")
        self.image = self._adapter("image", workspace.url("glance") + "/v2")
        self.placement = self._adapter("placement", workspace.url("placement"), "1.36")
        self.compute = self._adapter("compute", workspace.url("nova") + "/v2.1", "2.86")
        self.accelerator = self._adapter("accelerator", workspace.url("cyborg") + "/v2")

    def answers(self, url):
        try:
            self._session.get(url, authenticated=False, raise_exc=False)
        except exceptions.ConnectionError:
            return False
        return True

    def _adapter(self, service_type, url, microversion=None):
        return adapter.Adapter(
            self._session,
            service_type=service_type,
            endpoint_override=url,
            default_microversion=microversion,
        )
