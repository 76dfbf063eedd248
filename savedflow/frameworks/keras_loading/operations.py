"""The TensorFlow ops that Keras 2 turned into layers.

Each becomes a ``keras.ops`` call if there is one that gives the same shape and type, so that plain
Keras can store it. The rest become layers that call TensorFlow.
"""

import base64
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from savedflow.frameworks import tensorflow_internals
from savedflow.frameworks.keras_loading.saved import Json, RevivalError, SavedLayer, legal_name
from savedflow.frameworks.keras_loading.traces import plain, symbolic
from savedflow.serializer.collecting import map_items

OPERATION_CLASSES = {
    "TFOpLambda",
    "SlicingOpLambda",
    "TensorFlowOpLayer",
    "InstanceProperty",
    "InstanceMethod",
    "ClassMethod",
}

# A name in a file is only ever a key into these tables.
_NAMESPACES = "bitwise image linalg math nn ragged random signal sparse strings".split()  # noqa: SIM905
_TOP_LEVEL = """
    argsort batch_to_space boolean_mask broadcast_to cast clip_by_global_norm clip_by_norm
    clip_by_value concat convert_to_tensor dtypes.complex einsum ensure_shape expand_dims eye fill
    gather gather_nd identity linspace meshgrid norm one_hot ones ones_like pad range rank repeat
    reshape reverse reverse_sequence roll scatter_nd searchsorted sequence_mask shape size slice
    sort space_to_batch space_to_batch_nd split squeeze stack stop_gradient strided_slice tensordot
    tensor_scatter_nd_add tensor_scatter_nd_update tile transpose unique unstack where zeros
    zeros_like __operators__.add __operators__.eq __operators__.ne __operators__.getitem
    __operators__.ragged_getitem realdiv truncatediv truncatemod
""".split()  # noqa: SIM905
_MEMBERS = {
    *("values", "flat_values", "row_splits", "indices", "dense_shape", "with_values", "to_tensor"),
    *("to_sparse", "row_lengths", "merge_dims", "value_rowids", "with_flat_values", "nrows"),
    *("from_tensor", "from_sparse", "from_row_splits", "from_row_lengths", "from_value_rowids"),
}


def _functions(module: Any, prefix: str) -> dict[str, Any]:
    found = {}
    for name in _TOP_LEVEL:
        owner, _, last = name.rpartition(".")
        found[prefix + name] = getattr(getattr(module, owner, module), last, None)
    for namespace in _NAMESPACES:
        members = inspect.getmembers(getattr(module, namespace), inspect.isfunction)
        found |= {f"{prefix}{namespace}.{name}": function for name, function in members}
    return {name: function for name, function in found.items() if function is not None}


_TENSORFLOW = _functions(tf, "") | _functions(tf.compat.v1, "compat.v1.")


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None, keepdims=False: reduce(x, axis=axis, keepdims=bool(keepdims))


def _raw_reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keep_dims=False: reduce(x, axis=axis, keepdims=keep_dims)


