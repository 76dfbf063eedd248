"""In-memory ``tf.data`` datasets: their sources, and ways to pick from them and join them."""

import itertools
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from savedflow.engine.runtime.cells import handle
from savedflow.engine.runtime.kernels.dataset_values import (
    INFINITE,
    UNKNOWN,
    UNTOLD,
    Element,
    dataset,
    held,
    positive,
)
from savedflow.engine.runtime.kernels.operands import require_min_rank, scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError

_ENDLESS_STOP = 2**63 - 1  # which `enumerate` counts towards


def _row_count(components: Element) -> int:
    for component in components:
        require_min_rank(component, 1, "each component")
    if len(counts := set(map(len, components))) != 1:
        raise ValueError(f"the components must have equally many rows, not {sorted(counts)}")
    return counts.pop()


def _rows(components: Element) -> Iterator[Element]:
    return ([part[row, ...] for part in components] for row in range(_row_count(components)))


@kernel("TensorDataset")
def _from_tensors(components: list[Array]) -> Array:
    return dataset(lambda: [components], 1)


@kernel("TensorSliceDataset")
def _from_slices(components: list[Array]) -> Array:
    return dataset(lambda: _rows(components), _row_count(components))


@kernel("ListDataset")
def _from_list(tensors: list[Array], *, output_types: Sequence[DType]) -> Array:
    width = len(output_types)
    elements = [tensors[start : start + width] for start in range(0, len(tensors), width)]
    return dataset(lambda: elements, len(elements))


@kernel("RangeDataset")
def _range(start: Array, stop: Array, step: Array, *, output_types: Sequence[DType]) -> Array:
    numbers = range(scalar(start, "start"), scalar(stop, "stop"), scalar(step, "step"))
    size = INFINITE if numbers.stop == _ENDLESS_STOP else len(numbers)
    return dataset(lambda: ([np.array(n).astype(output_types[0].numpy)] for n in numbers), size)


@kernel("UnbatchDataset")
def _unbatch(source: Array) -> Array:
    items = held(source)
    size = items.size_by(lambda _: UNTOLD)
    return dataset(lambda: itertools.chain.from_iterable(map(_rows, items)), size)


@kernel(
    "FinalizeDataset",
    "MaxIntraOpParallelismDataset",
    "ModelDataset",
    "OptimizeDataset",
    "OptimizeDatasetV2",
    "OptionsDataset",
    "PrefetchDataset",
    "PrivateThreadPoolDataset",
    "RewriteDataset",
)
def _tuned(source: Array, *_: Array) -> Array:
    """These change only how fast the elements come."""
    return source


@kernel("DummyMemoryCache")
def _no_cache() -> Array:
    return handle(None)


@kernel("CacheDataset", "CacheDatasetV2")
def _cache(source: Array, filename: Array, *_: Array) -> Array:
    if scalar(filename, "filename"):
        raise UnsupportedError("a model may write no file. Call cache() without a file's name.")
    items = held(source)
    passes: list[list[Element]] = []

    def elements() -> Iterator[Element]:
        seen = []
        for element in passes[0] if passes else items:
            seen.append(element)
            yield element
        passes[:] = [seen]

    return dataset(elements, items.size)


@kernel("TakeDataset")
def _take(source: Array, count: Array) -> Array:
    items, most = held(source), scalar(count, "count")
    if most < 0:
        return source
    size = most if items.size == INFINITE else min(items.size, most)
    return dataset(lambda: itertools.islice(items, most), size)


@kernel("SkipDataset")
def _skip(source: Array, count: Array) -> Array:
    items, first = held(source), scalar(count, "count")
    size = items.size_by(lambda n: 0 if first < 0 else max(n - first, 0))
    return dataset(lambda: () if first < 0 else itertools.islice(items, first, None), size)


@kernel("ShardDataset")
def _shard(source: Array, num_shards: Array, index: Array) -> Array:
    items, step, first = held(source), positive(num_shards, "num_shards"), scalar(index, "index")
    if not 0 <= first < step:
        raise ValueError(f"index {first} is not in [0, {step})")
    size = items.size_by(lambda n: len(range(first, n, step)))
    return dataset(lambda: itertools.islice(items, first, None, step), size)


@kernel("RepeatDataset")
def _repeat(source: Array, count: Array) -> Array:
    items, times = held(source), scalar(count, "count")

    def elements() -> Iterator[Element]:
        for _ in itertools.count() if times < 0 else range(times):
            empty = True
            for element in items:
                empty = False
                yield element
            if empty and times < 0:
                return

    if not (times and items.size):
        return dataset(elements, 0)
    return dataset(elements, INFINITE if times < 0 else items.size_by(lambda n: n * times))


@kernel("UniqueDataset")
def _unique(source: Array) -> Array:
    items = held(source)

    def elements() -> Iterator[Element]:
        seen: set[Hashable] = set()
        for (value,) in items:
            if (key := (value.shape, *value.flat)) not in seen:
                seen.add(key)
                yield [value]

    return dataset(elements)


@kernel("ConcatenateDataset")
def _concatenate(first: Array, second: Array) -> Array:
    parts = held(first), held(second)
    sizes = [part.size for part in parts]
    size = next((odd for odd in (INFINITE, UNKNOWN, UNTOLD) if odd in sizes), sum(sizes))
    return dataset(lambda: itertools.chain(*parts), size)


@kernel("ZipDataset")
def _zip(sources: list[Array]) -> Array:
    parts = list(map(held, sources))
    size = min((part.size for part in parts if part.size != INFINITE), default=INFINITE)
    return dataset(lambda: ([*itertools.chain(*row)] for row in zip(*parts, strict=False)), size)


@kernel("DatasetCardinality")
def _cardinality(source: Array) -> Array:
    if (size := held(source).size) == UNTOLD:
        raise UnsupportedError(
            'savedflow cannot tell the length of an unbatched dataset. Use runtime="tensorflow".'
        )
    return np.array(size, np.int64)
