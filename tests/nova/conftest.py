import pytest

from tests.nova.whole_site import Site


@pytest.fixture
def site(cloud, services, monkeypatch):
    """Nova's scheduler and conductor with our seams, placement, and stand-ins for the rest."""
    made = Site(cloud, services, monkeypatch)
    yield made
    made.close()
