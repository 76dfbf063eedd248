"""Sharing work between steps, by bytes and never by the number of workers."""

import math
from collections.abc import Sequence
from typing import Protocol, TypeVar

_MIB = 1 << 20
_SMALLEST_BATCH = 16 * _MIB
_LARGE_BATCH = 1024 * _MIB
_USUAL_BATCHES = 16  # each costs a Prefect server about 50 ms
MOST_BATCHES = 256


class _Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


_T = TypeVar("_T", bound=_Sized)


def balance(items: Sequence[_T]) -> list[tuple[_T, ...]]:
    """``items`` in order, cut into runs of about equal size."""
    sizes = [item.nbytes for item in items]
    total = sum(sizes) + 1
    count = min(total / _SMALLEST_BATCH, max(_USUAL_BATCHES, total / _LARGE_BATCH), MOST_BATCHES)
    groups: dict[int, list[_T]] = {}
    before = 0
    for item, size in zip(items, sizes, strict=True):
        groups.setdefault((before + size // 2) * math.ceil(count) // total, []).append(item)
        before += size
    return [tuple(group) for group in groups.values()]
