"""The functions of a loaded TF2 model."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from savedflow.engine.objects.arguments import Fit, Parameters, show
from savedflow.engine.objects.calls import LoadedTrace, tensor_specs
from savedflow.engine.objects.copying import NotCopyable
from savedflow.engine.objects.signatures import Closure, LoadedSignature
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel.object_graph import (
    ConcreteFunctionObject,
    FunctionSpec,
)
from savedflow.serializer.graph.specs import TensorSpec


class LoadedFunction(NotCopyable):
    """Runs the first of its traces that fits the call with the least conversion."""

    def __init__(self, name: str, traces: Sequence[LoadedTrace], spec: FunctionSpec | None) -> None:
        self.name, self.traces, self.spec = name, traces, spec

    def __repr__(self) -> str:
        return f"<LoadedFunction {self.name!r} with {len(self.traces)} traces>"

    @functools.cached_property
    def parameters(self) -> Parameters:
        return Parameters.of(self.spec)

    @functools.cached_property
    def _expected(self) -> list[dict[str, Any]]:
        return [self.parameters.bind(*(trace.stored.inputs or ((), {}))) for trace in self.traces]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self.parameters.bind(args, kwargs)
        fits = [Fit(expected, given, self.parameters.defaults) for expected in self._expected]
        if not fits:
            raise InvalidArgumentError(
                f"The function {self.name!r} was saved without a trace, so it cannot run. "
                "Give it an input_signature, or call it once, before saving."
            )
        nearest = min(fits, key=lambda fit: (len(fit.differences), fit.cost))
        if not nearest.differences:
            return self.traces[fits.index(nearest)](nearest.tensors)
        if nearest.unsupported:
            raise nearest.unsupported
        listing = "".join(
            f"\n  {number}. {self.name}("
            + ", ".join(f"{name}={show(value)}" for name, value in expected.items())
            + ")"
            for number, expected in enumerate(self._expected, 1)
        )
        raise InvalidArgumentError(
            f"No saved trace of {self.name!r} fits this call. The nearest is number "
            f"{fits.index(nearest) + 1}: {' '.join(nearest.differences)}\nIts traces are:{listing}"
        )


class ConcreteFunction(LoadedSignature):
    """One trace: a signature, or a concrete function that was saved as an attribute.

    With ``nested``, it also takes its arguments as the Python function did.
    """

    def __init__(
        self,
        name: str,
        trace: LoadedTrace,
        kind: ConcreteFunctionObject,
        defaults: Mapping[str, Any],
        *,
        nested: bool,
    ) -> None:
        super().__init__(name, defaults, kind.positional)
        self.trace, self.kind = trace, kind
        self._nested = LoadedFunction(name, [trace], kind.spec) if nested and kind.spec else None

    @functools.cached_property
    def inputs(self) -> Mapping[str, TensorSpec]:
        specs = tensor_specs(self.trace.stored.inputs)
        keywords = self.kind.keywords
        if not len(set(keywords)) == len(keywords) == len(specs):
            keywords = tuple(f"args_{place}" for place in range(len(specs)))
        return dict(zip(keywords, specs, strict=True))

    @property
    def outputs(self) -> Any:
        return self.trace.stored.outputs

    def closure(self) -> Closure:
        return Closure(*self.trace.ready(), sorted(self.outputs))

    def _run(self, tensors: Sequence[Any]) -> Any:
        return self.trace(tensors)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._nested is not None:
            parameters = self._nested.parameters
            expected = parameters.bind(*self.trace.stored.inputs)
            if kwargs.keys() <= expected.keys() and len(args) <= len(expected):
                fixed = {name: value for name, value in expected.items() if not tensor_specs(value)}
                given = parameters.bind(args, kwargs)
                left_out = {name: value for name, value in fixed.items() if name not in given}
                return self._nested(*args, **kwargs, **left_out)
        return super().__call__(*args, **kwargs)
