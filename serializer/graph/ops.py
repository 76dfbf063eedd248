"""The inputs, outputs and default attributes of every op in stock TensorFlow.

Graphs leave out attributes that have their default, and function bodies refer to results by the
op's name for them, so neither can be read or written without this table. It is generated from
TensorFlow's op registry by ``scripts/generate_op_signatures.py``.
"""

import functools
import json
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import AttrItem, AttrValue, FunctionRef, Shape

CALL_OPS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})


@dataclass(frozen=True)
class Port:
    """An op's input or output: one tensor, or a list whose length an attribute gives."""

    name: str
    dtype: DType | None = None
    type_attr: str = ""
    number_attr: str = ""
    type_list_attr: str = ""
    is_ref: bool = False

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def count(self, attrs: Mapping[str, Any]) -> int:
        """How many tensors this port has in a node with these attributes."""
        if self.type_list_attr:
            return len(attrs[self.type_list_attr])
        return int(attrs[self.number_attr]) if self.number_attr else 1

    def dtypes(self, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
        """One type for each tensor that this port has in a node with these attributes."""
        if self.type_list_attr:
            return tuple(attrs[self.type_list_attr])
        return (self.dtype or attrs[self.type_attr],) * self.count(attrs)


@dataclass(frozen=True)
class OpSignature:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    defaults: Mapping[str, AttrValue]
    stateful: bool
    function_attrs: tuple[str, ...] = ()

    def with_defaults(self, attrs: Mapping[str, AttrValue]) -> Mapping[str, Any]:
        """A view of a node's ``attrs``, which decodes none that is not read."""
        return ChainMap(attrs, self.defaults)  # type: ignore[arg-type]


_DECODERS: dict[str, Callable[[Any], AttrItem]] = {
    "string": lambda text: text.encode("latin-1"),
    "int": int,
    "float": float,
    "bool": bool,
    "type": DType.from_number,
    "shape": lambda dims: Shape(
        None if dims is None else tuple(None if d < 0 else d for d in dims)
    ),
    "func": FunctionRef,
}


@functools.cache
def _table() -> dict[str, Any]:
    text = resources.files(__package__).joinpath("op_signatures.json").read_bytes()
    table: dict[str, Any] = json.loads(text)
    return table


def _port(name: str, number: int, *rest: Any) -> Port:
    return Port(name, DType.from_number(number) if number else None, *rest)


@functools.cache
def stock_signature(op: str) -> OpSignature | None:
    """The signature of ``op``, or ``None`` for an op that stock TensorFlow lacks."""
    if op not in _table():
        return None
    inputs, outputs, defaults, stateful, *function_attrs = _table()[op]
    return OpSignature(
        op,
        tuple(_port(*port) for port in inputs),
        tuple(_port(*port) for port in outputs),
        {
            name: tuple(map(_DECODERS[kind], value)) if is_list else _DECODERS[kind](value)
            for name, (kind, value, is_list) in defaults.items()
            if (kind, value) != ("type", 0)
        },
        stateful,
        tuple(function_attrs),
    )
