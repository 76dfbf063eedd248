"""Branches and loops, and the ops that only check or print."""

import functools
from collections.abc import Sequence

from savedflow.engine.runtime.registry import kernels
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import FunctionRef
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


@rule("ToBool")
def _truth(g: Builder, x: Value) -> Value:
    if x.is_gap:
        return x
    if x.dtype is DType.bool and x.shape is None:  # TensorFlow's own conditions are scalars
        return g.reshape(x, [])
    if x.rank:
        return g.op("Greater", g.op("Size", x), 0)
    if x.dtype is DType.string:
        return g.op("Not", g.op("Equal", x, b""))
    return g.cast(x, DType.bool)


@rule("If", "StatelessIf")
def _if(
    g: Translator,
    condition: Value,
    inputs: list[Value],
    *,
    then_branch: FunctionRef,
    else_branch: FunctionRef,
) -> list[Value]:
    sides = (functools.partial(g.call, side.name, inputs) for side in (then_branch, else_branch))
    return flow.branch(g, _truth(g, condition), *sides)


@rule("Case", "StatelessCase")
def _case(
    g: Translator, index: Value, inputs: list[Value], *, branches: Sequence[FunctionRef]
) -> list[Value]:
    def starting_at(number: int) -> list[Value]:
        run = functools.partial(g.call, branches[number].name, inputs)
        if number == len(branches) - 1:
            return run()
        if index.constant is not None:
            chosen = g.constant(index.constant == number)
        else:
            chosen = index if index.is_gap else g.op("Equal", index, number)
        return flow.branch(g, chosen, run, lambda: starting_at(number + 1))

    return starting_at(0)


@rule("DeviceIndex")
def _device_index(g: Builder, *, device_names: Sequence[bytes]) -> Value:
    """The branch for a CPU is the one that has no cuDNN op."""
    return g.constant(kernels()["DeviceIndex"].function(device_names=device_names))


@rule("While", "StatelessWhile")
def _while(
    g: Translator, values: list[Value], *, cond: FunctionRef, body: FunctionRef
) -> list[Value]:
    step = functools.partial(g.call, body.name)
    return flow.loop(g, values, lambda now: _truth(g, g.call(cond.name, now)[0]), step)


@rule("Assert", "PrintV2", differs="Left out: nothing is checked or printed.")
def _nothing(g: Builder, *inputs: object) -> None:
    pass


@rule("Print", differs="Left out: nothing is checked or printed.")
def _unprinted(g: Builder, x: Value, data: list[Value]) -> Value:
    return x
