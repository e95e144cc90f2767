"""Cyborg's devices, profiles and traits, as its Intel driver has them."""

from nova import objects

from accel_sched.fpga import marks
from accel_sched.sandbox import Provider, host
from tests.flavors import function_id, region_of

SHELL = "9926AB6D6C925A68AABCA7D84C545738"
GROUP = "device_profile_0"


def function_trait(function):
    return f"CUSTOM_FPGA_FUNCTION_ID_INTEL_{function_id(function)}"


def device(name, function=None, image=None, slots=4):
    """``image``: the one that it is marked with."""
    traits = ["CUSTOM_FPGA_INTEL", f"CUSTOM_FPGA_REGION_INTEL_{SHELL}"]
    traits += [function_trait(function)] if function else []
    traits += [marks.Mark(image).trait] if image else []
    return Provider(name, {"FPGA": slots}, traits)


def one_each(*devices):
    return [host(f"{one.name}-host", one) for one in devices]


def add_bitstream(services, profile, function=None, **properties):
    """An image, and a profile that loads it. Returns the image's id."""
    described = {"accel:function_id": function_id(function or profile), "region_uuid": SHELL}
    image = services.add_image({**described, **properties})
    services.add_profile(profile, {"resources:FPGA": "1", "accel:bitstream_id": image})
    return image


def request_spec(cloud, profile, specs=(), **fields):
    group = objects.RequestGroup(requester_id=GROUP, resources={"FPGA": 1})
    specs = {"accel:device_profile": profile, **dict(specs)}
    return cloud.request_spec(specs, requested_resources=[group], **fields)


def boot(cloud, profile, specs=(), **fields):
    return cloud.schedule(request_spec(cloud, profile, specs, **fields))[0]


def region(server):
    return region_of(server, GROUP)


def traits_of(cloud, name):
    return cloud.placement.api.get(f"/resource_providers/{Provider(name).uuid}/traits")["traits"]


def marks_of(cloud, name):
    return [mark.image or mark.function for mark in marks.marks_in(traits_of(cloud, name))]


def set_traits(cloud, name, traits):
    client = cloud.placement.client
    for trait in traits:
        client.create_trait(trait)
    client.set_traits(Provider(name).uuid, client.provider(Provider(name).uuid).generation, traits)


def finish_load(cloud, name, function):
    kept = [trait for trait in traits_of(cloud, name) if "_FUNCTION_ID_" not in trait]
    set_traits(cloud, name, [*kept, function_trait(function)])
