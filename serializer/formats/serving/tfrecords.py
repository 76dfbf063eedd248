"""TFRecord files: each record is its length, that length's checksum, its bytes and theirs."""

from collections.abc import Iterable

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.coding import stored_checksum

_LENGTH, _CHECKSUM = 8, 4
_HEADER = _LENGTH + _CHECKSUM


def encode_records(records: Iterable[bytes]) -> bytes:
    parts = (part for data in records for part in (len(data).to_bytes(_LENGTH, "little"), data))
    return b"".join(part + stored_checksum(part) for part in parts)


def starts_with_record(data: bytes) -> bool:
    return _intact(data[:_HEADER], _LENGTH)


def decode_records(data: bytes, origin: str) -> list[bytes]:
    records: list[bytes] = []
    position = 0
    while position < len(data):
        header = data[position : position + _HEADER]
        length = int.from_bytes(header[:_LENGTH], "little")
        body = data[position + _HEADER : position + _HEADER + length + _CHECKSUM]
        if not (_intact(header, _LENGTH) and _intact(body, length)):
            raise InvalidArgumentError(
                f"Record {len(records) + 1} of {origin} is cut short or fails its checksum. "
                "Write the TFRecord file again, uncompressed or with GZIP."
            )
        records.append(body[:length])
        position += len(header) + len(body)
    return records


def _intact(part: bytes, length: int) -> bool:
    return part[length:] == stored_checksum(part[:length])
