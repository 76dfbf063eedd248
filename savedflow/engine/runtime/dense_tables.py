"""The table whose checkpoint form is TensorFlow's own array of hash buckets."""

from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.cells import TableCell
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError

_MASK = 2**64 - 1
_GOLDEN_RATIO = 0x9E3779B97F4A7800


class DenseTableCell(TableCell):
    """Two keys are reserved, to mark buckets that are empty and whose entry was deleted.

    ``load`` and ``export`` speak in buckets, a row for each. TensorFlow adopts them as they are,
    so an entry must lie where its probing will look, which ``hash_text`` decides for strings.
    """

    def __init__(
        self,
        empty_key: Array,
        deleted_key: Array,
        value_dtype: DType,
        *,
        value_shape: tuple[int, ...],
        buckets: int,
        max_load: float,
        hash_text: Callable[[bytes], int],
        name: str = "",
    ) -> None:
        super().__init__(
            DType.of(empty_key.dtype),
            value_dtype,
            mutable=True,
            value_shape=value_shape,
            key_shape=empty_key.shape,
            name=name,
        )
        if buckets < 1 or buckets & (buckets - 1) or not 0 < max_load < 1:
            raise InvalidArgumentError(
                f"The table {name!r} needs a power of two of buckets and a load factor below 1."
            )
        self._reserved = np.stack([empty_key, deleted_key]).reshape(2, -1)
        self._buckets, self._max_load, self._hash_text = buckets, max_load, hash_text

    def _is_reserved(self, keys: Array) -> Array:
        rows = keys.reshape(-1, 1, self._reserved.shape[1])
        return np.asarray((rows == self._reserved).all(2).any(1))

    def _keys(self, keys: Array) -> tuple[list[object], tuple[int, ...]]:
        checked = super()._keys(keys)
        if self._is_reserved(keys).any():
            raise InvalidArgumentError(
                f"The table {self.name!r} reserves the keys {self._reserved.tolist()}. Use others."
            )
        return checked

    def load(self, keys: Array, values: Array) -> None:
        used = ~self._is_reserved(keys)
        with self._lock:
            super().load(
                keys[used].reshape(-1, *self.key_shape), values[used].reshape(-1, *self.value_shape)
            )
            self._buckets = 1 << max(len(keys) - 1, 0).bit_length()

    def _hash(self, key: list[int | bytes]) -> int:
        parts = [self._hash_text(item) if isinstance(item, bytes) else item for item in key]
        if len(parts) == 1:
            return parts[0]
        state = 0
        for part in parts:
            state = (state ^ (part + _GOLDEN_RATIO + (state << 10) + (state >> 4))) & _MASK
        return state

    def export(self) -> tuple[Array, Array]:
        keys, values = super().export()
        keys = keys.reshape(len(keys), self._reserved.shape[1])
        count = self._buckets
        while len(keys) > count * self._max_load:
            count *= 2
        places: dict[int, None] = {}
        for key in keys.tolist():
            place, probes = self._hash(key) % count, 0
            while place in places:
                probes += 1
                place = (place + probes) % count
            places[place] = None
        key_buckets = np.repeat(self._reserved[:1], count, 0)
        blank = b"" if self.value_dtype is DType.string else 0
        value_buckets = np.full((count, *(self.value_shape or (1,))), blank, values.dtype)
        key_buckets[list(places)] = keys
        value_buckets[list(places)] = values.reshape(len(keys), value_buckets.shape[1])
        return key_buckets, value_buckets
