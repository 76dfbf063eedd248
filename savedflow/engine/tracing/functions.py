"""The ``function`` decorator: runs as plain Python, and remembers what to trace when saved."""

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any, TypeAlias, overload

import numpy as np

from savedflow.engine.tracing.arraylike import ArrayLike
from savedflow.engine.tracing.builder import active, is_tracing
from savedflow.engine.tracing.session import Session, Trace
from savedflow.engine.tracing.state import conform
from savedflow.engine.tracing.tracer import Tracer
from savedflow.engine.tracing.traces import bind, trace
from savedflow.engine.tracing.words import as_words
from savedflow.serializer.errors import InvalidArgumentError, TracingError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.specs import CompositeSpec, Spec, TensorSpec
from savedflow.serializer.graph.tensors import to_array

Call: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class _Unsaveable:
    """Stands for an argument that is neither an array nor a value that a SavedModel can hold."""

    kind: str


def _describe(leaf: Any) -> Any:
    if isinstance(leaf, Tracer):
        return leaf.spec
    if isinstance(leaf, np.ndarray | np.generic | ArrayLike):
        try:
            return TensorSpec(leaf.shape, leaf.dtype)
        except InvalidArgumentError:
            return _Unsaveable(f"array of {leaf.dtype}")
    if leaf is None or type(leaf) in (bool, int, float, str):
        return leaf
    return _Unsaveable(type(leaf).__name__)


def _unsaveable(call: Call) -> list[str]:
    return [leaf.kind for leaf in nesting.flatten(call) if isinstance(leaf, _Unsaveable)]


def _is_text(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and (
        leaf.dtype.kind in "SUT"
        or (leaf.dtype == object and not {str, bytes}.isdisjoint(map(type, leaf.flat)))
    )


def _with_bytes(value: Any) -> Any:
    """Text arrays as the saved function will see them. Other arguments keep their identity."""
    if not any(map(_is_text, nesting.flatten(value, expand=False))):
        return value
    return nesting.map_leaves(
        lambda x: as_words(to_array(x)) if _is_text(x) else x, value, expand=False
    )


def _conformed(specs: Any, value: Any, what: str) -> Any:
    """``value`` converted to a nest of specs, in which a list may stand for one tensor."""
    if isinstance(specs, TensorSpec):
        return as_words(conform(specs, value, what))
    if isinstance(specs, CompositeSpec):
        return value if is_tracing() else specs.convert(value, what)
    keys = list(specs) if isinstance(specs, dict) else range(len(specs))
    if isinstance(specs, dict):
        matches = isinstance(value, dict) and value.keys() == specs.keys()
    else:
        matches = isinstance(value, list | tuple) and len(value) == len(specs)
    if not matches:
        raise InvalidArgumentError(f"{what} must have the structure {specs}.")
    parts = {key: _conformed(specs[key], value[key], f"{what}[{key!r}]") for key in keys}
    flat = nesting.flatten(parts, expand=False)
    return nesting.pack(specs, flat, expand=False)


class TracedFunction:
    """A function or method that is saved as graphs. Like methods, bound ones compare equal."""

    def __init__(
        self,
        python_function: Callable[..., Any],
        input_signature: Sequence[Any] | None = None,
        calls: dict[str, Call] | None = None,
    ) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function = python_function
        self.name: str = getattr(python_function, "__name__", type(python_function).__name__)
        self.input_signature = None if input_signature is None else tuple(input_signature)
        self._calls = {} if calls is None else calls
        self._calls_by_instance: dict[int, dict[str, Call]] = {}

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.python_function)

    @property
    def calls(self) -> list[Call]:
        """The distinct calls so far, with specs in place of arrays."""
        return list(self._calls.values())

    def __get__(self, instance: object, owner: type | None = None) -> "TracedFunction":
        if instance is None or isinstance(self.python_function, MethodType):
            return self
        key = id(instance)
        if key not in self._calls_by_instance:
            weakref.finalize(instance, self._calls_by_instance.pop, key, None)
        calls = self._calls_by_instance.setdefault(key, {})
        method = MethodType(self.python_function, instance)
        return TracedFunction(method, self.input_signature, calls)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedFunction) and self._calls is other._calls

    def __hash__(self) -> int:
        return id(self._calls)

    def __repr__(self) -> str:
        return f"<savedflow.function {self.name}{self.signature}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = bind(self.signature, args, kwargs, self.name)
        if self.input_signature is not None:
            return self.python_function(*self._conformed_args(bound), **bound.kwargs)
        args, kwargs = tuple(map(_with_bytes, bound.args)), bound.kwargs
        kwargs = {name: _with_bytes(value) for name, value in kwargs.items()}
        call = nesting.map_leaves(_describe, (args, kwargs), expand=False)
        result = self.python_function(*args, **kwargs)
        if not is_tracing():
            self._calls.setdefault(repr(call), call)
        elif not _unsaveable(call):
            active().session.inner_calls.setdefault(self, {}).setdefault(repr(call), call)
        return result

    def _conformed_args(self, bound: inspect.BoundArguments) -> list[Any]:
        specs = self.input_signature or ()
        names = bind(self.signature, specs, {}, f"The input_signature of {self.name}").arguments
        labels = [*names, *["args"] * len(specs)]
        converted = [
            _conformed(spec, value, f"The argument {label!r} of {self.name}")
            for spec, value, label in zip(specs, bound.args, labels, strict=False)
        ]
        return [*converted, *bound.args[len(specs) :]]


