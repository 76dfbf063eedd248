"""The entries of a large static table, in a fifth of the time and memory that a dict takes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array

LARGE = 1 << 16  # entries


def key_hashes(keys: Array) -> Array:
    """Equal for equal keys, and all but never for others. They hold only in this process."""
    if not keys.dtype.hasobject:
        return keys
    return np.fromiter(map(hash, keys.flat), np.int64, len(keys))


class SortedEntries(Mapping[Any, Any]):
    """Single keys and values, found by the order of the keys' hashes."""

    def __init__(self, keys: Array, values: Array) -> None:
        self.columns = keys, values
        hashes = key_hashes(keys)
        self._order = np.argsort(hashes)
        self._hashes = hashes[self._order]
        self.has_repeats = bool((self._hashes[1:] == self._hashes[:-1]).any())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.columns

    def among(self, keys: Array) -> dict[Any, Any]:
        """The entries for these keys, and perhaps some others."""
        places = np.searchsorted(self._hashes, key_hashes(keys))
        rows = self._order.take(places, mode="clip")
        return dict(zip(*(column[rows].tolist() for column in self.columns), strict=True))

    def __getitem__(self, key: Any) -> Any:
        return self.among(np.array([key], self.columns[0].dtype))[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.columns[0].tolist()

    def __len__(self) -> int:
        return len(self._order)
