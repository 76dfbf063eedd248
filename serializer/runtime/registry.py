"""The table of kernels, and how a node is bound to its kernel.

A kernel is a function with one positional parameter for each input of its op (a list for a list
input) and a keyword-only parameter for each attribute that it uses, named as TensorFlow names it
and with the op's default filled in. It returns its one output, or a tuple with an item for each
output (a list for a list output). It never changes its inputs, may return views of them, and
reports bad input by raising ``ValueError``; the executor adds the node's name.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.ops import OpSignature, Port

_F = TypeVar("_F", bound=Callable[..., Any])
_FAMILIES = "savedflow.serializer.runtime.kernels"


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    per_node: bool
    keywords: tuple[str, ...]


_kernels: dict[str, Kernel] = {}


def kernel(*ops: str, per_node: bool = False) -> Callable[[_F], _F]:
    """Register the decorated function as the kernel of ``ops``.

    With ``per_node`` the function takes only the attributes, is called once for each node, and
    returns the function of the inputs. That suits a compiled pattern or a random generator.
    """

    def register(function: _F) -> _F:
        parameters = inspect.signature(function).parameters.values()
        keywords = tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
        _kernels.update(dict.fromkeys(ops, Kernel(function, per_node, keywords)))
        return function

    return register


@functools.cache
def kernels() -> Mapping[str, Kernel]:
    """Every kernel by op, with the built-in families imported."""
    for family in pkgutil.iter_modules(importlib.import_module(_FAMILIES).__path__):
        importlib.import_module(f"{_FAMILIES}.{family.name}")
    return _kernels


def _as_value(result: Any) -> Any:
    """NumPy turns rank-0 results into scalars; between nodes they are arrays."""
    if isinstance(result, np.generic):
        return np.asarray(result)
    return np.array(result, dtype=object) if isinstance(result, bytes) else result


def _slots(ports: Sequence[Port], attrs: Mapping[str, Any]) -> list[int | slice]:
    slots: list[int | slice] = []
    start = 0
    for port in ports:
        count = len(port.dtypes(attrs)) if port.is_list else 1
        slots.append(slice(start, start + count) if port.is_list else start)
        start += count
    return slots


def bind(
    found: Kernel, node: Node, signature: OpSignature, **context: Any
) -> Callable[..., list[Any]]:
    """A function from the node's flat inputs to its flat outputs.

    A kernel can ask by keyword for ``node``, and for anything in ``context``.
    """
    attrs = {**signature.defaults, **node.attrs}
    offered = {**attrs, "node": node, **context}
    keywords = {name: offered[name] for name in found.keywords if name in offered}
    call = (
        found.function(**keywords)
        if found.per_node
        else functools.partial(found.function, **keywords)
    )
    inputs, outputs = _slots(signature.inputs, attrs), signature.outputs

    def run(*values: Any) -> list[Any]:
        flat = list(values)
        results = call(*[flat[slot] for slot in inputs])
        grouped = (results,) if len(outputs) == 1 else results or ()
        return [
            _as_value(item)
            for port, result in zip(outputs, grouped, strict=True)
            for item in (result if port.is_list else (result,))
        ]

    return run
