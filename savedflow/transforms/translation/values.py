"""The graph that rules build: values, the steps that make them, and the blocks that hold those."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.specs import Dims
from savedflow.serializer.snapshot import Tensor

UNKNOWN = -(2**31) + 7  # in a sketch, an item that only a run can tell
GAP = "Gap"  # the op of a step that could not be translated, and what its results hold
RANDOM = "it draws random numbers"

_serial = itertools.count()


class UntranslatableError(Exception):
    """A rule's refusal. Its message says why, as in "its axis is not a constant"."""


class NotConstantError(UntranslatableError):
    """This refusal holds whatever the node's other inputs are."""


class Problem(NamedTuple):
    op: str
    cause: str
    node: str


@dataclass(eq=False)
class Scope:
    """The main graph, a loop's body or a branch. A step sees its own scope and those around it.

    Attributes:
        taken_if: For a branch of TF1, the predicate and the side.
    """

    parent: "Scope | None" = None
    taken_if: "tuple[Value, bool] | None" = None

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0


@dataclass(eq=False)
class Value:
    """A tensor, and what is known about it before anything runs.

    Attributes:
        sketch: Its content, where a short list of sizes may have ``UNKNOWN`` items.
        weight: Its checkpoint key and stored tensor. Such a value is never folded.
        held: For a resource or a variant, what it stands for, such as a table or a list.
        is_sequence: It is an ONNX sequence of such tensors.
        lane: If it passes through a branch or a loop, the values that are needed whenever it is.
    """

    dtype: DType
    shape: Dims
    step: "Step | None" = None
    sketch: Array | None = None
    weight: tuple[str, Tensor] | None = None
    held: Any = None
    is_sequence: bool = False
    lane: "tuple[Value, ...]" = ()

    @property
    def constant(self) -> Array | None:
        """Its content, if all of that is known."""
        return self.sketch if self.step is None else None

    @property
    def dims(self) -> tuple[int | None, ...]:
        if self.shape is None:
            raise UntranslatableError("the rank of an input is unknown")
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type, with ``f`` for every float."""
        return "f" if "float" in self.dtype.name else self.dtype.numpy.kind

    @property
    def is_gap(self) -> bool:
        return self.held is GAP

    @property
    def parts(self) -> "list[Value]":
        """The ONNX values that stand for it."""
        return [self.held.log, self.held.slots] if isinstance(self.held, ListValue) else [self]

    def size(self, axis: int) -> int:
        """The length of an axis, which must be known."""
        if (size := self.dims[axis]) is None:
            raise UntranslatableError(f"the size of an input's axis {axis} is unknown")
        return size

    def fixed(self, what: str) -> Any:
        """The content as Python numbers, for what ONNX takes as an attribute."""
        if self.constant is None:
            error = UntranslatableError if self.is_gap else NotConstantError
            raise error(f"its {what} is not a constant")
        return self.constant.tolist()

    def sizes(self) -> Dims:
        """The shape that this vector describes, as far as it is known."""
        if self.sketch is not None:
            return tuple(None if size < 0 else size for size in np.ravel(self.sketch).tolist())
        return (None,) * self.shape[0] if self.shape and self.shape[0] is not None else None


@dataclass(frozen=True)
class ListValue:
    """Every item that was written, in order, and for each element its place there or -1.

    Attributes:
        shape: What is known about every element.
        is_blank: Nothing has been written.
        rows: The tensor whose rows are the elements, if there is one.
    """

    log: Value
    slots: Value
    shape: Dims
    is_blank: bool = False
    rows: Value | None = None

    def value(self) -> Value:
        return Value(DType.variant, (), held=self)


@dataclass(eq=False)
class Block:
    """A subgraph. Its steps are those of ``scope`` that its outputs need."""

    scope: Scope
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)


@dataclass(eq=False)
class Step:
    """An ONNX node.

    Attributes:
        source: The name of the TensorFlow node that it comes from.
        lanes: Of an ``If``, each result with what either branch gives for it. Of a ``Loop``, each
            result with its first value, the body's input and the body's output.
    """

    op: str
    inputs: list[Value | None]
    attrs: Mapping[str, Any]
    scope: Scope
    source: str
    outputs: list[Value] = field(default_factory=list)
    lanes: list[tuple[Value, ...]] = field(default_factory=list)
    problem: Problem | None = None
    serial: int = field(default_factory=_serial.__next__)

    @property
    def blocks(self) -> list[Block]:
        return [value for value in self.attrs.values() if isinstance(value, Block)]


def common_shape(one: Dims, other: Dims) -> Dims:
    """What is known about a tensor that has either shape."""
    if one is None or other is None or len(one) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(one, other, strict=True))


def refined_shape(one: Dims, other: Dims) -> Dims:
    """What is known about a tensor that has both shapes."""
    if one is None or other is None or len(one) != len(other):
        return other if one is None else one
    return tuple(b if a is None else a for a, b in zip(one, other, strict=True))
