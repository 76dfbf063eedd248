"""From a location as people type it to the model or checkpoint that they mean."""

import contextlib
from collections.abc import Mapping

from savedflow.serializer.errors import (
    AccessDeniedError,
    CorruptModelError,
    NotAModelError,
    NotFoundError,
    UnfinishedModelError,
    some_quoted,
)
from savedflow.serializer.formats import names
from savedflow.serializer.formats.checkpoints.readers import (
    READERS,
    PrefixReader,
    is_main_file,
    reader_of,
)
from savedflow.serializer.formats.checkpoints.trainers import HUGGING_FACE_WEIGHTS
from savedflow.serializer.formats.records.bases import State, read_base_entry
from savedflow.serializer.formats.records.logs import read_record
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources.checkpoints import (
    STATE_FILE,
    latest_index,
    main_file_in,
    open_checkpoint,
    open_misnamed,
)
from savedflow.serializer.sources.folder import Folder
from savedflow.serializer.sources.models import (
    lost_graph,
    open_archive,
    open_folder,
    open_onnx_file,
    refuse_lost_graph,
    replaced,
    unfinished,
)
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log


def open_source(place: Location) -> Snapshot:
    """The model or checkpoint at ``place``, in any form from ``docs/reference/sources.md``."""
    try:
        return _open_by_name(place)
    except (NotAModelError, CorruptModelError):
        if snapshot := open_misnamed(place):
            return snapshot
        raise


def _open_by_name(place: Location) -> Snapshot:
    place = place if reader_of(place.name) else _unpacked(place)  # x.pth.tar is no tar file
    stat = place.stat()
    if stat and not stat.is_dir and (snapshot := _open_file(place)):
        return snapshot
    listing = place.list()
    if snapshot := _open_model_folder(place, listing):
        return snapshot
    for end in (reader.suffixes[0] for reader in READERS if isinstance(reader, PrefixReader)):
        index = place.parent / (place.name + end)
        is_prefix = place.parent != place and _exists_beside(index, listing)
        if is_prefix and (snapshot := open_checkpoint(index)):
            return snapshot
    if snapshot := _open_collection(place, listing):
        return snapshot
    raise _refusal(place, stat, listing)


def _exists_beside(index: Location, listing: Mapping[str, Stat]) -> bool:
    """Credentials for one folder of a bucket may not look beside it."""
    try:
        return index.stat() is not None
    except AccessDeniedError:
        if not listing:
            raise
        return False


def version_folders(listing: Mapping[str, Stat]) -> list[str]:
    """The numbered folders of a base path, oldest first."""
    numbers = {name: names.version_number(name) for name, stat in listing.items() if stat.is_dir}
    return [name for _, name in sorted((n, name) for name, n in numbers.items() if n is not None)]


def unlabelled_warnings(base: Location, state: State) -> tuple[str, ...]:
    """For whoever takes a base's highest version, which may be a canary that was rejected."""
    if not state.labels:
        return ()
    return (
        f"No label was given, so this takes the highest version of {base}, even one that was "
        f"rolled back. Its labels are: {state.describe_labels() or 'on no version'}.",
    )


def _unpacked(place: Location) -> Location:
    """The inside of a zip or tar file, below any folders that only wrap it."""
    inside = place.unpacked()
    while inside != place:
        found = [(n, s) for n, s in inside.list().items() if n[0] != "." and n != "__MACOSX"]
        if len(found) != 1 or not found[0][1].is_dir or names.is_working(found[0][0]):
            break
        inside /= found[0][0]
    return inside


def _open_file(place: Location) -> Snapshot | None:
    if place.name in names.SAVED_MODEL_GRAPHS or _is_written_onnx(place):
        return open_folder(place.parent, place.name)
    if place.name.lower().endswith(names.ONNX_SUFFIX):
        return open_onnx_file(place)
    if place.name == STATE_FILE:
        return open_checkpoint(latest_index(place.parent))
    if place.name.endswith(".ckpt"):  # a TensorFlow prefix, if there is such an index
        with contextlib.suppress(AccessDeniedError):  # a URL that is signed for this one file
            place = index if (index := place.parent / f"{place.name}.index").stat() else place
    return open_checkpoint(place)


def _is_written_onnx(file: Location) -> bool:
    """Whether the manifest beside the file is its own, and not that of a SavedModel."""
    if file.name != names.ONNX_GRAPH:
        return False
    beside = (names.SAVED_MODEL_MANIFEST, *names.SAVED_MODEL_GRAPHS)
    with contextlib.suppress(AccessDeniedError):  # a URL that is signed for this one file
        manifest, *graphs = ((file.parent / name).stat() for name in beside)
        return bool(manifest) and not any(graphs)
    return False


