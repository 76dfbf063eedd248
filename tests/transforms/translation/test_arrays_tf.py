"""The array rules as TensorFlow's Python API combines them, and where ONNX's own ops differ."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import prune
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Output
from savedflow.transforms.translation import writing
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.state import ModelState
from savedflow.transforms.translation.values import Value
from support.oracle import assert_same, row, run_theirs
from support.sessions import decode, v1
from support.tensors import extremes, i32, i64, of, sample
from support.translation import run_translated, run_values

IMAGES, TABLE = sample(2, 6, 8, 4), sample(5, 3)
IDS = i64([1, 0, 4], [0, 0, 0], [2, 2, 0])


def translated(compute, x, shape):
    """The ONNX ops of ``compute``, which must answer as TensorFlow does."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        fed = v1.placeholder(x.dtype, shape)
        fetches = tf.nest.flatten(compute(fed), expand_composites=True)
        theirs = session.run(fetches, {fed: x})
    library, nodes = decode(graph)
    ends = [Output.parse(fed.name)], [Output.parse(y.name) for y in fetches]
    g, value = Translator(ModelState(Executor(library))), Value(DType.of(x.dtype), shape)
    results = g.call(prune(library, nodes, *ends, []), [value])
    for got, want in zip(run_values(g, {"x": value}, results, {"x": x}), theirs, strict=True):
        assert_same(got, np.asarray(want), 1e-4)
    return [step.op for step in writing.needed_steps(results)]


def conv(x, **options):
    return tf.nn.convolution(x, sample(3, 3, x.shape[-1], 4), padding="SAME", **options)


def size(x):
    return tf.shape(x)[1:3]


BETWEEN_CONVOLUTIONS = {
    "concat and split": lambda x: tf.concat(tf.split(x, 2, -1)[::-1], 1),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, size(x)[0]], [2, 0], [0, 1]]),
    "reflect": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "REFLECT"),
    "symmetric": lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "SYMMETRIC"),
    "slice": lambda x: tf.slice(x[:, 1:, ::-2, :3], [0, 1, 0, 0], [-1, 2, -1, -1]),
    "crop": lambda x: x[..., : size(x)[1] // 2, :],
    "tile and roll": lambda x: tf.roll(tf.tile(x, [1, 2, 1, 3]), [1, -2], [1, 2]),
    "gather": lambda x: tf.gather(x, [3, 0], axis=3),
    "depth": lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2)[:, 4:], 4),
    "upsample": lambda x: tf.image.resize(x, size(x) * 2, "nearest"),
    **{
        method: lambda x, method=method: tf.image.resize(x, [5, 11], method)
        for method in ("nearest", "bilinear", "bicubic", "area", "lanczos3")
    },
}


@pytest.mark.parametrize("shape", [(None, 6, 8, 4), (None, None, None, 4)], ids=["fixed", "free"])
@pytest.mark.parametrize("name", BETWEEN_CONVOLUTIONS)
def test_images_stay_channels_first(name, shape):
    ops = translated(lambda x: conv(BETWEEN_CONVOLUTIONS[name](conv(x))), IMAGES, shape)
    assert ops.count("Transpose") == 2


