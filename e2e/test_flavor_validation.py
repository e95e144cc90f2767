"""Nova's API checks our flavor keys as the operator sets them."""

import uuid

import pytest


@pytest.fixture
def flavor(cloud):
    return cloud.create_flavor(str(uuid.uuid4()))


@pytest.fixture
def flavor_set(as_admin, flavor):
    # Nova runs validators only from this microversion on.
    openstack = ("openstack", "--os-compute-api-version", "2.86")
    return lambda spec: as_admin(*openstack, "flavor", "set", "--property", spec, flavor)


def test_a_typo_is_refused_by_name(cloud, flavor, flavor_set):
    result = flavor_set("function1:3AFB=requierd")

    assert result.returncode != 0
    assert "requierd" in result.stderr
    assert cloud.extra_specs(flavor) == {}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        pytest.param("function1:3AFB", "required", id="ours"),
        pytest.param("functional_test:suite", "x", id="somebody else's"),
    ],
)
def test_a_good_key_is_accepted(cloud, flavor, flavor_set, key, value):
    result = flavor_set(f"{key}={value}")

    assert result.returncode == 0, result.stderr
    assert cloud.extra_specs(flavor) == {key: value}
