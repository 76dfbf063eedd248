"""Optionals, and the zeros and sums of variant tensors, which gradients of control flow need."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from savedflow.engine.runtime.cells import content, handle
from savedflow.engine.runtime.kernels.elements import merged
from savedflow.engine.runtime.kernels.lists import TensorList, live_list
from savedflow.engine.runtime.kernels.operands import require_shape, zeros
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


@dataclass
class _Optional:
    components: Sequence[Array] | None


@kernel("OptionalFromValue", "OptionalNone")
def optional(components: Sequence[Array] | None = None) -> Array:
    return handle(_Optional(components))


@kernel("OptionalHasValue")
def _has_value(tensor: Array) -> Array:
    return np.array(content(tensor, _Optional).components is not None)


@kernel("OptionalGetValue")
def _get_value(tensor: Array) -> Sequence[Array]:
    components = content(tensor, _Optional).components
    if components is None:
        raise ValueError("the optional has no value")
    return components


def _held(tensor: Array) -> object:
    """What a variant holds, or ``None`` for numbers, text, and a variant that was never set."""
    held = live_list(tensor).flat[0] if tensor.dtype == object and tensor.size else None
    return None if isinstance(held, bytes) else held


@kernel("ZerosLike")
def _zeros_like(x: Array) -> Array:
    match _held(x):
        case None:
            return zeros(x.shape, x.dtype)
        case TensorList(items=items) as held:
            return handle(held.holding([i if i is None else _zeros_like(i) for i in items]))
        case _Optional(components):
            return handle(_Optional(components and list(map(_zeros_like, components))))
        case held:
            raise ValueError(f"savedflow has no zeros for a {type(held).__name__}")


def add_variants(x: Array, y: Array) -> Array:
    """The sum of two variants, or of two tensors inside them. What is unset counts as zero."""
    if x.dtype != object:
        require_shape(y, x.shape, "each pair of elements")
        return np.asarray(x + y)
    match _held(x), _held(y):
        case None, _:
            return y
        case _, None:
            return x
        case TensorList() as first, TensorList() as second if first.length == second.length:
            items = [
                b if a is None else a if b is None else add_variants(a, b)
                for a, b in zip(first.items, second.items, strict=True)
            ]
            return handle(TensorList(items, first.dtype, merged(first.shape, second.shape)))
        case _Optional(None), _Optional(None):
            return x
        case _Optional([*these]), _Optional([*those]) if len(these) == len(those):
            return handle(_Optional(list(map(add_variants, these, those))))
    raise ValueError("only two lists or two optionals of equal length can be added")
