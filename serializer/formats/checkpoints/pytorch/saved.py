"""What ``torch.save`` writes: a pickle and its storages, in a zip file or one after another."""

from collections.abc import Callable
from typing import Any, NamedTuple

from savedflow.serializer.errors import NotAModelError, UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile
from savedflow.serializer.formats.checkpoints.pytorch.pickles import Call, Pickles
from savedflow.serializer.formats.checkpoints.pytorch.trees import (
    SAVE_STATE_DICT,
    Tree,
    entries_of,
    stated_step,
)
from savedflow.serializer.formats.checkpoints.pytorch.views import Storage, Views, storage_of
from savedflow.serializer.formats.checkpoints.shards import join_shards
from savedflow.serializer.formats.checkpoints.zips import read_members
from savedflow.serializer.formats.tensors.ranges import FileRange
from savedflow.serializer.storage.files import File

_ZIP_START, _PICKLE_START = b"PK", b"\x80"
_LEGACY_MAGIC, _LEGACY_VERSION = 0x1950A86A20F9469CFC6C, 1001
_COUNT_BYTES = 8
_HEAD_BYTES = 300  # a member's header, with the longest name that a file can have


class Saved(NamedTuple):
    """``root`` is the object that was saved, as data."""

    root: Any
    views: Views
    has_checksums: bool


def is_saved(file: File) -> bool:
    """By how it starts: with the zip member ``data.pkl``, or with the legacy format's number."""
    start = file.read(0, min(file.size, _HEAD_BYTES))
    if start.startswith(_ZIP_START):
        return b"/data.pkl" in start
    return start.startswith(_PICKLE_START) and _LEGACY_MAGIC.to_bytes(10, "little") in start


def open_shards(index: File, sibling: Sibling) -> WeightFile:
    return join_shards(index, sibling, lambda shard: open_saved(shard, sibling))


def open_saved(file: File, _: Sibling) -> WeightFile:
    root, views, has_checksums = read_saved(file)
    tensors = {key: views.tensor(key, call) for key, call in Tree(file).tensors(root).items()}
    if not tensors:
        found = f", only a pickled {root.name!r}" if isinstance(root, Call) else ""
        raise NotAModelError(
            f"{file.name} holds no state dict{found}. If it is meant to hold a model: "
            f"{SAVE_STATE_DICT}"
        )
    return WeightFile(tensors, step=stated_step(entries_of(root)), has_checksums=has_checksums)


def read_saved(file: File) -> Saved:
    start = file.read(0, min(file.size, len(_ZIP_START)))
    if start.startswith(_PICKLE_START):
        return _read_legacy(file)
    if _ZIP_START.startswith(start):
        return _read_zip(file)
    file.refuse_lfs_pointer()
    raise _foreign(file, "it is neither a zip file nor a pickle")


def _foreign(file: File, cause: str) -> NotAModelError:
    return NotAModelError(
        f"{file.name} is damaged, or is no checkpoint from torch.save: {cause}. If it is meant to "
        f"hold a model: {SAVE_STATE_DICT}"
    )


def _read_zip(file: File) -> Saved:
    """All members lie in one folder, which keeps the name that the file had when it was saved."""
    members = read_members(file)
    folder = next(iter(members), "").partition("/")[0]
    if f"{folder}/constants.pkl" in members:
        raise UnsupportedError(
            f"{file.name} is a TorchScript program, not a checkpoint. Save its weights with "
            "torch.save(torch.jit.load(path).state_dict(), other_path)."
        )
    if f"{folder}/archive_format" in members:
        raise UnsupportedError(
            f"{file.name} is a program from torch.export, not a checkpoint. Save its weights with "
            "torch.save(torch.export.load(path).state_dict, other_path)."
        )
    if f"{folder}/data.pkl" not in members:
        raise _foreign(file, "it is a zip file with no data.pkl")
    has_checksums = any(member.checksum for member in members.values())  # a writer can skip them

    def member(name: str) -> File:
        if not (found := members.get(f"{folder}/{name}")):
            raise file.damaged(f"it lacks its member {name[:100]!r}")
        return found if has_checksums else found.unchecked

    order = member("byteorder") if f"{folder}/byteorder" in members else None
    text = order.read(0, min(order.size, 8)) if order else b"little"
    if text not in (b"little", b"big"):
        raise file.damaged("its byte order is neither little nor big")
    views = Views(file, lambda storage: member(f"data/{storage.key}"), text == b"big")
    return Saved(Pickles(member("data.pkl")).load(), views, has_checksums)


def _read_legacy(file: File) -> Saved:
    """Five pickles, then each storage as a count of elements and their little-endian bytes."""
    pickles = Pickles(file)
    if pickles.load() != _LEGACY_MAGIC or pickles.load() != _LEGACY_VERSION:
        raise _foreign(file, "it is some other pickle")
    _, root, keys = pickles.load(), pickles.load(), pickles.load()
    return Saved(root, Views(file, _legacy_storages(file, pickles, keys), False), False)


def _legacy_storages(file: File, pickles: Pickles, keys: Any) -> Callable[[Storage], File]:
    named = (storage_of(call, file) for call in pickles.outside if call.args[:1] != ("module",))
    storages = {storage.key: storage for storage in named}
    is_list = isinstance(keys, list) and all(isinstance(key, str) for key in keys)
    if not is_list or sorted(keys) != sorted(storages):
        raise file.damaged("its list of storages is not that of its tensors")
    ranges, end = {}, pickles.position
    for key in keys:
        start, storage = end + _COUNT_BYTES, storages[key]
        if (end := start + storage.nbytes) > file.size:
            raise file.damaged(f"it is cut off at {file.size} bytes, and needs at least {end}")
        if (
            int.from_bytes(file.read(start - _COUNT_BYTES, _COUNT_BYTES), "little")
            != storage.length
        ):
            raise file.damaged("a storage is not as long as its pickle says")
        ranges[key] = FileRange(file, file.name, start, storage.nbytes)
    return lambda storage: ranges.get(storage.key) or FileRange(file, file.name, 0, 0)
