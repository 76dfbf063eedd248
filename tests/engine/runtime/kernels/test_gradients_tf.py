from support.oracle import check_all, parametrize_by_op, row
from support.tensors import NAN, cpu_types, i32, of, sample

OPERANDS = {
    ("gradients", "features"): "LeakyReluGrad Relu6Grad ReluGrad SoftplusGrad SoftsignGrad",
    ("gradients", "outputs"): "EluGrad SeluGrad",
    ("dy", "y"): "InvGrad ReciprocalGrad RsqrtGrad SigmoidGrad SqrtGrad TanhGrad",
}


def _rows():
    for (gradient, operand), ops in OPERANDS.items():
        for op in ops.split():
            for dtype in cpu_types(op):
                for shape in ((), (0,), (3, 5)):
                    yield row(
                        op,
                        **{
                            gradient: sample(*shape, dtype=dtype),
                            operand: sample(*shape, dtype=dtype, seed=1),
                        },
                    )
            yield row(op, **{gradient: of([2, 2, 2, 0, 2]), operand: of([0, 6, 7, 0, NAN])})
            yield row(op, **{gradient: sample(2), operand: sample(1)}).failing()
    for layout in ("NHWC", "NCHW"):
        for shape in ((2, 3), (2, 3, 4), (2, 3, 4, 5), (0, 3)):
            yield row("BiasAddGrad", out_backprop=sample(*shape), data_format=layout)
    window = {"shape": i32(3, 5), "begin": i32(1, 0), "end": i32(2, 0), "strides": i32(1, -2)}
    yield row(
        "StridedSliceGrad", **window, dy=sample(3), begin_mask=2, end_mask=2, shrink_axis_mask=1
    )
    yield row("StridedSliceGrad", **window, dy=sample(1, 0))


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
