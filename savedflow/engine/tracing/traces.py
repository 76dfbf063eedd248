"""Runs a Python callable on traced values, and gives the graph function that it amounts to."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from savedflow.engine.tracing.builder import GraphBuilder, GraphValue
from savedflow.engine.tracing.engine import tensor
from savedflow.engine.tracing.session import Session, Trace
from savedflow.engine.tracing.tracer import Tracer
from savedflow.serializer.errors import InvalidArgumentError, TracingError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.specs import TensorSpec


def bind(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any], name: str
) -> inspect.BoundArguments:
    """A call in its one canonical form: positional where possible, with the defaults."""
    try:
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InvalidArgumentError(f"{name}{signature} cannot take this call: {error}.") from None
    bound.apply_defaults()
    return bound


def _name_specs(bound: inspect.BoundArguments) -> None:
    """Name each spec that has no name after its parameter, and its place within that."""
    for parameter, value in bound.arguments.items():
        keywords = bound.signature.parameters[parameter].kind is inspect.Parameter.VAR_KEYWORD
        named = [
            TensorSpec(leaf.shape, leaf.type, leaf.name or "_".join(map(str, path)))
            if isinstance(leaf, TensorSpec)
            else leaf
            for path, leaf in nesting.leaves(
                value, expand=False, path=() if keywords else (parameter,)
            )
        ]
        bound.arguments[parameter] = nesting.pack(value, named, expand=False)


def _result(leaf: Any, name: str) -> Any:
    try:
        return None if leaf is None else tensor(leaf)
    except (InvalidArgumentError, TypeError):
        raise TracingError(
            f"{name} returned a {type(leaf).__name__}. "
            "Return arrays, or lists, tuples, named tuples and dicts of them."
        ) from None


def trace(
    session: Session,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    name: str,
) -> Trace:
    """Trace a call whose arguments are nests of specs and Python values."""
    bound = bind(inspect.signature(function), args, kwargs or {}, name)
    _name_specs(bound)
    inputs = (bound.args, bound.kwargs)
    graph = GraphBuilder(session)
    arguments: list[GraphValue] = []

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, TensorSpec):
            return leaf
        arguments.append(graph.argument(leaf.name or "component", leaf.type, leaf.shape))
        return Tracer(arguments[-1])

    with graph.recording():
        traced_args, traced_kwargs = nesting.map_leaves(stand_in, inputs)
        returned = function(*traced_args, **traced_kwargs)
        results = nesting.map_leaves(lambda leaf: _result(leaf, name), returned, expand=False)
        returns = graph.returns([x.value for x in nesting.flatten(results) if x is not None])
    captured = graph.captures.values()
    finished = graph.finish(name, [*arguments, *(value for _, value in captured)], returns)
    session.functions.update({**graph.callees, finished.name: finished})
    outputs = nesting.map_leaves(lambda x: None if x is None else x.spec, results)
    return Trace(finished, inputs, outputs, tuple(capture for capture, _ in captured))
