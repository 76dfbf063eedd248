import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

import savedflow as sf
from savedflow.serializer.formats import names
from support.versions import EXAMPLES, publish

tf1 = tf.compat.v1


def results(source, base, **options):
    try:
        report = sf.publish(source, base, durable=False, **options)
    except sf.RefusedError as error:
        report = error.report
    return {gate.name: gate.detail for gate in report.gates if gate.status != "passed"}


def session_model(folder, build, initialize=True):
    with tf.Graph().as_default(), tf1.Session() as session:
        words = tf1.placeholder(tf.string, [None])
        signature = tf1.saved_model.predict_signature_def({"words": words}, {"out": build(words)})
        for variable in tf1.global_variables():
            session.run(variable.initializer)
        builder = tf1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            main_op=tf1.tables_initializer() if initialize else None,
        )
        builder.save()
    return folder


def lookup(words):
    pairs = tf.lookup.KeyValueTensorInitializer(["a"], [3.0])
    return tf.lookup.StaticHashTable(pairs, 0.0).lookup(words)


def test_the_warmup_file_parses_with_servings_messages_and_runs(tmp_path, serving):
    many = [{"x": [[number, 0, 0]]} for number in range(1001)]
    publish(2, tmp_path, gates=sf.Gates({"serving_default": many}))
    records = list(tf.data.TFRecordDataset(str(tmp_path / "1" / names.WARMUP)).as_numpy_iterator())
    request = prediction_log_pb2.PredictionLog.FromString(records[21]).predict_log.request
    inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
    assert (len(records), inputs["x"].dtype) == (1000, np.float32)
    assert serving.run(tmp_path / "1", request.model_spec.signature_name, inputs)["score"] == 42


def test_examples_run_in_tensorflow_by_choice(tmp_path):
    gates = sf.Gates(EXAMPLES, tolerance=0.1, runtime="tensorflow")
    publish(1, tmp_path / "numbers", gates=gates)
    with pytest.raises(sf.RefusedError, match="by 1, more than"):
        publish(2, tmp_path / "numbers", gates=gates)
    gates = sf.Gates({"serving_default": {"words": ["a", "é"]}}, runtime="tensorflow")
    assert results(session_model(tmp_path / "model", lookup), tmp_path / "words", gates=gates) == {}


def unsaved(words):
    local = tf1.Variable(1.0, name="scale", collections=[tf1.GraphKeys.LOCAL_VARIABLES])
    return tf.strings.to_number(words) * local * tf1.Variable(2.0)


@pytest.mark.parametrize(
    ("build", "gate", "words"),
    [(lookup, "tables", "no initializer"), (unsaved, "restored", "'scale'")],
)
def test_what_would_fail_in_the_server_is_refused(tmp_path, serving, build, gate, words):
    model = session_model(tmp_path / "model", build, initialize=False)
    with pytest.raises(serving.LoaderError):
        serving.run(model, "serving_default", {"words": np.array([b"1"], object)})
    found = results(model, tmp_path / "base")
    assert list(found) == [gate]
    assert words in found[gate]


@pytest.mark.parametrize("initialize", [False, True])
@pytest.mark.parametrize("parallel", [None, 2])
def test_a_table_is_followed_into_a_dataset(tmp_path, parallel, initialize):
    def mapped(words):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3.0]), 0.0)
        rows = tf.data.Dataset.from_tensors((words, words))
        return rows.map(lambda a, _: table.lookup(a), parallel).get_single_element()

    found = results(session_model(tmp_path / "model", mapped, initialize), tmp_path / "base")
    assert list(found) == ([] if initialize else ["tables"])


def test_a_vocabulary_outside_the_model_is_refused(tmp_path):
    (vocabulary := tmp_path / "vocabulary.txt").write_text("a\n")

    def from_file(words):
        lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        return tf.lookup.StaticHashTable(lines, -1).lookup(words)

    found = results(session_model(tmp_path / "model", from_file), tmp_path / "base")
    assert "vocabulary.txt" in found["assets"]


def test_a_mutable_table_and_branches_are_looked_into(tmp_path):
    model = tf.Module()
    model.table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    model.table.insert(tf.constant([1], tf.int64), [np.nan])
    model.half, model.calls = tf.Variable(np.float16("inf")), tf.Variable(0)

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)])
    def serve(key):
        model.calls.assign_add(1)
        return tf.cond(
            key > 0, lambda: model.table.lookup(key), lambda: tf.cast(model.half, "float32")
        )

    tf.saved_model.save(model, str(tmp_path / "model"), serve)
    found = results(tmp_path / "model", tmp_path / "base")
    assert list(found) == ["finite", "writes"]
    assert "half/" in found["finite"]
    assert "table-values" in found["finite"]


def test_ops_that_need_a_gpu_are_warned_of(tmp_path):
    def reduced(words):
        numbers = tf.strings.to_number(words)
        return tf.raw_ops.NcclAllReduce(
            input=numbers, reduction="sum", num_devices=1, shared_name="a"
        )

    found = results(session_model(tmp_path / "model", reduced), tmp_path / "base")
    assert "NcclAllReduce" in found["gpu-ops"]


def test_a_retraced_graph_is_a_change_only_if_it_computes_something_else(tmp_path):
    def scaled(factors):
        model = tf.Module()
        model.f = tf.function(lambda x: x * factors, input_signature=[tf.TensorSpec([None])])
        return model

    ones = np.ones(5000, "float32")
    factors = np.where(np.arange(5000) == 2500, 2, ones)
    models = [scaled(ones), scaled(ones), scaled(factors)]
    outcomes = [sf.publish(model, tmp_path).outcome for model in models]
    assert outcomes == ["published", "unchanged", "published"]
    sf.rollback(tmp_path)
    with pytest.raises(sf.RefusedError, match="withdrew"):
        sf.publish(scaled(factors), tmp_path)


def test_seed_state_and_generated_names_are_no_change(tmp_path):
    model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2), keras.layers.Dropout(0.5)])
    sf.publish(model, tmp_path)
    seed = model.layers[1].seed_generator.state
    seed.assign(seed + 1)
    assert sf.publish(model, tmp_path).outcome == "unchanged"
    model.layers[0].bias.assign([1, 1])
    assert sf.publish(model, tmp_path).changes.tensors_changed == 1
