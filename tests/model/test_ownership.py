import dataclasses

from hypothesis import given
from hypothesis import strategies as st

from accel_sched.model import ownership
from accel_sched.model.providers import Provider

ROOT = "11111111-2222-3333-4444-555555555555"
HOST = Provider(ROOT, "a", None, ROOT)


def test_what_earlier_releases_stored_is_still_ours():
    assert ownership.new_child(HOST, "a_gpu0").uuid == "1000e16d-3cda-503e-a548-5e0d8c96ae71"
    assert ownership.bookkeeping(["CUSTOM_PROGRAMMABLE", "CUSTOM_FPGA_INTEL"]) == {
        "CUSTOM_ACCEL_SCHED_MANAGED",
        "CUSTOM_ACCEL_SCHED_V1_C0BAC11D_DA528AC0",
    }


def test_a_provider_is_ours_by_its_uuid_and_not_by_its_name():
    ours = ownership.new_child(HOST, "a_gpu0")
    assert ownership.is_our_provider(ours)
    assert not ownership.is_our_provider(dataclasses.replace(ours, uuid=ROOT[::-1]))
    assert not ownership.is_our_provider(HOST)


traits = st.frozensets(st.text("AB_1", max_size=4).map("CUSTOM_{}".format), max_size=8)


@given(traits, traits)
def test_the_record_tells_our_traits_from_other_peoples(ours, theirs):
    assert ownership.other_peoples(ours | theirs | ownership.bookkeeping(ours)) == theirs - ours
