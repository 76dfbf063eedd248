"""TF1 models that TensorFlow writes: loaded here, and saved again for both of its loaders."""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import savedflow as sf
from savedflow.serializer.errors import ExecutionError, InvalidArgumentError, UnsupportedError

v1 = tf.compat.v1
EMBEDDING = np.arange(10, dtype="float32").reshape(5, 2)


@contextlib.contextmanager
def building(path):
    """Gives a session and ``finish(inputs, outputs, ...)``, which writes the model."""
    with tf.Graph().as_default(), v1.Session() as session:

        def finish(inputs, outputs, **options):
            session.run(v1.global_variables_initializer())
            builder = v1.saved_model.Builder(str(path))
            builder.add_meta_graph_and_variables(
                session, ["serve"], signatures(inputs, outputs), **options
            )
            builder.save()

        yield session, finish


def signatures(inputs, outputs):
    infos = (
        {name: v1.saved_model.build_tensor_info(value) for name, value in values.items()}
        for values in (inputs, outputs)
    )
    return {"serving_default": v1.saved_model.build_signature_def(*infos, "predict")}


def serve(model, *args, **inputs):
    return model.signatures["serving_default"](*args, **inputs)


def test_tags_pick_the_meta_graph(tmp_path, saved):
    builder = v1.saved_model.Builder(str(tmp_path / "model"))
    for factor, tags in enumerate([["serve"], ["serve", "gpu"]], 1):
        with tf.Graph().as_default(), v1.Session() as session:
            x, v = v1.placeholder("float32", []), v1.Variable(3.0, name="v")
            served = signatures({"x": x}, {"y": x * v * factor})
            if factor == 1:
                session.run(v.initializer)
                builder.add_meta_graph_and_variables(session, tags, served)
            else:
                builder.add_meta_graph(tags, served)
    path = builder.save().decode().rpartition("/")[0]
    assert serve(sf.load(path, tags="serve"), 1) == {"y": 3}
    again = saved(sf.load(path, tags="serve"))
    assert serve(sf.load(again, tags=["gpu", "serve"]), 1) == {"y": 6}
    for tags in (None, ["gpu"]):
        with pytest.raises(InvalidArgumentError, match=r"\['serve'\], \['serve', 'gpu'\]"):
            sf.load(path, tags=tags)


@pytest.fixture(scope="module", params=[False, True], ids=["reference", "resource"])
def weights(request, tmp_path_factory):
    """A partitioned and a renamed variable and a mutable table, and a later checkpoint of them."""
    folder = tmp_path_factory.mktemp("weights")
    with building(folder / "model") as (session, finish):
        options = {"use_resource": request.param}
        parts = v1.get_variable(
            "embedding",
            [5, 2],
            initializer=lambda shape, dtype, partition_info: EMBEDDING[
                partition_info.var_offset[0] :
            ][: shape[0]],
            partitioner=v1.fixed_size_partitioner(2),
            **options,
        )
        bias = v1.get_variable("bias", initializer=100.0, trainable=False, **options)
        table = tf.lookup.experimental.MutableHashTable("int64", "float32", 0.0, name="table")
        ids = v1.placeholder("int64", [None], name="ids")
        rows = tf.gather(tf.convert_to_tensor(parts)[:, 0], ids, name="rows")
        y = tf.add(rows + table.lookup(ids), bias, name="y")
        tf.group(table.insert(ids, tf.ones_like(ids, "float32")), name="mark")
        (entries,) = v1.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS)
        saver = v1.train.Saver({"embedding": list(parts), "old/name": bias, "t": entries})
        finish({"ids": ids}, {"y": y}, saver=saver)
        session.run(bias.assign(200.0))
        saver.save(session, str(folder / "later"))
    return folder


def test_variables_are_restored_and_saved_again(weights, saved, serving):
    loaded, other = sf.load(weights / "model"), sf.load(weights / "model")
    assert [(v.name, v.trainable) for v in loaded.variables] == [
        ("embedding/part_0", True),
        ("embedding/part_1", True),
        ("bias", False),
    ]
    loaded.variables[1].assign_add(10)
    loaded.variables[2].assign(1000)
    assert loaded.prune("ids:0", "mark")([0]) is None
    again, ids = saved(loaded), np.array([0, 4])
    assert_array_equal(serve(other, ids)["y"], [100, 108])
    for got in (
        serve(loaded, ids=ids),
        serve(sf.load(again), ids),
        serve(tf.saved_model.load(again), tf.constant(ids)),
        serving.run(again, "serving_default", {"ids": ids}),
    ):
        assert_array_equal(got["y"], [1001, 1018])


def test_restoring_later(weights, saved, tmp_path):
    loaded = sf.load(weights / "model", restore_variables=False)
    for read in (lambda: serve(loaded, [4]), loaded.variables[0].numpy):
        with pytest.raises(ExecutionError, match="has no value"):
            read()
    with pytest.raises(InvalidArgumentError, match="no value to save"):
        saved(loaded)
    for variable in loaded.variables:
        variable.assign(np.zeros(variable.shape))
    with pytest.raises(ExecutionError, match=r"table .* is not initialized"):
        serve(loaded, [4])
    loaded.restore(weights / "later")
    assert serve(loaded, [4])["y"] == serve(sf.load(saved(loaded)), [4])["y"] == [208]
    np.savez(tmp_path / "other.npz", embedding=EMBEDDING * 0)
    with pytest.raises(InvalidArgumentError, match="lacks the tensor"):
        loaded.restore(tmp_path / "other.npz")
    assert serve(loaded, [4])["y"] == [208]
    loaded.restore(weights / "model/variables/variables")
    assert serve(loaded, [4])["y"] == [108]


