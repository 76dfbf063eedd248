import itertools

import pytest
import tensorflow as tf

from savedflow.engine.runtime.kernels import convolution
from support.oracle import (
    assert_same,
    check,
    check_all,
    parametrize_by_op,
    row,
    run_ours,
    run_theirs,
)
from support.tensors import i32, sample

PADDINGS = [
    {"padding": "SAME"},
    {"padding": "VALID"},
    {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 2, 1, 0, 3, 0, 0]},
]
STEPS = [((1, 1), (1, 1)), ((2, 2), (1, 1)), ((3, 2), (1, 1)), ((1, 1), (2, 3))]
PLAIN = {"strides": [1, 1, 1, 1], "padding": "SAME"}


def _rows():
    x = sample(2, 9, 8, 4)
    for padding, (step, rate), taps in itertools.product(PADDINGS, STEPS, [(1, 1), (3, 3), (4, 2)]):
        attrs = {"strides": [1, *step, 1], "dilations": [1, *rate, 1], **padding}
        for depth, filters in ((4, 3), (2, 6), (1, 8)):
            yield row("Conv2D", input=x, filter=sample(*taps, depth, filters), **attrs)
        if rate == (1, 1):
            yield from _and_back("Conv2D", "Conv2DBackpropInput", x, sample(*taps, 4, 3), attrs)
        if rate == (1, 1) and step[0] == step[1]:
            for multiplier in (1, 2):
                weights = sample(*taps, 4, multiplier)
                yield from _and_back(
                    "DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", x, weights, attrs
                )
    for dtype in ("float16", "bfloat16", "float64", "int32"):
        yield row(
            "Conv2D",
            input=sample(1, 4, 4, 2, dtype=dtype),
            filter=sample(2, 2, 2, 3, dtype=dtype),
            **PLAIN,
        ).within(0.05 if "16" in dtype else None)
    for op in ("Conv2D", "DepthwiseConv2dNative"):
        yield row(op, input=x[:, ::-1, ::2], filter=sample(7, 7, 4, 1), **PLAIN)
        yield row(op, input=x, filter=sample(2, 2, 3, 3), **PLAIN).failing()
        yield row(op, input=x[0], filter=sample(2, 2, 4, 3), **PLAIN).failing()
        yield row(
            op, input=x, filter=sample(12, 2, 4, 3), strides=[1] * 4, padding="VALID"
        ).failing()
    yield row(
        "Conv2DBackpropInput",
        input_sizes=i32(4, 4),
        filter=sample(2, 2, 2, 3),
        out_backprop=sample(1, 4, 4, 3),
        **PLAIN,
    )
    yield row(
        "Conv2DBackpropInput",
        input_sizes=i32(1, 5, 4, 2),
        filter=sample(2, 2, 2, 3),
        out_backprop=sample(1, 4, 4, 3),
        **PLAIN,
    ).failing()
    for padding, step, stops in [("SAME", 2, (3, 3)), ("VALID", 1, (3, 5))]:
        yield row(
            "Conv2DBackpropFilter",
            input=sample(2, 5, 6, 2),
            filter_sizes=i32(3, 2, 2, 3),
            out_backprop=sample(2, *stops, 3),
            strides=[1, step, step, 1],
            padding=padding,
        )
    volume = sample(2, 5, 6, 4, 2)
    for padding, step in itertools.product(("SAME", "VALID"), ([1] * 5, [1, 2, 3, 1, 1])):
        attrs, weights = {"strides": step, "padding": padding}, sample(2, 3, 2, 2, 3)
        yield from _and_back("Conv3D", "Conv3DBackpropInputV2", volume, weights, attrs)
        yield row("Conv", input=volume, filter=weights, **attrs)
        yield row("ExtractVolumePatches", input=volume, ksizes=[1, 2, 3, 2, 1], **attrs)
    yield row("Conv", input=volume, filter=sample(3, 3, 2, 3), batch_dims=2, **PLAIN)
    for padding, (step, rate) in itertools.product(("SAME", "VALID"), STEPS):
        attrs = {"strides": [1, *step, 1], "rates": [1, *rate, 1], "padding": padding}
        yield row("ExtractImagePatches", images=x, ksizes=[1, 3, 2, 1], **attrs)
        yield row("Dilation2D", input=x, filter=sample(3, 2, 4), **attrs)


def _and_back(op, transposed, x, weights, attrs):
    forward = row(op, input=x, filter=weights, **attrs)
    y = sample(*run_ours(forward)[0].shape)
    return forward, row(
        transposed, input_sizes=i32(*x.shape), filter=weights, out_backprop=y, **attrs
    )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
def test_channels_first_is_channels_last_transposed(op):
    x, weights = sample(2, 7, 6, 3), sample(3, 2, 3, 2)
    (want,) = run_theirs(row(op, input=x, filter=weights, strides=[1, 2, 2, 1], **PADDINGS[2]))
    (got,) = run_ours(
        row(
            op,
            input=x.transpose(0, 3, 1, 2),
            filter=weights,
            strides=[1, 1, 2, 2],
            padding="EXPLICIT",
            explicit_paddings=[0, 0, 0, 0, 2, 1, 0, 3],
            data_format="NCHW",
        )
    )
    assert_same(got.transpose(0, 2, 3, 1), want)


def test_dilated_depthwise_and_transposed_convolutions():
    """TensorFlow's kernels ignore or refuse these dilations, so its Python API is the oracle."""
    x, weights, dilated = (
        sample(1, 8, 8, 2),
        sample(3, 3, 2, 2),
        {"dilations": [1, 2, 2, 1], **PLAIN},
    )
    (got,) = run_ours(row("DepthwiseConv2dNative", input=x, filter=weights, **dilated))
    assert_same(got, tf.nn.depthwise_conv2d(x, weights, [1] * 4, "SAME", dilations=[2, 2]).numpy())
    (got,) = run_ours(
        row(
            "Conv2DBackpropInput",
            input_sizes=i32(*x.shape),
            filter=weights,
            out_backprop=x,
            **dilated,
        )
    )
    assert_same(got, tf.nn.atrous_conv2d_transpose(x, weights, x.shape, 2, "SAME").numpy())


@pytest.mark.parametrize("scratch", [64, 700, 9000])
def test_patches_in_blocks_give_the_same_result(monkeypatch, scratch):
    monkeypatch.setattr(convolution, "SCRATCH_BYTES", scratch)
    check(row("Conv2D", input=sample(5, 7, 6, 3), filter=sample(3, 3, 3, 2), **PLAIN))


@pytest.mark.parametrize(("op", "channels"), [("Conv2D", 3), ("DepthwiseConv2dNative", 6)])
def test_an_empty_batch_has_the_shape_that_tensorflow_infers(op, channels):
    """With oneDNN, TensorFlow's kernel contradicts its shape function and returns the input."""
    (got,) = run_ours(row(op, input=sample(0, 4, 4, 2), filter=sample(2, 2, 2, 3), **PLAIN))
    assert got.shape == (0, 4, 4, channels)
