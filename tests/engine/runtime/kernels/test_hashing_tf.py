import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime.kernels.farmhash import fingerprints
from savedflow.serializer.dtypes import DType
from support.oracle import check_all, parametrize_by_op, row
from support.sparse import sparse
from support.tensors import i64, sample

TEXTS = ["", "a", "héllo", "\0", *("abcdefg" * n for n in (1, 2, 3, 5, 10, 40)), "12345678"]


def _rows():
    for buckets in (1, 1000, 2**62 + 1):
        yield row("StringToHashBucket", string_tensor=TEXTS, num_buckets=buckets)
        yield row("StringToHashBucketFast", input=[TEXTS], num_buckets=buckets)
        yield row("StringToHashBucketStrong", input=TEXTS, num_buckets=buckets, key=[133, 2**62])
    yield row("StringToHashBucketFast", input="one", num_buckets=7)
    for data in (TEXTS, [TEXTS, TEXTS[::-1]], sample(3, 2, 2), i64(1, 2)):
        yield row("Fingerprint", data=data, method="farmhash64")
    parts = zip(sparse(4, 3, dtype="string"), sparse(4, 3, dtype="int64", density=0.7), strict=True)
    inputs = dict(zip(("indices", "values", "shapes"), parts, strict=True))
    dense = [sample(4, 2, dtype="string"), sample(4, 1, dtype="int64")]
    yield row("SparseCrossV2", **inputs, dense_inputs=dense, sep="-")
    yield row("SparseCrossV2", **inputs, dense_inputs=[dense[0][:3]], sep="-").failing()
    for buckets in (0, 100):
        for strong in (False, True):
            yield row(
                "SparseCrossHashed",
                **inputs,
                dense_inputs=dense[:1] if strong else dense,  # TensorFlow crashes on dense integers
                num_buckets=buckets,
                strong_hash=strong,
                salt=i64(3, 4),
            )
        for hashed, dtype in ((True, DType.int64), (False, DType.string)):
            attrs = {"hashed_output": hashed, "num_buckets": buckets, "hash_key": 956888297470}
            yield row(
                "SparseCross",
                **inputs,
                dense_inputs=dense,
                out_type=dtype,
                internal_type=DType.int64,
                **attrs,
            )
            yield row(
                "RaggedCross",
                ragged_values=[TEXTS[:5]],
                ragged_row_splits=[i64(0, 2, 2, 4, 5)],
                sparse_indices=inputs["indices"],
                sparse_values=inputs["values"],
                sparse_shape=inputs["shapes"],
                dense_inputs=dense,
                input_order="DSRSD",
                out_values_type=dtype,
                out_row_splits_type=DType.int64,
                **attrs,
            )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@pytest.mark.parametrize("repeats", [1, 40], ids=["one by one", "together"])
def test_strings_of_every_length_have_tensorflows_fingerprints(repeats):
    random = np.random.default_rng(0)
    lengths = random.permutation([*range(330)] * repeats + [5000])
    texts = [random.bytes(length) for length in lengths] + [b"\xff" * n for n in range(200)]
    expected = tf.fingerprint(texts).numpy().view("<u8").ravel().tolist()
    assert fingerprints(texts).tolist() == expected
    assert [fingerprints([text])[0] for text in texts[:330] * 2] == expected[:330] * 2
