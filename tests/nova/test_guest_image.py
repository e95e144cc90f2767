"""The function that a guest image requires, which only Nova's record of the server has."""

import uuid

import pytest
from nova import block_device, objects, utils
from nova.conductor import manager

from tests.nova import cyborg
from tests.nova.whole_site import Server

AES = {"accel:function_name": "aes"}


@pytest.fixture(params=["with the seam", "without the seam"])
def site(site, request):
    """Only a2 holds aes."""
    site.reset("a1", "a2", "a3")
    site.preload("a1", "gzip-a")
    site.preload("a2", "aes-a")
    site.preload("a3", "gzip-a")
    if request.param == "without the seam":
        site.without_seam()
    return site


def on_volume(properties):
    """Return the image as Nova's API describes a boot volume, which is without an id."""
    volume = {"volume_image_metadata": {"image_id": str(uuid.uuid4()), **properties}}
    return block_device.get_image_metadata_from_volume(volume)


def in_glance(site, properties):
    return {"id": site.services.add_image(properties), "properties": properties}


def request(site, image, spec=None):
    """Return a server that is in no database yet."""
    spec = spec or cyborg.request_spec(site.cloud, "any")
    spec.image = objects.ImageMeta.from_dict(image)
    instance = objects.Instance(
        site.cloud.context,
        uuid=spec.instance_uuid,
        project_id="project",
        user_id="user",
        system_metadata=utils.get_system_metadata_from_image(image),
    )
    return Server(instance, spec)


def new(site, image):
    server = request(site, image)
    fields = {"instance_uuid": server.uuid, "project_id": "project"}
    objects.BuildRequest(site.cloud.context, instance=server.instance, **fields).create()
    return server


def in_cell(site, server):
    """Store it, and name its cell as the conductor does for an evacuation, unshelve or rebuild."""
    [cell] = objects.CellMappingList.get_all(site.cloud.context)
    server.spec.requested_destination = objects.Destination(cell=cell)
    with manager.obj_target_cell(server.instance, cell):
        server.instance.create()
    return server


def hosts(site, server):
    """Return its host, and then its alternates."""
    selections = site.select(server.spec, [server])
    return [selection.service_host for selection in (selections[0] if selections else ())]


def warm_up(site):
    """Let the scheduler list the bitstreams, and leave the fleet as it was."""
    site.delete(site.by_name("gzip"))


@pytest.mark.parametrize("is_new", [True, False], ids=["boot", "evacuation or unshelve"])
@pytest.mark.parametrize("source", ["image", "volume", "Glance is down", "image deleted"])
def test_the_server_goes_where_its_function_is(site, source, is_new):
    warm_up(site)
    image = on_volume(AES) if source == "volume" else in_glance(site, AES)
    if source == "Glance is down":
        site.services.fault = 500
    if source == "image deleted":
        site.services.images.pop()
    server = new(site, image) if is_new else in_cell(site, request(site, image))
    assert hosts(site, server)[0] == "a2-host"


def test_where_nothing_loads_it_there_is_no_other_host_and_no_alternate(site):
    site.without_seam()
    assert [hosts(site, new(site, on_volume(AES))) for _ in range(2)] == [["a2-host"], []]


def test_a_volume_that_names_no_function_goes_anywhere_while_glance_is_down(site):
    site.services.fault = 500
    assert all(hosts(site, new(site, on_volume({}))) for _ in range(3))


def test_a_plain_server_is_not_looked_up(site, monkeypatch):
    monkeypatch.setattr(objects.BuildRequest, "get_by_instance_uuid", pytest.fail)
    assert hosts(site, request(site, on_volume(AES), site.cloud.request_spec({})))


@pytest.mark.parametrize("has_profile", [True, False])
@pytest.mark.parametrize(
    ("name", "flavor", "hint", "is_placed"),
    [
        ("gzip", None, None, True),
        (None, None, None, True),
        ("aes", None, None, False),
        ("aes", "gzip", None, True),
        ("aes", None, "gzip", True),
    ],
)
def test_a_rebuild_keeps_its_card_so_its_image_may_name_no_other_function(
    site, has_profile, name, flavor, hint, is_placed
):
    warm_up(site)
    specs = {"accel:device_profile": "any"} if has_profile else {"resources:FPGA": "1"}
    specs.update({f"function_name:{flavor}": "required"} if flavor else {})
    hints = {"_nova_check_type": ["rebuild"], "function_name": [hint] if hint else []}
    spec = site.cloud.request_spec(specs, scheduler_hints=hints, force_hosts=["a1-host"])
    image = in_glance(site, {"accel:function_name": name} if name else {})
    server = in_cell(site, request(site, image, spec))
    held = {site.cyborg.devices["a1"].provider.uuid: {"FPGA": 1}}
    site.placement.allocate(server.uuid, held, "project", "user")
    site.services.fault = 500
    assert bool(hosts(site, server)) is is_placed
