"""Opening a model in any layout."""

from collections.abc import Iterable, Mapping

from savedflow.serializer.errors import (
    ConflictError,
    CorruptModelError,
    NotFoundError,
    UnfinishedModelError,
)
from savedflow.serializer.formats import names
from savedflow.serializer.formats.archive.places import GROUP_PATH
from savedflow.serializer.formats.archive.reader import read_group
from savedflow.serializer.formats.model_formats import format_of
from savedflow.serializer.formats.records.bases import read_base_record
from savedflow.serializer.formats.records.logs import ArchiveRecord, read_record
from savedflow.serializer.formats.records.manifest import Manifest, read_manifest
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.bundle.reader import read_bundle
from savedflow.serializer.formats.savedmodel.keras_metadata import METADATA_FILE
from savedflow.serializer.formats.savedmodel.meta_graphs import read_meta_graphs
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.serializer.sources.folder import Folder, walk
from savedflow.serializer.storage.files import File, StoredFile, hash_bytes, missing
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log

_REWRITTEN = f" (if another tool rewrote the model on purpose, delete {names.SAVED_MODEL_MANIFEST})"


def open_folder(root: Location, graph_name: str) -> Snapshot:
    """The model that is stored in its format's own layout."""
    before = (root / graph_name).stat()
    try:
        return _OPENERS[format_of(graph_name).layout](root, graph_name)
    except (CorruptModelError, NotFoundError) as error:
        if graph_is_arriving(root):
            raise unfinished(root) from error
        if before is None or (root / graph_name).stat() != before:
            raise replaced(root) from error
        raise


def graph_is_arriving(root: Location) -> bool:
    """Whether the graph, a copy's last file, is incomplete while its staging is still there."""
    manifest = saved_model_manifest(root)
    if manifest is None or has_whole_graphs(root, manifest):
        return False
    run = manifest.lineage.id
    staging = names.staging_prefix(root.resolved().name) + run
    above = root.resolved().parent
    places = (root / staging, above / staging, above / names.version_staging(run))
    return bool(names.STAGING.fullmatch(staging)) and any(place.stat() for place in places)


def refuse_lost_graph(base: Location, version: Location) -> None:
    """Raises if the log has the version, which is not on its way in or out, and has no graph."""
    log = Log(base)
    state = read_base_record(log, log.newest())
    kept = state and state.find(names.version_number(version.name))
    if not state or not kept or (base / names.version_staging(kept.id)).stat():
        return
    has_graph = any((version / name).stat() for name in names.GRAPH_NAMES)
    if not has_graph and log.newest() == state.number:
        raise CorruptModelError(
            f"{lost_graph(version)} is missing, but the version was published. Restore "
            "it from a copy, publish again, or roll back to a whole version by its number."
        )


def lost_graph(root: Location) -> Location:
    """The graph that a folder without one should have."""
    manifest = saved_model_manifest(root)
    return root / (manifest.graph_name if manifest else names.GRAPH_NAMES[0])


def has_whole_graphs(root: Location, manifest: Manifest) -> bool:
    graphs = (entry for entry in manifest.files if entry.path in names.GRAPH_NAMES)
    return all(getattr((root / e.path).stat(), "size", None) == e.size for e in graphs)


def saved_model_manifest(root: Location) -> Manifest | None:
    """The manifest of a savedmodel, unless it is absent or damaged."""
    place = root / names.SAVED_MODEL_MANIFEST
    try:
        return read_manifest(StoredFile(place, stat)) if (stat := place.stat()) else None
    except (CorruptModelError, ConflictError):  # the latter if it is being written or removed
        return None


def _open_saved_model(root: Location, graph_name: str) -> Snapshot:
    listing = {p: stat for p, stat in walk(root).items() if not names.is_working(p.split("/")[0])}
    folder = Folder(root, listing)
    manifest = _open_listed(folder)
    graph = folder.open(graph_name)
    graph.refuse_lfs_pointer()
    tensors: Mapping[str, Tensor] = {}
    if folder.find(names.BUNDLE_INDEX):
        index = folder.open(names.BUNDLE_INDEX)
        tensors = read_bundle(index, lambda suffix: folder.open(names.BUNDLE_PREFIX + suffix))
    elif any(map(names.BUNDLE_FILE.fullmatch, listing)):
        raise missing(root / names.BUNDLE_INDEX, "the data that it describes is there")
    others = listing if listing or manifest else _usual_paths(folder, graph_name)
    paths = {*folder.opened, *others} - {graph_name, names.FINGERPRINT, names.SAVED_MODEL_MANIFEST}
    paths = {path for path in paths if not names.BUNDLE_FILE.fullmatch(path)}
    return _snapshot(folder, manifest, graph, graph_name, tensors, paths)


