import json
import time

import pytest


@pytest.fixture
def site(cloud, os_cloud, services, cli, tmp_path):
    """A cloud with a Cyborg that keeps records and profiles."""
    # These need Nova, which the tests of other commands do without.
    from tests.commands.cyborg_cloud import CyborgCloud
    from tests.fake_cyborg import Cyborg

    cyborg = Cyborg(cloud.placement.client, services.images, time.time)
    clouds = json.loads((tmp_path / "clouds.yaml").read_text())
    clouds["clouds"]["sandbox"]["accelerator_endpoint_override"] = cyborg.url
    (tmp_path / "clouds.yaml").write_text(json.dumps(clouds))
    yield CyborgCloud(cloud, services, cyborg, cli, tmp_path)
    cyborg.close()
    cloud.placement.client.pin_images(())


@pytest.fixture
def gpu_site(cloud, os_cloud, services, cli, tmp_path):
    from tests.commands.gpu_sites import CommandSite

    return CommandSite(cloud, services, cli, tmp_path)
