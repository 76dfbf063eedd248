"""Cutting tensors into files, so that those which do not change give the same files every time."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from savedflow.serializer.formats.model_formats import SAVED_MODEL, ModelFormat
from savedflow.serializer.formats.savedmodel.bundle.index import shard_suffix
from savedflow.serializer.formats.tensors.reading import Range
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import hash_bytes

_SIZE_CLASSES = (256 << 10, 4 << 20)  # a small head never shares a file with a large kernel
_LEAST_ROOM = 4 << 20
_FULL_SHARDS = 64  # in a class; a loader holds every shard open


class Shard(NamedTuple):
    """File ``number`` of ``total``, which holds these whole tensors one after another."""

    number: int
    total: int
    tensors: tuple[Range, ...]
    format: ModelFormat = SAVED_MODEL

    @property
    def path(self) -> str:
        return self.format.shard_prefix + shard_suffix(self.number, self.total)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.tensors)


def plan_shards(
    tensors: Mapping[str, Tensor], model_format: ModelFormat = SAVED_MODEL
) -> list[Shard]:
    """Those of the smallest tensors come first.

    A tensor that is added, dropped or resized moves only the cuts beside it, unless its class
    grows past a power of two.
    """
    stays = model_format.code.stays_in_graph
    tensors = {key: tensor for key, tensor in tensors.items() if not stays(tensor)}
    bounds = _SIZE_CLASSES if sum(t.nbytes for t in tensors.values()) > _LEAST_ROOM else ()
    classes: list[list[Range]] = [[] for _ in range(len(bounds) + 1)]
    for key, tensor in sorted(tensors.items()):
        whole = Range(key, tensor, 0, tensor.rows)
        classes[bisect.bisect(bounds, tensor.nbytes)].append(whole)
    groups = [group for parts in classes if parts for group in _cut(parts)]
    return [Shard(number, len(groups), group, model_format) for number, group in enumerate(groups)]


def _cut(parts: Sequence[Range]) -> Iterator[tuple[Range, ...]]:
    """A run that is too large is split before the key with the lowest hash, wherever that lies."""
    sizes = [part.nbytes for part in parts]
    ranks = [hash_bytes(part.key.encode()) for part in parts]
    room = max(_LEAST_ROOM, 1 << (max(sum(sizes) - 1, 0) // _FULL_SHARDS).bit_length())
    runs = [(0, len(parts))]
    while runs:
        start, stop = runs.pop()
        if stop - start == 1 or sum(sizes[start:stop]) <= room:
            yield tuple(parts[start:stop])
        else:
            middle = min(range(start + 1, stop), key=ranks.__getitem__)
            runs += [(middle, stop), (start, middle)]
