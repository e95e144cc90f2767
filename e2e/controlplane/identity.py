"""What keystone must know: the users, and where the services are."""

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


def create_service_users(api, workspace):
    """As on a real cloud, they have a project of their own, which owns no image."""
    create_user(api, workspace, "service", "service", "admin", "service")
    # The least that Cyborg asks of the user whose service token comes with a bind.
    create_user(api, workspace, "binder", "service", "member", "service")


def create_user(api, workspace, name, project, *roles):
    """Make a user, its project and roles if they are new, and a cloud of the user's name."""
    user = _create(api, "user", name=name, domain_id="default", password=workspace.password)
    project_id = _find_or_create(api, "project", name=project, domain_id="default")
    for role in roles:
        role_id = _find_or_create(api, "role", name=role)
        api.identity.put(f"/projects/{project_id}/users/{user}/roles/{role_id}")
    workspace.add_cloud(name, name, project)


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


def _find_or_create(api, kind, **fields):
    found = api.identity.get(f"/{kind}s", params=fields).json()[f"{kind}s"]
    return found[0]["id"] if found else _create(api, kind, **fields)
