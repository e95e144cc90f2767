import json
import uuid

import pytest

from accel_sched.clients.cyborg import Cyborg
from accel_sched.clients.placement import PlacementClient
from accel_sched.clients.rest import Service
from accel_sched.errors import HttpError, NoSuchService
from accel_sched.fpga import marks
from accel_sched.fpga.marks import Mark
from accel_sched.model import ownership
from accel_sched.sandbox import function_trait, host, region

pytestmark = pytest.mark.usefixtures("os_cloud")

IMAGE, FUNCTION = Mark(image=str(uuid.uuid4())).trait, Mark(function="3AFB").trait


@pytest.fixture(autouse=True)
def _fleet(cloud):
    cloud.reset(
        host("a", region("a.r0", "gzip", IMAGE, ownership.MARK), region("a.r1", "aes")),
        host("b", region("b.r0", None, FUNCTION, slots=4)),
    )


def traits(cloud):
    client = cloud.placement.client
    return {p.name: client.read_traits(p).traits for p in client.providers() if p.parent}


def test_every_mark_goes_with_its_trait_and_nothing_else_does(cloud, cli):
    before = traits(cloud)
    cloud.occupy("b", {"MEMORY_MB": 262144})
    result = cli("unmark")
    assert result.out.splitlines() == [
        f"a.r0  {IMAGE}",
        f"b.r0  {FUNCTION}",
        "Regions unmarked: 2.",
    ]
    assert traits(cloud) == {name: own - {IMAGE, FUNCTION} for name, own in before.items()}
    assert not marks.marks_in(cloud.placement.client.traits())
    assert (cli("unmark").out, result.status) == ("Regions unmarked: 0.\n", 0)


def test_a_dry_run_writes_nothing(cloud, cli):
    rows = json.loads(cli("unmark", "--dry-run", "-f", "json").out)
    assert rows == [{"Provider": "a.r0", "Mark": IMAGE}, {"Provider": "b.r0", "Mark": FUNCTION}]
    assert {request.split()[0] for request in cloud.placement.requests()} == {"GET"}


@pytest.mark.parametrize("name", ["a", "a.r[0-1]"])
def test_only_the_named_regions_lose_theirs(cloud, cli, name):
    assert cli("unmark", name).status == 0
    assert marks.marks_in(cloud.placement.client.traits()) == {marks.parse(FUNCTION)}


@pytest.mark.parametrize(("name", "words"), [("a.r2", "did you mean a.r"), ("", "is empty")])
def test_a_wrong_name_removes_nothing(cloud, cli, name, words):
    result = cli("unmark", name)
    assert result.status == 1
    assert words in result.err
    assert IMAGE in traits(cloud)["a.r0"]


def test_a_trait_that_cyborg_writes_meanwhile_stays(cloud, cli, monkeypatch):
    set_traits = PlacementClient.set_traits

    def program_first(*arguments):
        monkeypatch.setattr(PlacementClient, "set_traits", set_traits)
        cloud.program("a.r0", "md5")
        return set_traits(*arguments)

    monkeypatch.setattr(PlacementClient, "set_traits", program_first)
    assert cli("unmark", "a.r0").status == 0
    assert traits(cloud)["a.r0"] & {IMAGE, function_trait("md5")} == {function_trait("md5")}


def test_traits_that_placement_keeps_are_reported(cli, monkeypatch):
    request = Service.request

    def forbid_deleting(self, method, *arguments, **options):
        if method == "DELETE":
            raise HttpError("forbidden", 403, None)
        return request(self, method, *arguments, **options)

    monkeypatch.setattr(Service, "request", forbid_deleting)
    result = cli("unmark")
    assert result.status == 1
    assert "still has traits of marks" in result.err


class TestPinsAndProfiles:
    UNUSED = frozenset({"accel-sched-copy-idle", "accel-sched-turn-left"})

    @pytest.fixture(autouse=True)
    def _leftovers(self, site):
        site.placement.pin_images([str(uuid.uuid4())])
        for name in (*self.UNUSED, "accel-sched-copy-used"):
            site.add_profile(name)
        body = {"device_profile_name": "accel-sched-copy-used"}
        site.cyborg.answer("POST", "/v2/accelerator_requests", {}, body, False)

    def test_they_go_but_for_those_in_use_and_the_sites_own(self, site, cli):
        result = cli("unmark")
        assert result.out.splitlines()[-3:] == [
            "Pins deleted: 1.",
            "The conductor's device profiles deleted: 2.",
            "The conductor's device profiles that stay while servers use them: 1.",
        ]
        assert (result.status, site.placement.pinned_images()) == (0, set())
        assert site.cyborg.profiles.keys() == {"generic", "accel-sched-copy-used"}

    @pytest.mark.parametrize(("argument", "says"), [("--dry-run", 2), ("a", 0)])
    def test_a_dry_run_or_a_name_leaves_them(self, site, cli, argument, says):
        assert cli("unmark", argument).out.count("to delete") == says
        assert site.placement.pinned_images()
        assert site.cyborg.profiles.keys() > self.UNUSED

    def test_profiles_that_cyborg_keeps_are_reported(self, cli, monkeypatch):
        def forbid(*_):
            raise HttpError("forbidden", 403, None)

        monkeypatch.setattr(Cyborg, "delete_profile", forbid)
        result = cli("unmark")
        assert (result.status, "needs the role admin" in result.err) == (1, True)

    @pytest.mark.parametrize("error", [NoSuchService("no Cyborg"), HttpError("none", 404, None)])
    def test_a_cloud_without_cyborg_is_fine(self, cli, monkeypatch, error):
        def fail(*_):
            raise error

        monkeypatch.setattr(Cyborg, "profiles", fail)
        result = cli("unmark")
        assert (result.status, result.out.splitlines()[-1]) == (0, "Pins deleted: 1.")
