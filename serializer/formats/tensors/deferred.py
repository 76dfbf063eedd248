"""Large tensors of a running model, which are read and verified as far as they are used."""

import functools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.tensors.checksums import check_tensor, crc32c
from savedflow.serializer.formats.tensors.ranges import Guard, RawTensor
from savedflow.serializer.formats.tensors.reading import Range, row_bytes, scan_tensor
from savedflow.serializer.snapshot import ArrayTensor, Tensor, byte_view
from savedflow.serializer.storage.files import StoredFile
from savedflow.serializer.storage.maps import MappedFile, Room, Scratch
from savedflow.serializer.storage.transfers import in_parallel

_SMALLEST = 1 << 20
_PIECE_BYTES = 256 << 10  # the least that is fetched for a row
_PIECES_IN_RANGE = 32


class DeferredTensor(ArrayTensor):
    """Its values are its file's map if there is one, and otherwise copies that fill up with use."""

    def __init__(
        self, key: str, tensor: Tensor, scratch: Scratch, place: tuple[MappedFile, int] | None
    ) -> None:
        self.dtype, self.shape, self.origin = tensor.dtype, tensor.shape, tensor.origin
        self.size, self.ndim = math.prod(self.shape), len(self.shape)
        self._key, self._tensor, self._scratch, self._place = key, tensor, scratch, place
        self._width = row_bytes(tensor)
        self._piece_rows = max(1, _PIECE_BYTES // self._width)
        self._unread = np.ones(math.ceil(self.rows / self._piece_rows), bool)
        self._room: Room | None = None
        self._whole: Array | None = None
        self._guard = Guard()

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayTensor, (self.array, self.dtype, self.origin)

    @property
    def nbytes(self) -> int:
        return self.rows * self._width

    @property
    def array(self) -> Array:  # type: ignore[override]
        with self._guard.lock:
            if self._whole is None:
                values = self._fetch(np.arange(len(self._unread)))
                if not values.flags.aligned:  # NumPy would copy it for every product
                    room = self._scratch.room(self.nbytes, whole=True)
                    room.put(0, byte_view(values))
                    values = self._typed(room.data)
                self._whole = values
            return self._whole

    def with_rows(self, rows: Array) -> Array:
        """An array of its shape, of which only those ``rows`` that it has may be used."""
        rows = rows.astype(np.int64)
        pieces = np.unique(rows[(rows >= 0) & (rows < self.rows)] // self._piece_rows)
        with self._guard.lock:
            return self._fetch(pieces)

    def _typed(self, data: Array) -> Array:
        values = data[: self.nbytes].view(self.dtype.numpy).reshape(self.shape)
        values.flags.writeable = False
        return values

    def _fetch(self, pieces: Array) -> Array:
        pieces, one_checksum = pieces[self._unread[pieces]], self._tensor.crc32c is not None
        if self._place:
            data = self._place[0].data[self._place[1] :]
        else:
            whole = one_checksum or len(pieces) == len(self._unread)
            self._room = self._room or self._scratch.room(self.nbytes, whole=whole)
            data = self._room.data
        if len(pieces) and one_checksum:
            self._fetch_all()
            self._unread[:] = False
        elif len(pieces):
            ends = (np.diff(pieces) > 1) | (pieces[1:] % _PIECES_IN_RANGE == 0)
            in_parallel(self._fetch_run, np.split(pieces, np.flatnonzero(ends) + 1))
        return self._typed(data)

    def _fetch_all(self) -> None:
        if self._place:
            file, offset = self._place
            blocks = file.blocks(offset, offset + self.nbytes)
            crc = functools.reduce(lambda crc, block: crc32c(block, crc), blocks, 0)
            check_tensor(self._key, self._tensor, crc)
        else:
            self._keep(0, scan_tensor(self._key, self._tensor))

    def _fetch_run(self, pieces: Array) -> None:
        start = int(pieces[0]) * self._piece_rows
        stop = min(start + len(pieces) * self._piece_rows, self.rows)
        if self._place:
            file, offset = self._place
            for _ in file.blocks(offset + start * self._width, offset + stop * self._width):
                pass
        else:
            self._keep(start * self._width, Range(self._key, self._tensor, start, stop).blocks())
        self._unread[pieces] = False

    def _keep(self, offset: int, blocks: Iterable[Array]) -> None:
        assert self._room
        for block in blocks:
            self._room.put(offset, byte_view(block))
            offset += block.nbytes


def defer(tensors: Mapping[str, Tensor]) -> dict[str, ArrayTensor]:
    """Those of ``tensors`` that are large enough to be worth it. Nothing is read."""
    large = {k: t for k, t in tensors.items() if not t.holds_objects and t.nbytes >= _SMALLEST}
    scratch = Scratch([tensor.rows * row_bytes(tensor) for tensor in large.values()])
    maps: dict[StoredFile, MappedFile | None] = {}
    deferred: dict[str, ArrayTensor] = {}
    for key, tensor in sorted(large.items(), key=lambda item: -item[1].nbytes):
        if isinstance(tensor, ArrayTensor):
            deferred[key] = ArrayTensor(tensor.read(0, tensor.rows), tensor.dtype, tensor.origin)
        else:
            deferred[key] = DeferredTensor(key, tensor, scratch, _place(tensor, maps))
    return deferred


def _place(
    tensor: Tensor, maps: dict[StoredFile, MappedFile | None]
) -> tuple[MappedFile, int] | None:
    """Only files with checksums are mapped: their writers replace them, and never shorten them."""
    found = tensor.plain_bytes() if isinstance(tensor, RawTensor) else None
    if not (found and isinstance(file := found[0], StoredFile)):
        return None
    if file not in maps and (file.verified or tensor.crc32c is not None):
        maps[file] = MappedFile.of(file)
    mapped = maps.get(file)
    return (mapped, found[1]) if mapped else None
