"""Reading and updating variables.

A resource variable travels as a handle, and a TF1 reference variable as its bare cell. Each update
has one kernel for both, which returns the reference that only the TF1 op has.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from savedflow.engine.runtime.cells import VariableCell, content, handle
from savedflow.engine.runtime.environment import Environment
from savedflow.engine.runtime.kernels.indexing import gather, gather_nd, scatter, scatter_nd
from savedflow.engine.runtime.kernels.operands import require_shape, scalar, zeros
from savedflow.engine.runtime.kernels.philox import BLOCKS_RESERVED_PER_VALUE
from savedflow.engine.runtime.kernels.slicing import strided_slice, strided_slice_update
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node, Shape

Target: TypeAlias = Array | VariableCell

_PHILOX, _ANY_ALGORITHM = 1, 3


def cell_of(target: Target) -> VariableCell:
    return target if isinstance(target, VariableCell) else content(target, VariableCell)


def reference_to(target: Target) -> VariableCell | None:
    return target if isinstance(target, VariableCell) else None


def _update(target: Target, change: Callable[[Array], Array]) -> VariableCell | None:
    cell_of(target).update(change)
    return reference_to(target)


@kernel("Variable", "VariableV2", "VarHandleOp")
def _variable(
    *, dtype: DType, shape: Shape, node: Node, scope: str, environment: Environment
) -> Target:
    # The oldest op cannot tell a scalar from an unknown shape.
    dims = (shape.dims or None) if node.op == "Variable" else shape.dims
    cell = environment.shared(
        environment.variables, node, scope, lambda name: VariableCell(dtype, dims, name)
    )
    return handle(cell) if node.op == "VarHandleOp" else cell


@kernel("TemporaryVariable")
def _temporary(*, dtype: DType, shape: Shape, node: Node) -> VariableCell:
    blank = zeros([size or 0 for size in shape.dims or ()], dtype.numpy)
    return VariableCell(dtype, shape.dims, node.name, blank)


@kernel("DestroyTemporaryVariable")
def _last_value(reference: VariableCell) -> Array:
    return reference.read()


@kernel("ReadVariableOp")
def _read(resource: Array, *, dtype: DType) -> Array:
    cell = content(resource, VariableCell)
    if cell.dtype is not dtype and cell.dtype.numpy != dtype.numpy:
        raise ValueError(f"the variable {cell.name!r} is {cell.dtype}, but is read as {dtype}")
    return cell.read()


@kernel("DisableCopyOnRead")
def _disable_copy_on_read(resource: Array) -> None:
    """Reads never copy here."""


@kernel("IsVariableInitialized", "VarIsInitializedOp")
def _is_initialized(target: Target) -> Array:
    return np.array(cell_of(target).initialized)


@kernel("VariableShape")
def _variable_shape(resource: Array, *, out_type: DType) -> Array:
    return np.array(cell_of(resource).peek().shape, out_type.numpy)


@kernel("ResourceGather")
def _gather(resource: Array, indices: Array, *, batch_dims: int) -> Array:
    axis = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    return gather(cell_of(resource).peek(), indices, axis, batch_dims=axis)


@kernel("ResourceGatherNd")
def _gather_nd(resource: Array, indices: Array) -> Array:
    return gather_nd(cell_of(resource).peek(), indices)


@kernel("Assign", "AssignVariableOp")
def _assign(
    target: Target, value: Array, *, validate_shape: bool, settled: bool = False
) -> VariableCell | None:
    cell = cell_of(target)
    if validate_shape and cell.initialized:
        require_shape(value, cell.peek().shape, f"the value for {cell.name!r}")
    cell.assign(value, copy=not settled, validate_shape=validate_shape and not cell.initialized)
    return reference_to(target)


def _accumulating(combine: np.ufunc) -> Callable[..., Any]:
    def run(target: Target, value: Array) -> VariableCell | None:
        def change(current: Array) -> Any:
            require_shape(value, current.shape, "the update")
            return combine(current, value)

        return _update(target, change)

    return run


kernel("AssignAdd", "AssignAddVariableOp")(_accumulating(np.add))
kernel("AssignSub", "AssignSubVariableOp")(_accumulating(np.subtract))


@kernel("CountUpTo", "ResourceCountUpTo")
def _count_up_to(target: Target, *, limit: int) -> Any:
    def advance(current: Array) -> Array:
        if scalar(current, "the counter") >= limit:
            raise ValueError(f"the counter has reached its limit of {limit}")
        return current + np.ones_like(current)

    return cell_of(target).update(advance) - 1


@kernel("RngReadAndSkip")
def _read_and_skip(resource: Array, algorithm: Array, delta: Array) -> Array:
    """Advance the state of a ``tf.random.Generator``, and return what it was."""
    if scalar(algorithm, "the algorithm") not in (_PHILOX, _ANY_ALGORITHM):
        raise ValueError("only the Philox algorithm runs on a CPU")
    before: list[Array] = []

    def advance(state: Array) -> Array:
        before.append(state[:3])
        counter = int.from_bytes(state[:2].tobytes(), "little")
        counter += scalar(delta, "delta") * BLOCKS_RESERVED_PER_VALUE
        words = np.frombuffer((counter % 2**128).to_bytes(16, "little"), np.int64)
        return np.concatenate([words, state[2:]])

    cell_of(resource).update(advance)
    return before[0]


def _register_scatter(name: str, combine: np.ufunc | None) -> None:
    @kernel(f"Scatter{name}", f"ResourceScatter{name}")
    def rows(target: Target, indices: Array, updates: Array) -> VariableCell | None:
        return _update(target, lambda x: scatter(x, indices, updates, combine))

    def elements(
        target: Target, indices: Array, updates: Array, *, bad_indices_policy: bytes
    ) -> VariableCell | None:
        return _update(
            target, lambda x: scatter_nd(x, indices, updates, combine, bad_indices_policy)
        )

    if combine is not np.multiply:
        kernel(f"ScatterNd{name}", f"ResourceScatterNd{name}")(elements)


_register_scatter("Update", None)
_register_scatter("Add", np.add)
_register_scatter("Sub", np.subtract)
_register_scatter("Mul", np.multiply)
_register_scatter("Min", np.minimum)
_register_scatter("Max", np.maximum)


@kernel("ScatterDiv", "ResourceScatterDiv")
def _scatter_div(target: Target, indices: Array, updates: Array) -> VariableCell | None:
    def change(x: Array) -> Array:
        if x.dtype.kind not in "iu":
            return scatter(x, indices, updates, np.divide)
        if not updates.all():
            raise ValueError("integer division by zero")
        # Integers round toward zero, so sizes and signs are divided apart.
        sizes = scatter(np.abs(x), indices, np.abs(updates), np.floor_divide)
        signed: Array = sizes * scatter(np.sign(x), indices, np.sign(updates), np.multiply)
        return signed

    return _update(target, change)


@kernel("StridedSliceAssign", "ResourceStridedSliceAssign", attrs_of=strided_slice)
def _slice_assign(target: Target, *rest: Array, **masks: Any) -> VariableCell | None:
    return _update(target, lambda x: strided_slice_update(x, *rest, **masks))