def _binary(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Keras 2 stored a constant tensor as a list."""

    def run(x: Any, y: Any) -> Any:
        dtype = (x if isinstance(x, keras.KerasTensor) else y).dtype
        return combine(*(np.array(v, dtype) if isinstance(v, list | tuple) else v for v in (x, y)))

    return run


def _reshape(x: Any, shape: Any) -> Any:
    """One size that is known only at run time follows from the others."""
    sizes = [-1 if isinstance(size, keras.KerasTensor) else size for size in shape]
    if sizes.count(-1) > 1:
        raise ValueError(shape)
    return ops.reshape(x, sizes)


def _split(x: Any, num_or_size_splits: Any, axis: int = 0) -> Any:
    if isinstance(num_or_size_splits, int):
        return ops.split(x, num_or_size_splits, axis)
    sizes = [
        x.shape[axis] - sum(num_or_size_splits) - 1 if n < 0 else n for n in num_or_size_splits
    ]
    return ops.split(x, [sum(sizes[:end]) for end in range(1, len(sizes))], axis)


def _matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    a, b = (
        ops.swapaxes(m, -1, -2) if flip else m for m, flip in ((a, transpose_a), (b, transpose_b))
    )
    return ops.matmul(a, b)


def _pad(x: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = None) -> Any:
    return ops.pad(x, paddings, mode.lower(), constant_values or None)


def _argument(find: Callable[..., Any]) -> Callable[..., Any]:
    def run(x: Any, axis: int = 0, dimension: int | None = None, output_type: Any = "int64") -> Any:
        return ops.cast(find(x, axis if dimension is None else dimension), _dtype(output_type))

    return run


def _dtype(dtype: Any) -> str:
    return str(tf.as_dtype(dtype).name)


_UNARY = """
    abs ceil cos cosh elu erf exp expm1 floor log log1p logical_not negative reciprocal relu relu6
    round rsqrt selu sigmoid sign silu sin sinh softplus softsign sqrt square stop_gradient tan tanh
""".split()  # noqa: SIM905
_BINARY = {
    name: name
    for name in """
        add subtract multiply divide divide_no_nan maximum minimum equal not_equal greater
        greater_equal less less_equal logical_and logical_or
    """.split()  # noqa: SIM905
} | {"truediv": "divide", "realdiv": "divide", "pow": "power", "eq": "equal", "ne": "not_equal"}
_BINARY |= {"addv2": "add", "sub": "subtract", "mul": "multiply", "floordiv": "floor_divide"}
_REDUCTIONS = ("sum", "mean", "max", "min", "prod", "any", "all")

# By the last part of TensorFlow's name, or by the raw op's name in lower case.
_KERAS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _UNARY},
    **{name: _binary(getattr(ops, op)) for name, op in _BINARY.items()},
    **{f"reduce_{name}": _reduction(getattr(ops, name)) for name in _REDUCTIONS},
    **{name: _raw_reduction(getattr(ops, name)) for name in _REDUCTIONS},
    "argmax": _argument(ops.argmax),
    "argmin": _argument(ops.argmin),
    "cast": lambda x, dtype: ops.cast(x, _dtype(dtype)),
    "clip_by_value": lambda x, clip_value_min, clip_value_max: ops.clip(
        x, clip_value_min, clip_value_max
    ),
    "concat": lambda values, axis: ops.concatenate(values, axis),
    "concatv2": lambda values, axis: ops.concatenate(values, axis),
    "cumsum": lambda x, axis=0: ops.cumsum(x, axis),
    "expand_dims": ops.expand_dims,
    "expanddims": ops.expand_dims,
    "gather": lambda x, indices, axis=0: ops.take(x, indices, axis),
    "gelu": lambda x, approximate=False: ops.gelu(x, approximate),
    "getitem": lambda x, slice_spec: x[slice_spec],
    "identity": lambda x: x,
    "l2_normalize": lambda x, axis=None, epsilon=1e-12: ops.multiply(
        x, ops.rsqrt(ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), epsilon))
    ),
    "leaky_relu": lambda x, alpha=0.2: ops.leaky_relu(x, alpha),
    "log_softmax": ops.log_softmax,
    "matmul": _matmul,
    "ones_like": ops.ones_like,
    "pad": _pad,
    "reduce_std": _reduction(ops.std),
    "reduce_variance": _reduction(ops.var),
    "reshape": _reshape,
    "softmax": ops.softmax,
    "split": _split,
    "squared_difference": lambda x, y: ops.square(ops.subtract(x, y)),
    "squeeze": ops.squeeze,
    "stack": lambda values, axis=0: ops.stack(values, axis),
    "tile": lambda x, multiples: ops.tile(x, multiples),
    "transpose": lambda x, perm=None: ops.transpose(x, perm),
    "unstack": ops.unstack,
    "where": lambda condition, x, y: ops.where(condition, x, y),
    "zeros_like": ops.zeros_like,
}


@dataclass(frozen=True)
class _Call:
    """``function(*args, **kwargs)``, with Keras tensors anywhere among the arguments."""

    name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Json

    @property
    def tensors(self) -> list[Any]:
        found: list[Any] = []
        _map_tensors((self.args, self.kwargs), found.append)
        return found

    def run(self, tensors: list[Any]) -> Any:
        values = iter(tensors)
        args, kwargs = _map_tensors((self.args, self.kwargs), lambda _: next(values))
        return self.function(*args, **kwargs)

    def output_spec(self) -> Any:
        def spec(tensor: Any) -> Any:
            kind = tf.RaggedTensorSpec if tensor.ragged else tf.TensorSpec
            return (tf.SparseTensorSpec if tensor.sparse else kind)(tensor.shape, tensor.dtype)

        traced = tf.function(lambda tensors: self.run(tensors), autograph=False)
        outputs = traced.get_concrete_function(list(map(spec, self.tensors))).structured_outputs
        return symbolic(tf.nest.map_structure(tf.type_spec_from_value, plain(outputs)))


def _map_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value, slice):
        return slice(*_map_tensors((value.start, value.stop, value.step), replace))
    if isinstance(value, keras.KerasTensor):
        return replace(value)
    return map_items(lambda item: _map_tensors(item, replace), value)


class TensorFlowOp(keras.layers.Layer):  # type: ignore[misc]
    """One call of a TensorFlow function, on the list of its tensor arguments."""

    def __init__(self, operation: _Call, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.operation = operation
        self.supports_jit = False

    def call(self, inputs: list[Any]) -> Any:
        return self.operation.run(inputs)

    def compute_output_spec(self, inputs: list[Any]) -> Any:
        return self.operation.output_spec()

    def get_config(self) -> Json:
        raise NotImplementedError(
            f"The layer {self.name!r} calls TensorFlow's {self.operation.name}, which a Keras 3 "
            "config cannot name. Save the model with savedflow.save."
        )


def apply_operation(saved: SavedLayer, inputs: Any, kwargs: Json, prefer_keras: bool) -> Any:
    """The outputs of the op layer ``saved``, for the arguments that Keras 2 stored."""
    call = _read_call(saved, inputs, {k: v for k, v in kwargs.items() if k != "name"})
    if (sizes := _known_sizes(call)) is not None:
        return sizes
    outputs = _in_keras(call) if prefer_keras else None
    if outputs is None:
        outputs = TensorFlowOp(call, legal_name(saved.name))(call.tensors)
    if call.name.rpartition(".")[2].lower() == "shape":
        outputs.known_sizes = call.tensors[0].shape
    return outputs


def _known_sizes(call: _Call) -> Any:
    """``tf.shape(x)[1]`` as a number. Keras 2 knew it, and later layers need it to be built."""
    sizes = getattr(call.args[0], "known_sizes", None) if call.args else None
    if sizes is None or not call.name.endswith("getitem") or len(call.tensors) > 1:
        return None
    index = call.kwargs["slice_spec"]
    return sizes[index] if isinstance(index, int) else None


def _in_keras(call: _Call) -> Any:
    function = _KERAS.get(call.name.rpartition(".")[2].lower())
    if function is None or any(tensor.ragged or tensor.sparse for tensor in call.tensors):
        return None
    if call.name.startswith(("image.", "sparse.", "strings.", "ragged.")):
        return None
    options = {k: v for k, v in call.kwargs.items() if v is not None and v is not False}
    expected = tf.nest.flatten(call.output_spec())
    try:
        outputs = function(*call.args, **options)
    except (TypeError, ValueError):  # an option or argument that keras.ops lacks
        return None
    found = tf.nest.flatten(outputs)
    same = [(t.shape, t.dtype) for t in found] == [(t.shape, t.dtype) for t in expected]
    return outputs if same else None


def _read_call(saved: SavedLayer, inputs: Any, kwargs: Json) -> _Call:
    config = saved.config
    if saved.class_name == "TensorFlowOpLayer":
        return _raw_call(config, tf.nest.flatten(inputs))
    if saved.class_name in ("TFOpLambda", "SlicingOpLambda"):
        name = str(config["function"])
        if name not in _TENSORFLOW:
            raise RevivalError(f"the TensorFlow function {name!r} is not one that savedflow calls")
        if saved.class_name == "SlicingOpLambda":
            kwargs = {key: _slices(value) for key, value in kwargs.items()}
        return _Call(name, _TENSORFLOW[name], (inputs,), kwargs)
    member = str(config.get("attr_name") or config.get("method_name"))
    if member not in _MEMBERS:
        raise RevivalError(f"the tensor attribute {member!r} is not one that savedflow uses")
    name = f"ragged.{member}"
    if saved.class_name == "InstanceProperty":
        return _Call(name, lambda owner: getattr(owner, member), (inputs,), {})
    if saved.class_name == "ClassMethod":
        return _Call(name, getattr(tf.RaggedTensor, member), tuple(inputs), kwargs["kwargs"])
    return _Call(
        name,
        lambda owner, *args, **options: getattr(owner, member)(*args, **options),
        (inputs, *kwargs["args"]),
        kwargs["kwargs"],
    )


def _slices(value: Any) -> Any:
    if isinstance(value, dict):
        return slice(value["start"], value["stop"], value["step"])
    return tuple(map(_slices, value)) if isinstance(value, list | tuple) else value


def _raw_call(config: Json, inputs: list[Any]) -> _Call:
    """Before TensorFlow 2.4, an op layer held a node of a graph, and its constant inputs."""
    node = config["node_def"]
    definition = tensorflow_internals.op_definition(node["op"])
    is_pure = definition is not None and not definition.is_stateful and "PyFunc" not in node["op"]
    if not is_pure and not str(node["op"]).startswith("Random"):
        raise RevivalError(f"the op {node['op']!r} is not one that savedflow calls")
    for index, constant in sorted((int(k), v) for k, v in config.get("constants", {}).items()):
        inputs.insert(index, constant)
    attrs = {name: _attribute(value) for name, value in node.get("attr", {}).items()}
    function = getattr(tf.raw_ops, definition.name)
    parameters = list(inspect.signature(function).parameters)
    args = []
    for port in definition.input_arg:
        count = attrs[port.number_attr] if port.number_attr else 1
        taken, inputs = inputs[:count], inputs[count:]
        args.append(taken if port.number_attr else taken[0])

    def run(*values: Any, **options: Any) -> Any:
        return function(**dict(zip(parameters, values, strict=False)), **options)

    options = {name: value for name, value in attrs.items() if name in parameters[len(args) :]}
    return _Call(definition.name, run, tuple(args), options)


def _attribute(value: Json) -> Any:
    """An ``AttrValue`` in protobuf's JSON form."""
    ((kind, item),) = value.items()
    match kind:
        case "list":
            return [_attribute({key: one}) for key, many in item.items() for one in many]
        case "type":
            return tf.as_dtype(tensorflow_internals.dtype_number(item))
        case "s":
            return base64.b64decode(item)
        case "i":
            return int(item)
        case "shape":
            return [int(dim.get("size", 0)) for dim in item.get("dim", ())]
    return item
