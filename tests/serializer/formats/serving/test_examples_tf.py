"""Example files as TensorFlow and TF Serving's own messages write them."""

import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving.examples import parse_request
from savedflow.serializer.formats.serving.tfrecords import decode_records, encode_records
from support.command import savedflow

tf1 = tf.compat.v1
quick = settings(max_examples=30, derandomize=True, deadline=None)


def example(**features):
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    lists = {name: {kinds[type(v[0])]: {"value": v}} for name, v in features.items()}
    return tf.train.Example(features={"feature": lists})


def write(path, messages, compression=None):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for message in messages:
            writer.write(message if isinstance(message, bytes) else message.SerializeToString())
    return path


def warmup(version):
    records = tf.data.TFRecordDataset(str(version / names.WARMUP)).as_numpy_iterator()
    return [
        (r.model_spec.signature_name, {name: tf.make_ndarray(t) for name, t in r.inputs.items()})
        for r in (PredictionLog.FromString(record).predict_log.request for record in records)
    ]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parser") / "model"
    with tf.Graph().as_default(), tf1.Session() as session:
        records, x = tf1.placeholder(tf.string, [None]), tf1.placeholder(tf.float32, [None])
        spec = {"x": tf.io.FixedLenFeature([], "float"), "n": tf.io.FixedLenFeature([], "int64", 1)}
        parsed = tf.io.parse_example(records, spec)
        y = parsed["x"] * tf.cast(parsed["n"], tf.float32)
        labels = tf.tile([["up", "down"]], [tf.size(y), 1])
        make = tf1.saved_model
        signatures = {
            "serving_default": make.regression_signature_def(records, y),
            "classify": make.classification_signature_def(records, labels, tf.stack([y, -y], 1)),
            "predict": make.predict_signature_def({"x": x}, {"y": x + 1}),
        }
        builder = make.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    return folder


@quick
@given(st.lists(st.binary(max_size=40), max_size=4), st.data())
def test_records_are_framed_as_by_tensorflow_and_damage_shows(tmp_path_factory, records, data):
    stored = write(tmp_path_factory.mktemp("records") / "file", records).read_bytes()
    assert (encode_records(records), decode_records(stored, "file")) == (stored, records)
    if records:
        flipped = bytearray(stored)
        flipped[data.draw(st.integers(0, len(stored) - 1))] ^= 1
        for damaged in (bytes(flipped), stored[: -data.draw(st.integers(1, 15))]):
            with pytest.raises(InvalidArgumentError, match="of file is cut short or fails"):
                decode_records(damaged, "file")


VALUES = [st.text(), st.floats(width=32, allow_nan=False), st.integers(-(2**63), 2**63 - 1)]
FEATURES = st.dictionaries(
    st.sampled_from("abé"), st.one_of(st.lists(v, min_size=1) for v in VALUES)
)


@quick
@given(FEATURES, FEATURES)
def test_json_examples_parse_in_tensorflow_with_their_context(context, features):
    text = json.dumps({"context": context, "examples": [features]})
    [record] = parse_request(text.encode(), "request").values
    merged = {
        name: [value.encode() if isinstance(value, str) else value for value in values]
        for name, values in (context | features).items()
    }
    assert tf.train.Example.FromString(record).features == example(**merged).features


@pytest.mark.parametrize(("name", "compression"), [("part-00000", None), ("a.tfrecord.gz", "GZIP")])
def test_a_tfrecord_of_examples_runs_and_warms(model, tmp_path, serving, name, compression):
    file = write(tmp_path / name, [example(x=[2.0], n=[3]), example(x=[0.0])], compression)
    assert savedflow("run", model, file).json == {"results": [6, 0]}
    sf.publish(model, tmp_path / "base", gates=sf.Gates(file), durable=False)
    answers = [serving.run(tmp_path / "base/1", *call) for call in warmup(tmp_path / "base/1")]
    assert [answer["outputs"].tolist() for answer in answers] == [[6], [0]]


def test_classify_and_regress_json_are_answered_in_kind(model):
    request = {"context": {"n": 2}, "examples": [{"x": 1.5}, {"x": [2.0], "n": True}]}
    assert savedflow("run", model, json.dumps(request)).json == {"results": [3, 2]}
    assert savedflow("run", model, json.dumps(request | {"signature_name": "classify"})).json == {
        "results": [[["up", 3], ["down", -3]], [["up", 2], ["down", -2]]]
    }


