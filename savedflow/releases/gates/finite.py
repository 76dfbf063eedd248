"""Finding NaN and infinity in a model's stored weights."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from savedflow.serializer.formats.tensors.finite import count_not_finite
from savedflow.serializer.formats.tensors.reading import Range, ranges
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.write import WORKERS
from savedflow.serializer.write.batches import balance


def not_finite(
    tensors: Mapping[str, Tensor], known: Mapping[str, int]
) -> Iterator[tuple[str, str]]:
    """Each key whose tensor has such values, and how many. ``known`` counts need no reading."""
    unseen = [
        key for key in sorted(tensors.keys() - known.keys()) if not tensors[key].holds_objects
    ]
    parts = [part for key in unseen for part in ranges(key, tensors[key])]
    with ThreadPoolExecutor(WORKERS) as pool:
        counts = sum(pool.map(_scan, balance(parts)), Counter(known))
    for key in sorted(tensors):
        if count := counts[key]:
            yield key, f"has NaN or infinity in {count} of {math.prod(tensors[key].shape)} values."


def _scan(parts: Sequence[Range]) -> Counter[str]:
    """The staged files have a manifest, so this checks their hashes too."""
    counts: Counter[str] = Counter()
    for part in parts:
        counts[part.key] += sum(map(count_not_finite, part.blocks()))
    return counts
