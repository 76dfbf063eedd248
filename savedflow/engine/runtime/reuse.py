"""Ways to do less: keep what only variables decide, and reuse memory that nobody else holds."""

import functools
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np

from savedflow.engine.runtime.program import ProgramStep, StaticValue
from savedflow.engine.runtime.registry import Run
from savedflow.serializer.dtypes import Array

_KEPT_ELEMENTS = 2**20  # a result may exceed its inputs by this much and still be kept
_SMALLEST_OVERWRITTEN = 4096  # elements; below this, the checks cost more than a new array
_FREED_BYTES = 16 << 20
_PLAIN_FLOATS = frozenset({np.dtype(np.float32), np.dtype(np.float64)})

OVERWRITERS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AddV2": np.add,
    "BiasAdd": np.add,
    "Exp": np.exp,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "RealDiv": np.divide,
    "Relu": lambda x, out: x.clip(0, np.inf, out=out),
    "Relu6": lambda x, out: x.clip(0, 6, out=out),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Sub": np.subtract,
    "Tanh": np.tanh,
}

# Ops whose first output is a new array, and which keep no hold on their first input or, if they
# have one output, on any.
_ALLOCATORS = frozenset(OVERWRITERS) | {
    "BatchMatMulV2",
    "Conv2D",
    "Conv3D",
    "DepthwiseConv2dNative",
    "Erf",
    "Erfc",
    "FusedBatchNormV3",
    "MatMul",
    "Shape",
    "Sigmoid",
    "Softmax",
    "SquaredDifference",
}
_VIEWS = frozenset({"ExpandDims", "Reshape", "Squeeze"})  # the last user hands its input on


@functools.cache
def keep_freed_memory() -> None:
    """glibc gives free memory back once it has twice the largest block that was ever freed.

    A model with activations of a few MiB would then fault them all in again in every layer.
    """
    np.empty(_FREED_BYTES, np.uint8)


def worth_keeping(results: Sequence[Any], inputs: Sequence[Any]) -> bool:
    return bool(sum(r.size for r in results) <= sum(i.size for i in inputs) + _KEPT_ELEMENTS)


def remember(step: ProgramStep) -> None:
    """Let a pure step on settled inputs repeat its last outputs while it gets the same arrays.

    Variables are still read in every call, and an update gives them another array, so it is seen.
    """
    compute = step.run
    last: tuple[Sequence[Any], Sequence[Any]] | None = None

    def run(*inputs: Any) -> Sequence[Any]:
        nonlocal last
        known = last  # another thread may replace it
        if known is not None and all(map(is_, inputs, known[0])):
            return known[1]
        outputs = compute(*inputs)
        last = (inputs, outputs) if worth_keeping(outputs, inputs) else None
        return outputs

    step.run = run
    for value in step.outputs:
        value.settled = True


def overwrite_spent_inputs(steps: Sequence[ProgramStep], outputs: Sequence[StaticValue]) -> None:
    """Let elementwise steps write into an input that is used for the last time."""
    last_user = {value: step for step in steps for value in step.inputs}
    unshared: set[StaticValue] = set()
    for step in steps:
        op = step.node.op
        spent = [i for i, v in enumerate(step.inputs) if v in unshared and last_user[v] is step]
        is_own = op in _ALLOCATORS or (op in _VIEWS and 0 in spent)
        if not is_own or any(v.settled or v.mortal for v in step.outputs):
            unshared.difference_update(step.inputs)
            continue
        if len(step.outputs) > 1:
            unshared.difference_update(step.inputs[1:])
        if spent and op in OVERWRITERS and step.node.attrs.get("data_format", b"NHWC") == b"NHWC":
            step.run = _overwriting(step.run, op, spent[0])
        if step.outputs[0] not in outputs:
            unshared.add(step.outputs[0])


def _overwriting(plain: Run, op: str, position: int) -> Run:
    compute = OVERWRITERS[op]

    def fits(target: Array, inputs: Sequence[Array]) -> bool:
        if op == "BiasAdd":
            return target.ndim > 1 and inputs[1].shape == target.shape[-1:]
        return np.broadcast(*inputs).shape == target.shape

    def run(*inputs: Array) -> Sequence[Any]:
        target = inputs[position]
        if (
            target.size >= _SMALLEST_OVERWRITTEN
            and target.dtype in _PLAIN_FLOATS
            and fits(target, inputs)
        ):
            return [compute(*inputs, out=target)]
        return plain(*inputs)

    return run