def test_every_kind_of_warmup_record_is_an_example(model, tmp_path):
    plain = {"example_list": {"examples": [example(x=[2.0])]}}
    shared = {"examples": [example(x=[2.0])], "context": example(n=[4])}
    classify = {"model_spec": {"signature_name": "classify"}}
    predict = {"model_spec": {"signature_name": "predict"}}
    logs = [
        {"regress_log": {"request": {"input": {"example_list_with_context": shared}}}},
        {"classify_log": {"request": classify | {"input": plain}}},
        {"multi_inference_log": {"request": {"tasks": [{}, classify], "input": plain}}},
        {"predict_log": {"request": predict | {"inputs": {"x": tf.make_tensor_proto([4.0])}}}},
    ]
    file = write(tmp_path / "requests", [PredictionLog(**log) for log in logs])
    classes = {"results": [[["up", 2], ["down", -2]]]}
    lines = savedflow("run", model, file).out.splitlines()
    expected = [{"results": [8]}, classes, {"results": [2]}, classes, {"outputs": [5]}]
    assert list(map(json.loads, lines)) == expected
    assert "one request" in savedflow("run", model, file, "--output", "o.npz", status=1).err
    sf.publish(model, tmp_path / "base", gates=sf.Gates(file), durable=False)
    assert len(warmup(tmp_path / "base/1")) == 5


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"examples": []}, "a list of one or more"),
        ({"examples": [1]}, "Example 1 in the JSON"),
        *(({"examples": [{"x": x}]}, "feature 'x'") for x in ([1, 2.5], None, [[1]], 2**63, {})),
        ({"instances": [1], "context": {}}, "unknown key 'context'"),
        ({"examples": [{}], "signature_name": "predict"}, "a signature with one string input"),
    ],
)
def test_bad_json_examples_are_explained(model, request_, words):
    assert words in savedflow("run", model, json.dumps(request_), status=1).err


def test_bad_record_files_are_explained(model, tmp_path):
    good = PredictionLog(predict_log={"request": {"inputs": {"x": tf.make_tensor_proto(1.0)}}})
    short = {"dtype": 1, "tensor_content": b"1"}
    cut = write(tmp_path / "cut.gz", [good], "GZIP")
    cut.write_bytes(cut.read_bytes()[:-9])
    cases = {
        "is empty": write(tmp_path / "a.tfrecord", []),
        "uncompressed or with GZIP": write(tmp_path / "b.tfrecords", [good], "ZLIB"),
        "damaged gzip": cut,
        "Record 2 of": write(tmp_path / "mixed", [good, example(x=[1.0])]),
        "holds no Predict": write(tmp_path / "session", [PredictionLog(session_run_log={})]),
        "malformed tensor": write(
            tmp_path / "short", [PredictionLog(predict_log={"request": {"inputs": {"x": short}}})]
        ),
    }
    for words, file in cases.items():
        said = savedflow("run", model, file, status=1).err
        assert words in said
        assert file.name in said


def published(folder, function, shape, examples, **options):
    module = tf.Module()
    module.f = tf.function(lambda x: {"y": function(x)}).get_concrete_function(tf.TensorSpec(shape))
    signatures = dict.fromkeys(examples, module.f)
    tf.saved_model.save(module, str(folder / "model"), signatures)
    sf.publish(
        folder / "model", folder / "base", gates=sf.Gates(examples, **options), durable=False
    )
    return warmup(folder / "base/1")


@pytest.mark.parametrize("runtime", ["numpy", "tensorflow"])
def test_a_batch_warms_row_by_row(tmp_path, runtime):
    x = np.arange(400, dtype="float32").reshape(200, 2)
    found = published(tmp_path, tf.square, [None, 2], {"a": {"x": x}}, runtime=runtime)
    np.testing.assert_array_equal([inputs["x"] for _, inputs in found], x[:, None])


def test_a_long_example_leaves_room_for_the_others(tmp_path):
    examples = {"a": [{"x": np.zeros(1500)}, {"x": [1.0]}], "b": {"x": [2.0, 3.0]}}
    found = published(tmp_path, tf.square, [None], examples)
    assert len(found) == 1000
    pairs = {(key, inputs["x"].item()) for key, inputs in found}
    assert pairs == {("a", 0), ("a", 1), ("b", 2), ("b", 3)}


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (tf.square, [4]),
        (tf.reduce_sum, [None]),
        (lambda x: x[::2], [None]),
        (lambda x: x - x[1], [None]),
        (lambda x: tf.reshape(tf.reshape(x, [-1, 4]), tf.shape(x)), None),
    ],
    ids=["fixed", "summed", "frames", "needs two", "needs four"],
)
def test_what_is_no_batch_warms_whole(tmp_path, function, shape):
    [(_, inputs)] = published(tmp_path, function, shape, {"a": {"x": [1.0, 2.0, 3.0, 4.0]}})
    assert inputs["x"].tolist() == [1, 2, 3, 4]


def test_examples_reach_a_string_input_that_its_signature_calls_a_float(shared, tmp_path):
    file = write(tmp_path / "records", [example(x=[2.0]), example(x=[4.0])])
    gates = sf.Gates({"tensorflow/serving/regress": file})
    sf.publish(
        shared / "faults/models/serving-half-plus-three/model", tmp_path / "base", gates=gates
    )
    assert [inputs["inputs"].dtype for _, inputs in warmup(tmp_path / "base/1")] == [object] * 2
