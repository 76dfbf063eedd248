"""Which functions a model serves, and each as a signature: flat tensors by keyword, to a dict."""

import inspect
import logging
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from savedflow.engine.objects.arguments import Fit, Parameters, show
from savedflow.engine.objects.calls import tensor_specs
from savedflow.engine.objects.functions import ConcreteFunction
from savedflow.engine.objects.module import FUNCTIONS
from savedflow.engine.tracing.functions import TracedFunction
from savedflow.engine.tracing.session import Session, Trace
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError, TracingError
from savedflow.serializer.formats.savedmodel.meta_graphs import INIT_SIGNATURE
from savedflow.serializer.formats.savedmodel.object_graph import FunctionSpec
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import Argument, Function, FunctionRef, Node, Output, Shape
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE
from savedflow.serializer.graph.specs import Spec, TensorSpec

_FullArgSpec = namedtuple("FullArgSpec", inspect.FullArgSpec._fields)  # type: ignore[misc]
_log = logging.getLogger("savedflow")


@dataclass(frozen=True, eq=False)
class Export:
    """A signature. ``trace`` takes ``inputs`` in their order, and returns a dict."""

    trace: Trace
    inputs: Mapping[str, TensorSpec]
    defaults: Mapping[str, Array]


def chosen_functions(signatures: Any) -> dict[str, Any]:
    """``signatures`` is a function, or a mapping from key to function."""
    chosen = (
        dict(signatures) if isinstance(signatures, Mapping) else {DEFAULT_SIGNATURE: signatures}
    )
    for key, function in chosen.items():
        if not isinstance(key, str) or key in ("", INIT_SIGNATURE):
            raise InvalidArgumentError(f"{key!r} cannot name a signature. Use another string.")
        if not isinstance(function, FUNCTIONS):
            chosen[key] = function = default_function(function) or function
        if not isinstance(function, FUNCTIONS):
            raise InvalidArgumentError(
                f"The signature {key!r} is a {type(function).__name__}. "
                "Give a function that has @savedflow.function, or one of a loaded model."
            )
    return chosen


def default_function(obj: object) -> Any:
    """The object's ``__call__``, if that is a function that can be saved."""
    call = getattr(obj, "__call__", None)  # noqa: B004
    return call if isinstance(call, FUNCTIONS) else None


