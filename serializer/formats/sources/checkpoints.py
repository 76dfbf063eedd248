"""Opening files that hold weights and no graph."""

import re
from collections.abc import Callable

from google.protobuf import text_format

from savedflow.protos.bundle_pb2 import CheckpointState
from savedflow.serializer import limits
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.formats.bundle import read_bundle
from savedflow.serializer.formats.sources.folder import Folder
from savedflow.serializer.formats.weights import WeightFile, open_weights
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import File, missing
from savedflow.serializer.storage.location import Location

STATE_FILE = "checkpoint"
CHECKPOINT_PART = re.compile(r"\.(index|meta|data-[0-9]{5}-of-[0-9]{5})$")


def _folder_of(file: Location) -> Folder:
    """A link that the user named is followed, and the files beside it may be links too."""
    linked = file.resolved() != file.parent.resolved() / file.name
    parent = file.parent
    root = Location(parent.url, parent.storage_options, outside_links=True) if linked else parent
    return Folder(root, {})


def open_checkpoint(index: Location) -> Snapshot:
    folder, prefix = _folder_of(index), index.name.removesuffix(".index")
    if not folder.find(index.name):
        raise missing(index, "the checkpoint's data cannot be read without it")
    tensors = read_bundle(folder.open(index.name), lambda suffix: folder.open(prefix + suffix))
    place, sources = index.parent / prefix, tuple(folder.opened.values())
    return Snapshot(str(place), "checkpoint", tensors, sources=sources, place=place)


def latest_index(root: Location) -> Location:
    """The ``.index`` file that the folder's ``checkpoint`` file names."""
    folder = Folder(root, {})
    file = folder.open(STATE_FILE)
    limits.check_limit(file.size, limits.MAX_INDEX_BYTES, file.name, "bytes")
    try:
        state = text_format.Parse(file.read().decode("utf-8-sig"), CheckpointState())
    except (text_format.ParseError, UnicodeError) as error:
        raise file.damaged(f"it is no list of checkpoints ({str(error)[:200]})") from error
    if not state.model_checkpoint_path:
        raise file.damaged("it names no checkpoint")
    # The path is often an absolute one on the machine that trained, so only its end is used.
    path = f"{state.model_checkpoint_path}.index".replace("\\", "/")
    name = path.rpartition("/")[2]
    for candidate in (path, name):
        if is_safe_path(candidate) and folder.find(candidate):
            return root / candidate
    raise missing(root / name, f"{file.name} names it as the latest checkpoint")


def open_weight_file(place: Location) -> tuple[Snapshot, WeightFile]:
    """A Keras, safetensors or NumPy file: its tensors, and all else that it says."""
    folder = _folder_of(place)
    file = folder.open(place.name)
    file.refuse_lfs_pointer()
    weights = open_weights(file, folder.open)
    sources = tuple(folder.opened.values())
    return Snapshot(str(place), "weights", weights.tensors, sources=sources, place=place), weights


def weight_file(snapshot: Snapshot) -> WeightFile:
    """All that an open weight file says. Nothing is opened by name, as it may be gone."""
    return open_weights(snapshot.sources[0], siblings(snapshot))


def is_keras_model_file(snapshot: Snapshot) -> bool:
    """Whether Keras could build the model from it. One that has filled a template is a model."""
    return snapshot.kind == "weights" and not snapshot.graph and bool(weight_file(snapshot).config)


def siblings(snapshot: Snapshot) -> Callable[[str], File]:
    def sibling(name: str) -> File:
        for file in snapshot.sources:
            if file.location.name == name:
                return file
        raise NotFoundError(f"{snapshot.origin} has no {name!r} beside it.")

    return sibling
