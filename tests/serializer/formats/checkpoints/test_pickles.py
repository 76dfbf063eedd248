"""A pickle is data, however it was made."""

import collections
import os
import pickle
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import savedflow as sf
from savedflow.serializer import limits
from savedflow.serializer.formats.checkpoints.pytorch.pickles import Pickles
from savedflow.serializer.formats.checkpoints.pytorch.trees import Tree, entries_of
from savedflow.serializer.storage.files import MemoryFile

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


def load(data):
    return Pickles(MemoryFile("m.pt", data)).load()


def search(data):
    return Tree(MemoryFile("m.pt", data)).tensors(load(data))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(VALUES, st.integers(0, 5))
def test_plain_values_come_back(value, protocol):
    assert load(pickle.dumps([value, value], protocol)) == [value, value]


def test_nothing_is_imported_or_called(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert load(pickle.dumps(Maker())).args == (str(tmp_path / "made"),)
    assert load(b"cthis\ns\n)R.").name == "this.s"
    assert not list(tmp_path.iterdir())
    assert "this" not in sys.modules


def test_an_ordered_dict_from_python_2():
    data = b"\x80\x02ccollections\nOrderedDict\n]](U\x01aK\x01ea\x85R."
    assert collections.OrderedDict(entries_of(load(data))) == pickle.loads(data)


@pytest.mark.parametrize(
    "data",
    [
        b"\x8e" + (2**60).to_bytes(8, "little") + b".",  # a length that the file does not have
        b"h\x05.",
        b"K\x01K\x02a.",
        b"\x82\x01.",  # a name from the extension registry
        b"]",
    ],
)
def test_nonsense_is_damage(data):
    with pytest.raises(sf.CorruptModelError, match=r"m\.pt is damaged: its pickle"):
        load(data)


def test_depth_and_size_are_bounded(monkeypatch):
    deep = b")" + b"\x85" * 100_000
    assert search(b"}" + deep + b"Ns.") == {}  # hashing this key would overflow the stack
    with pytest.raises(sf.UnsupportedError, match="levels of containers"):
        search(deep + b".")
    monkeypatch.setattr(limits, "MAX_PICKLE_STEPS", 1000)
    monkeypatch.setattr(limits, "MAX_PICKLE_BYTES", 5000)
    doubling = []
    for _ in range(60):
        doubling = [doubling, doubling]
    for value, words in [
        (doubling, "values"),
        ([None] * 1001, "instructions"),
        ("a" * 5001, "bytes"),
    ]:
        with pytest.raises(sf.UnsupportedError, match=f"{words} in its pickle"):
            search(pickle.dumps(value))
