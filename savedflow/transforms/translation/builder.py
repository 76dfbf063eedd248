"""What a rule builds with."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.graph.specs import Dims
from savedflow.transforms.translation import layouts, schemas, widths
from savedflow.transforms.translation.values import (
    UNKNOWN,
    Scope,
    Step,
    Value,
    refined_shape,
)

Size: TypeAlias = int | Value  # a value is an int64 scalar


class Builder:
    """Records ONNX nodes. Those that no output needs are dropped, so a rule may make spare ones.

    Attributes:
        scope: Where new steps go.
        source: The name of the TensorFlow node that is being translated.
    """

    def __init__(self) -> None:
        self.scope = self.main = Scope()
        self.source = ""
        self._transposed: dict[tuple[object, ...], Value | None] = {}  # a shared filter stays one

    def op(self, op: str, *inputs: Any, shape: Dims = None, **attrs: Any) -> Value:
        """An ONNX op with one result.

        An input is a value, an array, ``None`` if it is left out, or Python numbers, which get the
        type that the op needs there. An attribute may be a ``DType`` or an array. ``shape`` adds
        to what ONNX infers about the result.
        """
        (result,) = self.ops(op, 1, *inputs, **attrs)
        result.shape = refined_shape(result.shape, shape)
        return result

    def ops(self, op: str, count: int, *inputs: Any, **attrs: Any) -> list[Value]:
        """An ONNX op with ``count`` results."""
        values = [self._operand(op, inputs, position) for position in range(len(inputs))]
        return layouts.moved(self, op, count, values, attrs) or self.unmoved(
            op, count, *values, **attrs
        )

    def unmoved(self, op: str, count: int, *inputs: Any, **attrs: Any) -> list[Value]:
        """As ``ops``, with no attempt to move a transpose past it."""
        values = [self._operand(op, inputs, position) for position in range(len(inputs))]
        if widened := self._in_a_wider_type(op, count, values, attrs):
            return widened
        if op == "Gather" and (texts := self._gathered_texts(values, attrs)):
            return [texts]
        results = schemas.infer(op, values, attrs, count)
        if op in ("Reshape", "ConstantOfShape") and values[-1]:
            results[0].shape = refined_shape(results[0].shape, values[-1].sizes())
        return self.record(op, values, attrs, results).outputs

    def _in_a_wider_type(
        self, op: str, count: int, inputs: Sequence[Value | None], attrs: dict[str, Any]
    ) -> list[Value] | None:
        data = inputs[op == "Where"] if inputs else None
        if data is None or (wide := widths.computed_in(op, data.dtype)) is data.dtype:
            return None
        operands = [self.cast(x, wide) if x and x.dtype is data.dtype else x for x in inputs]
        if op == "Where":
            operands[0] = inputs[0]
        results = self.ops(op, count, *operands, **attrs)
        keeps_type = schemas.schema(op).outputs[0].type_str == "T"
        return [self.cast(results[0], data.dtype), *results[1:]] if keeps_type else results

    def _gathered_texts(self, inputs: list[Value | None], attrs: dict[str, Any]) -> Value | None:
        """onnxruntime copies only the first string of each slice, so strings are picked singly."""
        x, indices = inputs
        if x is None or x.dtype is not DType.string:
            return None
        if attrs.get("axis", 0) in (-1, len(x.shape or ()) - 1):
            return None
        numbers = self.reshape(self.op("Range", 0, self.op("Size", x), 1), self.shape(x))
        return self.op(
            "Gather", self.reshape(x, [-1]), self.op("Gather", numbers, indices, **attrs)
        )

    def record(
        self, op: str, inputs: Sequence[Value | None], attrs: dict[str, Any], results: list[Value]
    ) -> Step:
        step = Step(op, list(inputs), attrs, self.scope, self.source, results)
        for result in results:
            result.step = step
        return step

    def _operand(self, op: str, inputs: Sequence[Any], position: int) -> Value | None:
        given = inputs[position]
        if given is None or isinstance(given, Value):
            return given
        if isinstance(given, np.ndarray | np.generic):
            return self.constant(given)
        return self.constant(given, schemas.input_type(op, inputs, position))

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def constant(self, content: Any, dtype: DType | None = None) -> Value:
        array = np.asarray(content, dtype and dtype.numpy)
        return Value(dtype or DType.of(array.dtype), array.shape, sketch=array)

    def cast(self, x: Value, dtype: DType) -> Value:
        """As ONNX casts, and free if ``x`` has that type."""
        if x.dtype is dtype:
            return x
        if x.constant is not None and x.kind in "iub" and dtype is not DType.string:
            return self.constant(x.constant.astype(dtype.numpy))
        result = self.op("Cast", x, to=dtype)
        if x.sketch is not None and {x.dtype, dtype} == {DType.int32, DType.int64}:
            result.sketch = x.sketch.astype(dtype.numpy)
        return result

    def widen(self, x: Value) -> Value:
        """As float32 if it is a 16-bit float, so that a formula rounds only once."""
        is_narrow = x.dtype in (DType.float16, DType.bfloat16)
        return self.cast(x, DType.float32) if is_narrow else x

    def int64(self, x: Value) -> Value:
        """ONNX takes shapes, axes and most indices in no other type."""
        return self.cast(x, DType.int64)

    def shape(self, x: Value) -> Value:
        """As an int64 vector, which is a constant if every size is known."""
        if x.shape is None:
            return self.op("Shape", x)
        sketch = np.array([UNKNOWN if size is None else size for size in x.shape], np.int64)
        return self.sketched(self.op("Shape", x), sketch)

    def size(self, x: Value, axis: int) -> Size:
        known = None if x.shape is None else x.shape[axis]
        return self.op("Gather", self.op("Shape", x), axis) if known is None else known

    def vector(self, sizes: Sequence[Size]) -> Value:
        """An int64 vector of numbers and integer scalars."""
        parts = [self.int64(s) if isinstance(s, Value) else self.constant(s) for s in sizes]
        sketch = np.array([UNKNOWN if p.constant is None else p.constant for p in parts], np.int64)
        if UNKNOWN not in sketch:
            return self.constant(sketch)
        rows = [self.op("Reshape", self.int64(part), [1]) for part in parts]
        return self.sketched(self.op("Concat", *rows, axis=0), sketch)

    def sketched(self, x: Value, sketch: Array) -> Value:
        """``x``, of which these items are known."""
        if UNKNOWN not in sketch:
            return self.constant(sketch, x.dtype)
        if x.step is not None:
            x.sketch, x.shape = sketch, sketch.shape
        return x

    def reshape(self, x: Value, shape: Value | Sequence[Size]) -> Value:
        """As in TensorFlow, a size of 0 means 0."""
        sizes = self.int64(shape) if isinstance(shape, Value) else self.vector(shape)
        while x.step and x.step.op in ("Reshape", "Squeeze", "Unsqueeze") and x.step.inputs[0]:
            x = x.step.inputs[0]
        return self.op("Reshape", x, sizes, allowzero=1)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        """A weight is transposed as it is written."""
        if list(perm) == sorted(perm):
            return x
        if (x, *perm) not in self._transposed:
            shape = tuple(x.shape[axis] or 0 for axis in perm) if x.shape else ()
            self._transposed[x, *perm] = self.derived(x, methodcaller("transpose", *perm), shape)
        return self._transposed[x, *perm] or self.op("Transpose", x, perm=list(perm))

    def full(self, shape: Value | Sequence[Size], fill: Any, dtype: DType) -> Value:
        sizes = self.int64(shape) if isinstance(shape, Value) else self.vector(shape)
        return self.op("Expand", self.constant(fill, dtype), sizes, shape=sizes.sizes())

    def derived(
        self, x: Value, compute: Callable[[Array], Array], shape: tuple[int, ...]
    ) -> Value | None:
        """``compute`` of a constant or a weight, done as it is written. It must be picklable."""
        if x.constant is not None:
            return self.constant(compute(x.constant), x.dtype)
        if x.weight is None:
            return None
        key, tensor = x.weight
        made = DerivedTensor(compute, {key: tensor}, x.dtype, shape)
        return Value(x.dtype, shape, weight=(key, made))
