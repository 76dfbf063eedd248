import itertools

import numpy as np
import tensorflow as tf

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Shape
from support.oracle import assert_same, check_all, parametrize_by_op, row
from support.tensors import EVERY_KIND, i64, of, sample

F32, I64, TEXT = DType.float32, DType.int64, DType.string
NO_TEXT = sample(0, dtype="string")


def _feature(values):
    if values is None:
        return {}
    kind = {"f": "float_list", "i": "int64_list", "S": "bytes_list", "O": "bytes_list"}[
        np.asarray(values).dtype.kind
    ]
    return {kind: {"value": list(values)}}


def _example(lists=None, **features):
    """Each feature is stored under three keys, because an op may ask for a key only once."""
    features |= {f"{key}{n}": values for key, values in features.items() for n in (1, 2)}
    context = {"feature": {key: _feature(values) for key, values in features.items()}}
    if lists is None:
        return tf.train.Example(features=context).SerializeToString()
    steps = {key: {"feature": list(map(_feature, values))} for key, values in lists.items()}
    return tf.train.SequenceExample(
        context=context, feature_lists={"feature_list": steps}
    ).SerializeToString()


FEATURES = [
    {"f": [1.5, 2.0], "i": [1, -2, 3, 2**40], "s": [b"a\0"]},
    {"f": None, "i": i64(), "other": [1]},
    {},
    {"s": [b""], "i": [5, 6]},
]
LISTS = [
    {"a": [[1.0, 2.0], [3.0, 4.0]], "b": [[b"x"], NO_TEXT, [b"y", b"z"]], "c": [[b"w"]]},
    {"a": [], "b": [None]},
    {},
    {"a": [[5.0, 6.0]], "c": [[b"x", b"y"], NO_TEXT, [b"z"]]},
]
RECORDS = [_example(**features) for features in FEATURES]
CONTEXTS = [FEATURES[0], {"i": i64()}, *FEATURES[2:]]
SEQUENCES = [_example(lists, **context) for lists, context in zip(LISTS, CONTEXTS, strict=True)]
SPARSE = {"sparse_keys": ["i1", "s1", "absent"], "sparse_types": [I64, TEXT, F32]}
DENSE = {
    "dense_keys": ["f", "s", "i"],
    "dense_defaults": [of([[7], [8]]), "none", np.int64(-1)],
    "dense_shapes": [Shape((2, 1)), Shape(()), Shape((None, 2))],
}
RAGGED = {
    "ragged_keys": ["i2", "s2"],
    "ragged_value_types": [I64, TEXT],
    "ragged_split_types": [DType.int32, I64],
}
SEQUENCE = {
    "debug_name": NO_TEXT,
    "context_sparse_keys": ["i"],
    "context_sparse_types": [I64],
    "context_dense_keys": ["f"],
    "context_dense_defaults": [of([7, 8])],
    "context_dense_shapes": [Shape((2,))],
    "feature_list_sparse_keys": ["b"],
    "feature_list_sparse_types": [TEXT],
    "feature_list_dense_keys": ["a"],
    "feature_list_dense_types": [F32],
    "feature_list_dense_shapes": [Shape((2,))],
}
COUNTS = {"Ncontext_sparse": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 1}
RAGGED_SEQUENCE = {
    "context_ragged_keys": ["s"],
    "context_ragged_value_types": [TEXT],
    "context_ragged_split_types": [I64],
    "feature_list_ragged_keys": ["c"],
    "feature_list_ragged_value_types": [TEXT],
    "feature_list_ragged_split_types": [DType.int32],
}


def _parse(records, **changes):
    return row(
        "ParseExampleV2",
        serialized=records,
        names=NO_TEXT,
        num_sparse=3,
        **SPARSE | DENSE | RAGGED | changes,
    )


def _parse_sequences(records, optional=True):
    arguments = SEQUENCE | COUNTS | RAGGED_SEQUENCE
    return row(
        "ParseSequenceExampleV2",
        serialized=records,
        feature_list_dense_missing_assumed_empty=[optional],
        **arguments,
    )


def _ignoring(*unused):
    """For a single record, TensorFlow leaves the splits between records unset."""

    def compare(ours, theirs):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            if number not in unused:
                assert_same(*pair)

    return compare


def _rows():
    for dtype, shape in itertools.product(EVERY_KIND, ((), (0, 2), (2, 3))):
        tensor = sample(*shape, dtype=dtype)
        record = tf.io.serialize_tensor(tensor).numpy()
        yield row("SerializeTensor", tensor=tensor)
        yield row("ParseTensor", serialized=record, out_type=DType[dtype])
    yield row("ParseTensor", serialized=record, out_type=DType.int32).failing()
    for records in (RECORDS, RECORDS[2:3], NO_TEXT, [RECORDS[0] + RECORDS[3]]):
        yield _parse(records)
        yield row("ParseExample", serialized=records, names=NO_TEXT, **SPARSE, **DENSE)
    for record in RECORDS:
        yield _parse(record).judged_by(_ignoring(14, 15))
        yield row("ParseSingleExample", serialized=record, num_sparse=3, **SPARSE, **DENSE)
    for bad in (
        b"\xff\xff",
        _example(f=[1.0]),
        _example(f=of([])),
        _example(f=[1, 2]),
        _example(i=[1]),
        _example(s=[1.0]),
    ):
        yield _parse([bad]).failing()
    yield _parse(RECORDS, dense_defaults=[of([]), "", np.int64(0)]).failing()
    for records in (SEQUENCES, NO_TEXT):
        yield _parse_sequences(records)
    for record in SEQUENCES:
        yield _parse_sequences(record).judged_by(_ignoring(5, 12))
    yield _parse_sequences(SEQUENCES, optional=False).failing()
    yield _parse_sequences([_example({"a": [[1.0]]})]).failing()
    arguments = {"feature_list_dense_missing_assumed_empty": ["a"], **SEQUENCE}
    yield row("ParseSequenceExample", serialized=SEQUENCES, Ncontext_dense=1, **arguments, **COUNTS)
    for record in (SEQUENCES[0], SEQUENCES[2]):
        yield row("ParseSingleSequenceExample", serialized=record, **arguments | {"debug_name": ""})


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
