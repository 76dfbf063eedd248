import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Shape
from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import NAN, cpu_types, extremes, i32, i64, of, sample

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Inv Invert IsFinite
IsInf IsNan Log Log1p Neg PopulationCount Reciprocal Rint Round Rsqrt Sign Sin Sinh Sqrt Square Tan
Tanh"""
BINARY = """Add AddV2 BitwiseAnd BitwiseOr BitwiseXor DivNoNan Equal Greater GreaterEqual LeftShift
Less LessEqual Maximum Minimum Mul MulNoNan NotEqual RightShift SquaredDifference Sub Xdivy Xlog1py
Xlogy"""
DIVISIONS = "Div FloorDiv FloorMod Mod RealDiv TruncateDiv TruncateMod"


def _unary():
    for op in UNARY.split():
        for dtype in cpu_types(op):
            for x in (extremes(dtype), sample(2, 9, dtype=dtype), sample(dtype=dtype)):
                yield row(op, x=x)
        yield row(op, x=sample(0, 2, dtype=dtype))
    yield row("LogicalNot", x=[True, False])
    for dtype, real in (("complex64", DType.float32), ("complex128", DType.float64)):
        for x in (extremes(dtype), sample(dtype=dtype)):
            yield from (row(op, input=x, Tout=real) for op in ("Angle", "Imag", "Real"))
            yield row("ComplexAbs", x=x, Tout=real)
            yield row("Conj", input=x)
        parts = extremes(real.name)
        yield row("Complex", real=parts[:, None], imag=parts, Tout=DType[dtype])


def _binary():
    for op in BINARY.split():
        for dtype in cpu_types(op):
            yield row(op, x=extremes(dtype)[:, None], y=extremes(dtype))
            yield row(op, x=sample(dtype=dtype), y=sample(dtype=dtype, seed=1))
        yield row(op, x=sample(0, 1, dtype=dtype), y=sample(3, dtype=dtype))
        yield row(op, x=sample(2, dtype=dtype), y=sample(3, dtype=dtype)).failing()
    for dtype in ("float32", "float64"):
        yield row("Atan2", y=extremes(dtype)[:, None], x=extremes(dtype))
        x = sample(5, dtype=dtype)
        yield row("NextAfter", x1=x[:, None], x2=x).within(0)
        yield row(
            "ApproximateEqual",
            x=of([1, 1, 1, NAN], dtype),
            y=of([1, 1.5, 2, NAN], dtype),
            tolerance=0.5,
        )
    for op in ("Maximum", "Minimum", "FloorMod", "FloorDiv", "Pow"):  # long enough for SIMD
        x = np.tile(extremes("float32"), 8)
        for y in (0, 2, 0.5, -1, NAN):
            yield from (row(op, x=x, y=of(y)), row(op, x=of(y), y=x))
    for op in ("LogicalAnd", "LogicalOr"):
        yield row(op, x=[[True], [False]], y=[True, False])
    for op in ("Equal", "NotEqual"):
        yield row(op, x=sample(2), y=sample(3), incompatible_shape_error=False)


def _divisions_and_powers():
    for op in DIVISIONS.split():
        for dtype in cpu_types(op):
            x = y = extremes(dtype)
            if "int" in dtype:
                yield row(op, x=x, y=y).failing()
                x, y = x[1:], y[y != 0]
            yield row(op, x=x[:, None], y=y)
            yield row(op, x=of(7, dtype), y=of(2, dtype))
    for dtype in cpu_types("Pow"):
        x = extremes(dtype)
        for y in (0, 1, 2, 3, [[2], [5]]):
            yield row("Pow", x=x[1:], y=of(y, dtype))
        if "float" in dtype:
            yield row("Pow", x=x[:, None], y=x)
    yield row("Pow", x=np.int64([3, -1, 2]), y=np.int64([39, 5, 64]))
    yield row("Pow", x=i32(2), y=i32(-1)).failing()


def _casts():
    for dtype in ("float16", "bfloat16", "float32"):
        every = np.arange(2**16, dtype=np.uint32) * (1 if "16" in dtype else 2**16 + 1)
        powers = np.arange(2**9, dtype=np.uint32) << 23
        x = np.concatenate([every, powers, powers - 1]).astype(f"uint{dtype[-2:]}")
        x = x.view(DType[dtype].numpy)
        yield row("Bitcast", input=x[~np.isnan(x)], type=DType[f"int{dtype[-2:]}"])
    numbers = [t for t in cpu_types("Equal") if t != "string"]
    for source in numbers:
        for target in numbers:
            x = np.abs(sample(7, dtype=source)).astype(DType[source].numpy)
            signed = target.startswith("u") and "int" not in source
            yield row(
                "Cast", x=x if signed else sample(7, dtype=source), DstT=DType[target]
            ).within(0)
            if "int" in source and "int" in target:
                yield row("Cast", x=extremes(source), DstT=DType[target])
    for target in ("bool", "float16", "bfloat16", "float64", "int32", "int64"):
        yield row("Cast", x=extremes("float32"), DstT=DType[target]).within(0)
    for source, target in (
        ("float32", "bfloat16"),
        ("float64", "float32"),
        ("float32", "float16"),
        ("complex128", "complex64"),
    ):
        yield row("Cast", x=sample(20, dtype=source), DstT=DType[target], Truncate=True).within(0)
    for target in ("uint8", "int8", "int16", "uint16"):
        yield row("Cast", x=of([-1.5, -0.5, 127.9, 255.9, 256, 300]), DstT=DType[target])
    for narrow in (DType.float8_e4m3fn, DType.float8_e5m2):
        yield row("Cast", x=extremes("float32"), DstT=narrow).within(0)
    yield row("Cast", x=i64(2**24 + 1, 2**53 + 1, -(2**62) - 1), DstT=DType.float32).within(0)
    yield row("Cast", x=["1"], DstT=DType.int32).failing()
    for source, shape, target in (
        ("float32", (3,), "int32"),
        ("float32", (), "uint8"),
        ("int64", (2, 0), "int16"),
        ("uint8", (3, 4), "uint32"),
        ("complex64", (2,), "float32"),
        ("bfloat16", (2,), "int32"),
    ):
        yield row("Bitcast", input=sample(*shape, dtype=source).T.copy().T, type=DType[target])
    yield row("Bitcast", input=sample(3, dtype="uint8"), type=DType.int32).failing()


def _rows():
    yield from _unary()
    yield from _binary()
    yield from _divisions_and_powers()
    yield from _casts()
    for dtype in cpu_types("AddN"):
        for count in (1, 3):
            yield row("AddN", inputs=[sample(2, 3, dtype=dtype, seed=n) for n in range(count)])
    yield row("AddN", inputs=[sample(2), sample(1)]).failing()
    yield row("AccumulateNV2", inputs=[sample(2), sample(2, seed=1)], shape=Shape((2,))).traced()
    for dtype in ("float32", "float16", "int32"):
        x = extremes(dtype)
        for low, high in ((-1, 2), (2, -1), (np.zeros(len(x)), 1)):
            yield row(
                "ClipByValue", t=x, clip_value_min=of(low, dtype), clip_value_max=of(high, dtype)
            )
    yield row(
        "ClipByValue", t=sample(2, 3), clip_value_min=sample(3), clip_value_max=of(1)
    ).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
