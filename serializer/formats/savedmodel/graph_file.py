"""Parsing ``saved_model.pb`` and ``saved_model.pbtxt``."""

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer import limits
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.storage.files import File

_SCHEMA_VERSION = 1


def parse(file: File, name: str) -> SavedModel:
    """The message in ``file``, which the model calls ``name``."""
    limits.check_limit(file.size, limits.MAX_GRAPH_BYTES, file.name, "bytes")
    data = file.read()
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
