"""Taking the elements out of a dataset."""

import itertools
import threading
from collections.abc import Iterable, Iterator

import numpy as np

from savedflow.engine.runtime.cells import TableCell, content, handle
from savedflow.engine.runtime.environment import Environment
from savedflow.engine.runtime.kernels.dataset_values import Element, held
from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.kernels.variants import optional
from savedflow.engine.runtime.registry import Plans, kernel
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import FunctionRef, Node


class _Iterator:
    def __init__(self, name: str) -> None:
        self.name = name
        self._rest: Iterator[Element] | None = None
        self._lock = threading.RLock()

    def start(self, items: Iterable[Element]) -> None:
        self._rest = iter(items)

    def advance(self) -> Element | None:
        if self._rest is None:
            raise ValueError(f"the iterator {self.name!r} has not been initialized")
        with self._lock:
            return next(self._rest, None)


@kernel("AnonymousIterator", "AnonymousIteratorV3", "Iterator", "IteratorV2")
def _iterator(*, node: Node, scope: str, environment: Environment) -> Array:
    return handle(environment.shared(environment.iterators, node, scope, _Iterator))


@kernel("AnonymousIteratorV2")
def _iterator_with_deleter(*, node: Node) -> tuple[Array, Array]:
    return handle(_Iterator(node.name)), handle(None)


@kernel("DeleteIterator")
def _delete(iterator: Array, deleter: Array) -> None:
    """It goes with its last reference."""


@kernel("OneShotIterator")
def _one_shot(
    *, dataset_factory: FunctionRef, node: Node, scope: str, environment: Environment, plans: Plans
) -> Array:
    def elements() -> Iterator[Element]:  # not run while the environment is locked
        yield from held(plans(dataset_factory.name)([])[0])

    def make(name: str) -> _Iterator:
        made = _Iterator(name)
        made.start(elements())
        return made

    return handle(environment.shared(environment.iterators, node, scope, make))


@kernel("MakeIterator")
def _start(source: Array, iterator: Array) -> None:
    content(iterator, _Iterator).start(held(source))


@kernel("IteratorToStringHandle")
def _to_name(iterator: Array) -> bytes:
    return content(iterator, _Iterator).name.encode()


@kernel("IteratorFromStringHandle", "IteratorFromStringHandleV2")
def _from_name(name: Array, *, environment: Environment) -> Array:
    found = environment.iterators.get(scalar(name, "string_handle").decode())
    if found is None:
        raise ValueError(f"the model has no iterator {name.item()!r}")
    return handle(found)


@kernel("IteratorGetNext", "IteratorGetNextSync")
def _next(iterator: Array) -> Element:
    if (element := content(iterator, _Iterator).advance()) is None:
        raise ValueError("the dataset has no more elements")
    return element


@kernel("IteratorGetNextAsOptional")
def _next_if_any(iterator: Array) -> Array:
    return optional(content(iterator, _Iterator).advance())


@kernel("DatasetToSingleElement")
def _only_element(source: Array) -> Element:
    found = list(itertools.islice(held(source), 2))
    if len(found) != 1:
        raise ValueError(
            f"the dataset must have one element, but has {'more' if found else 'none'}"
        )
    return found[0]


@kernel("InitializeTableFromDataset")
def _fill_table(table: Array, source: Array) -> None:
    if pairs := list(held(source)):
        keys, values = map(np.stack, zip(*pairs, strict=True))
        content(table, TableCell).load(keys, values)
