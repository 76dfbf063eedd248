"""TF1's stacks, in which a loop keeps each iteration's values for its gradient."""

from dataclasses import dataclass, field

from savedflow.engine.runtime.cells import content, handle
from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


@dataclass
class Stack:
    limit: int
    items: list[Array] = field(default_factory=list)


@kernel("StackV2")
def _create(limit: Array) -> Array:
    return handle(Stack(scalar(limit, "max_size")))


@kernel("StackPushV2")
def _push(tensor: Array, item: Array) -> Array:
    stack = content(tensor, Stack)
    if len(stack.items) >= stack.limit >= 0:
        raise ValueError(f"the stack is full, with {stack.limit} elements")
    stack.items.append(item)
    return item


@kernel("StackPopV2")
def _pop(tensor: Array) -> Array:
    stack = content(tensor, Stack)
    if not stack.items:
        raise ValueError("the stack is empty")
    return stack.items.pop()


@kernel("StackCloseV2")
def _close(tensor: Array) -> None:
    content(tensor, Stack).items.clear()
