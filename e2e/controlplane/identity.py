"""What keystone must know: the service user, and where the services are."""

import os

REGION = "RegionOne"

# keystone-manage insists on being told, when it runs as root.
KEY_OWNER = (f"--keystone-user={os.getuid()}", f"--keystone-group={os.getgid()}")

# Service type: the listener, and the path under it.
CATALOG = {
    "image": ("glance", ""),
    "placement": ("placement", ""),
    "compute": ("nova", "/v2.1"),
    "accelerator": ("cyborg", "/v2"),
    "network": ("neutron", ""),
}


def create_service_user(api, workspace):
    """As on a real cloud, it has a project of its own, which owns no image."""
    project = _create(api, "project", name="service", domain_id="default")
    user = _create(api, "user", name="service", domain_id="default", password=workspace.password)
    for role in api.identity.get("/roles").json()["roles"]:
        if role["name"] in ("admin", "service"):
            api.identity.put(f"/projects/{project}/users/{user}/roles/{role['id']}")


def create_catalog(api, workspace):
    for service_type, (name, path) in CATALOG.items():
        _create(
            api,
            "endpoint",
            service_id=_create(api, "service", type=service_type, name=name),
            url=workspace.url(name) + path,
            interface="public",
            region_id=REGION,
        )


def _create(api, kind, **fields):
    return api.identity.post(f"/{kind}s", json={kind: fields}).json()[kind]["id"]
