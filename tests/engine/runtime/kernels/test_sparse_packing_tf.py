import itertools

from savedflow.engine.runtime.kernels import sparse_packing
from savedflow.serializer.dtypes import DType
from support.oracle import (
    assert_same,
    check_all,
    parametrize_by_op,
    row,
    run_ours,
    run_theirs,
)
from support.sparse import operands, sparse


def _rows():
    for dtype, density in itertools.product(("float32", "int64"), (0, 0.4)):
        tensor = sparse(4, 3, 2, dtype=dtype, density=density)
        yield row("SerializeSparse", **operands("sparse_", tensor))
        many = row("SerializeManySparse", **operands("sparse_", tensor))
        yield many
        (packed,) = run_theirs(many)
        yield row("DeserializeManySparse", serialized_sparse=packed, dtype=DType[dtype])
        for batch in (packed, packed[1], packed.reshape(2, 2, 3)):
            yield row("DeserializeSparse", serialized_sparse=batch, dtype=DType[dtype])
    yield row("DeserializeSparse", serialized_sparse=packed, dtype=DType.int32).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


def test_tensorflow_unpacks_our_strings():
    """Strings have two encodings, so the packed bytes themselves differ."""
    tensor = sparse(4, 3, dtype="string")
    (packed,) = run_ours(row("SerializeManySparse", **operands("sparse_", tensor)))
    unpacked = run_theirs(row("DeserializeSparse", serialized_sparse=packed, dtype=DType.string))
    for got, want in zip(unpacked, tensor, strict=True):
        assert_same(got, want)


def test_variants_unpack_to_the_same_tensor():
    tensor = sparse(4, 3, dtype="string")
    (packed,) = run_ours(
        row("SerializeManySparse", **operands("sparse_", tensor), out_type=DType.variant)
    )
    for got, want in zip(sparse_packing.unpack(packed, dtype=DType.string), tensor, strict=True):
        assert_same(got, want)