def pooled(pool):
    return lambda x: pool(tf.pad(x - 9, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 1, "VALID")


def embedded(ids, combiner):
    sparse = tf.sparse.from_dense(ids)
    weights = sparse.with_values(tf.cast(sparse.values, "float32"))
    return [
        tf.nn.safe_embedding_lookup_sparse(tf.constant(TABLE), sparse, w, combiner)
        for w in (None, weights)
    ]


def ragged(ids):
    rows = tf.ragged.boolean_mask(ids, ids > 0)
    return rows.to_tensor(-1, shape=[None, 2]), tf.gather(rows, [2, 0]), tf.reduce_sum(rows, 1)


def words(texts):
    plain = tf.strings.regex_replace(tf.strings.lower(texts), r"[!,-\.\']", "")
    return tf.strings.split(plain).to_tensor("?")


COMPOSED = {
    "zeros count in a maximum": (pooled(tf.nn.max_pool2d), IMAGES),
    "zeros count in an average": (pooled(tf.nn.avg_pool2d), IMAGES),
    "dilated": (lambda x: conv(x, dilations=2), IMAGES),
    "letterbox": (lambda x: tf.image.resize_with_pad(x, 9, 9, antialias=True), IMAGES),
    "mask": (lambda x: tf.boolean_mask(x, x[:, 0] > 0), TABLE),
    "sort": (lambda x: (tf.sort(x, 0), tf.argsort(x, stable=True)), IDS),
    "repeat": (lambda x: tf.repeat(x, x[:, 0], 0), IDS),
    "frames": (lambda x: tf.signal.frame(x, 3, 2, pad_end=True, axis=2), IMAGES),
    "take along": (lambda x: tf.gather(x, tf.argsort(x)[..., :2], batch_dims=3), IMAGES),
    "words": (words, np.array([b"The CAT,\tsat!", b"", " ÉCOLE  d'été. ".encode()], object)),
    "ragged": (ragged, IDS),
    "embedding": (lambda x: [embedded(x, way) for way in ("sum", "mean", "sqrtn")], IDS),
}


@pytest.mark.parametrize("name", COMPOSED)
def test_a_composed_function_matches(name):
    compute, x = COMPOSED[name]
    for unknown in {1, x.ndim - 1 or 1}:
        translated(compute, x, (None,) * unknown + x.shape[unknown:])


@st.composite
def slices(draw):
    """A row for any basic index, with bounds that may lie far outside."""
    x = sample(*draw(array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4)))
    index = np.index_exp[draw(basic_indices(x.shape, allow_newaxis=True))] or (...,)
    bound = st.none() | st.integers(-6, 6) | st.sampled_from([2**31 - 1, -(2**31)])
    wild = st.builds(slice, bound, bound, st.sampled_from([1, 2, -1, -3]))
    index = [draw(wild) if isinstance(item, slice) else item for item in index]
    spans = [i if isinstance(i, slice) else slice(i if isinstance(i, int) else 0, 0) for i in index]
    marks = {
        "begin": [span.start is None for span in spans],
        "end": [span.stop is None for span in spans],
        "ellipsis": [item is ... for item in index],
        "new_axis": [item is None for item in index],
        "shrink_axis": [isinstance(item, int) for item in index],
    }
    begin, end, strides = zip(
        *((s.start or 0, s.stop or 0, s.step or 1) for s in spans), strict=True
    )
    masks = {f"{k}_mask": sum(bit << n for n, bit in enumerate(v)) for k, v in marks.items()}
    bounds = {"begin": i32(*begin), "end": i32(*end), "strides": i32(*strides)}
    return row("StridedSlice", input=x, **bounds, **masks)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(slices())
def test_any_strided_slice_matches(case):
    for attempt in (("all", False), ("all", True), ("none", True)):
        assert_same(*run_translated(case, *attempt), *run_theirs(case))


@pytest.mark.parametrize("index", [-1, 5])
@pytest.mark.parametrize(
    "make",
    [
        lambda i: row("GatherV2", params=TABLE, indices=i, axis=of(0, "int32")),
        lambda i: row(
            "GatherV2", params=sample(1, 5, 3), indices=i[None], axis=of(1, "int32"), batch_dims=1
        ),
        lambda i: row("GatherNd", params=TABLE, indices=np.stack([i * 0 + 1, i], 1)),
        lambda i: row("TensorScatterAdd", tensor=TABLE, indices=i[:, None], updates=sample(11, 3)),
        lambda i: row("SparseSegmentSum", data=TABLE, indices=i, segment_ids=i * 0),
        lambda i: row("DynamicPartition", data=sample(11), partitions=i, num_partitions=2),
    ],
)
def test_an_index_that_tensorflow_refuses_does_not_wrap_around(make, index):
    case = make(i32(*[0] * 10, index))  # too long to be taken for a constant
    with pytest.raises(tf.errors.InvalidArgumentError):
        run_theirs(case)
    with pytest.raises((Fail, InvalidArgument), match=r"(?i)out of|must be within"):
        run_translated(case, "all", True)


def test_boosted_trees_buckets_are_lower_bounds_that_stop_at_the_last_boundary():
    """TensorFlow no longer has this op's kernel."""
    values, edges = extremes("float32"), of([-1, 0, 1.5])
    case = row("BoostedTreesBucketize", float_values=[values], bucket_boundaries=[edges])
    [bounds] = run_theirs(row("LowerBound", sorted_inputs=edges[None], values=values[None]))
    assert_same(*run_translated(case, "none", False), np.minimum(bounds[0], 2))
