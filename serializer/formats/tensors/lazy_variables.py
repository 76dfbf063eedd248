"""A stored tensor as a sliceable array-like, which reads only the rows that are asked for."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.tensors.reading import read_tensor, scan_tensor
from savedflow.serializer.snapshot import Tensor


class StoredArray:
    """Index it as a NumPy array, or get all of it with ``np.asarray``. Values are verified.

    A checkpoint that TensorFlow wrote has one checksum for each tensor, so reading a part of
    one goes through all of it, in bounded memory.
    """

    def __init__(self, key: str, tensor: Tensor) -> None:
        self._key, self._tensor = key, tensor
        self.shape, self.dtype = tensor.shape, tensor.dtype.numpy
        self.ndim, self.size = len(tensor.shape), math.prod(tensor.shape)
        self.nbytes = tensor.nbytes

    def __repr__(self) -> str:
        return f"StoredArray({self._key!r}, {self._tensor.dtype}{list(self.shape)})"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self._key!r} is a scalar, and has no length.")
        return self.shape[0]

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(read_tensor(self._key, self._tensor), dtype)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        by_rows = isinstance(first, slice | list) or (
            isinstance(first, int | np.integer | np.ndarray) and np.asarray(first).dtype != bool
        )
        if not (by_rows and self.shape) or self._tensor.holds_objects:
            return np.asarray(self)[index]
        if isinstance(first, slice):
            wanted = np.arange(*first.indices(len(self)))
        else:
            wanted = self._row_numbers(first)
        if wanted is None or len(rows := np.unique(wanted)) == len(self):
            return np.asarray(self)[index]
        if isinstance(first, slice):
            first = slice(None, None, -1 if (first.step or 1) < 0 else 1)
        else:
            first = np.searchsorted(rows, wanted)
        return self._read_rows(rows)[(first, *rest)]

    def _row_numbers(self, index: Any) -> Any:
        numbers = np.asarray(index)
        if numbers.dtype.kind not in "iu":
            return None
        if numbers.size and not -len(self) <= int(numbers.min()) <= int(numbers.max()) < len(self):
            raise IndexError(f"{self._key!r} has {len(self)} rows, and an index lies outside them.")
        return numbers.astype(np.int64) % max(len(self), 1)

    def _read_rows(self, rows: Array) -> Array:
        """``rows`` ascend. Each run of neighbours is one read, where reads verify themselves."""
        out = np.empty((len(rows), *self.shape[1:]), self.dtype)
        if self._tensor.crc32c is not None and self.size:
            first, width = 0, math.prod(self.shape[1:])
            for block in scan_tensor(self._key, self._tensor):
                row, skip = divmod(first, width)
                lines = block.reshape(-1, min(width, block.size))  # rows, or a part of a wide one
                here = slice(*np.searchsorted(rows, [row, row + len(lines)]))
                out.reshape(-1, width)[here, skip : skip + lines.shape[1]] = lines[rows[here] - row]
                first += block.size
        elif len(rows):
            starts = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1).tolist()]
            for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
                self._tensor.read_into(int(rows[start]), int(rows[stop - 1]) + 1, out[start:stop])
        return out
