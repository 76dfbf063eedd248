"""Datasets that call a function on each element. Parallel ones keep the elements' order."""

import itertools
import os
from collections.abc import Callable, Iterator

from savedflow.engine.runtime.kernels.dataset_values import (
    UNKNOWN,
    Element,
    dataset,
    held,
    positive,
)
from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.registry import Plans, kernel
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import FunctionRef

_AUTOTUNE = -1


def _bound(plans: Plans, f: FunctionRef, captured: list[Array]) -> Callable[[Element], Element]:
    return lambda element: plans(f.name)([*element, *captured])


def _test(plans: Plans, f: FunctionRef, captured: list[Array]) -> Callable[[Element], bool]:
    call = _bound(plans, f, captured)
    return lambda element: scalar(call(element)[0], "the predicate's result")


@kernel("MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2")
def _map(
    source: Array,
    captured: list[Array],
    *_: Array,
    f: FunctionRef,
    preserve_cardinality: bool,
    plans: Plans,
) -> Array:
    items, call = held(source), _bound(plans, f, captured)
    return dataset(lambda: map(call, items), items.size if preserve_cardinality else UNKNOWN)


@kernel("FilterDataset")
def _filter(source: Array, captured: list[Array], *, predicate: FunctionRef, plans: Plans) -> Array:
    return dataset(lambda: filter(_test(plans, predicate, captured), held(source)))


@kernel("TakeWhileDataset")
def _take_while(
    source: Array, captured: list[Array], *, predicate: FunctionRef, plans: Plans
) -> Array:
    return dataset(lambda: itertools.takewhile(_test(plans, predicate, captured), held(source)))


@kernel("FlatMapDataset")
def _flat_map(source: Array, captured: list[Array], *, f: FunctionRef, plans: Plans) -> Array:
    call = _bound(plans, f, captured)
    return dataset(lambda: (inner for outer in held(source) for inner in held(call(outer)[0])))


@kernel(
    "InterleaveDataset",
    "ParallelInterleaveDatasetV2",
    "ParallelInterleaveDatasetV3",
    "ParallelInterleaveDatasetV4",
)
def _interleave(
    source: Array,
    captured: list[Array],
    cycle_length: Array,
    block_length: Array,
    *_: Array,
    f: FunctionRef,
    plans: Plans,
) -> Array:
    """As in TensorFlow, the default cycle, and so the order, depends on the machine's cores."""
    automatic = scalar(cycle_length, "cycle_length") == _AUTOTUNE
    cycle = (os.cpu_count() or 1) if automatic else positive(cycle_length, "cycle_length")
    block, call = positive(block_length, "block_length"), _bound(plans, f, captured)

    def elements() -> Iterator[Element]:
        waiting = (iter(held(call(outer)[0])) for outer in held(source))
        active: dict[int, Iterator[Element]] = {}
        for slot in itertools.cycle(range(cycle)):
            if inner := active.pop(slot, None) or next(waiting, None):
                taken = list(itertools.islice(inner, block))
                yield from taken
                if len(taken) == block:
                    active[slot] = inner
            elif not active:
                return

    return dataset(elements)


@kernel("ScanDataset")
def _scan(
    source: Array,
    initial: list[Array],
    captured: list[Array],
    *,
    f: FunctionRef,
    preserve_cardinality: bool,
    plans: Plans,
) -> Array:
    items, call = held(source), _bound(plans, f, captured)

    def elements() -> Iterator[Element]:
        state: Element = initial
        for element in items:
            results = call([*state, *element])
            state = results[: len(initial)]
            yield results[len(initial) :]

    return dataset(elements, items.size if preserve_cardinality else UNKNOWN)


@kernel("ReduceDataset")
def _reduce(
    source: Array, state: Element, captured: list[Array], *, f: FunctionRef, plans: Plans
) -> Element:
    call = _bound(plans, f, captured)
    for element in held(source):
        state = call([*state, *element])
    return state
