"""Leaves a deferred variable unread where every step that gets it can take just what it needs."""

from collections.abc import Sequence
from typing import Any

from savedflow.engine.runtime.cells import VariableCell, with_rows
from savedflow.engine.runtime.program import ProgramStep, StaticValue
from savedflow.engine.runtime.registry import Run, kernels
from savedflow.serializer.formats.tensors.deferred import DeferredTensor

# The input at which each of these kernels takes a DeferredTensor in place of an array.
_TAKES_DEFERRED = {
    **dict.fromkeys(["Gather", "GatherV2", "GatherNd", "Rank", "Shape", "Size"], 0),
    **dict.fromkeys(["Assign", "AssignVariableOp"], 1),
}


def dereference(value: Any) -> list[Any]:
    return [value.read() if isinstance(value, VariableCell) else value]


def defer_reads(steps: Sequence[ProgramStep], outputs: Sequence[StaticValue]) -> None:
    needed_whole = set(outputs)
    for step in steps:
        position = _TAKES_DEFERRED.get(step.node.op)
        if position is None or step.run is dereference or not kernels()[step.node.op].built_in:
            needed_whole.update(step.inputs)
        else:
            needed_whole.update(value for n, value in enumerate(step.inputs) if n != position)
    for step in steps:
        if step.run is dereference or step.node.op == "ReadVariableOp":
            if len(step.outputs) == 1 and step.outputs[0] not in needed_whole:
                step.run = _peeking(step)
        elif step.node.op == "RestoreV2":
            step.run = _completing(step.run, [value in needed_whole for value in step.outputs])


def _peeking(step: ProgramStep) -> Run:
    plain, dtype = step.run, None if step.run is dereference else step.node.attrs.get("dtype")

    def run(target: Any) -> Sequence[Any]:
        cell = target.flat[0] if dtype and target.size else target
        if isinstance(cell, VariableCell) and dtype in (None, cell.dtype):
            value = cell.peek()
            if isinstance(value, DeferredTensor):
                return [value]
        return plain(target)

    return run


def _completing(plain: Run, whole: Sequence[bool]) -> Run:
    return lambda *inputs: [
        with_rows(value) if needed else value
        for value, needed in zip(plain(*inputs), whole, strict=True)
    ]
