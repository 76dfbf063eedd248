"""Constants, placeholders, calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.frames import DEAD
from savedflow.engine.runtime.kernels.operands import scalar, zeros
from savedflow.engine.runtime.registry import Plans, kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import FunctionRef


@kernel("Const", "HostConst")
def _constant(*, value: Array) -> Array:
    return value


@kernel("Placeholder")
def _placeholder() -> Array:
    raise ValueError("this placeholder needs a value")


@kernel("DeviceIndex")
def _device_index(*, device_names: Sequence[bytes]) -> Array:
    """Picks the branch of a ``Case`` that was written for a CPU, or else the last."""
    return np.array([*device_names, b"CPU"].index(b"CPU"), np.int32)


@kernel("NoOp", "ControlTrigger")
def _nothing() -> None:
    """Only its control edges matter."""


@kernel("FakeParam")
def _fake_param(*, dtype: DType) -> Array:
    """Stands for an output that only the other branch has."""
    return zeros((0,), dtype.numpy)


@kernel("PartitionedCall", "StatefulPartitionedCall")
def _call(args: list[Array], *, f: FunctionRef, plans: Plans) -> list[Array]:
    return plans(f.name)(args)


@kernel("BatchFunction")
def _batch_function(
    inputs: list[Array], captured: list[Array], *, f: FunctionRef, plans: Plans
) -> list[Array]:
    """Each call is a batch of its own."""
    return plans(f.name)(inputs + captured)


def _is_true(x: Array) -> bool:
    return x.size > 0 if x.ndim else bool(x)


@kernel("ToBool")
def _to_bool(x: Array) -> Array:
    return np.array(_is_true(x))


@kernel("If", "StatelessIf")
def _if(
    condition: Array,
    inputs: list[Array],
    *,
    then_branch: FunctionRef,
    else_branch: FunctionRef,
    plans: Plans,
) -> list[Array]:
    return plans((then_branch if _is_true(condition) else else_branch).name)(inputs)


@kernel("Case", "StatelessCase")
def _case(
    index: Array, inputs: list[Array], *, branches: Sequence[FunctionRef], plans: Plans
) -> list[Array]:
    number = scalar(index, "branch_index")
    return plans(branches[number if 0 <= number < len(branches) else -1].name)(inputs)


@kernel("While", "StatelessWhile")
def _while(
    values: list[Array], *, cond: FunctionRef, body: FunctionRef, plans: Plans
) -> list[Array]:
    test, step = plans(cond.name), plans(body.name)
    while _is_true(test(values)[0]):
        values = step(values)
    return values


@kernel("For")
def _for(
    start: Array,
    limit: Array,
    delta: Array,
    values: list[Array],
    *,
    body: FunctionRef,
    plans: Plans,
) -> list[Array]:
    for index in range(scalar(start, "start"), scalar(limit, "limit"), scalar(delta, "delta")):
        values = plans(body.name)([np.array(index, np.int32), *values])
    return values


@kernel("Switch", "RefSwitch")
def _switch(data: Any, pred: Array) -> tuple[Any, Any]:
    return (DEAD, data) if scalar(pred, "the predicate") else (data, DEAD)


@kernel("Merge", "RefMerge")
def _merge(inputs: list[Any]) -> tuple[Any, Any]:
    for index, value in enumerate(inputs):
        if value is not DEAD:
            return value, np.array(index, np.int32)
    return DEAD, DEAD


@kernel(
    "Enter",
    "Exit",
    "LoopCond",
    "NextIteration",
    "PlaceholderWithDefault",
    "RefEnter",
    "RefExit",
    "RefIdentity",
    "RefNextIteration",
)
def _forward(value: Any) -> Any:
    """What loops mean is in ``runtime.frames``, and a feed replaces its placeholder."""
    return value
