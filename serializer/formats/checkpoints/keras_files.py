"""Keras' files: an archive, an HDF5 file, or a map of HDF5 shards."""

from savedflow.serializer.errors import NotAModelError, NotFoundError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile, own_name
from savedflow.serializer.formats.checkpoints.npz import read_npz
from savedflow.serializer.formats.checkpoints.shards import join_shards
from savedflow.serializer.formats.checkpoints.vocabularies import GROUP
from savedflow.serializer.formats.checkpoints.zips import Member, read_members
from savedflow.serializer.storage.files import File

_HDF5_START = b"\x89HDF"
_ZIP_START = b"PK"


def open_keras(file: File, _: Sibling) -> WeightFile:
    """Keras 2 wrote HDF5 under any name, and people rename archives to .h5 to suit old code."""
    start = file.read(0, min(file.size, len(_HDF5_START)))
    is_named_archive = own_name(file).lower().endswith(".keras")
    if start.startswith(_ZIP_START) or (is_named_archive and start != _HDF5_START):
        return _keras_archive(file)
    return _hdf5(file)


def open_shards(index: File, sibling: Sibling) -> WeightFile:
    return join_shards(index, sibling, _hdf5)


def _hdf5(file: File) -> WeightFile:
    from savedflow.serializer.formats.checkpoints.hdf5 import read_hdf5  # imports h5py

    outline = file.outline if isinstance(file, Member) else file
    tensors = read_hdf5(file, outline)
    added = {key: tensors.pop(key) for key in list(tensors) if key.startswith(GROUP)}
    return WeightFile(tensors, hdf5=(outline,), vocabularies=added)


def _keras_archive(file: File) -> WeightFile:
    members = read_members(file)

    def member(name: str) -> File:
        if name not in members:
            raise NotFoundError(name)
        return members[name]

    if "model.weights.h5" in members:
        weights = _hdf5(members["model.weights.h5"])
    elif "model.weights.json" in members:
        weights = open_shards(members["model.weights.json"], member)
    elif "model.weights.npz" in members:
        weights = WeightFile(read_npz(members["model.weights.npz"]))
    else:
        raise NotAModelError(
            f"{file.name} is a zip file without model.weights.h5 at its top, so it is not a whole "
            "Keras archive. Save the model again with model.save()."
        )
    return WeightFile(weights.tensors, members, weights.hdf5, has_checksums=True)
