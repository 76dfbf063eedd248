from collections import namedtuple

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import struct_pb2
from tensorflow.python.saved_model import nested_structure_coder

from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import prune
from savedflow.protos.graph_pb2 import GraphDef
from savedflow.protos.object_graph_pb2 import StructuredValue
from savedflow.protos.tensor_pb2 import TensorProto
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.savedmodel.graph_protos import (
    decode_library,
    decode_nodes,
    encode_graph,
)
from savedflow.serializer.formats.savedmodel.structure_protos import (
    decode_structure,
    encode_structure,
)
from savedflow.serializer.formats.savedmodel.tensor_protos import decode_tensor, encode_tensor
from savedflow.serializer.graph.ir import Output
from savedflow.serializer.graph.specs import RaggedSpec

TYPES = [d for d in DType if d.value < 26 and d.name not in ("resource", "variant")]


def recast(proto, kind):
    return kind.FromString(proto.SerializeToString())


@pytest.mark.parametrize("dtype", [d for d in TYPES if d.name[0] != "q"], ids=str)
def test_constants_match_in_both_directions(dtype):
    items = (
        [b"a", b"\0"]
        if dtype is DType.string
        else [1 - 2j, 3]
        if "complex" in dtype.name
        else [1, 3]
    )
    values = np.array(items, dtype.numpy)
    for value, shape in [(values, [2]), (values[0], []), (values[1], [2, 3]), (values[:0], [0])]:
        theirs = tf.make_tensor_proto(value, tf.as_dtype(dtype.value), shape)
        expected, ours = tf.make_ndarray(theirs), decode_tensor(recast(theirs, TensorProto))
        assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
        assert ours.tolist() == expected.tolist()
        assert tf.make_ndarray(recast(encode_tensor(ours), type(theirs))).tolist() == ours.tolist()


def test_the_last_listed_value_stands_for_the_rest():
    theirs = tf.make_tensor_proto([1.0, 2.0], tf.float32, [2, 2])
    assert decode_tensor(recast(theirs, TensorProto)).tolist() == [[1, 2], [2, 2]]


def test_structures_match_in_both_directions():
    structure = {
        "plain": (None, True, -3, 0.5, "é", tf.int8, tf.TensorShape([None, 2])),
        "named": namedtuple("Pair", "b a")(tf.TensorSpec(None, tf.string, "x"), []),
        "sparse": tf.SparseTensorSpec([None, 3]),
        "ragged": tf.RaggedTensorSpec([2, None, 3], tf.int32, 1, tf.int32),
        "other": tf.OptionalSpec(tf.TensorSpec([])),
    }
    theirs = nested_structure_coder.encode_structure(structure)
    ours = decode_structure(recast(theirs, StructuredValue))
    assert ours["ragged"] == RaggedSpec((2, None, 3), DType.int32, 1, DType.int32)
    assert recast(encode_structure(ours), struct_pb2.StructuredValue) == theirs


def test_a_rewritten_graph_runs_in_tensorflow_and_here():
    @tf.function(autograph=False)
    def inner(x):
        values, positions = tf.math.top_k(x, 4)
        parts = tf.raw_ops.SplitV(value=values, size_splits=[1, 3], axis=0, num_split=2)
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0] > 0, data=[x])]):
            return parts[1] - parts[0], positions

    with tf.Graph().as_default() as graph:
        fetches = [y.name for y in inner(tf.constant([3.0, 9.0, 1.0, 4.0]))]
    stored = recast(graph.as_graph_def(), GraphDef)
    rewritten = encode_graph(decode_nodes(stored).values(), decode_library(stored))
    assert rewritten.library.function[0].signature.is_stateful
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(recast(rewritten, tf.compat.v1.GraphDef), name="")
        theirs = session.run(fetches)
    executor = Executor(decode_library(rewritten))
    pruned = prune(executor.library, decode_nodes(rewritten), [], list(map(Output.parse, fetches)))
    for results in (theirs, executor.call(pruned, [])):
        assert [result.tolist() for result in results] == [[-5, -6, -8], [1, 3, 0, 2]]


def test_strings_packed_as_content():
    sparse = tf.SparseTensor([[0], [1], [2]], [b"c" * 200, b"", b"a"], [3])
    proto = TensorProto.FromString(tf.io.serialize_sparse(sparse)[1].numpy())
    assert proto.tensor_content
    assert decode_tensor(proto).tolist() == [b"c" * 200, b"", b"a"]
    for length in (1, 100):
        proto.tensor_content = proto.tensor_content[:length]
        with pytest.raises(CorruptModelError, match="strings"):
            decode_tensor(proto)
