"""Choosing a weight file's reader, and joining shards."""

import bisect
from collections.abc import Callable

from savedflow.serializer import limits
from savedflow.serializer.errors import NotAModelError, NotFoundError
from savedflow.serializer.formats.weights.contents import Sibling, WeightFile, read_json
from savedflow.serializer.formats.weights.npz import read_npz
from savedflow.serializer.formats.weights.safetensors import read_safetensors
from savedflow.serializer.formats.weights.zips import Member, read_members
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import File, StoredFile, missing

_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5", ".weights.json")
_OTHER_SUFFIXES = (".safetensors", ".safetensors.index.json", ".npz")
_HDF5_START = b"\x89HDF"
_ZIP_START = b"PK"


def is_weights_name(name: str) -> bool:
    return name.lower().endswith(_KERAS_SUFFIXES + _OTHER_SUFFIXES)


def read_weights(file: File, sibling: Sibling) -> dict[str, Tensor]:
    return open_weights(file, sibling).tensors


def open_weights(file: File, sibling: Sibling) -> WeightFile:
    """``sibling`` opens a file in the same folder by name, or raises ``NotFoundError``."""
    file.refuse_lfs_pointer()
    # A stored file's full name can end in a query, or in the zip file that holds it.
    name = (file.location.name if isinstance(file, StoredFile) else file.name).lower()
    if name.endswith(".safetensors"):
        return _safetensors(file)
    if name.endswith(".safetensors.index.json"):
        return _sharded(file, sibling, _safetensors)
    if name.endswith(".npz"):
        return WeightFile(read_npz(file))
    if name.endswith(".weights.json"):
        return _sharded(file, sibling, _hdf5)
    # Keras 2 wrote HDF5 under any name, and people rename archives to .h5 to suit old code.
    start = file.read(0, min(file.size, len(_HDF5_START)))
    if start.startswith(_ZIP_START) or (name.endswith(".keras") and start != _HDF5_START):
        return _keras_archive(file)
    return _hdf5(file)


def _safetensors(file: File) -> WeightFile:
    return WeightFile(read_safetensors(file))


def _hdf5(file: File) -> WeightFile:
    from savedflow.serializer.formats.weights.hdf5 import read_hdf5  # imports h5py

    outline = file.outline if isinstance(file, Member) else file
    return WeightFile(read_hdf5(file, outline), hdf5=(outline,))


def _keras_archive(file: File) -> WeightFile:
    members = read_members(file)

    def member(name: str) -> File:
        if name not in members:
            raise NotFoundError(name)
        return members[name]

    if "model.weights.h5" in members:
        weights = _hdf5(members["model.weights.h5"])
    elif "model.weights.json" in members:
        weights = _sharded(members["model.weights.json"], member, _hdf5)
    elif "model.weights.npz" in members:
        weights = WeightFile(read_npz(members["model.weights.npz"]))
    else:
        raise NotAModelError(
            f"{file.name} is a zip file without model.weights.h5 at its top, so it is not a whole "
            "Keras archive. Save the model again with model.save()."
        )
    return WeightFile(weights.tensors, members, weights.hdf5)


def _sharded(index: File, sibling: Sibling, read: Callable[[File], WeightFile]) -> WeightFile:
    tensors: dict[str, Tensor] = {}
    hdf5: list[File] = []
    for name, expected in _shard_contents(index).items():
        try:
            file = sibling(name)
        except NotFoundError as error:
            raise missing(f"The shard {name!r}", f"{index.name} lists it") from error
        shard = read(file)
        keys = sorted(shard.tensors)
        for path in expected:
            if path not in shard.tensors and not _has_group(keys, path.strip("/")):
                raise file.damaged(f"it lacks {path!r}, which {index.name} places in it")
        if repeated := tensors.keys() & shard.tensors.keys():
            raise file.damaged(f"it holds {min(repeated)!r}, and so does another shard")
        tensors |= shard.tensors
        hdf5 += shard.hdf5
        limits.check_limit(len(tensors), limits.MAX_TENSORS, index.name, "or more tensors")
    return WeightFile(tensors, hdf5=tuple(hdf5))


def _has_group(keys: list[str], group: str) -> bool:
    place = bisect.bisect(keys, f"{group}/")
    return place < len(keys) and keys[place].startswith(f"{group}/")


def _shard_contents(index: File) -> dict[str, list[str]]:
    """The tensors, or for Keras the groups, that each shard should hold."""
    weight_map = read_json(index).get("weight_map")
    if not isinstance(weight_map, dict):
        raise index.damaged("it has no weight_map")
    contents: dict[str, list[str]] = {}
    for path, names in weight_map.items():
        for name in names if isinstance(names, list) and names else [names]:
            if not isinstance(name, str) or "/" in name or not is_safe_path(name):
                raise index.damaged(f"the shard {name!r:.100} is not a file in its own folder")
            contents.setdefault(name, []).append(path)
    limits.check_limit(len(contents), limits.MAX_SHARDS, index.name, "shards")
    return contents
