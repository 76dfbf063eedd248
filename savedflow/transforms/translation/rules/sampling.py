"""Random numbers that cannot matter, as in dropout with a rate of 0. All others are refused."""

from collections.abc import Callable

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import GAP, RANDOM, Problem, Value

_UNIFORM = "RandomUniform"
_MONOTONIC = {"Add": np.add, "Mul": np.multiply}


@rule(_UNIFORM, differs="Translated only in dropout that keeps everything.")
def _uniform(g: Builder, shape: Value, *, dtype: DType) -> Value:
    """Other rules see a tensor, and it is a fault only if an output still needs it."""
    draw = Value(dtype, shape.sizes())
    g.record(GAP, [shape], {}, [draw]).problem = Problem(_UNIFORM, RANDOM, g.source)
    return draw


def whatever_is_drawn(g: Builder, x: Value, monotonic: Callable[[Array], Array]) -> Value | None:
    """A function of ``x``, if that is a scaled draw, and both ends of its range give the same."""
    if x.step is None or x.dtype is DType.bfloat16:
        return None
    if x.step.problem and x.step.problem.op == _UNIFORM and (shape := x.step.inputs[0]):
        low, high = monotonic(np.array([0, 1 - np.finfo(x.dtype.numpy).eps], x.dtype.numpy))
        return g.full(shape, low, DType.of(low.dtype)) if low == high else None
    if x.step.op not in _MONOTONIC:
        return None
    by, scaled = sorted(filter(None, x.step.inputs), key=lambda value: value.constant is None)
    apply, number = _MONOTONIC[x.step.op], by.constant
    if number is None or number.ndim:
        return None
    return whatever_is_drawn(g, scaled, lambda ends: monotonic(apply(ends, number)))
