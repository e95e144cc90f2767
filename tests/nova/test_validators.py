"""Through the registry of Nova's API, which finds us by entry point."""

import pytest
from nova import exception
from nova.api.validation.extra_specs import validators

from accel_sched.errors import BadInput
from accel_sched.sandbox import WEIGHERS


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("function:3afb", "required"),
        ("Function1: CUSTOM_FPGA_FUNCTION_3AFB", "Preferred"),
        ("function_name2:gzip", "required"),
        ("bitstream:5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11", "required"),
        ("device_memory1:16 GB", "required"),
        ("others1", "function:3afb=required, device_memory:1Gi=preferred"),
        ("others1:function:3afb", "required"),
        ("others:together:link", "required"),
        ("others:together:Card", "preferred"),
        ("together:anything", "a site's own"),
        ("function_zip:anything", "might name a group"),
        ("functional_test:suite", "nightly"),
        ("function", "web"),
        ("otherside", "x"),
    ],
)
def test_accepted(cloud, key, value):
    assert validators.validate(key, value) is None


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("function1:3afb", "requierd"),
        ("FUNCTION:gzip", "required"),
        ("function_name:", "required"),
        ("bitstream1:gzip.gbs", "required"),
        ("device_memory:16", "required"),
        ("others1", "fuction:3afb=required"),
        ("others:function:3afb", 1),
        ("others:together:nvlink", "required"),
        ("others:together:link", "true"),
        ("others:together", "link"),
        ("others1:together:link", "required"),
    ],
)
def test_refused_by_name(cloud, key, value):
    with pytest.raises(exception.ValidationError) as refusal:
        validators.validate(key, value)
    assert f"{key!r}={str(value)!r}" in refusal.value.format_message()


def test_a_topology_key_is_accepted_once_configured(cloud):
    with pytest.raises(exception.ValidationError, match="add it to topology_keys for nova-api"):
        validators.validate("others:together:spine", "required")
    cloud.restart("[accel_sched]\ntopology_keys = rack, spine")
    for key in "others:together:spine", "Others:Together:RACK":
        validators.validate(key, "required")
    for key, fix in ("others:together:rak", "together:rack"), ("others1:together:rack", "suffix"):
        with pytest.raises(exception.ValidationError, match=fix):
            validators.validate(key, "required")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("rack,Link", "'Link' already has a meaning"),
        ("card", "'card' already has a meaning"),
        ("rack,spine,RACK", "'rack' is listed twice"),
        ("rack,,spine", "'' is not a key"),
        ("rack spine", "'rack spine' is not a key"),
    ],
)
def test_with_bad_topology_keys_the_api_warns_and_refuses_nothing(cloud, caplog, keys, cause):
    with pytest.raises(BadInput, match=f"topology_keys: {cause}"):
        cloud.restart(f"{WEIGHERS}[accel_sched]\ntopology_keys = {keys}")
    assert validators.validate("others:together:pod", "required") is None
    assert "Not validating 'others:together:pod'" in caplog.text


def test_a_sites_spelling_is_accepted_once_configured(cloud):
    with pytest.raises(exception.ValidationError):
        validators.validate("function:CUSTOM_AFU_GZIP", "required")
    cloud.restart("[accel_sched]\nfunction_trait_patterns = CUSTOM_AFU_{id}")
    validators.validate("function:CUSTOM_AFU_GZIP", "required")
