"""How well the arguments of a call fit one saved trace."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from savedflow.engine.objects.variable import Variable
from savedflow.engine.tracing import state
from savedflow.engine.tracing.builder import is_tracing
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.formats.savedmodel.object_graph import FunctionSpec
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import Shape
from savedflow.serializer.graph.specs import CompositeSpec, OpaqueSpec, RaggedSpec, Spec, TensorSpec
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor

_CAST, _OTHER_KIND = 1, 2  # what a conversion costs: float64 to float32, and int to float


@dataclass(frozen=True)
class Parameters:
    """The names of a function's positional parameters, and the defaults of all."""

    names: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: FunctionSpec | None) -> "Parameters":
        if spec is None:
            return cls()
        names = tuple(getattr(spec.arguments, "args", None) or ())
        positional = getattr(spec.arguments, "defaults", None) or ()
        defaults = dict(zip(reversed(names), reversed(positional), strict=False))
        defaults |= getattr(spec.arguments, "kwonlydefaults", None) or {}
        return cls(names[1:] if spec.is_method or names[:1] == ("self",) else names, defaults)

    def bind(self, args: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments by name, in the order in which their tensors are passed."""
        names = [*self.names, *(f"#{place + 1}" for place in range(len(self.names), len(args)))]
        bound = dict(zip(names, args, strict=False))
        if twice := bound.keys() & kwargs.keys():
            raise InvalidArgumentError(
                f"The argument {min(twice)!r} was given both by position and by keyword."
            )
        return bound | dict(sorted(kwargs.items()))


class Fit:
    """The comparison of a call with a trace.

    Attributes:
        tensors: The flat arguments for the trace, if there are no ``differences``.
        cost: Grows with each argument that had to be converted.
        unsupported: Set if the trace takes a type that savedflow does not know.
    """

    def __init__(
        self, expected: Mapping[str, Any], given: Mapping[str, Any], defaults: Mapping[str, Any]
    ) -> None:
        self.tensors: list[Any] = []
        self.differences: list[str] = []
        self.cost = 0
        self.unsupported: UnsupportedError | None = None
        for name, wanted in expected.items():
            if name in given or name in defaults:
                self._compare(wanted, given[name] if name in given else defaults[name], name)
            else:
                self.differences.append(f"Argument {name} is missing.")
        for name in (name for name in given if name not in expected):
            if name in defaults:  # the trace was made with the default
                self._compare(defaults[name], given[name], name)
            else:
                self.differences.append(f"Argument {name} is not one that it takes.")

    def _compare(self, wanted: Any, value: Any, path: str) -> None:
        if isinstance(wanted, Spec):
            self._tensor(wanted, value, f"Argument {path}")
        elif isinstance(wanted, Mapping) and isinstance(value, Mapping) and {*wanted} == {*value}:
            for key in sorted(wanted):
                self._compare(wanted[key], value[key], f"{path}[{key!r}]")
        elif isinstance(wanted, list | tuple) and _same_places(wanted, value):
            for place, (inner, item) in enumerate(zip(wanted, value, strict=True)):
                self._compare(inner, item, f"{path}[{place}]")
        elif _equal(wanted, value):
            self.cost += type(wanted) is not type(value)
        else:
            self.differences.append(
                f"Argument {path} must be {show(wanted)}, but is {show(value)}."
            )

    def _tensor(self, spec: Spec, value: Any, what: str) -> None:
        try:
            self.tensors += convert(spec, value, what)
        except InvalidArgumentError as error:
            self.differences.append(str(error))
        except UnsupportedError as error:
            self.differences.append(str(error))
            self.unsupported = error
        else:
            if isinstance(spec, TensorSpec | RaggedSpec):
                self.cost += _cost(spec.type, value)


def convert(spec: Spec, value: Any, what: str) -> list[Any]:
    """The dense tensors of ``value``, which must meet ``spec``."""
    if isinstance(value, Variable) and _takes_variable(spec):
        capture, handle = value.captured()
        return [state.capture(capture.source, capture.spec, handle)]
    if isinstance(spec, TensorSpec):
        return [state.conform(spec, value, what)]
    if _takes_variable(spec):
        raise InvalidArgumentError(f"{what} must be a Variable, but is {show(value)}.")
    if is_tracing() and _has_parts_of(spec, value):
        parts = zip(spec.components, nesting.flatten(value), strict=True)
        return [state.conform(inner, part, what) for inner, part in parts]
    return nesting.flatten(spec.convert(value, what))


def _takes_variable(spec: Spec) -> bool:
    return (
        spec.name == "VariableSpec" if isinstance(spec, OpaqueSpec) else spec.type is DType.resource
    )


def _has_parts_of(spec: CompositeSpec, value: Any) -> bool:
    kind = RaggedTensor if isinstance(spec, RaggedSpec) else SparseTensor
    return isinstance(value, kind) and len(nesting.flatten(value)) == len(spec.components)


def _cost(dtype: DType, value: Any) -> int:
    first = value
    while isinstance(first, RaggedTensor) or (isinstance(first, list | tuple) and first):
        first = first.values if isinstance(first, RaggedTensor) else first[0]
    typed = getattr(first, "dtype", None)
    given = typed if isinstance(typed, np.dtype) else np.asarray(first).dtype
    if typed is not None and given == dtype.numpy:
        return 0
    return _CAST if dtype is DType.string or given.kind == dtype.numpy.kind else _OTHER_KIND


def _same_places(wanted: Any, value: Any) -> bool:
    if not isinstance(value, list | tuple) or len(wanted) != len(value):
        return False
    fields = [item._fields for item in (wanted, value) if hasattr(item, "_fields")]
    return len(set(fields)) <= 1


def _equal(wanted: Any, value: Any) -> bool:
    """Whether ``value`` is the Python value that a trace was made for."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(wanted, np.ndarray):
        plain = isinstance(value, np.ndarray | list | tuple | int | float)
        return plain and np.array_equal(wanted, value)
    if isinstance(wanted, DType):
        return isinstance(value, DType | str | np.dtype | type) and _names(wanted, value)
    if isinstance(wanted, Shape):
        return wanted.dims == (tuple(value) if isinstance(value, list | tuple) else None) and (
            value is None or isinstance(value, list | tuple)
        )
    if isinstance(wanted, str) and isinstance(value, bytes):
        return wanted.encode() == value
    if not isinstance(value, bool | int | float | str | None):
        return False
    return bool(wanted == value or (wanted != wanted and value != value))  # NaN fits NaN


def _names(dtype: DType, value: Any) -> bool:
    try:
        return DType.of(value) is dtype
    except InvalidArgumentError:
        return False


def show(value: Any) -> str:
    """An argument or its spec, briefly."""
    if isinstance(value, Spec):
        return str(value)
    if hasattr(value, "dtype") and hasattr(value, "shape") and not isinstance(value, type):
        return f"an array of {value.dtype} {value.shape}"
    if not any(isinstance(leaf, Spec) for leaf in nesting.flatten(value, expand=False)):
        return reprlib.repr(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {show(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(show, value))}]"
