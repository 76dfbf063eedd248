from collections import namedtuple

import numpy as np
import pytest

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.specs import OpaqueSpec, RaggedSpec, SparseSpec, TensorSpec
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float32", [1, 2], [1, 2]),
        ("float32", np.array([0.5, np.inf]), [0.5, np.inf]),
        ("bfloat16", [1.5, 2], [1.5, 2]),
        ("uint8", np.array([0, 255]), [0, 255]),
        ("int64", [], []),
        ("string", ["é", b"a\0"], ["é".encode(), b"a\0"]),
    ],
)
def test_values_that_lose_nothing_are_converted(dtype, value, expected):
    array = TensorSpec([None], dtype).convert(value)
    assert (array.dtype, array.tolist()) == (DType[dtype].numpy, expected)


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("int32", [1.5], "holds float64"),
        ("int32", [2**31], "cannot hold 2147483648"),
        ("uint8", [-1], "cannot hold -1"),
        ("float16", [1e6], "cannot hold"),
        ("float32", ["1"], "holds text"),
        ("float32", [True], "holds bool"),
        ("bool", [1], "holds int64"),
        ("float32", [None], "holds objects"),
        ("float32", [[1], [1, 2]], "different lengths"),
        ("float32", [[1.0]], r"float32 \[None\], but has shape \[1, 1\]"),
        ("string", [1], "must hold strings"),
    ],
)
def test_other_values_are_refused(dtype, value, message):
    with pytest.raises(InvalidArgumentError, match=f"^Input x .*{message}"):
        TensorSpec([None], dtype).convert(value, "Input x")


@pytest.mark.parametrize("shape", [3, [-2], [1.5], "ab"])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(InvalidArgumentError, match="not a shape"):
        TensorSpec(shape)


def test_ragged_values_come_from_lists_and_are_checked():
    spec, rows = RaggedSpec((None, None, None), DType.int32, 2), [[[1], []], [], [[2, 3]]]
    value = spec.convert(rows)
    assert value.to_list() == spec.convert(value).to_list() == rows
    assert [part.tolist() for part in nesting.flatten(value)] == [
        [1, 2, 3],
        [0, 2, 2, 3],
        [0, 1, 1, 3],
    ]
    with pytest.raises(InvalidArgumentError, match="rise from 0 to 2"):
        RaggedSpec((None, None), DType.int32).convert(RaggedTensor([1, 2], [0, 3]))


def test_sparse_values_are_checked():
    spec = SparseSpec((None, 4), DType.float32)
    assert spec.convert(SparseTensor([[0, 1]], [2], [1, 4])).values.dtype == np.float32
    for bad in ([1.0], SparseTensor([[0, 1]], [2], [1, 5]), SparseTensor([[0, 1]], [], [1, 4])):
        with pytest.raises(InvalidArgumentError):
            spec.convert(bad)


def test_structures_flatten_by_sorted_key_and_keep_their_own_order():
    point = namedtuple("point", "y x")
    structure = {"b": [0, (0,)], "a": point(0, SparseSpec(None, DType.int32))}
    packed = nesting.pack(structure, range(6))
    assert list(packed) == ["b", "a"]
    assert (packed["a"].y, packed["a"].x.dense_shape, packed["b"]) == (0, 3, [4, (5,)])
    assert nesting.flatten(packed) == list(range(6))
    with pytest.raises(InvalidArgumentError, match="Expected 6"):
        nesting.pack(structure, [1])
    with pytest.raises(UnsupportedError, match="Masked"):
        nesting.flatten([OpaqueSpec("Masked", b"")])
