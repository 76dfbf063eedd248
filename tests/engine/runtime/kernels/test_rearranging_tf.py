import pytest

from support.oracle import assert_same, check_all, parametrize_by_op, row, run_ours, run_theirs
from support.tensors import EVERY_KIND, i32, i64, sample


def _rows():
    for dtype in EVERY_KIND:
        x, value = sample(3, 4, dtype=dtype), sample(dtype=dtype, seed=3)
        for paddings in ([[1, 2], [0, 3]], [[0, 0], [0, 0]]):
            yield row("Pad", input=x, paddings=paddings)
            yield row("PadV2", input=x[:0], paddings=paddings, constant_values=value)
            yield from (
                row("MirrorPad", input=x, paddings=paddings, mode=m)
                for m in ("REFLECT", "SYMMETRIC")
            )
        yield from (row("Tile", input=x, multiples=m) for m in (i32(2, 3), i64(0, 1), i32(1, 1)))
        yield row("Tile", input=value, multiples=i32())
        yield from (row("ReverseV2", tensor=x, axis=a) for a in (i32(), i32(-1), i64(1, 0)))
        yield row("Reverse", tensor=x, dims=[True, False])
        yield row("ReverseSequence", input=x, seq_lengths=i64(0, 4, 2), seq_dim=1)
        yield row("ReverseSequence", input=x, seq_lengths=i32(0, 3, 2, 1), seq_dim=0, batch_dim=1)
        yield from (
            row("Roll", input=x, shift=s, axis=a) for s, a in ((5, -1), ([1, -2, 1], [0, 1, 0]))
        )
        yield row("SpaceToDepth", input=sample(2, 4, 6, 3, dtype=dtype), block_size=2)
        yield row("DepthToSpace", input=sample(2, 1, 2, 18, dtype=dtype), block_size=3)
    x = sample(3, 4)
    yield row("Pad", input=x, paddings=[[-1, 0], [0, 0]]).failing()
    yield row("Pad", input=x, paddings=[[1, 0]]).failing()
    yield row("MirrorPad", input=x, paddings=[[3, 0], [0, 0]], mode="REFLECT").failing()
    yield row("MirrorPad", input=x, paddings=[[3, 3], [0, 4]], mode="SYMMETRIC")
    yield row("MirrorPad", input=x[:0], paddings=[[0, 0], [1, 1]], mode="SYMMETRIC")
    yield from (row("Tile", input=x, multiples=m).failing() for m in (i32(2), i32(-1, 1)))
    yield from (row("ReverseV2", tensor=x, axis=a).failing() for a in (i32(2), i32(1, -1)))
    yield row("ReverseSequence", input=x, seq_lengths=i64(0, 5, 2), seq_dim=1).failing()
    yield row("Roll", input=x[:0], shift=1, axis=0)
    yield row("Roll", input=x, shift=1, axis=2).failing()
    for dtype in ("float32", "int32", "float16"):
        for shape, blocks, margins in (
            ((2, 4, 5, 3), (2, 3), [[0, 0], [1, 0]]),
            ((1, 5, 2, 2), (4,), [[1, 2]]),
            ((0, 2, 1), (2,), [[0, 0]]),
        ):
            x = sample(*shape, dtype=dtype)
            yield row("SpaceToBatchND", input=x, block_shape=blocks, paddings=margins)
            yield row(
                "BatchToSpaceND",
                input=sample(12, *shape[1:], dtype=dtype),
                block_shape=blocks,
                crops=margins,
            )
        x = sample(4, 3, 2, 2, dtype=dtype)
        yield row("SpaceToBatch", input=x, paddings=[[1, 0], [2, 2]], block_size=2)
        yield row("BatchToSpace", input=x, crops=[[1, 0], [2, 2]], block_size=2)
    yield row("SpaceToBatchND", input=x, block_shape=[2], paddings=[[0, 0]]).failing()
    yield row("BatchToSpaceND", input=x, block_shape=[3], crops=[[0, 0]]).failing()
    yield row("BatchToSpaceND", input=x, block_shape=[2], crops=[[4, 3]]).failing()
    yield from (row(op, input=x, block_size=2).failing() for op in ("SpaceToDepth", "DepthToSpace"))


@pytest.mark.parametrize("op", ["SpaceToDepth", "DepthToSpace"])
def test_channels_first_matches_tensorflows_channels_last(op):
    x = sample(2, 4, 6, 8)
    [ours] = run_ours(row(op, input=x.transpose(0, 3, 1, 2), block_size=2, data_format="NCHW"))
    assert_same(ours.transpose(0, 2, 3, 1), *run_theirs(row(op, input=x, block_size=2)))


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
