"""Let TensorFlow write a SavedModel into memory, and take it from there as a snapshot."""

import uuid
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from savedflow.frameworks import tensorflow_internals
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError
from savedflow.serializer.formats.names import BUNDLE_INDEX, BUNDLE_PREFIX, GRAPH_NAMES
from savedflow.serializer.formats.savedmodel.bundle.reader import read_bundle
from savedflow.serializer.formats.savedmodel.rewiring import rewired
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import require_saved_model
from savedflow.serializer.storage.files import MemoryFile


def export(model: Any, options: TraceOptions) -> Snapshot:
    snapshot = capture(
        model,
        options,
        lambda folder: tf.saved_model.save(model, folder, options.signatures, options.options),
    )
    return rewired(snapshot, require_saved_model(snapshot))


def capture(model: Any, options: TraceOptions, write: Callable[[str], object]) -> Snapshot:
    """The SavedModel that ``write`` puts in the folder it is given."""
    save_options(options)
    origin = f"the live {type(model).__name__}"
    written = _written_by(write, origin)
    written.pop("fingerprint.pb", None)
    message = tensorflow_internals.saved_model_message(written.pop(GRAPH_NAMES[0]))
    for asset in message.meta_graphs[0].asset_file_def:
        if f"assets/{asset.filename}" not in written:  # TensorFlow skips it in silence
            raise _missing(origin, asset.filename)
    _store_assets_once(message.meta_graphs[0], written)
    files = {name: MemoryFile(f"{name} of {origin}", data) for name, data in written.items()}
    bundle = {name: files.pop(name) for name in written if name.startswith("variables/")}
    return Snapshot(
        origin,
        "live",
        read_bundle(bundle[BUNDLE_INDEX], lambda suffix: bundle[BUNDLE_PREFIX + suffix]),
        MemoryFile(f"the graph of {origin}", message.SerializeToString(deterministic=True)),
        files=files,
    )


def save_options(chosen: TraceOptions) -> Any:
    """TensorFlow's own options, checked."""
    options = tf.saved_model.SaveOptions() if chosen.options is None else chosen.options
    if not isinstance(options, tf.saved_model.SaveOptions):
        raise InvalidArgumentError(
            f"`options` must be a tf.saved_model.SaveOptions, not a {type(options).__name__}."
        )
    if options.experimental_image_format:
        raise InvalidArgumentError(
            "savedflow cannot store a graph split into chunks. Leave out experimental_image_format."
        )
    return options


def _written_by(write: Callable[[str], object], origin: str) -> dict[str, bytes]:
    folder = f"ram://savedflow-{uuid.uuid4().hex}"
    try:
        write(folder)
        files = {}
        for parent, _, names in tf.io.gfile.walk(folder):
            for name in names:
                path = f"{parent.rstrip('/')}/{name}"
                with tf.io.gfile.GFile(path, "rb") as file:
                    files[path.removeprefix(f"{folder}/")] = file.read()
                tf.io.gfile.remove(path)
        return files
    except tf.errors.NotFoundError as error:
        raise _missing(origin, error.message) from error
    finally:
        if tf.io.gfile.exists(folder):
            tf.io.gfile.rmtree(folder)


def _missing(origin: str, what: str) -> NotFoundError:
    return NotFoundError(
        f"An asset or other resource of {origin} is missing: {what}. Put it back, or "
        "build the model again from where it is now."
    )


def _store_assets_once(meta_graph: Any, files: dict[str, bytes]) -> None:
    """TensorFlow compares an asset only with the first one that has the same name."""
    names = dict.fromkeys(asset.filename for asset in meta_graph.asset_file_def)
    first: dict[bytes, str] = {}
    kept = {name: first.setdefault(files[f"assets/{name}"], name) for name in names}
    for asset in meta_graph.asset_file_def:
        asset.filename = kept[asset.filename]
    for name in names.keys() - kept.values():
        del files[f"assets/{name}"]
