"""Tensors that are computed from others, whose checksums are verified on the way."""

from collections.abc import Callable, Mapping

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.tensors.ranges import Guard
from savedflow.serializer.formats.tensors.reading import read_tensor, scan_tensor
from savedflow.serializer.snapshot import Tensor


class DerivedTensor(Tensor):
    """``compute`` of the values of ``inputs``, which it gets in order. It must be picklable.

    With ``by_rows``, any rows of the inputs give the same rows of the result, so memory is bounded.
    Otherwise the whole result is held from the first read until every row has been read.
    """

    def __init__(
        self,
        compute: Callable[..., Array],
        inputs: Mapping[str, Tensor],
        dtype: DType,
        shape: tuple[int, ...],
        *,
        by_rows: bool = False,
    ) -> None:
        self.dtype, self.shape = dtype, shape
        self.origin = next(iter(inputs.values())).origin
        self._compute, self._inputs, self._by_rows = compute, dict(inputs), by_rows
        self._unverified = [key for key, tensor in inputs.items() if tensor.crc32c is not None]
        self._guard = Guard()
        self._whole: Array | None = None
        self._rows_read = 0

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_whole": None, "_rows_read": 0}

    def read_into(self, start: int, stop: int, out: Array) -> None:
        if self._by_rows and stop - start < self.rows:
            self._verify()
            out[...] = self._compute(*(part.read(start, stop) for part in self._inputs.values()))
            return
        with self._guard.lock:
            if self._whole is None:
                values = [read_tensor(key, tensor) for key, tensor in self._inputs.items()]
                self._whole = np.atleast_1d(self._compute(*values))
            out[...] = self._whole[start:stop]
            self._rows_read += stop - start
            if self._rows_read >= self.rows:
                self._whole, self._rows_read = None, 0

    def _verify(self) -> None:
        """An input with one checksum for all of its rows is streamed once before any are used."""
        with self._guard.lock:
            for key in self._unverified:
                for _ in scan_tensor(key, self._inputs[key]):
                    pass
            self._unverified = []
