"""Runs one row of a kernel's test through its translation rule, in onnxruntime."""

from dataclasses import replace

import numpy as np
import onnxruntime
from onnx import numpy_helper

from savedflow.engine.runtime.executor import Executor
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Argument, Function, Output
from savedflow.serializer.graph.library import Library
from savedflow.transforms.translation import writing
from savedflow.transforms.translation.complexes import Parts, parts_of
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.registry import rules
from savedflow.transforms.translation.state import ModelState
from savedflow.transforms.translation.values import UntranslatableError, Value
from support.oracle import node_of

# The rules that need a whole graph, which test_graphs_tf.py gives them.
IN_GRAPHS = {
    op
    for op, found in rules().items()
    if found.function.__module__.endswith(("control", "lists", "sampling", "tables", "variables"))
}

_OPTIONS = onnxruntime.SessionOptions()
_OPTIONS.intra_op_num_threads, _OPTIONS.log_severity_level = 1, 4
_recode = np.vectorize(lambda s: s.decode() if isinstance(s, bytes) else s.encode(), [object])


class RefusedError(Exception):
    """By a rule, or by onnxruntime for a type that it has no kernel for."""


def _is_parameter(array):
    """Such as axes, sizes and patterns, which graphs mostly hold as constants."""
    return not array.ndim or (array.dtype.name in ("int32", "int64", "bool") and array.size <= 10)


def _values(g, arrays, sizes, parameters_known):
    """With ``sizes="some"``, only the largest input has unknown sizes, and not on its last axis."""
    largest = np.argmax([array.size for array in arrays] or [0])
    parameters = [parameters_known and _is_parameter(array) for array in arrays]
    if arrays and all(parameters):
        parameters[largest] = False

    def value(position, array):
        unknown = {"none": array.ndim, "some": (array.ndim - 1) * (position == largest), "all": 0}
        shape = tuple(None if n < unknown[sizes] else d for n, d in enumerate(array.shape))
        return g.constant(array) if parameters[position] else Value(DType.of(array.dtype), shape)

    return [value(*pair) for pair in enumerate(arrays)]


def run_translated(row, sizes, parameters_known):
    """The results, which must have the shapes that the translation claims for them."""
    node, arrays = node_of(row)
    g, names = Translator(ModelState(Executor(Library()))), [f"x{n}" for n in range(len(arrays))]
    values = _values(g, arrays, sizes, parameters_known)
    inputs, feeds = {}, {}
    for position, array in enumerate(arrays):
        if values[position].constant is None:
            values[position], parts = _fed(g, values[position], array)
            for name, (value, content) in zip("ri", parts, strict=False):
                inputs[f"{name}{position}"], feeds[f"{name}{position}"] = value, content
    node = replace(node, inputs=tuple(map(Output, names)))
    returns = tuple(Output("node", n) for n in range(len(g.library.output_types(node))))
    arguments = tuple(Argument(name, v.dtype) for name, v in zip(names, values, strict=True))
    results = g.call(Function("row", arguments, (), (node,), returns), values)
    got = iter(run_values(g, inputs, [x for v in results for x in _fetched(g, v)], feeds))
    return [_joined(got, value.dtype) for value in results]


def _fed(g, value, array):
    """onnxruntime takes no bfloat16 and no complex arrays, so the graph makes them of floats."""
    if value.dtype is DType.bfloat16:
        wide = Value(DType.float32, value.shape)
        return g.cast(wide, value.dtype), [(wide, array.astype(np.float32))]
    if value.kind == "c":
        parts = Parts(*(Value(DType.of(array.real.dtype), value.shape) for _ in range(2)))
        return replace(value, held=parts), zip(parts, (array.real, array.imag), strict=True)
    return value, [(value, array)]


def _fetched(g, value):
    if value.is_gap:
        return [value]
    if value.kind == "c":
        return parts_of(g, value)
    return [g.widen(value) if value.dtype is DType.bfloat16 else value]


def _joined(arrays, dtype):
    array = next(arrays)
    if dtype is DType.bfloat16 or dtype.numpy.kind == "c":
        array = array.astype(dtype.numpy)
    if dtype.numpy.kind == "c":
        array.imag = next(arrays)
    return array


def run_values(g, inputs, results, feeds):
    if problems := g.writes + writing.problems(results):
        raise RefusedError(f"{problems[0].op}: {problems[0].cause}")
    got = _run(g, inputs, results, feeds)
    for value, array in zip(results, got, strict=True):
        claimed = array.shape if value.shape is None else value.shape
        assert all(a in (None, b) for a, b in zip(claimed, array.shape, strict=True)), claimed
    return got


def _run(g, inputs, results, feeds):
    try:
        outputs = {f"y{n}": value for n, value in enumerate(results)}
        model, tensors = writing.write_model(g.main, inputs, outputs)
        for stub in model.graph.initializer:
            content = tensors[stub.name].read(0, tensors[stub.name].rows).reshape(stub.dims)
            stub.CopyFrom(numpy_helper.from_array(content, stub.name))
        session = onnxruntime.InferenceSession(model.SerializeToString(), _OPTIONS)
        feeds = {k: _recode(v) if v.dtype == object else v for k, v in feeds.items()}
    except Exception as error:
        if isinstance(error, UntranslatableError | UnicodeError) or "NOT_IMPLEMENTED" in str(error):
            raise RefusedError(str(error)) from error
        raise
    got = session.run(None, {name: np.array(array, order="C") for name, array in feeds.items()})
    return [_recode(array) if array.dtype == object else array for array in got]
