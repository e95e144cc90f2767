import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel_sched import hostlist
from accel_sched.errors import BadInput

SHORTEST = [
    ("", ""),
    ("head", "head"),
    ("n7", "n7"),
    ("n[8-11]", "n8 n9 n10 n11"),
    ("n[08-10]", "n08 n09 n10"),
    ("n[3,1-2,2]", "n3 n1 n2 n2"),
    ("n[1-2].dc1.example.org", "n1.dc1.example.org n2.dc1.example.org"),
    ("r1n[1-2],r2n1", "r1n1 r1n2 r2n1"),
    ("n1,n01,login", "n1 n01 login"),
    ("[0-1]", "0 1"),
]


@pytest.mark.parametrize(("text", "names"), SHORTEST)
def test_both_ways(text, names):
    assert hostlist.expand(text) == names.split()
    assert hostlist.compress(names.split()) == text


@pytest.mark.parametrize(
    ("text", "names"),
    [("n[007,9-10]", "n007 n009 n010"), ("n[1,02]", "n1 n02"), (" a, b[1, 3] ", "a b1 b3")],
)
def test_other_spellings(text, names):
    assert hostlist.expand(text) == names.split()


@pytest.mark.parametrize(
    "text", ["n[1", "n]", "n[]", "n[2-1]", "n[a]", "n[1-]", "r[1]n[2]", "a b", "né", "n[0-9999999]"]
)
def test_malformed_or_endless_lists_are_refused(text):
    with pytest.raises(BadInput):
        hostlist.expand(text)


def test_a_name_with_a_comma_cannot_be_written():
    with pytest.raises(BadInput, match="'a,b' cannot be written"):
        hostlist.compress(["a,b"])


@given(st.lists(st.text("n-0019", min_size=1, max_size=4), max_size=12))
def test_compressing_keeps_order_padding_and_repeats(names):
    assert hostlist.expand(hostlist.compress(names)) == names


@pytest.mark.parametrize(("ids", "text"), [([], ""), ([0], "0"), ([5, 1, 0, 2, 2], "0-2,5")])
def test_idsets_ascend(ids, text):
    assert hostlist.idset(ids) == text
