"""From serialized ``tf.train.Example`` and ``SequenceExample`` records to tensors.

Every op here parses a batch. One record is a batch of one, whose axis is then dropped.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_rank, scalar, zeros
from savedflow.engine.runtime.kernels.rows import coordinates, flatten, row_splits, sparse_rows
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.serving.tf_examples import (
    ExampleBatch,
    Feature,
    SequenceExamples,
    read_tensor,
    write_tensor,
)
from savedflow.serializer.graph.ir import Node, Shape

_Outputs = tuple[list[Array], ...]


def _keys(source: Array | Sequence[Any]) -> list[bytes]:
    """The ops take their keys as a vector, as a list of scalars or as an attribute."""
    return [key if isinstance(key, bytes) else key.item() for key in source]


def _values(key: bytes, features: Sequence[Feature], dtype: DType) -> list[list[Any]]:
    for feature in features:
        if feature.dtype is not dtype and feature.dtype is not None:
            raise ValueError(f"feature {key.decode()!r} must be {dtype}, but is {feature.dtype}")
    return [feature.values for feature in features]


def _fixed(key: bytes, rows: Sequence[Sequence[Any]], dtype: DType, dims: Sequence[Any]) -> Array:
    size = math.prod(dims)
    if wrong := set(map(len, rows)) - {size}:
        raise ValueError(
            f"feature {key.decode()!r} has {min(wrong)} values, "
            f"but its shape {list(dims)} needs {size}"
        )
    return flatten(rows, dtype.numpy).reshape(len(rows), *dims)


def _dense(examples: ExampleBatch, key: bytes, default: Array, shape: Shape) -> Array:
    features = examples.feature(key)
    dtype, dims = DType.of(default.dtype), shape.dims or ()
    rows, fallback = _values(key, features, dtype), default.ravel().tolist()
    if dims and dims[0] is None:
        step: Sequence[Any] = dims[1:]
        size, longest = math.prod(step), max(map(len, rows), default=0)
        if len(fallback) != 1 or any(len(row) % size for row in rows):
            raise ValueError(
                f"feature {key.decode()!r} needs a multiple of {size} values, and one to pad with"
            )
        padded = [row + fallback * (longest - len(row)) for row in rows]
        return _fixed(key, padded, dtype, (longest // size, *step))
    for number, feature in enumerate(features):
        if feature.dtype is None:
            if not fallback:
                raise ValueError(f"example {number} lacks the required feature {key.decode()!r}")
            rows[number] = fallback
    return _fixed(key, rows, dtype, dims)


def _by_output(results: Iterable[Sequence[Array]], count: int) -> _Outputs:
    """From the outputs of each feature to the features of each output."""
    return tuple(map(list, zip(*results, strict=True))) or ([],) * count


def _sparse_outputs(tensors: Iterable[tuple[Array, Array, Array]], batched: bool) -> _Outputs:
    first = 0 if batched else 1
    return _by_output(((i[:, first:], values, shape[first:]) for i, values, shape in tensors), 3)


def _dense_outputs(tensors: Iterable[Array], batched: bool) -> list[Array]:
    return [tensor if batched else tensor[0, ...] for tensor in tensors]


def _records(serialized: Array) -> list[bytes]:
    if serialized.ndim:
        require_rank(serialized, 1, "serialized")
    records: list[bytes] = serialized.ravel().tolist()
    return records


def _features(
    examples: ExampleBatch,
    batched: bool,
    sparse: Iterable[tuple[bytes, DType]],
    dense: Iterable[tuple[bytes, Array, Shape]],
    ragged: Iterable[tuple[bytes, DType, DType]] = (),
) -> _Outputs:
    """The six outputs of ``ParseExampleV2``."""

    def read_sparse(key: bytes, dtype: DType) -> tuple[Array, Array, Array]:
        return sparse_rows(_values(key, examples.feature(key), dtype), dtype.numpy)

    def read_ragged(key: bytes, dtype: DType, splits: DType) -> tuple[Array, Array]:
        rows = _values(key, examples.feature(key), dtype)
        return flatten(rows, dtype.numpy), row_splits(rows, splits.numpy)

    return (
        *_sparse_outputs((read_sparse(*spec) for spec in sparse), batched),
        _dense_outputs((_dense(examples, *spec) for spec in dense), batched),
        *_by_output((read_ragged(*spec) for spec in ragged), 2),
    )


def _specs(keys: Array | Sequence[Any], *properties: Sequence[Any]) -> list[Any]:
    return list(zip(_keys(keys), *properties, strict=True))


@kernel("ParseExampleV2")
def _parse_example_v2(
    serialized: Array,
    names: Array,
    sparse_keys: Array,
    dense_keys: Array,
    ragged_keys: Array,
    defaults: list[Array],
    *,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
    ragged_value_types: Sequence[DType],
    ragged_split_types: Sequence[DType],
) -> _Outputs:
    return _features(
        ExampleBatch(_records(serialized)),
        serialized.ndim == 1,
        _specs(sparse_keys, sparse_types),
        _specs(dense_keys, defaults, dense_shapes),
        _specs(ragged_keys, ragged_value_types, ragged_split_types),
    )


@kernel("ParseExample")
def _parse_example(
    serialized: Array,
    names: Array,
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    *,
    sparse_types: Sequence[DType],
    dense_shapes: Sequence[Shape],
) -> _Outputs:
    require_rank(serialized, 1, "serialized")
    sparse, dense = _specs(sparse_keys, sparse_types), _specs(dense_keys, defaults, dense_shapes)
    return _features(ExampleBatch(_records(serialized)), True, sparse, dense)[:4]


@kernel("ParseSingleExample")
def _parse_single_example(serialized: Array, defaults: list[Array], *, node: Node) -> _Outputs:
    require_rank(serialized, 0, "serialized")
    sparse = _specs(*_attrs(node, "sparse_keys", "sparse_types"))
    keys, shapes = _attrs(node, "dense_keys", "dense_shapes")
    dense = _specs(keys, defaults, shapes)
    return _features(ExampleBatch(_records(serialized)), False, sparse, dense)[:4]


def _attrs(node: Node, *names: str) -> list[Any]:
    """List attributes, of which these ops have a dozen. Each is empty by default."""
    return [node.attrs.get(name, ()) for name in names]


def _steps(
    examples: SequenceExamples, key: bytes, dtype: DType, required: bool = False
) -> tuple[list[list[Any]], Array]:
    """The values of every step in the batch, and the splits that divide steps among examples."""
    lists = examples.feature_list(key)
    if required and None in lists:
        raise ValueError(f"example {lists.index(None)} lacks the feature list {key.decode()!r}")
    found = [steps or [] for steps in lists]
    return _values(key, [step for steps in found for step in steps], dtype), row_splits(found)


def _sparse_list(
    examples: SequenceExamples, key: bytes, dtype: DType
) -> tuple[Array, Array, Array]:
    steps, splits = _steps(examples, key, dtype)
    indices, values, shape = sparse_rows(steps, dtype.numpy)
    places = np.stack(coordinates(splits), 1)[indices[:, 0]]
    sizes = [len(splits) - 1, np.diff(splits).max(initial=0), shape[1]]
    return np.column_stack([places, indices[:, 1]]), values, np.array(sizes, np.int64)


def _dense_list(
    examples: SequenceExamples, key: bytes, dtype: DType, shape: Shape, optional: bool
) -> tuple[Array, Array]:
    steps, splits = _steps(examples, key, dtype, required=not optional)
    values, lengths = _fixed(key, steps, dtype, shape.dims or ()), np.diff(splits)
    padded = zeros((len(lengths), lengths.max(initial=0), *values.shape[1:]), dtype.numpy)
    padded[coordinates(splits)] = values
    return padded, lengths


@kernel("ParseSequenceExampleV2")
def _parse_sequence_example_v2(
    serialized: Array,
    names: Array,
    context_sparse: Array | Sequence[Any],
    context_dense: Array | Sequence[Any],
    context_ragged: Array | Sequence[Any],
    sparse_keys: Array | Sequence[Any],
    dense_keys: Array | Sequence[Any],
    ragged_keys: Array | Sequence[Any],
    optional: Any,
    defaults: list[Array],
    *,
    node: Node,
) -> _Outputs:
    examples, batched = SequenceExamples(_records(serialized)), serialized.ndim == 1

    def specs(keys: Array | Sequence[Any], *attributes: str) -> list[Any]:
        return _specs(keys, *_attrs(node, *attributes))

    def read_ragged(key: bytes, dtype: DType, splits: DType) -> tuple[Array, Array, Array]:
        steps, outer = _steps(examples, key, dtype)
        inner = row_splits(steps, splits.numpy)
        return flatten(steps, dtype.numpy), outer.astype(splits.numpy), inner

    context = _features(
        examples,
        batched,
        specs(context_sparse, "context_sparse_types"),
        _specs(context_dense, defaults, *_attrs(node, "context_dense_shapes")),
        specs(context_ragged, "context_ragged_value_types", "context_ragged_split_types"),
    )
    sparse = specs(sparse_keys, "feature_list_sparse_types")
    dense = _specs(
        dense_keys, *_attrs(node, "feature_list_dense_types", "feature_list_dense_shapes"), optional
    )
    ragged = specs(
        ragged_keys, "feature_list_ragged_value_types", "feature_list_ragged_split_types"
    )
    values, lengths = _by_output((_dense_list(examples, *spec) for spec in dense), 2)
    return (
        *context,
        *_sparse_outputs((_sparse_list(examples, *spec) for spec in sparse), batched),
        _dense_outputs(values, batched),
        _dense_outputs(lengths, batched),
        *_by_output((read_ragged(*spec) for spec in ragged), 3),
    )


@kernel("ParseSingleSequenceExample")
def _parse_single_sequence_example(
    serialized: Array,
    optional_keys: Array,
    context_sparse: list[Array],
    context_dense: list[Array],
    sparse_keys: list[Array],
    dense_keys: list[Array],
    defaults: list[Array],
    names: Array,
    *,
    node: Node,
    with_lengths: bool = False,
) -> _Outputs:
    optional = [key in _keys(optional_keys) for key in _keys(dense_keys)]
    keys = (context_sparse, context_dense, (), sparse_keys, dense_keys, ())
    outputs = _parse_sequence_example_v2(serialized, names, *keys, optional, defaults, node=node)
    return outputs[:4] + outputs[6 : 11 if with_lengths else 10]


@kernel("ParseSequenceExample")
def _parse_sequence_example(
    serialized: Array, names: Array, defaults: list[Array], *, node: Node
) -> _Outputs:
    optional, context_sparse, context_dense, sparse, dense = _attrs(
        node,
        "feature_list_dense_missing_assumed_empty",
        "context_sparse_keys",
        "context_dense_keys",
        "feature_list_sparse_keys",
        "feature_list_dense_keys",
    )
    keys = (optional, context_sparse, context_dense, sparse, dense)
    return _parse_single_sequence_example(
        serialized, *keys, defaults, names, node=node, with_lengths=True
    )


@kernel("ParseTensor")
def _parse_tensor(serialized: Array, *, out_type: DType) -> Array:
    dtype, array = read_tensor(scalar(serialized, "serialized"))
    if dtype is not out_type:
        raise ValueError(f"the serialized tensor must be {out_type}, but is {dtype}")
    return array


kernel("SerializeTensor")(write_tensor)
