"""The sorted table that a checkpoint's ``.index`` file is, in LevelDB's layout.

Blocks of keys and values come first, then an unused block, a block that lists the places of the
first ones, and a footer. A malformed table raises ``ValueError``.
"""

import struct
from collections.abc import Iterator, Sequence

import cramjam

from savedflow.serializer import limits
from savedflow.serializer.formats.coding import (
    read_varint,
    stored_checksum,
    varint,
)

Row = tuple[bytes, bytes]

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_PLAIN, _SNAPPY = b"\0", b"\1"
_TRAILER_BYTES = 5  # the compression and the checksum
_ROWS_PER_BLOCK = 1024
_ROWS_PER_RESTART = 16


def decode_table(data: bytes, where: object) -> list[Row]:
    """Every key and value, in order."""
    if len(data) < _FOOTER_BYTES or not data.endswith(_MAGIC):
        raise ValueError("it does not end as a checkpoint index does, so it may be truncated")
    reader = _BlockReader(data, where)
    footer = data[-_FOOTER_BYTES : -len(_MAGIC)]
    _, position = reader.block(footer)
    directory, _ = reader.block(footer[position:])
    rows: list[Row] = []
    for _, place in reader.rows(directory):
        for row in reader.rows(reader.block(place)[0]):
            if rows and row[0] <= rows[-1][0]:
                raise ValueError("its keys are repeated or out of order")
            rows.append(row)
            if len(rows) > limits.MAX_TENSORS + 1:  # the header is a row too
                limits.check_limit(len(rows) - 1, limits.MAX_TENSORS, where, "or more tensors")
    return rows


class _BlockReader:
    """Counts what snappy and shared key prefixes expand to, since either can be a bomb."""

    def __init__(self, data: bytes, where: object) -> None:
        self._data = data
        self._where = where
        self._block_bytes = 0
        self._key_bytes = 0

    def block(self, place: bytes) -> tuple[bytes, int]:
        """The block that ``place`` points to, and how much of ``place`` said so."""
        offset, used = read_varint(place, 0)
        size, used = read_varint(place, used)
        end = offset + size
        if end + _TRAILER_BYTES > len(self._data) - _FOOTER_BYTES:
            raise ValueError(f"a block claims {size} bytes at offset {offset}, past the end")
        if stored_checksum(self._data[offset : end + 1]) != self._data[end + 1 : end + 5]:
            raise ValueError(f"the block at offset {offset} fails its checksum")
        block, compression = self._data[offset:end], self._data[end : end + 1]
        if compression not in (_PLAIN, _SNAPPY):
            raise ValueError(f"the block at offset {offset} has an unknown compression")
        self._block_bytes += size if compression == _PLAIN else read_varint(block, 0)[0]
        limits.check_limit(self._block_bytes, limits.MAX_INDEX_BYTES, self._where, "index bytes")
        if compression == _PLAIN:
            return block, used
        try:
            return bytes(cramjam.snappy.decompress_raw(block)), used
        except cramjam.DecompressionError as error:
            raise ValueError(f"the block at offset {offset} cannot be decompressed") from error

    def rows(self, block: bytes) -> Iterator[Row]:
        end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
        if end < 0:
            raise ValueError("a block is too short for its restart points")
        key, position = b"", 0
        while position < end:
            shared, position = read_varint(block, position)
            own, position = read_varint(block, position)
            size, position = read_varint(block, position)
            middle = position + own
            if shared > len(key) or middle + size > end:
                raise ValueError("an entry reaches outside its block")
            self._key_bytes += shared + own
            limits.check_limit(self._key_bytes, limits.MAX_INDEX_BYTES, self._where, "key bytes")
            key = key[:shared] + block[position:middle]
            position = middle + size
            yield key, block[middle:position]


def encode_table(rows: Sequence[Row]) -> bytes:
    """An uncompressed table of ``rows``, which are sorted by key."""
    table = bytearray()

    def append(block_rows: Sequence[Row]) -> bytes:
        block = _encode_block(block_rows)
        place = varint(len(table)) + varint(len(block))
        table.extend(block + _PLAIN + stored_checksum(block + _PLAIN))
        return place

    groups = (rows[at : at + _ROWS_PER_BLOCK] for at in range(0, len(rows), _ROWS_PER_BLOCK))
    directory = [(group[-1][0], append(group)) for group in groups]
    footer = append([]) + append(directory)
    return bytes(table) + footer.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC


def _encode_block(rows: Sequence[Row]) -> bytes:
    """Keys are written whole, so a reader can restart at any of them."""
    block = bytearray()
    restarts = [0]
    for number, (key, value) in enumerate(rows):
        if number and number % _ROWS_PER_RESTART == 0:
            restarts.append(len(block))
        block += b"".join((varint(0), varint(len(key)), varint(len(value)), key, value))
    return bytes(block) + struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
