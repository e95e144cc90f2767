"""The device profiles that the first conductor made. Never edit these samples; add new ones."""

import contextlib

from accel_sched.nova import conductor
from tests.nova.whole_site import Site

COPY = "accel-sched-copy-5328334942470b75fe1b80e7ee95912b"
GROUP = {"resources:FPGA": "1", "accel:bitstream_id": "5f0c1f0e-7a55-4c1b-9d53-2f1f6f1f0a11"}
TURN = "accel-sched-turn-0b8e2c1a-3d4f-4a5b-8c6d-7e8f9a0b1c2d"


def test_a_version_1_copy_is_used_again_and_both_kinds_are_swept(cloud, services, monkeypatch):
    with contextlib.closing(Site(cloud, services, monkeypatch)) as site:
        site.cyborg.profiles.update({COPY: [GROUP], TURN: [{"resources:FPGA": "1"}]})
        profiles = conductor.shared().profiles
        assert profiles.copy((GROUP,)) == (COPY, False)
        assert sorted(profiles.unused(spared_for=0)) == [COPY, TURN]