def _open_onnx(root: Location, graph_name: str) -> Snapshot:
    """Other files beside it, such as a quantized copy or a checkpoint, are no part of it."""
    from savedflow.serializer.formats.onnx.models import read_model

    folder = Folder(root, {})
    manifest = _open_listed(folder)
    graph, tensors = read_model(folder.open(graph_name), folder.open)
    paths = {entry.name for entry in (manifest.files if manifest else ())} - {"", graph_name}
    paths.update(filter(folder.find, [names.ANSWERS]))
    return _snapshot(folder, manifest, graph, graph_name, tensors, paths)


_OPENERS = {"savedmodel": _open_saved_model, "onnx": _open_onnx}


def open_onnx_file(file: Location) -> Snapshot:
    """A link that the user named is followed. External data must lie beside what it leads to."""
    from savedflow.serializer.formats.onnx.models import read_model

    folder = Folder(file.parent, {})
    if not folder.holds(file.name):
        return open_onnx_file(file.resolved())
    graph, tensors = read_model(folder.open(file.name), folder.open)
    sources = tuple(folder.opened.values())
    return Snapshot(str(file), "onnx", tensors, graph, names.ONNX_GRAPH, {}, sources, place=file)


def _open_listed(folder: Folder) -> Manifest | None:
    """The folder's manifest, if it has one. The files that it lists then check their bytes."""
    if not folder.find(names.SAVED_MODEL_MANIFEST):
        return None
    manifest = read_manifest(folder.open(names.SAVED_MODEL_MANIFEST))
    for entry in manifest.files:
        folder.open_listed(entry, _REWRITTEN)
    return manifest


def _snapshot(
    folder: Folder,
    manifest: Manifest | None,
    graph: File,
    graph_name: str,
    tensors: Mapping[str, Tensor],
    paths: Iterable[str],
) -> Snapshot:
    files = {path: folder.open(path) for path in sorted(paths)}
    for file in files.values():
        if not file.verified:
            file.refuse_lfs_pointer()
    added = any(p.startswith(names.ASSETS) and not file.verified for p, file in files.items())
    digest = manifest.digest() if manifest and graph.verified and not added else None
    sources = tuple(folder.opened.values())
    root, kind = folder.root, format_of(graph_name).layout
    stored = folder.opened.get(names.SAVED_MODEL_MANIFEST)
    return Snapshot(
        str(root), kind, tensors, graph, graph_name, files, sources, digest, stored, root
    )


def _usual_paths(folder: Folder, graph_name: str) -> list[str]:
    """What a model without a manifest may hold, on a storage that lists nothing."""
    message = graph_file.parse(folder.open(graph_name), graph_name)
    graphs = read_meta_graphs(message, str(folder.root))
    paths = [asset.path for graph in graphs for asset in graph.assets]
    return list(filter(folder.find, [*paths, METADATA_FILE, names.WARMUP, names.ANSWERS]))


def open_archive(root: Location, record: ArchiveRecord) -> Snapshot:
    if not record.generation:
        raise unfinished(root)
    try:
        return _open_generation(root, record)
    except (CorruptModelError, NotFoundError) as error:
        log = Log(root)
        now = read_record(log, log.newest())
        if now and now.generation == record.generation:
            raise
        raise replaced(root) from error


def replaced(root: Location) -> ConflictError:
    return ConflictError(f"{root} was replaced while it was being opened. Try again.")


def _open_generation(root: Location, record: ArchiveRecord) -> Snapshot:
    generation, naming = root / record.generation, Log(root).place(record.number)
    folder = Folder(generation, walk(generation))
    if not folder.find(names.ARCHIVE_MANIFEST):
        if not folder.listing and any(map(names.GENERATION.fullmatch, root.list())):
            later = Log(root).place(record.number + 1)
            raise missing(generation, f"{naming} names it, so it or {later} has been lost")
        raise missing(generation / names.ARCHIVE_MANIFEST, f"{naming} names it")
    stored = folder.open(names.ARCHIVE_MANIFEST)
    manifest = read_manifest(stored)
    if hash_bytes(stored.read()) != record.manifest_hash:
        raise stored.damaged(f"it is not the manifest that {naming} names")
    by_path = {entry.path: folder.open_listed(entry) for entry in manifest.files}
    if GROUP_PATH not in by_path:
        raise stored.damaged("it lists no variables")
    files: dict[str, File] = {e.name: by_path[e.path] for e in manifest.files if e.name}
    graph = files.pop(manifest.graph_name)
    sources = tuple(folder.opened.values())
    tensors, digest = read_group(by_path), manifest.digest()
    return Snapshot(
        str(root), "zarr", tensors, graph, manifest.graph_name, files, sources, digest, stored, root
    )


def stored_manifest(snapshot: Snapshot) -> Manifest | None:
    """The manifest that ``snapshot`` was opened with, if savedflow wrote it."""
    return read_manifest(snapshot.manifest) if snapshot.manifest else None


def unfinished(root: Location, lacking: Location | None = None) -> UnfinishedModelError:
    sign = f", or has lost {lacking}" if lacking else ""
    return UnfinishedModelError(
        f"{root} is unfinished: a save to it has started and has not been committed{sign}. "
        "Wait for that save, or run it again."
    )
