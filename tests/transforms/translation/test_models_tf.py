"""Whole models, translated, in a plain onnxruntime session against their framework's answers."""

from collections import Counter

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from support.keras_families import floats, padded_ids
from support.sessions import v1


def run(folder, **inputs):
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return dict(
        zip((y.name for y in session.get_outputs()), session.run(None, inputs), strict=True)
    )


def graph_of(folder):
    return onnx.load(folder / "model.onnx", load_external_data=False).graph


def same_as_keras(model, folder, *batches):
    rng = np.random.default_rng(0)
    for weight in model.weights:
        weight.assign_add(rng.uniform(0, 0.2, weight.shape).astype("float32"))
    assert sf.save(model, folder, layout="onnx").translation.checked_on == "generated inputs"
    answers = [y for x in batches for y in run(folder, x=x).values()]
    for x, got in zip(batches, answers, strict=True):
        np.testing.assert_allclose(got, model(x), rtol=1e-4, atol=1e-5)
    return answers


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_images_are_transposed_only_at_the_edge(library, tmp_path):
    nn, x = library.layers, library.Input((None, None, 3), name="x")
    y = nn.ReLU(6.0)(nn.BatchNormalization()(nn.Conv2D(4, 3, 2)(nn.ZeroPadding2D()(x))))
    y = nn.Add()([y, nn.SeparableConv2D(4, 3, padding="same", activation="swish")(y)])
    y = nn.Multiply()([y, nn.Conv2D(4, 1)(nn.GlobalAveragePooling2D(keepdims=True)(y))])
    y = nn.Concatenate()([nn.MaxPooling2D(3, 2, "same")(y), nn.Conv2D(2, 1, 2)(y)])
    y = nn.Conv2DTranspose(2, 3, 2, "same")(nn.Cropping2D(((1, 0), (0, 1)))(y))
    model = library.Model(x, nn.Dense(3)(nn.GlobalAveragePooling2D()(y)))
    same_as_keras(model, tmp_path / "m", floats(9, 12, 3), floats(16, 7, 3)[:1])
    graph = graph_of(tmp_path / "m")
    assert Counter(node.op_type for node in graph.node)["Transpose"] == 1
    assert len(graph.initializer) == len(model.weights)


def test_reducing_the_channels_needs_no_transpose_back(tmp_path):
    x = keras.Input((5, 4, 3), name="x")
    y = keras.layers.Conv2D(6, 2)(x)
    best = keras.ops.cast(keras.ops.argmax(y, -1), "float32")
    y = best + keras.ops.max(y, -1) + keras.ops.sum(y, (1, 3))[:, None]
    same_as_keras(keras.Model(x, y), tmp_path / "m", floats(5, 4, 3))
    assert Counter(node.op_type for node in graph_of(tmp_path / "m").node)["Transpose"] == 1


def test_a_sequence_is_added_to_its_convolution(tmp_path):
    x = keras.Input((None, 3), name="x")
    model = keras.Model(x, x + keras.layers.Conv1D(3, 2, padding="causal")(x))
    same_as_keras(model, tmp_path / "m", floats(5, 3), floats(3, 3)[:1])


def test_a_spectrogram_passes_through_complex_numbers(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.float32, "x")], autograph=False)
    def spectrogram(x):
        return {"y": tf.signal.dct(tf.abs(tf.signal.stft(x, 10, 4, fft_length=12)))}

    tf.saved_model.save(tf.Module(), tmp_path / "model", spectrogram)
    sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx")
    x = floats(50)
    np.testing.assert_allclose(run(tmp_path / "out", x=x)["y"], spectrogram(x)["y"], atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*does not support masking")  # it only passes none on
def test_an_lstm_with_masking_and_dropout(tmp_path):
    nn, x = keras.layers, keras.Input((None,), dtype="int32", name="x")
    model = keras.Model(x, nn.LSTM(3, dropout=0.5)(nn.Embedding(9, 4, mask_zero=True)(x)))
    padded, bare = same_as_keras(model, tmp_path / "m", padded_ids(), padded_ids()[1:2, :2])
    np.testing.assert_allclose(padded[1:2], bare, atol=1e-6)


def test_a_transformer(tmp_path):
    nn, x = keras.layers, keras.Input((None,), dtype="int32", name="x")
    y = nn.Embedding(9, 8, mask_zero=True)(x)
    y = nn.LayerNormalization()(y + nn.MultiHeadAttention(2, 4)(y, y, use_causal_mask=True))
    model = keras.Model(x, nn.Dense(9, "softmax")(nn.Dense(16, "gelu")(y)))
    same_as_keras(model, tmp_path / "m", padded_ids(), padded_ids()[:1, :2])


def test_a_tf1_model_with_a_table_a_loop_and_two_meta_graphs(tmp_path):
    (tmp_path / "words.txt").write_text("tea\nthé\n", "utf-8")
    words = np.array(["thé", "milk", "tea"], object)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.disable_control_flow_v2()
        try:
            x = v1.placeholder(tf.string, [None])
            lines = v1.lookup.TextFileInitializer(
                str(tmp_path / "words.txt"), "string", -2, "int64", -1
            )
            rows = tf.gather(
                v1.Variable(floats(2), use_resource=False),
                v1.lookup.StaticHashTable(lines, 2).lookup(x),
            )
            y = tf.scan(lambda a, b: tf.cond(b[0] > 0, lambda: a * b, lambda: a - b), rows)
        finally:
            v1.enable_control_flow_v2()
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        want = session.run(y, {x: words})
        options = {
            "signature_def_map": {"scan": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            "main_op": v1.tables_initializer(),
        }
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], **options)
        builder.add_meta_graph(["train"])
        builder.save()
    with pytest.raises(InvalidArgumentError, match="no signature to translate"):
        sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx", tags="train")
    sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx", tags=["serve"])
    np.testing.assert_allclose(run(tmp_path / "out", x=words)["y"], want, rtol=1e-6)


