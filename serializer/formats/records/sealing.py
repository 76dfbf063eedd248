"""Our own messages begin with the format version and end with their checksum."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from savedflow.protos.manifest_pb2 import Seal
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.storage.files import File, hash_bytes

_M = TypeVar("_M", bound=Message)


def _trailer(body: bytes) -> bytes:
    return bytes(Seal(checksum=hash_bytes(body)).SerializeToString())


def seal(message: Message, version: int) -> bytes:
    """``version`` is the lowest that holds the message, which leaves its own field unset."""
    body = Seal(format_version=version).SerializeToString()
    body += message.SerializeToString(deterministic=True)
    return bytes(body + _trailer(body))


def require_known(file: File, version: int, newest: int) -> None:
    if version > newest:
        raise UnsupportedError(
            f"{file.name} has format version {version}, and this savedflow reads up to {newest}. "
            "Upgrade savedflow; if no newer one wrote it, it is damaged."
        )


def unseal(file: File, kind: type[_M], newest: int) -> _M:
    """``newest`` is the highest version of this kind of message that can be read."""
    data = file.read()
    body = data[: -len(_trailer(b""))]
    try:
        version = Seal.FromString(data).format_version
        require_known(file, version, newest)
        if not version or data != body + _trailer(body):
            raise file.damaged("it does not match its own checksum")
        return kind.FromString(body)
    except DecodeError as error:
        raise file.damaged("it is cut short or altered") from error
