"""Traces a NumPy function, runs the graph, and compares the answer with NumPy's own."""

import warnings
from dataclasses import dataclass

import numpy as np

from savedflow.engine.runtime.cells import handle
from savedflow.engine.runtime.executor import Executor
from savedflow.engine.tracing.session import Session
from savedflow.engine.tracing.traces import trace
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.specs import TensorSpec, fits
from savedflow.serializer.graph.tensors import to_array

TOLERANCES = {"bfloat16": 2e-2, "float16": 4e-3, "float64": 1e-9, "complex128": 1e-9}


@dataclass(frozen=True)
class Case:
    """With ``fixed``, the function needs known shapes; otherwise it is also traced without."""

    function: object
    inputs: tuple
    fixed: bool = False

    def specs(self, unknown):
        return [TensorSpec([None] * x.ndim if unknown else x.shape, x.dtype) for x in self.inputs]

    def expected(self):
        with warnings.catch_warnings(action="ignore"):
            results = self.function(*[x.copy() for x in self.inputs])
        return [to_array(x) for x in nesting.flatten(results) if x is not None]


def case(function, *inputs, fixed=False):
    return Case(function, tuple(map(to_array, inputs)), fixed)


def traced(function, *specs):
    session = Session()
    return session.library, trace(session, function, specs, name="case")


def run_ours(library, graph, inputs):
    captures = [handle(capture.source) for capture in graph.captures]
    return Executor(library).call(graph.function, [*inputs, *captures])


def assert_agree(got, want, label=""):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if "float" in want.dtype.name or want.dtype.kind == "c":
        tolerance = TOLERANCES.get(want.dtype.name, 2e-5)
        wide = np.complex128 if want.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(
            got.astype(wide), want.astype(wide), tolerance, tolerance, err_msg=label
        )
    else:
        np.testing.assert_array_equal(got, want, err_msg=label)


def check(cases, run=run_ours):
    """All of ``cases`` as one graph, with known shapes and with unknown ones."""
    variants = [(c, unknown) for c in cases for unknown in ([False] if c.fixed else [False, True])]

    def together(*groups):
        return [c.function(*group) for (c, _), group in zip(variants, groups, strict=True)]

    library, graph = traced(together, *(c.specs(unknown) for c, unknown in variants))
    results = iter(run(library, graph, [x for c, _ in variants for x in c.inputs]))
    for (c, unknown), outputs in zip(variants, graph.outputs, strict=True):
        specs = [spec for spec in nesting.flatten(outputs) if spec is not None]
        for number, (spec, want) in enumerate(zip(specs, c.expected(), strict=True)):
            label = f"result {number} for {c.specs(unknown)}"
            assert (spec.dtype, fits(spec.shape, want.shape)) == (want.dtype, True), (label, spec)
            assert_agree(next(results), want, label)