@overload
def function(
    python_function: Callable[..., Any], /, *, input_signature: Sequence[Any] | None = None
) -> TracedFunction: ...
@overload
def function(
    *, input_signature: Sequence[Any] | None = None
) -> Callable[[Callable[..., Any]], TracedFunction]: ...
def function(
    python_function: Callable[..., Any] | None = None,
    /,
    *,
    input_signature: Sequence[Any] | None = None,
) -> Any:
    """Mark a NumPy function or method to be traced into a graph when its model is saved.

    ``input_signature`` has a ``TensorSpec``, or a nest of them, for each leading argument. Without
    it, there is one trace for each kind of call made so far. Called on arrays, it just runs.
    """
    if input_signature is not None and not (
        isinstance(input_signature, list | tuple)
        and all(isinstance(x, Spec) for x in nesting.flatten(input_signature, expand=False))
    ):
        raise InvalidArgumentError(
            f"input_signature must be a list of TensorSpecs, not {input_signature!r}. "
            'Write it as [sf.TensorSpec([None, 3], "float32")].'
        )
    if python_function is None:
        return functools.partial(function, input_signature=input_signature)
    if not callable(python_function):
        raise InvalidArgumentError(
            f"{python_function!r} is not callable. Give specs by keyword: input_signature=[...]."
        )
    return TracedFunction(python_function, input_signature)


def untraced_error(path: str) -> TracingError:
    return TracingError(
        f"{path} has no traces to save. Give it @sf.function(input_signature=[...]), "
        "or call it on example arrays before saving."
    )


def _traces(session: Session, traced: TracedFunction) -> list[Trace]:
    calls: dict[str, Call]
    if traced.input_signature is not None:
        calls = {"": (traced.input_signature, {})}
    else:
        calls = {repr(call): call for call in traced.calls} | session.inner_calls.get(traced, {})
    for key, call in calls.items():
        if kinds := _unsaveable(call):
            raise TracingError(
                f"{traced.name} was called with a {kinds[0]}, which a saved function cannot take. "
                "Pass arrays, numbers, str, bool or None, in lists, tuples and dicts."
            )
        if (traced, key) not in session.traces:
            session.traces[traced, key] = trace(
                session, traced.python_function, *call, name=traced.name
            )
    return [session.traces[traced, key] for key in calls]


def trace_all(
    session: Session, functions: Iterable[TracedFunction]
) -> dict[TracedFunction, list[Trace]]:
    """The traces of each function, with those for the calls that the others make to it."""
    pending = list(functions)
    while True:
        before = len(session.traces)
        found = {traced: _traces(session, traced) for traced in pending}
        if len(session.traces) == before:
            return found
