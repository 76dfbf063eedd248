import itertools

import numpy as np

from support.oracle import assert_same, check_all, parametrize_by_op, row
from support.tensors import sample


def _statistics(outputs, theirs):
    """The later outputs are scratch space for gradients."""
    for got, want in zip(outputs[:3], theirs[:3], strict=True):
        assert_same(got, want)


def _same_slopes(ours, theirs):
    """The last two outputs are placeholders."""
    for got, want in zip(ours[:3], theirs[:3], strict=True):
        assert_same(got, want, 1e-4)


def _gradient_rows():
    x, dy = np.random.default_rng(0).normal(size=(2, 3, 3, 3, 3)).astype("float32")
    modes = [(True, 1), (True, 3), (False, 3)]  # TensorFlow has no inference with channels first
    for version, (training, channels) in itertools.product(("", "V2", "V3"), modes):
        others = tuple({0, 1, 2, 3} - {channels})
        yield row(
            f"FusedBatchNormGrad{version}",
            y_backprop=dy,
            x=x,
            scale=x[0, 0, 0],
            reserve_space_1=x.mean(others),
            reserve_space_2=x.var(others),
            **({"reserve_space_3": np.float32(0)} if version == "V3" else {}),
            is_training=training,
            data_format="NCHW" if channels == 1 else "NHWC",
        ).judged_by(_same_slopes)


def _rows():
    yield from _gradient_rows()
    for shape, dtype in itertools.product(
        ((2, 3), (0, 3), (2, 3, 4, 3)), ("float32", "float16", "int32")
    ):
        x, bias = sample(*shape, dtype=dtype), sample(3, dtype=dtype)
        yield row("BiasAddV1", value=x, bias=bias)
        for layout in ("NHWC", "NCHW"):
            yield row("BiasAdd", value=x, bias=bias, data_format=layout)
    yield row("BiasAdd", value=sample(2, 3), bias=sample(1)).failing()
    stats = {
        "scale": sample(3),
        "offset": sample(3, seed=1),
        "mean": sample(3, seed=2),
        "variance": abs(sample(3, seed=3)),
    }
    for op, layout, (training, rate) in itertools.product(
        ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"),
        ("NHWC", "NCHW"),
        ((False, 1.0), (True, 1.0), (True, 0.25)),
    ):
        yield row(
            op,
            x=sample(2, 3, 4, 3),
            **stats,
            epsilon=0.01,
            data_format=layout,
            is_training=training,
            exponential_avg_factor=rate,
        ).judged_by(_statistics)
    for x, layout in (
        (sample(2, 3, 2, 2, 3), "NDHWC"),
        (sample(2, 3, 2, 2, 3), "NCDHW"),
        (sample(1, 2, 2, 3, dtype="float16"), "NHWC"),
    ):
        yield row(
            "FusedBatchNormV3", x=x, **stats, data_format=layout, is_training=False
        ).judged_by(_statistics)
    yield row("FusedBatchNormV3", x=sample(1, 2, 2, 4), **stats, is_training=False).failing()
    yield row("LRN", input=sample(2, 3, 2, 9))
    yield row("LRN", input=sample(2, 3, 2, 9), depth_radius=2, bias=2.0, alpha=0.1, beta=0.75)


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
