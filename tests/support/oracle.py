"""Compares a kernel with TensorFlow's on one row of inputs and attributes."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime import registry
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node, Shape
from savedflow.serializer.graph.ops import stock_signature

TOLERANCES = {"bfloat16": 2e-2, "float16": 3e-3, "float64": 1e-9, "complex128": 1e-9}

# Where the Python API renames an input.
_RAW_NAMES = {
    **dict.fromkeys(("reduction_indices", "dim", "split_dim"), "axis"),
    "input": "condition",
    "t": "x",
    "e": "y",
}


@dataclass(frozen=True)
class Row:
    op: str
    arguments: dict
    fails: bool = False
    tolerance: float | None = None
    compare: object = None
    jit_compile: bool | None = None

    def failing(self):
        """TensorFlow refuses these arguments, and so must the kernel."""
        return replace(self, fails=True)

    def traced(self):
        """TensorFlow runs this op only in a graph."""
        return replace(self, jit_compile=False)

    def compiled(self):
        """TensorFlow runs this op on a CPU only through XLA."""
        return replace(self, jit_compile=True)

    def within(self, tolerance):
        return replace(self, tolerance=tolerance)

    def judged_by(self, compare):
        """``compare(ours, theirs)`` checks results that are not unique, given both as lists."""
        return replace(self, compare=compare)


def row(op, /, **arguments):
    """Arguments as ``tf.raw_ops`` names them: arrays, ``DType``, ``Shape`` and plain values."""
    return Row(op, arguments)


def _array(value):
    array = np.asarray(value)
    if array.dtype.kind not in "OSU":
        return array
    items = np.array(value, dtype=object)
    encoded = [v.encode() if isinstance(v, str) else v for v in items.flat]
    return np.array(encoded, dtype=object).reshape(items.shape)


def _our_attr(value):
    if isinstance(value, list | tuple):
        return tuple(map(_our_attr, value))
    return value.encode() if isinstance(value, str) else value


def _their_attr(value):
    if isinstance(value, list | tuple):
        return [_their_attr(item) for item in value]
    if isinstance(value, Shape):
        return tf.TensorShape(value.dims)
    return tf.as_dtype(value.value) if isinstance(value, DType) else value


def _split(row):
    """The row's inputs by port, and its attributes."""
    attrs, inputs = dict(row.arguments), {}
    for port in stock_signature(row.op).inputs:
        value = attrs.pop(port.name if port.name in attrs else _RAW_NAMES[port.name])
        inputs[port] = [_array(item) for item in (value if port.is_list else [value])]
    return inputs, attrs


def _scattered(array):
    """The same values in memory that is neither contiguous nor in order, as slices leave them."""
    if not array.ndim:
        return array.view()
    view = np.empty((*array.shape[::-1], 2), array.dtype)[::-1, ..., 0].T
    view[...] = array
    return view


def node_of(row):
    """The row as a node, and its flat inputs."""
    inputs, given = _split(row)
    attrs = {name: _our_attr(value) for name, value in given.items()}
    for port, arrays in inputs.items():
        dtypes = tuple(DType.of(array.dtype) for array in arrays)
        attrs |= {port.number_attr: len(arrays), port.type_list_attr: dtypes}
        attrs |= {port.type_attr: dtypes[0]} if dtypes else {}
    attrs.pop("", None)
    if row.op == "Squeeze" and "axis" in attrs:
        attrs["squeeze_dims"] = attrs.pop("axis")
    return Node("node", row.op, attrs=attrs), [a for arrays in inputs.values() for a in arrays]


def run_ours(row, layout=np.ndarray.view):
    node, inputs = node_of(row)
    arrays = [layout(array) for array in inputs]
    for array in arrays:
        array.flags.writeable = False
    run = registry.bind(registry.kernels()[row.op], node, stock_signature(row.op))
    with np.errstate(all="ignore"):
        return run(*arrays)


def run_theirs(row):
    inputs, attrs = _split(row)
    arguments = {name: _their_attr(value) for name, value in attrs.items()}
    for port, arrays in inputs.items():
        stated = arguments.pop(port.type_attr, None)  # NumPy has no quantized types
        tensors = [tf.constant(a, stated or tf.as_dtype(DType.of(a.dtype).value)) for a in arrays]
        name = port.name if port.name in row.arguments else _RAW_NAMES[port.name]
        arguments[name] = tensors if port.is_list else tensors[0]
    call = functools.partial(getattr(tf.raw_ops, row.op), **arguments)
    if row.jit_compile is not None:
        call = tf.function(call, autograph=False, jit_compile=row.jit_compile)
    results = tf.nest.flatten(call())
    return [
        np.array(r.numpy(), dtype=DType(r.dtype.as_datatype_enum).numpy)
        for r in results
        if r is not None
    ]


def assert_same(ours, theirs, tolerance=None):
    assert isinstance(ours, np.ndarray)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if "float" in theirs.dtype.name or theirs.dtype.kind == "c":
        tolerance = TOLERANCES.get(theirs.dtype.name, 2e-5) if tolerance is None else tolerance
        wide = np.complex128 if theirs.dtype.kind == "c" else np.float64
        ours, theirs = ours.astype(wide), theirs.astype(wide)
        if wide is np.complex128:  # the parts of a complex infinity depend on the compiler
            ours, theirs = (np.where(np.isfinite(z), z, np.nan) for z in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance)
    else:
        np.testing.assert_array_equal(ours, theirs)
        if theirs.dtype.kind == "O":
            assert all(type(item) is bytes for item in ours.flat)


def relatively_close(ours, theirs):
    """For ``judged_by``, where small float32 results must be right in their own digits."""
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5, atol=1e-37)


def check(row):
    if row.fails:
        with pytest.raises((tf.errors.OpError, ValueError)):
            run_theirs(row)
        with pytest.raises((ValueError, IndexError)):
            run_ours(row)
        return
    theirs = run_theirs(row)
    for ours in (run_ours(row), run_ours(row, _scattered)):
        if row.compare:
            row.compare(ours, theirs)
            continue
        for got, want in zip(ours, theirs, strict=True):
            assert_same(got, want, row.tolerance)


def check_either_way(row):
    """For generated rows: the kernel agrees with TensorFlow, also in what it refuses."""
    try:
        run_theirs(row)
    except (tf.errors.OpError, ValueError):
        row = row.failing()
    check(row)


def parametrize_by_op(rows):
    """One test for each op, which is handed that op's ``rows``."""
    ops = sorted({row.op for row in rows})
    return pytest.mark.parametrize("rows", [[r for r in rows if r.op == op] for op in ops], ids=ops)


def check_all(rows):
    """Check every row, and report all that differ."""
    errors = []
    for row in rows:
        try:
            check(row)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"in {row}")
            errors.append(error)
    if errors:
        raise BaseExceptionGroup(f"{len(errors)} of {len(rows)} rows differ", errors)
