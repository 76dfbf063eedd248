import itertools

import numpy as np
import pytest

from support.oracle import assert_same, check_all, parametrize_by_op, row, run_ours, run_theirs
from support.tensors import i32, sample


def _gradient_rows():
    x = np.random.default_rng(0).integers(0, 3, (2, 5, 6, 2)).astype("float32")  # with ties
    for padding, step in itertools.product(("SAME", "VALID"), (1, 2)):
        attrs = {"ksize": [1, 3, 2, 1], "strides": [1, step, step, 1], "padding": padding}
        (y,) = run_theirs(row("MaxPool", input=x, **attrs))
        dy = np.arange(y.size, dtype="float32").reshape(y.shape)
        yield row("MaxPoolGrad", orig_input=x, orig_output=y, grad=dy, **attrs)
        yield row("AvgPoolGrad", orig_input_shape=np.int32(x.shape), grad=dy, **attrs)
    attrs = {"ksize": [1, 2, 2, 1, 1], "strides": [1] * 5, "padding": "SAME"}
    yield row("AvgPool3DGrad", orig_input_shape=np.int32([1, *x.shape]), grad=x[None], **attrs)


def _rows():
    yield from _gradient_rows()
    x, volume = sample(2, 7, 8, 3), sample(2, 5, 6, 4, 2)
    for padding, size, step in itertools.product(
        ("SAME", "VALID"), ((1, 1), (2, 2), (3, 4)), ((1, 1), (2, 3))
    ):
        attrs = {"ksize": [1, *size, 1], "strides": [1, *step, 1], "padding": padding}
        yield row("MaxPool", input=x, **attrs)
        yield row("AvgPool", value=x, **attrs)
        yield row(
            "MaxPoolV2", input=x, ksize=i32(1, *size, 1), strides=i32(1, *step, 1), padding=padding
        )
        for batch in (False, True):
            yield row("MaxPoolWithArgmax", input=x.round(), include_batch_in_index=batch, **attrs)
    # No stride exceeds the window, because TensorFlow's CPU backends then pad volumes differently.
    for op, padding, step in itertools.product(
        ("MaxPool3D", "AvgPool3D"), ("SAME", "VALID"), ((1, 1, 1), (2, 3, 2))
    ):
        yield row(op, input=volume, ksize=[1, 2, 3, 4, 1], strides=[1, *step, 1], padding=padding)
    yield row("MaxPool", input=x, ksize=[1, 8, 2, 1], strides=[1, 2, 2, 1], padding="VALID")
    attrs = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1]}
    for dtype in ("float16", "bfloat16", "float64", "int32", "uint8"):
        yield row("MaxPool", input=sample(1, 5, 5, 2, dtype=dtype), padding="SAME", **attrs)
    for dtype in ("float16", "float64"):
        yield row("AvgPool", value=sample(1, 5, 5, 2, dtype=dtype), padding="SAME", **attrs)
    yield row("MaxPool", input=x, ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID")
    yield row(
        "MaxPool", input=x, padding="EXPLICIT", explicit_paddings=[0, 0, 1, 2, 0, 1, 0, 0], **attrs
    )
    for op, name in (("MaxPool", "input"), ("AvgPool", "value")):
        yield row(op, **{name: x[:0]}, padding="SAME", **attrs)
        yield row(op, **{name: x[0]}, padding="SAME", **attrs).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@pytest.mark.parametrize(("op", "name"), [("MaxPool", "input"), ("AvgPool", "value")])
def test_channels_first_is_channels_last_transposed(op, name):
    x = sample(2, 7, 6, 3)
    (want,) = run_theirs(
        row(op, **{name: x}, ksize=[1, 3, 2, 1], strides=[1, 2, 1, 1], padding="SAME")
    )
    (got,) = run_ours(
        row(
            op,
            **{name: x.transpose(0, 3, 1, 2)},
            ksize=[1, 1, 3, 2],
            strides=[1, 1, 2, 1],
            padding="SAME",
            data_format="NCHW",
        )
    )
    assert_same(got.transpose(0, 2, 3, 1), want)
