"""``runtime="tensorflow"``: hand a fetched model to ``tf.saved_model.load``."""

import copy
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.extras import require
from savedflow.serializer.formats.savedmodel.bundle.index import Entry, encode_index, shard_suffix
from savedflow.serializer.formats.savedmodel.bundle.objects import encode_objects
from savedflow.serializer.formats.tensors.checksums import crc32c
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel, byte_view
from savedflow.serializer.storage.files import LocalFolder


def restore(model: FetchedModel, options: RestoreOptions) -> Any:
    """What ``tf.saved_model.load`` gives. Its assets last as long as anything can read them."""
    tf = require("tensorflow", "tensorflow", 'Loading with runtime="tensorflow"')
    load_options = _load_options(tf, options)
    folder = model.folder.path
    graph, index = folder / "saved_model.pb", folder / "variables/variables.index"
    shard = index.with_suffix(shard_suffix(0, 1))
    try:
        graph.write_bytes(model.graph)
        if model.tensors:
            _write_bundle(model.tensors, index, shard)
        root = _load(tf, model, options.tags, load_options)
    finally:
        for path in (graph, index, shard):
            path.unlink(missing_ok=True)
    if model.files:
        for reader in _asset_readers(tf, root):
            weakref.finalize(reader, _release, model.folder)
    return root


def _load_options(tf: Any, options: RestoreOptions) -> Any:
    chosen = tf.saved_model.LoadOptions() if options.options is None else copy.copy(options.options)
    if not isinstance(chosen, tf.saved_model.LoadOptions):
        raise InvalidArgumentError(
            f"`options` must be a tf.saved_model.LoadOptions, not a {type(chosen).__name__}."
        )
    if not options.restore_variables:
        chosen.experimental_skip_checkpoint = True
    return chosen


def _load(tf: Any, model: FetchedModel, tags: frozenset[str] | None, load_options: Any) -> Any:
    try:
        chosen = None if tags is None else sorted(tags)
        return tf.saved_model.load(str(model.folder.path), chosen, load_options)
    except MemoryError:
        raise
    except Exception as error:  # TensorFlow's loader has no error type of its own
        cause = str(error).replace(str(model.folder.path), model.origin)
        if isinstance(error, ValueError | RuntimeError) and "tags" in cause:
            raise InvalidArgumentError(f"Choose `tags` that {model.origin} has. {cause}") from error
        raise UnsupportedError(
            f"TensorFlow {tf.__version__} could not load {model.origin}. If it has custom ops, "
            'import their library first; otherwise try runtime="numpy".\n'
            f"{type(error).__name__}: {cause}"
        ) from error


def _write_bundle(tensors: Mapping[str, ArrayTensor], index: Path, shard: Path) -> None:
    index.parent.mkdir(exist_ok=True)
    entries = []
    with shard.open("wb") as file:
        for key, tensor in tensors.items():
            data: bytes | memoryview
            if tensor.holds_objects:
                data, crc = encode_objects(tensor.dtype, tensor.array)
            else:
                data = byte_view(np.ascontiguousarray(tensor.array))
                crc = crc32c(data)
            entries.append(Entry(key, tensor.dtype, tensor.shape, 0, file.tell(), len(data), crc))
            file.write(data)
    index.write_bytes(encode_index(entries, 1))


def _asset_readers(tf: Any, root: Any) -> list[Any]:
    """A function that reads an asset captures the tensor with its path, but not the root."""
    found = tf.train.TrackableView(root).descendants()
    paths = [item.asset_path for item in found if isinstance(item, tf.saved_model.Asset)]
    return [root, *getattr(root, "signatures", {}).values(), *paths]


def _release(folder: LocalFolder) -> None:
    """The finalizer that calls this is what has kept ``folder`` alive."""
