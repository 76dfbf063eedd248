"""The graph that the tracer builds and the executor runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from savedflow.serializer.dtypes import Array, DType


@dataclass(frozen=True)
class Shape:
    """A partly known shape: ``None`` for an unknown dimension, or for ``dims`` of unknown rank."""

    dims: tuple[int | None, ...] | None


@dataclass(frozen=True, eq=False)
class ListConstant:
    """What a constant variant tensor holds. An item is ``None`` if it is unset."""

    items: tuple[Array | None, ...]
    dtype: DType
    shape: Shape
    limit: int


@dataclass(frozen=True)
class FunctionRef:
    name: str
    attrs: "Mapping[str, AttrValue]" = field(default_factory=dict)


AttrItem: TypeAlias = bytes | int | float | bool | DType | Shape | Array | FunctionRef
AttrValue: TypeAlias = AttrItem | tuple[AttrItem, ...]


class Output(NamedTuple):
    """One result of a node, counted across all of the op's outputs, or a function's argument."""

    node: str
    position: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.position}"

    @classmethod
    def parse(cls, name: str) -> "Output":
        """The tensor that a top-level graph calls ``node:1``, or ``node`` for the first."""
        node, colon, position = name.rpartition(":")
        return cls(node, int(position)) if colon and position.isdecimal() else cls(name)


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: tuple[Output, ...] = ()
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    controls: tuple[str, ...] = ()
    device: str = ""


class Argument(NamedTuple):
    name: str
    dtype: DType


@dataclass(frozen=True)
class Function:
    """``returns`` holds one value for each of ``outputs``; ``effects`` name nodes that must run."""

    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    nodes: tuple[Node, ...]
    returns: tuple[Output, ...]
    effects: tuple[str, ...] = ()
    attrs: Mapping[str, AttrValue] = field(default_factory=dict)
    input_attrs: Mapping[int, Mapping[str, AttrValue]] = field(default_factory=dict)