def test_every_untranslatable_op_is_listed_with_its_layer(tmp_path):
    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "x")], autograph=False)
    def raw(x):
        with tf.name_scope("cleaning"):
            x = tf.strings.regex_replace(x, "a+b*", "b")
        tf.debugging.Assert(True, [tf.strings.format("{}", x)])  # nothing needs this op
        with tf.name_scope("hashing"):
            return {"y": tf.strings.to_hash_bucket_fast(x, 5) + 1}

    ids = tf.function(
        lambda x: {"y": x + 1}, [tf.TensorSpec([None], tf.int64, "x")], autograph=False
    )
    tf.saved_model.save(tf.Module(), tmp_path / "model", {"serving_default": raw, "ids": ids})
    with pytest.raises(UnsupportedError) as refusal:
        sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx")
    assert [line.strip().partition(":")[0] for line in str(refusal.value).splitlines()[1:-1]] == [
        "StaticRegexReplace, in 'cleaning'",
        "StringToHashBucketFast, in 'hashing'",
    ]
    assert str(refusal.value).endswith("(--signature): 'ids'.")
    assert not (tmp_path / "out").exists()
    sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx", signature="ids")
    assert run(tmp_path / "out", x=np.int64([4]))["y"] == [5]


def refusal_of(folder, compute, **specs):
    arguments = [tf.TensorSpec(*spec, name) for name, spec in specs.items()]
    tf.saved_model.save(tf.Module(), folder / "m", tf.function(compute, arguments, autograph=False))
    with pytest.raises(UnsupportedError) as refusal:
        sf.convert(folder / "m", folder / "out", layout="onnx")
    return str(refusal.value)


def test_an_axis_that_is_no_constant_is_listed_with_the_refused_op_before_it(tmp_path):
    compute = lambda x, axis: tf.argmax(tf.math.lgamma(x) + 1, axis)  # noqa: E731
    listed = refusal_of(tmp_path, compute, x=([None, 2], "float32"), axis=([], "int32"))
    assert [line.split(",")[0].strip() for line in listed.splitlines()[1:-1]] == [
        "ArgMax",
        "Lgamma",
    ]


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: tf.nn.dropout(x, 1e-6),
        lambda x: x * tf.floor(0.999999 + tf.random.uniform(tf.shape(x))),
        lambda x: x + tf.random.normal(tf.shape(x), stddev=1e-9),
    ],
)
def test_random_numbers_are_refused_even_if_no_check_would_notice(compute, tmp_path):
    assert "it draws random numbers" in refusal_of(tmp_path, compute, x=([None], "float32"))


def test_dropout_that_stays_on_is_refused(tmp_path):
    x = keras.Input((2,))
    model = keras.Model(x, keras.layers.Dropout(1e-6)(x, training=True))
    with pytest.raises(UnsupportedError, match=r"(?s)it draws random numbers.*training=False"):
        sf.save(model, tmp_path / "m", layout="onnx")


def test_an_input_of_bfloat16_is_refused_by_name(tmp_path):
    listed = refusal_of(tmp_path, lambda x: tf.cast(x, "float32"), x=([None], "bfloat16"))
    assert "'x' is bfloat16" in listed
    assert listed.endswith("Export the model in float32.")


def test_lookups_that_take_no_unknown_key_are_checked_on_their_own_keys(tmp_path):
    nn, strict = tf_keras.layers, {"num_oov_indices": 0}
    word, number = nn.Input((), dtype="string", name="word"), nn.Input((), None, "number", "int64")
    y = nn.StringLookup(vocabulary=["a", "b"], **strict)(word)
    y += 2 * nn.IntegerLookup(vocabulary=[100, 200], **strict)(number)
    sf.save(tf_keras.Model([word, number], y), tmp_path / "m", layout="onnx")
    (got,) = run(tmp_path / "m", word=np.array(["b"], object), number=np.int64([200])).values()
    assert got.tolist() == [3]


def test_what_onnxruntime_1_22_gets_wrong_is_avoided(tmp_path):
    """Newer ones answer rightly either way, so the graph itself is looked at."""

    def compute(x, lengths):
        y = tf.pad(x, [[0, 0], [0, 1], [0, 0], [0, 0]], "SYMMETRIC")
        y = tf.pad(tf.reverse_sequence(y, lengths, 1), [[0, 0], [1, 1], [1, 1], [0, 0]])
        return {"y": tf.nn.max_pool2d(y, 3, 2, "VALID")}

    specs = [tf.TensorSpec([None, 3, 3, 2], name="x"), tf.TensorSpec([None], "int64", "lengths")]
    tf.saved_model.save(tf.Module(), tmp_path / "m", tf.function(compute, specs, autograph=False))
    sf.convert(tmp_path / "m", tmp_path / "out", layout="onnx")
    inputs = {"x": -abs(floats(3, 3, 2)[:2]), "lengths": np.int64([0, 3])}
    np.testing.assert_array_equal(run(tmp_path / "out", **inputs)["y"], compute(**inputs)["y"])
    nodes = graph_of(tmp_path / "out").node
    maker, first = {n.output[0]: n for n in nodes}, {n.op_type: n for n in reversed(nodes)}
    assert np.signbit(onnx.numpy_helper.to_array(maker[first["Pad"].input[2]].attribute[0].t))
    assert maker[first["ReverseSequence"].input[1]].op_type == "Where"
    assert [n.op_type for n in nodes].count("Slice") == 3  # the empty margin is not reversed
