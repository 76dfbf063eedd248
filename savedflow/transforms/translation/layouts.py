"""Keeps images channels-first from one convolution to the next.

A rule transposes its input and its result. Here the second transpose is moved past each op that
works as well in either order, until it meets the next rule's first, and the two cancel.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.values import Value, refined_shape

if TYPE_CHECKING:
    from savedflow.transforms.translation.builder import Builder

_ELEMENTWISE = frozenset(
    "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "  # noqa: SIM905
    "BitwiseXor Cast Ceil Clip Cos Cosh Div Elu Equal Erf Exp Floor Greater GreaterOrEqual "
    "Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Min Mod Mul Neg Not Or Pow "
    "Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh Where "
    "Xor".split()
)
_ALONG_AN_AXIS = frozenset({"Concat", "LogSoftmax", "Softmax", "Split"})


def to_first(rank: int) -> list[int]:
    return [0, rank - 1, *range(1, rank - 1)]


def to_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _first_of(x: Value | None) -> Value | None:
    """The channels-first value that ``x`` is the transpose of."""
    if not (x and x.step and x.step.op == "Transpose" and x.shape and x.rank > 2):
        return None
    first = x.step.inputs[0] if x.step.attrs.get("perm") == to_last(x.rank) else None
    if first:  # a rule may have known more about its result than ONNX infers
        first.shape = refined_shape(first.shape, tuple(x.shape[n] for n in to_first(x.rank)))
    return first


def channels_first(g: "Builder", x: Value, rank: int) -> Value:
    """``x``, or what broadcasts to it, in the other order."""
    if x.shape is not None and x.rank < rank:
        x = g.op("Unsqueeze", x, list(range(rank - x.rank)))
    if x.step and x.step.op == "Pad" and (bare := x.step.inputs[0]) and bare.shape:
        bare = channels_last(g, channels_first(g, bare, rank))  # so that a Conv absorbs the Pad
        x = g.op("Pad", bare, *x.step.inputs[1:], shape=x.shape, **x.step.attrs)
    first, perm = _first_of(x), to_first(rank)
    if first is None and x.shape is not None and 0 not in x.shape:
        sizes = [-1 if size is None else size for size in (x.shape[axis] for axis in perm)]
        if sizes.count(-1) < 2 and (sizes[1] == 1 or set(sizes[2:]) == {1}):
            return g.reshape(x, sizes)  # nothing moves
    return first or g.transpose(x, perm)


def channels_last(g: "Builder", x: Value) -> Value:
    return g.transpose(x, to_last(x.rank))


def moved(
    g: "Builder", op: str, count: int, inputs: Sequence[Value | None], attrs: dict[str, Any]
) -> list[Value] | None:
    """The op's results, computed before its input's transpose, if that can be done."""
    first = next(filter(None, map(_first_of, inputs)), None)
    if first is None or any(x and (x.shape is None or x.rank > first.rank) for x in inputs):
        return None
    rank, place = first.rank, to_last(first.rank)  # by axis, where it lies in ``first``
    operands: list[Any]
    if op in _ELEMENTWISE or op == "Concat":
        operands = [channels_first(g, x, rank) if x and x.rank else x for x in inputs]
    elif _first_of(inputs[0]):
        operands = [first, *inputs[1:]]
    else:
        return None
    if op in _ALONG_AN_AXIS or (op == "Gather" and len(operands[1].shape or ()) == 1):
        attrs = {**attrs, "axis": place[attrs.get("axis", -1 if "Softmax" in op else 0)]}
    elif op == "Transpose" and "perm" in attrs:
        return [g.transpose(first, [place[axis] for axis in attrs["perm"]])]
    elif op == "Shape" and not attrs:
        return [g.op("Gather", g.op("Shape", first), place)]
    elif op in ("Pad", "Tile") and len(inputs) < 4:
        order = to_first(rank) + [rank + axis for axis in to_first(rank) if op == "Pad"]
        numbers = _numbers(inputs, 1)
        operands[1] = [numbers[n] for n in order] if numbers else g.op("Gather", inputs[1], order)
    elif op == "Slice" and (axes := _numbers(inputs, 3)):
        operands[3] = [place[axis] for axis in axes]
    elif op == "Unsqueeze" and (axes := _numbers(inputs, 1)):
        if not all(0 < axis % (rank + len(axes)) < rank + len(axes) - 1 for axis in axes):
            return None
        operands[1] = [to_last(rank + len(axes))[axis] for axis in axes]
    elif (op == "Squeeze" or op.startswith("Reduce")) and (axes := _numbers(inputs, 1)):
        places = [place[axis] for axis in axes]
        operands[1] = places
        if op == "ReduceMean" and sorted(places) == place[1:-1] and first.dtype is DType.float32:
            pooled = g.op("GlobalAveragePool", first)  # which keeps onnxruntime's own layout
            return [
                channels_last(g, pooled) if attrs.get("keepdims", 1) else g.op("Flatten", pooled)
            ]
        if min(places) < 2 and (op == "Squeeze" or not attrs.get("keepdims", 1)):
            return g.ops(op, count, *operands, **attrs) if 1 in places else None
    elif op in ("ArgMax", "ArgMin") and place[attrs["axis"]] == 1 and not attrs["keepdims"]:
        return [g.op(op, first, **{**attrs, "axis": 1})]
    elif op not in _ELEMENTWISE:
        return None
    # In rank 3 the two transposes are the same, so an operand's would be moved back for ever.
    return [channels_last(g, result) for result in g.unmoved(op, count, *operands, **attrs)]


def _numbers(inputs: Sequence[Value | None], position: int) -> list[int]:
    value = inputs[position] if position < len(inputs) else None
    return [] if value is None or value.constant is None else value.constant.ravel().tolist()
