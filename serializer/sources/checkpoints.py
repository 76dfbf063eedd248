"""Opening files that hold weights and no graph."""

from google.protobuf import text_format

from savedflow.protos.bundle_pb2 import CheckpointState
from savedflow.serializer import limits
from savedflow.serializer.formats.checkpoints.contents import CheckpointSnapshot, weight_file
from savedflow.serializer.formats.checkpoints.readers import open_weights, reader_of
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources.folder import Folder
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import missing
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
        raise missing(file.parent / main, "the checkpoint's data cannot be read without it")
    contents = open_weights(folder.open(main), folder.open)
    place, sources = file.parent / reader.name_of(main), tuple(folder.opened.values())
    return CheckpointSnapshot(
        str(place), reader.kind, contents.tensors, sources=sources, place=place, contents=contents
    )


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
