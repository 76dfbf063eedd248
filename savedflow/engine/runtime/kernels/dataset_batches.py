"""Datasets whose elements are groups of another's: batches and windows."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from savedflow.engine.runtime.kernels.dataset_values import Element, dataset, held, positive
from savedflow.engine.runtime.kernels.operands import require_rank, scalar, vector
from savedflow.engine.runtime.registry import Plans, kernel
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import FunctionRef


def _grouped(
    source: Array,
    join: Callable[[int, Sequence[Array]], Array],
    span: int,
    shift: int,
    drop_remainder: Array,
) -> Array:
    """``span`` elements from every ``shift``-th on. ``join`` takes a component and its number."""
    items, shortest = held(source), span if scalar(drop_remainder, "drop_remainder") else 1

    def elements() -> Iterator[Element]:
        rest = iter(items)
        group = list(itertools.islice(rest, span))
        while len(group) >= shortest:
            yield list(itertools.starmap(join, enumerate(zip(*group, strict=True))))
            group = [*group[shift:], *itertools.islice(rest, max(shift - span, 0), shift)]

    return dataset(elements, items.size_by(lambda n: len(range(0, n - shortest + 1, shift))))


@kernel("BatchDatasetV2")
def _batch(source: Array, batch_size: Array, drop_remainder: Array) -> Array:
    size = positive(batch_size, "batch_size")
    return _grouped(source, lambda _, parts: np.stack(parts), size, size, drop_remainder)


@kernel("ParallelBatchDataset")
def _parallel_batch(source: Array, batch_size: Array, _: Array, drop_remainder: Array) -> Array:
    return _batch(source, batch_size, drop_remainder)


@kernel("PaddedBatchDatasetV2")
def _padded_batch(
    source: Array,
    batch_size: Array,
    shapes: list[Array],
    fillers: list[Array],
    drop_remainder: Array,
) -> Array:
    def padded(number: int, parts: Sequence[Array]) -> Array:
        wanted = vector(shapes[number], "padded_shapes")
        for part in parts:
            require_rank(part, len(wanted), "each element")
        largest = [max(sizes) for sizes in zip(*(part.shape for part in parts), strict=True)]
        if any(0 <= size < most for size, most in zip(wanted, largest, strict=True)):
            raise ValueError(f"elements as large as {largest} cannot be padded to {wanted}")
        batch = np.full([len(parts), *map(max, wanted, largest)], fillers[number], parts[0].dtype)
        for row, part in enumerate(parts):
            corner = tuple(slice(size) for size in (1, *part.shape))
            batch[row:][corner] = part
        return batch

    size = positive(batch_size, "batch_size")
    return _grouped(source, padded, size, size, drop_remainder)


def _listed(elements: Sequence[Element]) -> Array:
    return dataset(lambda: elements, len(elements))


@kernel("WindowDataset")
def _window(source: Array, size: Array, shift: Array, stride: Array, drop: Array) -> Array:
    step = positive(stride, "stride")
    span = (positive(size, "size") - 1) * step + 1

    def window(_: int, parts: Sequence[Array]) -> Array:
        return _listed([[part] for part in parts[::step]])

    return _grouped(source, window, span, positive(shift, "shift"), drop)


@kernel("GroupByWindowDataset")
def _group_by_window(
    source: Array,
    for_key: list[Array],
    for_reduce: list[Array],
    for_size: list[Array],
    *,
    key_func: FunctionRef,
    reduce_func: FunctionRef,
    window_size_func: FunctionRef,
    plans: Plans,
) -> Array:
    items = held(source)

    def reduced(key: int, group: list[Element]) -> Iterator[Element]:
        arguments = [np.array(key, np.int64), _listed(group), *for_reduce]
        return iter(held(plans(reduce_func.name)(arguments)[0]))

    def elements() -> Iterator[Element]:
        groups: dict[int, list[Element]] = {}
        for element in items:
            (tensor,) = plans(key_func.name)([*element, *for_key])
            (size,) = plans(window_size_func.name)([tensor, *for_size])
            groups.setdefault(key := scalar(tensor, "the key"), []).append(element)
            if len(groups[key]) == positive(size, "the window's size"):
                yield from reduced(key, groups.pop(key))
        for key in sorted(groups):
            yield from reduced(key, groups[key])

    return dataset(elements)
