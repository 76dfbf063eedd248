"""Opening files that hold weights and no graph."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from google.protobuf import text_format

from savedflow.protos.bundle_pb2 import CheckpointState
from savedflow.serializer import limits
from savedflow.serializer.errors import (
    AccessDeniedError,
    NotAModelError,
    UnfinishedModelError,
    some_quoted,
)
from savedflow.serializer.formats.checkpoints import trainers
from savedflow.serializer.formats.checkpoints.contents import (
    CheckpointSnapshot,
    WeightFile,
    read_json,
    weight_file,
)
from savedflow.serializer.formats.checkpoints.readers import (
    READERS,
    FolderReader,
    is_main_file,
    open_weights,
    reader_of,
)
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources.folder import Folder
from savedflow.serializer.storage.backend import Stat, is_safe_path
from savedflow.serializer.storage.files import File, missing
from savedflow.serializer.storage.location import Location

STATE_FILE = "checkpoint"


def _folder_of(file: Location) -> Folder:
    """A link that the user named is followed, and the files beside it may be links too."""
    linked = file.resolved() != file.parent.resolved() / file.name
    parent = file.parent
    root = Location(parent.url, parent.storage_options, outside_links=True) if linked else parent
    return Folder(root, {})


def open_checkpoint(file: Location) -> Snapshot | None:
    """The checkpoint that the file is a part of, if a reader knows its name."""
    if not (reader := reader_of(file.name)) or not (main := reader.main_file(file.name)):
        return None
    folder = _folder_of(file.parent / main)
    if main != file.name and not folder.find(main):
        if isinstance(reader, FolderReader):
            raise UnfinishedModelError(
                f"{file.parent} is unfinished: it has no {main}, which is written last. Wait for "
                "the save that is writing it, or save it again."
            )
        raise missing(file.parent / main, "the checkpoint's data cannot be read without it")
    contents = open_weights(folder.open(main), folder.open)
    name, sources = reader.name_of(main), tuple(folder.opened.values())
    place = file.parent / name if name else file.parent
    if main in trainers.HUGGING_FACE_WEIGHTS:
        contents = _with_trainers_files(contents, main, folder)
    return CheckpointSnapshot(
        str(place), reader.kind, contents.tensors, sources=sources, place=place, contents=contents
    )


def open_misnamed(file: Location) -> Snapshot | None:
    """``torch.save`` takes any name, and PyTorch's own tutorial ends a checkpoint's in ``.tar``."""
    from savedflow.serializer.formats.checkpoints.pytorch.saved import is_saved, open_saved

    if reader_of(file.name) or not (stat := file.stat()) or stat.is_dir:
        return None
    folder = _folder_of(file)
    if not is_saved(opened := folder.open(file.name)):
        return None
    contents = open_saved(opened, folder.open)
    return CheckpointSnapshot(
        str(file), "weights", contents.tensors, sources=(opened,), place=file, contents=contents
    )


def _with_trainers_files(contents: WeightFile, main: str, folder: Folder) -> WeightFile:
    """What Hugging Face writes after the weights. Until it parses, the checkpoint is unfinished."""

    def beside(name: str) -> File | None:
        with contextlib.suppress(AccessDeniedError):  # credentials may be for the one file
            return folder.open(name) if folder.find(name) else None
        return None

    if state := beside(trainers.TRAINER_STATE):
        step = read_json(state).get("global_step")
        contents = replace(contents, step=step if type(step) is int and 0 <= step < 2**63 else None)
    if main in trainers.ADAPTER_WEIGHTS and (config := beside(trainers.ADAPTER_CONFIG)):
        read_json(config)
        contents = replace(contents, members={trainers.ADAPTER_CONFIG: config})
    return contents


def main_file_in(root: Location, listing: Mapping[str, Stat]) -> str | None:
    """That of the folder's one checkpoint. PyTorch's count only where there is no other."""
    files = [name for name, stat in listing.items() if not stat.is_dir]
    if chosen := trainers.hugging_face_weights(files):
        return chosen
    for name in files:
        if isinstance(reader_of(name), FolderReader) and not is_main_file(name, pytorch=True):
            return name  # a shard, which means the whole folder
    files = [name for name in files if name[0] != "." and not trainers.is_training_state(name)]
    weights = [name for name in files if is_main_file(name)]
    weights = weights or [name for name in files if is_main_file(name, pytorch=True)]
    sharded = [reader for reader in READERS if reader.shards and reader.kind == "weights"]
    weights = [name for name in weights if reader_of(name) in sharded] or weights
    if len(weights) > 1:
        raise NotAModelError(
            f"{root} holds several checkpoints ({some_quoted(sorted(weights))}) and no "
            "`checkpoint` file that says which is the latest. Give the one that you want."
        )
    return weights[0] if weights else None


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


def is_keras_model_file(snapshot: Snapshot) -> bool:
    """Whether Keras could build the model from it."""
    return bool((contents := weight_file(snapshot)) and contents.config)


def is_adapter(snapshot: Snapshot) -> bool:
    return bool((contents := weight_file(snapshot)) and trainers.ADAPTER_CONFIG in contents.members)
