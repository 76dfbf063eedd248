"""Files past a limit are refused before the work or memory that the limit is there to spare."""

import io
import struct
import tarfile

import h5py
import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors, limits
from savedflow.serializer.formats.checkpoints import hdf5, hdf5_groups
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.scratch import Copies

WORD = "w" * 1234


@pytest.mark.parametrize("mode", ["w", "w:gz"])
@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_a_crowded_tar_is_refused_before_it_is_unpacked(tmp_path, monkeypatch, mode, form):
    for name in ("full.tar", "over.tar"):
        with tarfile.open(tmp_path / name, mode, format=form) as tar:
            for number in range(100):
                info = tarfile.TarInfo(f"{'long' * 30}{number}")
                info.size = 7 * number
                tar.addfile(info, io.BytesIO(b"7" * info.size))
    monkeypatch.setattr(limits, "MAX_MEMBERS", 100)
    assert len(sf.Location(tmp_path / "full.tar").unpacked().list()) == 100
    monkeypatch.setattr(limits, "MAX_MEMBERS", 99)
    monkeypatch.setattr(Copies, "get", lambda *_: pytest.fail("a member was unpacked"))
    with pytest.raises(errors.UnsupportedError, match="100 or more members"):
        open_source(sf.Location(tmp_path / "over.tar"))


def test_datasets_in_many_groups_are_counted_before_any_is_opened(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "m.h5", "w") as root:
        for number in range(25):
            root[f"{number // 5}/vars/{number}"] = 0
    monkeypatch.setattr(limits, "MAX_TENSORS", 34)
    monkeypatch.setattr(hdf5, "_tensor", lambda *_: pytest.fail("a dataset was opened"))
    with pytest.raises(errors.UnsupportedError, match="35 or more groups and datasets"):
        open_source(sf.Location(tmp_path / "m.h5"))


def stored(where, word, libver):
    stream = io.BytesIO()
    with h5py.File(stream, "w", libver=libver) as root:
        words = np.array([["a", "b"], ["c", word]], h5py.string_dtype())
        if where == "attribute":
            root.attrs["words"] = words
        else:
            root.create_dataset("words", data=words, chunks=(1, 2) if where == "chunks" else None)
    return stream.getvalue()


def last_word(where, data):
    file = MemoryFile("m.h5", data)
    if where == "attribute":
        return hdf5_groups.read_attributes(file)[""]["words"][1][1]
    return hdf5.read_hdf5(file, file)["words"].row(1).read(1, 2)[0].decode()


@pytest.mark.parametrize("where", ["attribute", "dataset", "chunks"])
def test_a_false_string_length_is_refused_before_it_is_allocated(where):
    data = stored(where, WORD, "earliest")
    heap = struct.pack("<Q", data.index(b"GCOL"))
    for address in (heap, b"\xff" * 8):
        claim = struct.pack("<I", 0xF000_0000) + address
        with pytest.raises(errors.CorruptModelError, match="claims 4,026,531,840 bytes"):
            last_word(where, data.replace(struct.pack("<I", len(WORD)) + heap, claim))
    assert last_word(where, stored(where, WORD * 1000, "latest")) == WORD * 1000
