"""Parsing ``saved_model.pb`` and ``saved_model.pbtxt``."""

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer import limits
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph, read_meta_graphs
from savedflow.serializer.storage.files import File

_SCHEMA_VERSION = 1
_LARGEST_KEPT = 8 << 20  # bytes of a file; decoded, it is about ten times as large

_last: dict[tuple[str, bytes], tuple[MetaGraph, ...]] = {}


def meta_graphs(file: File, name: str) -> tuple[MetaGraph, ...]:
    """The graphs in ``file``, which nobody may patch.

    A template, the new version and the live one mostly have the same graph. So the last one is
    kept, and serves for a file that has just been read and holds the very same bytes.
    """
    global _last
    if file.size > _LARGEST_KEPT:
        return read_meta_graphs(parse(file, name), file.name)
    data = file.read()
    graphs = _last.get((name, data)) or read_meta_graphs(_parse(file, name, data), file.name)
    _last = {(name, data): graphs}
    return tuple(graph.named(file.name) for graph in graphs)


def parse(file: File, name: str) -> SavedModel:
    """The message in ``file``, which the model calls ``name``."""
    limits.check_limit(file.size, limits.MAX_GRAPH_BYTES, file.name, "bytes")
    return _parse(file, name, file.read())


def _parse(file: File, name: str, data: bytes) -> SavedModel:
    try:
        if _is_text(name):
            message = text_format.Parse(data.decode("utf-8-sig"), SavedModel())
        else:
            message = SavedModel.FromString(data)
    except (DecodeError, text_format.ParseError, UnicodeError, RecursionError) as error:
        raise file.damaged(f"it is cut short, or no SavedModel ({str(error)[:200]})") from error
    if not message.meta_graphs:
        raise file.damaged("it holds no graph")
    if message.saved_model_schema_version > _SCHEMA_VERSION:
        raise UnsupportedError(
            f"{file.name} has SavedModel schema version {message.saved_model_schema_version}, "
            f"and this savedflow reads up to {_SCHEMA_VERSION}. Upgrade savedflow."
        )
    return message


def binary(file: File, name: str) -> bytes:
    """The message in binary form, even if it is stored as text."""
    return bytes(parse(file, name).SerializeToString()) if _is_text(name) else file.read()


def _is_text(name: str) -> bool:
    return name.endswith(".pbtxt")
