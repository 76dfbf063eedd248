"""Reading tensors by ranges of rows, with the checks and digests that span several ranges."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xxhash

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.tensors.checksums import check_tensor, combine, crc32c
from savedflow.serializer.snapshot import Tensor, byte_view, room_for
from savedflow.serializer.storage.backend import Buffer
from savedflow.serializer.storage.files import hash_bytes

_PIECE_BYTES = 1 << 20  # part of the digest's definition
_PIECES_IN_RANGE = 16
_RANGE_BYTES = _PIECES_IN_RANGE * _PIECE_BYTES


class Range(NamedTuple):
    """Rows of a tensor, starting at a whole piece. Strings and variants are never split."""

    key: str
    tensor: Tensor
    start: int
    stop: int

    @property
    def nbytes(self) -> int:
        rows = self.tensor.rows
        return self.tensor.nbytes * (self.stop - self.start) // rows if rows else 0

    @property
    def is_wide(self) -> bool:
        """Whether it has rows too large to hold, as a tensor of shape ``[1, N]`` may."""
        return not self.tensor.holds_objects and row_bytes(self.tensor) > _RANGE_BYTES

    def blocks(self) -> Iterator[Array]:
        """Its values in order: the rows themselves, or wide ones cut along their own axes."""
        if not self.is_wide:
            yield self.tensor.read(self.start, self.stop)
            return
        for number in range(self.start, self.stop):
            for part in ranges(self.key, self.tensor.row(number)):
                yield from part.blocks()


class RangeReceipt(NamedTuple):
    """What was read: its size, its CRC32C, and the hash of each piece."""

    key: str
    start: int
    size: int
    crc32c: int
    hashes: bytes = b""


def row_bytes(tensor: Tensor) -> int:
    return math.prod(tensor.shape[1:]) * tensor.dtype.numpy.itemsize


def _piece_rows(tensor: Tensor) -> int:
    return max(1, _PIECE_BYTES // row_bytes(tensor))


def ranges(key: str, tensor: Tensor) -> list[Range]:
    """Equal ranges of at most 16 MiB, or of one row, and perhaps a shorter last one."""
    if tensor.holds_objects or tensor.nbytes <= _PIECE_BYTES:
        return [Range(key, tensor, 0, tensor.rows)]
    piece = _piece_rows(tensor)
    most = max(1, _RANGE_BYTES // (piece * row_bytes(tensor)))
    pieces = math.ceil(tensor.rows / piece)
    step = piece * math.ceil(pieces / math.ceil(pieces / most))
    starts = range(0, tensor.rows, step)
    return [Range(key, tensor, start, min(start + step, tensor.rows)) for start in starts]


def join_objects(array: Array) -> bytes:
    """Strings or variants as bytes: every length as a little-endian uint64, then every element."""
    items = array.ravel().tolist()
    return b"".join([np.array([len(item) for item in items], "<u8").tobytes(), *items])


def stream_range(part: Range, receipts: list[RangeReceipt]) -> Iterator[tuple[Array, Buffer]]:
    """``read_range`` in bounded blocks. The receipt joins ``receipts`` after the last."""
    if not (part.is_wide and part.nbytes):
        array, data, receipt = read_range(part)
        yield array, data
    else:
        piece, crc = xxhash.xxh3_128(), 0  # the range is one row, and so one piece
        for array in part.blocks():
            piece.update(data := byte_view(array))
            crc = crc32c(data, crc)
            yield array, data
        receipt = RangeReceipt(part.key, part.start, part.nbytes, crc, piece.digest())
    receipts.append(receipt)


def read_receipts(key: str, tensor: Tensor) -> list[RangeReceipt]:
    receipts: list[RangeReceipt] = []
    for part in ranges(key, tensor):
        for _ in stream_range(part, receipts):
            pass
    return receipts


def read_range(part: Range) -> tuple[Array, Buffer, RangeReceipt]:
    """The rows, their bytes, and the receipt that ``check_receipts`` must get before they count."""
    array = part.tensor.read(part.start, part.stop)
    data = memoryview(join_objects(array)) if part.tensor.holds_objects else byte_view(array)
    if part.tensor.holds_objects or len(data) <= _PIECE_BYTES:
        pieces = [data]
    else:
        size = _piece_rows(part.tensor) * row_bytes(part.tensor)
        pieces = [data[at : at + size] for at in range(0, len(data), size)]
    hashes, crc = b"", 0
    for piece in pieces:  # both while it is in the processor's cache
        hashes, crc = hashes + hash_bytes(piece), crc32c(piece, crc)
    return array, data, RangeReceipt(part.key, part.start, len(data), crc, hashes)


def fill_range(part: Range, whole: Array) -> RangeReceipt:
    """Read the rows into their place in ``whole``, an array for all of the tensor."""
    out = np.atleast_1d(whole)[part.start : part.stop]
    part.tensor.read_into(part.start, part.stop, out)
    crc = 0 if part.tensor.crc32c is None else crc32c(byte_view(out))
    return RangeReceipt(part.key, part.start, out.nbytes, crc)


def joined_crc(receipts: Iterable[RangeReceipt]) -> int:
    return functools.reduce(lambda crc, r: combine(crc, r.crc32c, r.size), sorted(receipts), 0)


def _check_ranges(key: str, tensor: Tensor, receipts: Iterable[RangeReceipt]) -> None:
    """Compare all of a tensor's ranges with the one checksum that its source may have."""
    if tensor.crc32c is not None:
        check_tensor(key, tensor, joined_crc(receipts))


def check_receipts(
    tensors: Mapping[str, Tensor], receipts: Iterable[RangeReceipt]
) -> dict[str, list[RangeReceipt]]:
    """The receipts by key, known to cover each tensor once and to match its checksum."""
    by_key: dict[str, list[RangeReceipt]] = {key: [] for key in tensors}
    for receipt in receipts:
        by_key.setdefault(receipt.key, []).append(receipt)
    for key, tensor in tensors.items():
        if sorted(r.start for r in by_key[key]) != [part.start for part in ranges(key, tensor)]:
            raise InvalidArgumentError(
                f"The receipts do not cover {key!r} exactly once. Pass the result of every batch."
            )
        _check_ranges(key, tensor, by_key[key])
    return by_key


def tensor_digest(tensor: Tensor, receipts: Iterable[RangeReceipt]) -> bytes:
    """The same whatever the layout and the chunks."""
    header = f"{tensor.dtype}{list(tensor.shape)}".encode()
    return hash_bytes(b"".join([header, *(receipt.hashes for receipt in sorted(receipts))]))


def read_tensor(key: str, tensor: Tensor) -> Array:
    """All of the tensor, verified, in a new array."""
    whole = room_for(tensor.shape, tensor.dtype)
    _check_ranges(key, tensor, [fill_range(part, whole) for part in ranges(key, tensor)])
    return whole


def scan_tensor(key: str, tensor: Tensor) -> Iterator[Array]:
    """The tensor's values in bounded blocks. Only reaching the end shows that they were right."""
    crc = 0
    for part in ranges(key, tensor):
        for block in part.blocks():
            if tensor.crc32c is not None:
                crc = crc32c(byte_view(block), crc)
            yield block
    check_tensor(key, tensor, crc)
