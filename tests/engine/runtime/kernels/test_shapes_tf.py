import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Shape
from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import EVERY_KIND, INF, NAN, cpu_types, i32, i64, of, sample


def _for_any_tensor(x):
    for op in (
        "Identity",
        "StopGradient",
        "PreventGradient",
        "GuaranteeConst",
        "DebugGradientIdentity",
        "Rank",
        "Shape",
        "Size",
        "Squeeze",
    ):
        yield row(op, input=x)
    yield row("DeepCopy", x=x)
    yield row("IdentityN", input=[x, i32(1)])
    yield row("ShapeN", input=[x, x[None]], out_type=DType.int64)
    yield row("ZerosLike", x=x)
    yield row("EnsureShape", input=x, shape=Shape((None,) * x.ndim))
    yield row("Reshape", tensor=x, shape=i64(-1, 1))
    yield from (row("ExpandDims", input=x, axis=axis) for axis in (0, i32(-1)))
    perm = i32(*np.roll(range(x.ndim), 1))
    yield row("Transpose", x=x, perm=perm)
    yield row("BroadcastTo", input=x, shape=i32(2, *x.shape))
    if x.dtype != object:
        yield row("ConjugateTranspose", x=x, perm=perm)
        yield row("OnesLike", x=x)
        yield row("Snapshot", input=x)


def _rows():
    for dtype in EVERY_KIND:
        for shape in ((), (2, 1, 3), (0, 2)):
            yield from _for_any_tensor(sample(*shape, dtype=dtype))
            yield row("Fill", dims=i32(*shape), value=sample(dtype=dtype))
        on, off = sample(2, dtype=dtype)[0, ...], sample(2, dtype=dtype)[1, ...]
        for indices, axis in (
            (i32(0, -1, 3, 2), -1),
            ([[1, 0], [2, 9]], 1),
            (np.uint8(1), 0),
            (i64(), 0),
        ):
            yield row(
                "OneHot", indices=indices, depth=np.int32(3), on_value=on, off_value=off, axis=axis
            )
    yield row("OneHot", indices=i32(0), depth=np.int32(-1), on_value=1, off_value=0).failing()
    yield row("Fill", dims=i32(-1), value=1).failing()
    yield row("Empty", shape=i32(2, 3), dtype=DType.float32, init=True)
    x = sample(2, 1, 3)
    yield row("EnsureShape", input=x, shape=Shape(None))
    yield from (
        row("EnsureShape", input=x, shape=Shape(d)).failing() for d in ((2, 1), (2, None, 4))
    )
    for op in ("CheckNumerics", "CheckNumericsV2"):
        yield row(op, tensor=x, message="m")
        yield from (row(op, tensor=of([1, bad]), message="m").failing() for bad in (NAN, INF))
    yield from (
        row("Reshape", tensor=x, shape=s).failing()
        for s in (i32(4, -1), i32(-1, -1), i32(-2, 3), i32(0, -1))
    )
    yield from (
        row("Reshape", tensor=sample(0, 6), shape=s)
        for s in (i32(0, -1), i32(0, 2, -1), i32(-1, 4))
    )
    yield row("Reshape", tensor=sample(1, 1), shape=i32())
    yield row("ExpandDims", input=x, axis=4).failing()
    yield row("Squeeze", input=x, axis=[1, -2])
    yield row("Squeeze", input=x, axis=[0]).failing()
    yield row("Transpose", x=x, perm=i32(0, -1, 1))
    yield from (
        row("Transpose", x=x, perm=p).failing() for p in (i32(0, 0, 1), i32(0, 1), i32(0, 1, 3))
    )
    yield from (row("InvertPermutation", x=p) for p in (i32(2, 0, 1), i64()))
    yield from (row("InvertPermutation", x=p).failing() for p in (i32(0, 0), i32(1, 2)))
    yield row("BroadcastTo", input=x, shape=i32(2, 4, 3))
    yield row("BroadcastTo", input=x, shape=i32(3, 4, 3)).failing()
    for op in ("BroadcastArgs", "BroadcastGradientArgs"):
        for s0, s1 in (
            ((2, 1, 3), (4, 1)),
            ((), (1, 2)),
            ((1, 2), (1, 2)),
            ((0,), (1,)),
            ((), ()),
            ((1, 1, 2), (1, 3, 2)),
        ):
            yield row(op, s0=i32(*s0), s1=i32(*s1))
        yield row(op, s0=i32(2), s1=i32(3)).failing()
    yield from (row("UnravelIndex", indices=i, dims=i64(2, 3)) for i in (4, i64(0, 5)))
    yield row("UnravelIndex", indices=6, dims=i64(2, 3)).failing()
    for dtype in cpu_types("Range", "Tidx"):
        spans = [(0, 5, 1), (7, -2, -3), (3, 3, 1)]
        for span in spans + ([(0, 1, 0.1), (0.3, 0.9, 0.3)] if "float" in dtype else []):
            yield row(
                "Range",
                **{k: of(v, dtype) for k, v in zip(("start", "limit", "delta"), span, strict=True)},
            )
    yield row("Range", start=of(0), limit=of(1000), delta=of(0.1))
    yield from (row("Range", start=0, limit=3, delta=delta).failing() for delta in (0, -1))
    yield from (row("LinSpace", start=of(2), stop=of(-1), num=num) for num in (1, 7))
    yield row("LinSpace", start=of(2), stop=of(-1), num=0).failing()
    yield row("DataFormatDimMap", x=i32(0, 1, 2, 3, 4, -1, -4))
    yield row("DataFormatDimMap", x=np.int64(4), src_format="NDHWC", dst_format="NCDHW")
    for x in (i32(1, 2, 3, 4), i32(5, 6), np.arange(8).reshape(4, 2)):
        yield row("DataFormatVecPermute", x=x)
        yield row("DataFormatVecPermute", x=x, src_format="NCHW", dst_format="WHCN")
    yield row("DataFormatVecPermute", x=i32(1, 2, 3)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
