import pytest

from accel_sched.clients import endpoints
from accel_sched.errors import ServiceError
from accel_sched.fpga.catalog import glance
from tests.catalog.helpers import nova_conf


@pytest.fixture
def client(services, tmp_path, monkeypatch):
    monkeypatch.setattr(glance, "PAGE_SIZE", 2)
    for number in range(6):
        services.add_image({"accel:function_id": f"a{number}"})
    return glance.Glance(endpoints.service(nova_conf(tmp_path, services.nova_conf()), "glance"))


def test_every_page_is_read(client):
    assert len(client.trusted_bitstreams()) == 6


def test_endless_pages_end(services, client):
    services.fault = "endless pages"
    with pytest.raises(ServiceError, match="past the limit of 200 pages"):
        client.trusted_bitstreams()
    assert len(services.calls) == 200


def test_a_page_that_repeats_ends_the_list_at_once(services, client):
    for image in services.images:
        image["id"] = "same"
    with pytest.raises(ServiceError, match="repeats a page"):
        client.trusted_bitstreams()
    assert len(services.calls) == 2


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_IMAGES", "limit of 0 images"), ("MAX_LISTING_TIME", "in 0 seconds")]
)
def test_a_list_that_is_too_long_or_too_slow_ends(services, client, monkeypatch, limit, cause):
    monkeypatch.setattr(glance, limit, 0)
    with pytest.raises(ServiceError, match=cause):
        client.trusted_bitstreams()
    assert len(services.calls) == 1
