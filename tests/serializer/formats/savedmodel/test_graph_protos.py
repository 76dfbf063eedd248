import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from savedflow.protos.graph_pb2 import GraphDef
from savedflow.protos.object_graph_pb2 import StructuredValue
from savedflow.protos.tensor_pb2 import TensorProto
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError, UnsupportedError
from savedflow.serializer.formats.savedmodel.attr_protos import decode_attr, encode_attr
from savedflow.serializer.formats.savedmodel.graph_protos import decode_library
from savedflow.serializer.formats.savedmodel.structure_protos import (
    decode_structure,
    encode_structure,
)
from savedflow.serializer.formats.savedmodel.tensor_protos import (
    decode_tensor,
    encode_shape,
    encode_tensor,
)
from savedflow.serializer.graph.ir import FunctionRef, Shape
from savedflow.serializer.graph.specs import RaggedSpec, SparseSpec, TensorSpec

DIMS = st.none() | st.lists(st.none() | st.integers(0, 9), max_size=3).map(tuple)
TYPES, INTEGERS = st.sampled_from(DType), st.integers(-(2**63), 2**63 - 1)
ITEMS = [
    st.binary(),
    INTEGERS,
    st.floats(width=32, allow_nan=False),
    st.booleans(),
    TYPES,
    st.builds(Shape, DIMS),
    st.builds(FunctionRef, st.text(), st.dictionaries(st.text(), INTEGERS, max_size=2)),
]
STRUCTURES = st.recursive(
    st.one_of(
        st.none(),
        st.text(),
        *ITEMS[1:6],
        st.builds(TensorSpec, DIMS, TYPES, st.text()),
        st.builds(SparseSpec, DIMS, TYPES),
        st.builds(RaggedSpec, DIMS, TYPES, st.integers(1, 2)),
    ),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


def through_bytes(proto):
    return type(proto).FromString(proto.SerializeToString())


@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8"]),
        arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_tensors_survive(array):
    decoded = decode_tensor(through_bytes(encode_tensor(array.T)))
    np.testing.assert_array_equal(decoded, array.T, strict=True)
    assert not decoded.flags.writeable


@given(st.one_of(*ITEMS, *(st.lists(item, max_size=3).map(tuple) for item in ITEMS)))
def test_attributes_survive(value):
    assert decode_attr(through_bytes(encode_attr(value))) == value


@given(STRUCTURES)
def test_structures_survive(structure):
    assert decode_structure(through_bytes(encode_structure(structure))) == structure


@pytest.mark.parametrize("value", [object(), {1: 2}, 2**63, b"bytes"])
def test_what_a_signature_cannot_hold_is_refused(value):
    with pytest.raises(InvalidArgumentError, match="cannot be saved"):
        encode_structure([value])


@pytest.mark.parametrize("shape", [(2,), (None,), (2**40, 2**40)])
def test_a_constant_with_an_impossible_shape_is_refused(shape):
    with pytest.raises(CorruptModelError, match="A constant"):
        decode_tensor(
            TensorProto(dtype=1, tensor_shape=encode_shape(shape), tensor_content=b"1234")
        )


def test_one_value_for_many_is_stored_once():
    proto = TensorProto(dtype=1, tensor_shape=encode_shape((1000, 1000)), float_val=[3])
    assert decode_tensor(proto).strides == (0, 0)
    with pytest.raises(UnsupportedError, match="variant"):
        decode_tensor(TensorProto(dtype=21))


def test_a_named_tuple_needs_plain_names():
    with pytest.raises(CorruptModelError, match="named_tuple"):
        decode_structure(StructuredValue(named_tuple_value={"name": "not a name"}))


def test_a_damaged_function_matters_only_when_it_is_used():
    damaged = {"signature": {"name": "bad"}, "node_def": [{"op": "Neg", "input": ["gone:y:0"]}]}
    graph = GraphDef(library={"function": [damaged, {"signature": {"name": "good"}}]})
    library = decode_library(graph)
    assert library.function("good").nodes == ()
    with pytest.raises(CorruptModelError, match=r"'bad'.*'gone'"):
        library.function("bad")