def function_spec(function: Any) -> FunctionSpec | None:
    if isinstance(function, ConcreteFunction):
        return function.kind.spec
    if not isinstance(function, TracedFunction):
        return function.spec  # type: ignore[no-any-return]
    found = function.signature.parameters.values()
    positional = [p for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keywords = [p for p in found if p.kind is p.KEYWORD_ONLY]
    arguments = _FullArgSpec(  # type: ignore[call-arg]
        args=[p.name for p in positional],
        varargs=next((p.name for p in found if p.kind is p.VAR_POSITIONAL), None),
        varkw=next((p.name for p in found if p.kind is p.VAR_KEYWORD), None),
        defaults=tuple(p.default for p in positional if p.default is not p.empty) or None,
        kwonlyargs=[p.name for p in keywords],
        kwonlydefaults={p.name: p.default for p in keywords if p.default is not p.empty} or None,
        annotations={},
    )
    return FunctionSpec(arguments, input_signature=function.input_signature)


def export(
    session: Session, key: str, function: Any, traces: Sequence[Trace], *, implied: bool
) -> Export:
    """``implied`` says that the user did not ask for this signature."""
    parameters = Parameters.of(function_spec(function))
    trace = _served_trace(key, function.name, parameters, traces, implied)
    if isinstance(function, ConcreteFunction) and _is_flat(trace, function.inputs):
        return Export(trace, function.inputs, function.defaults)
    inputs = _inputs(key, parameters.bind(*trace.inputs))
    return Export(_wrapper(session, key, trace, inputs), dict(sorted(inputs.items())), {})


def _is_flat(trace: Trace, inputs: Mapping[str, TensorSpec]) -> bool:
    outputs = trace.outputs
    is_dict = isinstance(outputs, dict) and all(isinstance(x, Spec) for x in outputs.values())
    return is_dict and not trace.inputs[0] and len(trace.inputs[1]) == len(inputs)


def _served_trace(
    key: str, name: str, parameters: Parameters, traces: Sequence[Trace], implied: bool
) -> Trace:
    """Of several traces, those with the default of each Python argument come first."""

    def uses_defaults(trace: Trace) -> bool:
        bound = parameters.bind(*trace.inputs)
        plain = {n: v for n, v in bound.items() if n in parameters.defaults and not tensor_specs(v)}
        return not Fit(plain, {}, parameters.defaults).differences

    candidates = [trace for trace in traces if uses_defaults(trace)] or traces
    if len(candidates) == 1:
        return candidates[0]
    remedy = f"Give {name} an input_signature, or pass a function that has one as `signatures`."
    if not implied or not candidates:
        raise TracingError(
            f"The signature {key!r} needs one trace, but {name} has {len(traces)}. {remedy}"
        )
    first = show(list(parameters.bind(*candidates[0].inputs).values()))
    _log.warning(f"{name} has {len(traces)} traces; {key!r} serves the first, {first}. {remedy}")
    return candidates[0]


def _inputs(key: str, arguments: Mapping[str, Any]) -> dict[str, TensorSpec]:
    """Each tensor by keyword, in the trace's order. A composite ``x`` is ``x``, ``x_1``, ..."""
    inputs: dict[str, TensorSpec] = {}
    for parameter, value in arguments.items():
        start = (parameter.replace("#", "args_"),)
        for path, spec in nesting.leaves(value, expand=False, path=start):
            named = isinstance(spec, TensorSpec) and spec.name
            base = named or "_".join(map(str, path))
            for place, part in enumerate(tensor_specs(spec)):
                name = f"{base}_{place}" if place else base
                if name in inputs:
                    raise TracingError(
                        f"The signature {key!r} has two inputs called {name!r}. "
                        "Give each TensorSpec a name of its own."
                    )
                inputs[name] = TensorSpec(part.shape, part.type, name)
    return inputs


def _outputs(key: str, structure: Any) -> dict[str, Any]:
    """Named as TensorFlow names them: by their keys in a dict, else ``output_0`` and so on."""
    outputs = {}
    for place, (path, spec) in enumerate(nesting.leaves(structure, expand=False)):
        is_named = isinstance(structure, Mapping) or hasattr(structure, "_fields")
        name = "_".join(map(str, path)) if is_named else f"output_{place}"
        if name in outputs:
            raise TracingError(
                f"The signature {key!r} has two outputs called {name!r}. Rename one."
            )
        if isinstance(spec, Spec):
            outputs[name] = spec
    return outputs


def call_node(name: str, function: Function, inputs: Sequence[Output]) -> Node:
    attrs = {
        "Tin": tuple(argument.dtype for argument in function.inputs),
        "Tout": tuple(argument.dtype for argument in function.outputs),
    }
    return Node(
        name, "StatefulPartitionedCall", tuple(inputs), {**attrs, "f": FunctionRef(function.name)}
    )


def _wrapper(session: Session, key: str, trace: Trace, inputs: Mapping[str, TensorSpec]) -> Trace:
    """A function that calls ``trace``, with its inputs and outputs sorted by name."""
    outputs, positions = _outputs(key, trace.outputs), iter(range(len(trace.function.outputs)))
    parts = {
        name: [(next(positions), part) for part in tensor_specs(spec)]
        for name, spec in outputs.items()
    }
    results = [result for name in sorted(parts) for result in parts[name]]
    keywords = sorted(inputs)
    specs = [*(inputs[name] for name in keywords), *(capture.spec for capture in trace.captures)]
    arguments = [Argument(f"input_{place}", spec.type) for place, spec in enumerate(specs)]
    order = [*map(keywords.index, inputs), *range(len(keywords), len(specs))]
    call = call_node("call", trace.function, [Output(arguments[place].name) for place in order])
    returned = [
        Node(
            f"Identity_{place}",
            "Identity",
            (Output(call.name, position),),
            {"T": spec.type, "_output_shapes": (Shape(spec.shape),)},
        )
        for place, (position, spec) in enumerate(results)
    ]
    function = Function(
        session.function_name("signature_wrapper"),
        tuple(arguments),
        tuple(Argument(f"output_{place}", spec.type) for place, (_, spec) in enumerate(results)),
        (call, *returned),
        tuple(Output(node.name) for node in returned),
        (call.name,),
        {"_input_shapes": tuple(Shape(spec.shape) for spec in specs)} if specs else {},
        {place: {"_user_specified_name": name.encode()} for place, name in enumerate(keywords)},
    )
    session.functions[function.name] = function
    return Trace(function, ((), {name: inputs[name] for name in keywords}), outputs, trace.captures)