def _graph_meant(listing: Mapping[str, Stat]) -> str | None:
    """Another tool's export may be older than a checkpoint beside it.

    An .npz may be its inputs, and a .bin its weights.
    """
    graph = names.graph_among(listing)
    if graph != names.ONNX_GRAPH or "assets.extra" in listing:
        return graph
    others = (n for n in listing if n in HUGGING_FACE_WEIGHTS or not n.endswith((".npz", ".bin")))
    return None if any(n == STATE_FILE or is_main_file(n, pytorch=True) for n in others) else graph


def _open_model_folder(root: Location, listing: Mapping[str, Stat]) -> Snapshot | None:
    """While one layout replaces another, the graph's file decides, as for TensorFlow."""
    folder = Folder(root, listing)
    graphs = [_graph_meant(listing)] if listing else names.GRAPH_NAMES
    if name := next((name for name in graphs if name and folder.find(name)), None):
        with contextlib.suppress(UnfinishedModelError):  # what it replaces still counts
            return open_folder(root, name)
    if LOG_FOLDER in listing or not listing:
        log = Log(root)
        record = read_record(log, log.newest())
        if record and record.number:
            return open_archive(root, record)
    return None


def _open_collection(root: Location, listing: Mapping[str, Stat]) -> Snapshot | None:
    if STATE_FILE in listing and not listing[STATE_FILE].is_dir:
        return open_checkpoint(latest_index(root))
    for name in reversed(version_folders(listing)):
        version = root / name
        if snapshot := _open_model_folder(version, version.list()):
            state = (
                read_base_entry(log := Log(root), log.newest()) if LOG_FOLDER in listing else None
            )
            warnings = unlabelled_warnings(root, state) if state else ()
            return snapshot.warned(*warnings)
        if LOG_FOLDER not in listing:
            raise UnfinishedModelError(
                f"{version}, the newest version, has no {lost_graph(version).name}. If it is "
                "still being written, wait for it; otherwise give the folder of the version that "
                "you want."
            )
        refuse_lost_graph(root, version)  # otherwise it is being copied into place, or removed
    if main := main_file_in(root, listing):
        return _open_file(root / main)
    files = [name for name, stat in listing.items() if not stat.is_dir and name[0] != "."]
    models = [name for name in files if name.lower().endswith(names.ONNX_SUFFIX)]
    is_lone = len(models) == 1 and "assets.extra" not in listing  # and not on its way in
    return open_onnx_file(root / models[0]) if is_lone else None


def _refusal(place: Location, stat: Stat | None, listing: Mapping[str, Stat]) -> Exception:
    real, beside = place.resolved(), {}
    with contextlib.suppress(AccessDeniedError):
        beside = real.parent.list() if place.is_local else {}
    staged = any(n.startswith(names.staging_prefix(real.name)) for n in [*listing, *beside])
    if staged:
        return unfinished(place)
    if place.list().keys() != listing.keys():
        return replaced(place)
    if any(map(names.GENERATION.fullmatch, listing)):
        return unfinished(place, Log(place).place(1))
    if LOG_FOLDER in listing or any(map(names.VERSION_STAGING.fullmatch, listing)):
        return UnfinishedModelError(
            f"{place} is unfinished: it has no whole version yet. Wait for the publish that is "
            "writing one, or run it again."
        )
    if names.REFUSALS in listing:
        return NotAModelError(
            f"{place} has no version, since all that was published there was refused. "
            "`savedflow show --all` says why."
        )
    if listing.keys() & {"variables", "assets.extra", names.FINGERPRINT}:
        return UnfinishedModelError(
            f"{lost_graph(place)} is missing, so the model is unfinished or damaged. "
            "Wait for the save that is writing it, or save it again."
        )
    if stat is None and not listing:
        return NotFoundError(f"{place} does not exist. Check the path.")
    if names.ARCHIVE_MANIFEST in listing and names.GENERATION.fullmatch(place.name):
        return NotAModelError(f"{place} is only a part of an archive. Give {place.parent}.")
    if stat and not stat.is_dir:
        return NotAModelError(f"{place} is no kind of file that savedflow reads. {_forms()}")
    found = f"it holds {some_quoted(sorted(listing))}" if listing else "it is empty"
    return NotAModelError(f"{place} is not a model or a checkpoint: {found}. {_forms()}")


def _forms() -> str:
    ends = ", ".join(end for reader in READERS for end in reader.suffixes)
    return (
        "Give a SavedModel folder, an archive, a serving base path, an .onnx file, a checkpoint's "
        f"prefix, or a file that ends in one of {ends}."
    )
