"""What the traces of one save share: a library of functions, and the large constants."""

import bisect
import re
from collections.abc import Container, Hashable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import xxhash

from savedflow.engine.runtime.cells import VariableCell
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Function, FunctionRef, Node
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ops import OpSignature
from savedflow.serializer.graph.specs import TensorSpec

LARGE_BYTES = 4096
HANDLE = TensorSpec([], DType.resource)

# These name functions that TensorFlow derives again when it needs them.
_DERIVED = ("forward_function_name", "backward_function_name")


@dataclass(frozen=True, eq=False)
class Capture:
    """Something outside a function that reaches it as an extra argument, known by identity."""

    source: object
    spec: TensorSpec


@dataclass(frozen=True)
class Trace:
    """``function`` takes the tensors of ``inputs``, which is (args, kwargs), then the captures."""

    function: Function
    inputs: tuple[tuple[Any, ...], dict[str, Any]]
    outputs: Any
    captures: tuple[Capture, ...]


def unique_name(wanted: str, taken: Container[str]) -> str:
    """``wanted`` in the characters that TensorFlow allows, numbered if it is taken."""
    base = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
    if base not in taken:
        return base

    def is_free(number: int) -> bool:
        return f"{base}_{number}" not in taken

    # Numbers are given in order, so a search finds their end without trying each.
    free = next(2**power for power in count() if is_free(2**power))
    return f"{base}_{bisect.bisect_left(range(free), True, lo=1, key=is_free)}"


def fingerprint(array: Array) -> Hashable:
    """Equal for arrays of one type, shape and content."""
    if array.dtype == object:
        return array.shape, tuple(array.flat)
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return array.dtype, array.shape, xxhash.xxh3_128_digest(content.data)


def is_large(array: Array) -> bool:
    text = sum(map(len, array.flat)) if array.dtype == object else 0
    return array.nbytes + text > LARGE_BYTES


class Session:
    """One save's tracing. Names count up from zero, so every save of a model gives the same."""

    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        self.custom_ops: dict[str, OpSignature] = {}
        self.library = Library(self.functions, self.custom_ops)
        self.inner_calls: dict[Hashable, dict[str, Any]] = {}
        self.traces: dict[Hashable, Trace] = {}
        self._numbers = count()
        self._constants: dict[Hashable, VariableCell] = {}
        self.adopted: dict[tuple[int, str], tuple[Library, str]] = {}

    def function_name(self, hint: str) -> str:
        """TensorFlow's loader takes this pattern apart to number the function afresh."""
        return f"__inference_{unique_name(hint, ())}_{next(self._numbers)}"

    def constant(self, array: Array) -> VariableCell:
        """The one cell that stores arrays equal to this one."""
        cell = VariableCell(DType.of(array.dtype), array.shape, "constant", array)
        return self._constants.setdefault(fingerprint(array), cell)

    def adopt(self, library: Library, name: str) -> str:
        """Copy in a function of another library, with its callees, and return its new name."""
        key = (id(library), name)
        if key not in self.adopted:
            function = library.function(name)
            fresh = self.function_name(re.sub(r"^__inference_|_\d+$", "", name))
            self.adopted[key] = (library, fresh)  # holding the library keeps its id its own
            self.functions[fresh] = replace(
                function,
                name=fresh,
                nodes=tuple(self._adopt_node(library, node) for node in function.nodes),
                attrs={k: v for k, v in function.attrs.items() if k not in _DERIVED},
            )
        return self.adopted[key][1]

    def _adopt_node(self, library: Library, node: Node) -> Node:
        if node.op in library.custom_ops:
            self.custom_ops[node.op] = library.custom_ops[node.op]
        names = {name: self.adopt(library, name) for name in library.callees(node)}
        if not names:
            return node

        def renamed(value: Any) -> Any:
            if isinstance(value, FunctionRef):
                return replace(value, name=names.get(value.name, value.name))
            return tuple(map(renamed, value)) if isinstance(value, tuple) else value

        attrs = {name: renamed(value) for name, value in node.attrs.items()}
        return replace(node, op=names.get(node.op, node.op), attrs=attrs)