def test_prune_and_the_other_attributes(weights):
    loaded = sf.load(weights / "model")
    assert loaded.prune("rows:0", {"out": ["rows:0"]})([5]) == {"out": [[5]]}
    assert loaded.prune(["ids:0", "rows:0"], "y:0")([1], [5]) == [105]
    assert loaded.prune({"i": "ids:0"}, ("y:0",))(i=[1]) == ([102],)
    assert loaded.graph["y"].op == "AddV2"
    versions = loaded.tensorflow_version, loaded.tensorflow_git_version
    assert versions == (tf.__version__, tf.__git_version__)
    with pytest.raises(InvalidArgumentError, match="no node 'nothing'"):
        loaded.prune([], "nothing:0")
    with pytest.raises(InvalidArgumentError, match="must be int64"):
        loaded.prune("ids:0", "y:0")([0.5])


@pytest.mark.parametrize("spelling", ["signature", "saved_model_main_op", "legacy_init_op", None])
def test_the_init_op_runs_with_asset_paths(tmp_path, saved, serving, spelling):
    (tmp_path / "vocab.txt").write_text("a\nb\n")
    with building(tmp_path / "model") as (session, _):
        path = tf.constant(str(tmp_path / "vocab.txt"))
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, path)
        lines = tf.lookup.TextFileInitializer(path, "string", -2, "int64", -1)
        local = v1.Variable(np.int64(5), collections=[v1.GraphKeys.LOCAL_VARIABLES])
        x = v1.placeholder("string", [None])
        served = signatures({"x": x}, {"y": v1.lookup.StaticHashTable(lines, -1).lookup(x) + local})
        init = tf.group(v1.tables_initializer(), local.assign(50))
        if spelling == "signature":
            from tensorflow.python.saved_model.builder_impl import _SavedModelBuilder

            builder = _SavedModelBuilder(str(tmp_path / "model"))
            options = {"assets_list": [path], "init_op": init}
        else:
            builder = v1.saved_model.Builder(str(tmp_path / "model"))
            options = {"assets_collection": [path]}
            if spelling:
                v1.add_to_collection(spelling, init)
        builder.add_meta_graph_and_variables(session, ["serve"], served, **options)
        builder.save()
    (tmp_path / "vocab.txt").unlink()
    loaded, want = sf.load(tmp_path / "model"), [51, 49] if spelling else [6, 4]
    assert_array_equal(serve(loaded, ["b", "c"])["y"], want)
    assert [Path(x.asset_path).read_text() for x in loaded.asset_paths] == ["a\nb\n"]
    loaded.variables[0].assign(0)
    loaded.initializer()
    assert_array_equal(serve(loaded, ["b", "c"])["y"], want)
    again = saved(loaded)
    assert_array_equal(serve(tf.saved_model.load(again), tf.constant(["b", "c"]))["y"], want)
    if spelling:
        assert_array_equal(serving.run(again, "serving_default", {"x": ["b", "c"]})["y"], want)


def test_composite_inputs_and_outputs(tmp_path):
    with building(tmp_path / "model") as (_, finish):
        sparse, ragged = v1.sparse_placeholder("float32"), v1.ragged.placeholder("int32", 1, [])
        finish({"s": sparse, "r": ragged}, {"s": sparse * 2, "r": ragged + 1})
    inputs = {
        "s_indices": np.array([[0, 1]]),
        "s_values": np.array([2], "float32"),
        "s_dense_shape": np.array([1, 4]),
        "r_component_0": np.array([1, 2], "int32"),
        "r_component_1": np.array([0, 0, 2]),
    }
    got = serve(sf.load(tmp_path / "model"), **inputs)
    want = serve(tf.saved_model.load(tmp_path / "model"), **inputs)
    assert got["r"].to_list() == want["r"].to_list() == [[], [2, 3]]
    for part in ("indices", "values", "dense_shape"):
        assert_array_equal(getattr(got["s"], part), getattr(want["s"], part).numpy(), strict=True)


def test_an_unfed_placeholder_is_named_with_its_signature(tmp_path):
    with building(tmp_path / "model") as (_, finish):
        x = v1.placeholder("float32", [])
        finish({"x": x}, {"y": x * v1.placeholder("float32", [], name="keep_prob")})
    with pytest.raises(InvalidArgumentError, match=r"(?s)(?=.*serving_default)(?=.*keep_prob)"):
        serve(sf.load(tmp_path / "model"), 1)


def test_an_init_op_that_cannot_run_fails_only_the_calls_that_need_it(tmp_path):
    with building(tmp_path / "model") as (_, finish):
        stale, fresh = v1.Variable(1.0, name="stale"), v1.Variable(1.0, name="fresh")
        init = tf.group(stale.assign(v1.py_func(float, [], "float32")), fresh.assign(2.0))
        tf.identity(fresh, name="fine")
        finish({}, {"y": stale + 0}, main_op=init)
    loaded = sf.load(tmp_path / "model")
    assert loaded.prune([], "fine:0")() == 2
    with pytest.raises(UnsupportedError, match="PyFunc"):
        serve(loaded)


def test_a_tf1_model_that_tensorflow_saved_as_tf2(tmp_path, corpus, saved, serving):
    theirs = tf.saved_model.load(corpus / "half-plus-two-main-op/model")
    tf.saved_model.save(theirs, tmp_path / "model", signatures=theirs.signatures)
    loaded, x = sf.load(tmp_path / "model"), np.array([[4]], "float32")
    assert serve(loaded, x) == {"y": 4}
    loaded.extra = sf.Variable(1)
    assert serving.run(saved(loaded), "serving_default", {"x": x}) == {"y": 4}
