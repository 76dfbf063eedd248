"""What rules are written with: registering them, and emitting ops."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from savedflow.engine.runtime import registry
from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import GraphValue, active, is_tracing, signature_of
from savedflow.engine.tracing.tracer import PRINTED, Tracer, TracingRule, is_weak, registered
from savedflow.engine.tracing.words import as_words
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import ExecutionError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.tensors import to_array

_F = TypeVar("_F", bound=Callable[..., Any])
_UNSET = inspect.signature(np.sum).parameters["keepdims"].default  # NumPy's "no value given"

# A rule's parameter of this type arrives as a Tracer, whatever array-like the caller gave.
Traced: TypeAlias = Annotated[Any, Tracer]


def lowers(*functions: Any, view: bool = False) -> Callable[[_F], _F]:
    """Make the decorated function the rule for ``functions``. Its parameters have NumPy's names."""

    def register(rule: _F) -> _F:
        signature = inspect.signature(rule)
        traced = [name for name, p in signature.parameters.items() if p.annotation is Traced]

        def lower(*args: Any, **kwargs: Any) -> Any:
            given = {name: value for name, value in kwargs.items() if value is not _UNSET}
            try:
                bound = signature.bind(*args, **given)
            except TypeError as error:
                raise TypeError(
                    f"{error}. Traced, it takes only {', '.join(signature.parameters)}"
                ) from None
            for name in traced:
                bound.arguments[name] = tensor(bound.arguments[name])
            return rule(*bound.args, **bound.kwargs)

        registered.update(dict.fromkeys(functions, TracingRule(lower, view)))
        return rule

    return register


def read(x: Any) -> Any:
    """The array or traced value of a variable or asset; anything else as it is."""
    return x.read_value() if hasattr(x, "read_value") else x


def tensor(x: Any, dtype: Any = None) -> Any:
    """``x`` as a traced value, cast to ``dtype`` as ``np.asarray`` would."""
    x = read(x)
    if isinstance(x, list | tuple) and any(hasattr(i, "read_value") for i in nesting.flatten(x)):
        x = np.stack([tensor(item) for item in x])
    if isinstance(x, Tracer):
        return x if dtype is None else cast(x, dtype)
    if isinstance(x, np.matrix) or hasattr(x, "filled") or hasattr(x, "tocsr"):
        raise TypeError(
            f"a {type(x).__name__} computes differently from an array. Convert it first, with "
            "np.asarray, .filled() or .toarray()"
        )
    if x is None or isinstance(x, set | frozenset | dict):
        raise TypeError(f"{type(x).__name__} is not an array. Pass an array or a list")
    numeric = dtype is not None and DType.of(dtype) is not DType.string
    array = np.array(x, dtype) if numeric else np.array(to_array(x))
    if array.dtype == object:
        array = to_array(array, DType.string)
        if any(PRINTED.encode() in text for text in array.flat):
            raise refusal("A traced value cannot be formatted into text. Return the value itself.")
    kind = DType.of(array.dtype)
    return Tracer(GraphValue(kind, array.shape, constant=array.astype(kind.numpy, copy=False)))


def cast(x: Tracer, dtype: Any) -> Any:
    target = DType.of(dtype)
    if target is x.value.type:
        return x
    if DType.string in (target, x.value.type):
        raise TypeError(
            f"{x.value.type} cannot become {target}. Use savedflow.strings.to_number to parse text"
        )
    if x.value.constant is not None:
        return tensor(x.value.constant.astype(target.numpy))
    if target is DType.bool:
        return x != 0
    return op("Cast", x, shape=x.value.dims, DstT=target)


def result_type(*operands: Any) -> np.dtype[Any]:
    """NumPy's promotion, in which Python numbers and unknown dimensions are weak."""
    return np.result_type(*map(_promotes_as, operands))


def _promotes_as(x: Any) -> Any:
    if is_weak(x):
        return x.dtype.type(0).item() if isinstance(x, Tracer) else x
    return x if isinstance(x, np.dtype | type) else tensor(x).dtype


def promote(*operands: Any) -> list[Any]:
    dtype = result_type(*operands)
    if dtype.kind == "O" and not all(tensor(x).dtype == object for x in operands):
        raise TypeError("text and numbers cannot be mixed")
    return [tensor(x, dtype) for x in operands]


def _dim(size: Any) -> Any:
    """A size that may be traced, as far as it is known now."""
    if not isinstance(size, Tracer):
        return size
    if size.value.constant is not None:
        return int(size.value.constant)
    return size.factors[0] if size.factors and len(size.factors) == 1 else None


def ops(name: str, *inputs: Any, shapes: Sequence[Any], **attrs: Any) -> list[Any]:
    """Emit an op whose outputs have ``shapes``; outside a trace, run its kernel.

    A list input is a Python list. The attributes that follow from the inputs are filled in. One
    named ``shape`` is given as ``shape_attr``.
    """
    signature, tracing = signature_of(name), is_tracing()
    attrs = {
        key.removesuffix("_attr"): value.encode() if isinstance(value, str) else value
        for key, value in attrs.items()
    }
    flat: list[Any] = []
    for port, given in zip(signature.inputs, inputs, strict=True):
        listed = given if port.is_list else [given]
        items = [tensor(x) if tracing else to_array(read(x)) for x in listed]
        types = tuple(x.value.type if isinstance(x, Tracer) else DType.of(x.dtype) for x in items)
        attrs |= {port.number_attr: len(items), port.type_list_attr: types}
        attrs |= {port.type_attr: types[0]} if types else {}
        flat += items
    attrs.pop("", None)
    if not tracing:
        try:
            node = Node(name, name, attrs=attrs)
            run = registry.bind(registry.kernels()[name], node, signature)
            return list(map(as_words, run(*flat)))
        except ValueError as error:
            raise ExecutionError(f"{name} failed: {error}") from error
    dtypes = [d for port in signature.outputs for d in port.dtypes({**signature.defaults, **attrs})]
    dims = [None if shape is None else [_dim(size) for size in shape] for shape in shapes]
    results = list(zip(dtypes, dims, strict=True))
    return [Tracer(value) for value in active().add(name, [x.value for x in flat], attrs, results)]


def op(name: str, *inputs: Any, shape: Any, **attrs: Any) -> Any:
    """``ops`` for an op with one output."""
    return ops(name, *inputs, shapes=[shape], **attrs)[0]


def vector(sizes: Sequence[Any], dtype: Any = np.int32) -> Any:
    """Integers, some of them traced, as the one tensor that ops take for a shape."""
    if not any(isinstance(size, Tracer) for size in sizes):
        return tensor(np.array(sizes, dtype))
    return op("Pack", [tensor(size, dtype) for size in sizes], shape=[len(sizes)])
