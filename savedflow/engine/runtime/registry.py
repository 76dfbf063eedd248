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
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.ops import OpSignature, Port

_F = TypeVar("_F", bound=Callable[..., Any])
_FAMILIES = "savedflow.engine.runtime.kernels"
_PROMOTES_BY_VALUE = np.lib.NumpyVersion(np.__version__) < "2.0.0"

Run: TypeAlias = Callable[..., Sequence[Any]]
Plans: TypeAlias = Callable[[str], Callable[[Sequence[Array]], list[Array]]]  # by function name


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    per_node: bool
    keywords: tuple[str, ...]
    built_in: bool = True


_kernels: dict[str, Kernel] = {}


def import_families(package: str) -> None:
    """Each of its modules registers its kernels or rules as it is imported."""
    for family in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{family.name}")


def keywords_of(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)


def kernel(
    *ops: str, per_node: bool = False, attrs_of: Callable[..., Any] | None = None
) -> Callable[[_F], _F]:
    """Register the decorated function as the kernel of ``ops``.

    With ``per_node`` the function takes only the attributes, is called once for each node, and
    returns the function of the inputs. That suits a compiled pattern or a random generator.
    With ``attrs_of`` it takes the attributes of that other kernel, to pass them on.
    """

    def register(function: _F) -> _F:
        keywords = keywords_of(attrs_of or function)
        _kernels.update(dict.fromkeys(ops, Kernel(function, per_node, keywords)))
        return function

    return register


@functools.cache
def kernels() -> Mapping[str, Kernel]:
    """Every kernel by op, with the built-in families imported."""
    import_families(_FAMILIES)
    return _kernels


def register_kernel(op: str) -> Callable[[_F], _F]:
    """Let models run ``op``, which savedflow lacks, by calling the decorated function.

    The function takes the op's inputs as arrays by position, and any attributes that it needs by
    keyword only. It returns an array, or a tuple of them if the op has several outputs, and must
    not change its inputs.
    """
    if op in kernels() and kernels()[op].built_in:
        raise InvalidArgumentError(f"savedflow has its own kernel for {op}, which must stay.")

    def register(function: _F) -> _F:
        _kernels[op] = Kernel(function, False, keywords_of(function), built_in=False)
        return function

    return register


def _as_value(result: Any) -> Any:
    """NumPy turns rank-0 results into scalars; between nodes they are arrays."""
    if isinstance(result, bytes):
        return np.array(result, dtype=object)
    return np.asarray(result) if isinstance(result, np.generic) else result


def _slots(ports: Sequence[Port], attrs: Mapping[str, Any]) -> list[int | slice]:
    slots: list[int | slice] = []
    start = 0
    for port in ports:
        count = port.count(attrs)
        slots.append(slice(start, start + count) if port.is_list else start)
        start += count
    return slots


def _with_attrs(found: Kernel, offered: Mapping[str, Any]) -> Callable[..., Any]:
    keywords = {name: offered[name] for name in found.keywords if name in offered}
    if found.per_node:
        made: Callable[..., Any] = found.function(**keywords)
        return made
    return functools.partial(found.function, **keywords) if keywords else found.function


def bind(found: Kernel, node: Node, signature: OpSignature, **context: Any) -> Run:
    """A function from the node's flat inputs to its flat outputs.

    A kernel can ask by keyword for ``node``, and for anything in ``context``.
    """
    attrs, outputs = signature.with_defaults(node.attrs), signature.outputs
    call = _with_attrs(found, ChainMap({"node": node, **context}, attrs))  # type: ignore[arg-type]
    if any(port.is_list for port in signature.inputs):
        call = _grouping(call, _slots(signature.inputs, attrs))

    def run_for_one(*values: Any) -> list[Any]:
        result = call(*values)
        return [result if type(result) is np.ndarray else _as_value(result)]

    def run_for_list(*values: Any) -> list[Any]:
        return [item if type(item) is np.ndarray else _as_value(item) for item in call(*values)]

    def run(*values: Any) -> list[Any]:
        return [
            _as_value(item)
            for port, result in zip(outputs, call(*values) or (), strict=True)
            for item in (result if port.is_list else (result,))
        ]

    chosen = run if len(outputs) != 1 else run_for_list if outputs[0].is_list else run_for_one
    if _PROMOTES_BY_VALUE and found.built_in:
        return _casting(chosen, outputs, attrs)
    return chosen


def _casting(run: Run, outputs: Sequence[Port], attrs: Mapping[str, Any]) -> Run:
    """NumPy 1 widens a scalar or a bfloat16 that meets a Python number, so narrow it again."""
    try:
        types = [dtype.numpy for port in outputs for dtype in port.dtypes(attrs)]
    except KeyError:  # the node does not state them
        return run

    def cast(*values: Any) -> list[Any]:
        return [
            item.astype(dtype, copy=False) if type(item) is np.ndarray else item
            for item, dtype in zip(run(*values), types, strict=True)
        ]

    return cast


def _grouping(call: Callable[..., Any], slots: Sequence[int | slice]) -> Callable[..., Any]:
    def grouped(*values: Any) -> Any:
        flat = list(values)
        return call(*[flat[slot] for slot in slots])

    return grouped
