"""TF2 models that TensorFlow writes: loaded here, and saved again for both of its loaders."""

import collections
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from numpy.testing import assert_allclose, assert_array_equal

import savedflow as sf
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError

X = np.arange(6, dtype="float32").reshape(2, 3)
WORDS = np.array([b"b", b"new", b"zzz"], object)
Pair = collections.namedtuple("Pair", "left right")


@pytest.fixture
def exported(tmp_path):
    def export(root, **options):
        tf.saved_model.save(root, tmp_path / "exported", **options)
        return str(tmp_path / "exported")

    return export


def module(**attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def traced(function, *specs):
    return tf.function(function, input_signature=specs, autograph=False)


def rewritten(loaded):
    """One more attribute, so that the graph is written afresh."""
    loaded.extra = sf.Variable(1)
    return loaded


both_ways = pytest.mark.parametrize("change", [lambda x: x, rewritten], ids=["kept", "rewritten"])


def test_containers_sharing_and_cycles(exported):
    v, frozen = tf.Variable([1.0], name="v"), tf.Variable("text", trainable=False)
    root = module(
        items=[v, 3, {"a/b": v}], pair=Pair(v, frozen), both=(v, [frozen]), child=module()
    )
    root.child.parent = root
    loaded = sf.load(exported(root))
    assert loaded.child.parent is loaded
    assert loaded.items[0] is loaded.items[2]["a/b"] is loaded.pair.left is loaded.both[0]
    assert loaded.pair.right is loaded.pair[1] is loaded.both[1][0]
    assert [(x.name, x.trainable) for x in loaded.variables] == [("v", True), ("Variable", False)]
    assert loaded.pair.right.numpy() == b"text"
    assert loaded.tensorflow_version == tf.__version__


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision(exported, dtype):
    root = module(w=tf.Variable((X.T / 7).astype(dtype)))
    root.f = traced(lambda x: tf.tanh(x @ root.w / 9), tf.TensorSpec([None, 3], dtype))
    got, want = sf.load(exported(root)).f(X), root.f(X.astype(dtype)).numpy()
    assert got.dtype == want.dtype
    assert_allclose(got.astype("float32"), want.astype("float32"), rtol=2e-2)


def test_nested_arguments_defaults_and_several_traces(exported, reloaded):
    class Model(tf.Module):
        @tf.function(autograph=False)
        def __call__(self, x, scale=2, *rest, mode="sum", **more):
            total = tf.cast(x["a"].left, "float32") * scale + sum(rest) + sum(more.values())
            return Pair(total if mode == "sum" else -total, {"none": None, "n": x["a"].right})

    def calls(tensor):
        x, whole = {"a": Pair(tensor(X), tensor(X[0]))}, tensor(X.astype("int32"))
        yield (x,), {}
        yield (), {"x": x, "scale": 3}
        yield (x, 2, tensor(X)), {"mode": "minus", "z": tensor(X), "b": tensor(X[0])}
        yield ({"a": Pair(whole, whole)}, tensor(X)), {}

    root = Model()
    wanted = [root(*args, **kwargs) for args, kwargs in calls(tf.constant)]
    loaded = sf.load(exported(root))
    for model in (loaded, reloaded(rewritten(loaded))):
        for (args, kwargs), want in zip(calls(np.asarray), wanted, strict=True):
            got = model(*args, **kwargs)
            assert_array_equal(got.left, want.left.numpy(), strict=True)
            assert_array_equal(got.right["n"], want.right["n"].numpy(), strict=True)
            assert got.right["none"] is None
    with pytest.raises(InvalidArgumentError, match=r"Argument scale must be \d, but is 'big'"):
        loaded({"a": Pair(X, X[0])}, "big")


def test_concrete_functions_constants_and_variable_arguments(exported):
    constant, root = tf.constant([10.0, 20.0, 30.0]), module(v=tf.Variable(1.0))
    f = tf.function(lambda x, k: x["a"] * k + constant, autograph=False)
    root.concrete = f.get_concrete_function({"a": tf.TensorSpec([None, 3])}, 2)
    root.bump = tf.function(lambda variable: variable.assign_add(2.0), autograph=False)
    root.bump(root.v)
    root.untraced = tf.function(lambda x: x)
    loaded = sf.load(exported(root))
    assert_array_equal(loaded.concrete({"a": X}), root.concrete({"a": tf.constant(X)}, 2))
    assert loaded.bump(loaded.v) == loaded.v.numpy() == 5
    with pytest.raises(InvalidArgumentError, match="saved without a trace"):
        loaded.untraced(X)


@both_ways
def test_ragged_and_sparse_values(exported, saved, change):
    def f(r, s):
        return {"ragged": r * 2, "sparse": s * 3}

    specs = tf.RaggedTensorSpec([None, None], "float32"), tf.SparseTensorSpec([None, 4], "float32")
    root = module(f=traced(f, *specs))
    path = saved(change(sf.load(exported(root, signatures=root.f))))
    loaded, sparse = sf.load(path), ([[0, 1]], [2.0], [1, 4])
    flat = dict(zip(["r", "r_1", "s", "s_1", "s_2"], ([1.0, 2.0], [0, 0, 2], *sparse), strict=True))
    signature = loaded.signatures["serving_default"]
    for got in (loaded.f([[], [1, 2]], sf.SparseTensor(*sparse)), signature(**flat)):
        assert got["ragged"].to_list() == [[], [2, 4]]
        assert got["sparse"].values.tolist() == [6]
    theirs = tf.saved_model.load(path).signatures["serving_default"]
    got = theirs(**{k: tf.constant(v, signature.inputs[k].dtype) for k, v in flat.items()})
    assert got["ragged"].to_list() == [[], [2, 4]]


def test_an_unknown_type_spec_fails_only_its_own_call(exported, reloaded):
    class Masked(tf.experimental.ExtensionType):
        __name__ = "test.Masked"
        values: tf.Tensor

    spec = tf.type_spec_from_value(Masked(X))
    root = module(odd=traced(lambda m: m.values, spec), plain=traced(tf.abs, tf.TensorSpec([])))
    loaded = sf.load(exported(root))
    for model in (loaded, reloaded(rewritten(loaded))):
        assert model.plain(-1) == 1
        with pytest.raises(UnsupportedError, match="Masked"):
            model.odd(X)


def test_odd_input_names_and_defaults(exported, saved, serving):
    def f(x, shift=tf.constant(5.0)):  # noqa: B008
        return {"a/b": x + shift}

    root = module(f=traced(f, tf.TensorSpec([], name="in-put/1"), tf.TensorSpec([], name="shift")))
    path = exported(root, signatures=root.f)
    loaded = sf.load(path)
    assert loaded.f(1) == {"a/b": 6}
    inputs = {"in-put/1": np.float32(1), "shift": np.float32(2)}
    assert loaded.signatures["serving_default"](**inputs) == {"a/b": 3}
    for model in (path, saved(rewritten(loaded))):
        assert serving.run(model, "serving_default", inputs) == {"a/b": 3}


def test_a_long_chain_from_several_threads(exported):
    def chain(x):
        for _ in range(2500):
            x = tf.raw_ops.Neg(x=tf.raw_ops.Abs(x=x))
        return x

    f = sf.load(exported(module(f=traced(chain, tf.TensorSpec([]))))).f
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(f, range(8))) == [-x for x in range(8)]


class Total(tf.__internal__.tracking.Trackable):
    """Checkpoints twice its variable's value through functions of its own."""

    def __init__(self):
        self.v = self._track_trackable(tf.Variable(1), "v")
        save = traced(lambda: {"double": self.v * 2}).get_concrete_function()
        restore = traced(
            lambda x: self.v.assign(x["double"] // 2), {"double": tf.TensorSpec([], "int32")}
        )
        vars(self).update(
            _serialize_to_tensors=save, _restore_from_tensors=restore.get_concrete_function()
        )

    def _serialize_to_tensors(self):
        raise NotImplementedError

    def _restore_from_tensors(self, tensors):
        raise NotImplementedError


def stateful_model(vocabulary):
    vocabulary.write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), "string", -2, "int64", -1)
    root = module(
        static=tf.lookup.StaticVocabularyTable(lines, 3),
        mutable=tf.lookup.experimental.MutableHashTable("string", "int64", -1),
        dense=tf.lookup.experimental.DenseHashTable("string", "int64", -2, "<empty>", "<gone>"),
        asset=tf.saved_model.Asset(str(vocabulary)),
        count=tf.Variable(np.int64(0)),
        total=Total(),
    )
    tables = root.static, root.mutable, root.dense

    def learn(word):
        root.total.v.assign_add(1)
        for table in tables[1:]:
            table.insert([word], [root.count.assign_add(10)])

    def serve(x):
        ids = tf.stack([table.lookup(x) for table in tables])
        return {"ids": ids, "text": tf.io.read_file(root.asset), "total": root.total.v + 0}

    root.learn = traced(learn, tf.TensorSpec([], "string"))
    root.serve = traced(serve, tf.TensorSpec([None], "string"))
    root.learn("b")
    return root


@both_ways
def test_state_is_saved_again_for_every_loader(exported, saved, serving, tmp_path, change):
    root = stateful_model(tmp_path / "vocab.txt")
    path = exported(root, signatures=root.serve)
    loaded, untouched = sf.load(path), sf.load(path)
    root.learn("new")
    want = {name: value.numpy() for name, value in root.serve(WORDS).items()}
    shutil.rmtree(path)
    (tmp_path / "vocab.txt").unlink()
    loaded.learn("new")
    again = saved(change(loaded))
    theirs = tf.saved_model.load(again)
    for got in (
        loaded.serve(WORDS),
        sf.load(again).serve(WORDS),
        theirs.signatures["serving_default"](x=tf.constant(WORDS)),
        serving.run(again, "serving_default", {"x": WORDS}),
    ):
        np.testing.assert_equal({name: np.asarray(got[name]).tolist() for name in want}, want)
    assert np.asarray(sf.read_variables(again)["total/.ATTRIBUTES/double"]) == 2 * want["total"]
    assert (untouched.mutable.size(), untouched.mutable["b"]) == (1, 10)
    assert untouched.mutable.lookup(WORDS, default=7).tolist() == [10, 7, 7]
    with pytest.raises(InvalidArgumentError, match="default="):
        untouched.mutable.lookup(WORDS)
    assert Path(untouched.asset.asset_path).read_text() == "a\nb\n"


def test_a_table_from_before_tensorflow_saved_its_functions(exported, saved, serving):
    root = module(table=tf.lookup.experimental.MutableHashTable("string", "int64", -1))
    root.table.insert("b", 1)
    serve = traced(lambda x: root.table.lookup(x), tf.TensorSpec([None], "string"))
    graph = Path(exported(root, signatures=serve), "saved_model.pb")
    message = SavedModel.FromString(graph.read_bytes())
    for node in message.meta_graphs[0].object_graph_def.nodes:
        node.ClearField("saveable_objects")
    graph.write_bytes(message.SerializeToString())
    loaded = sf.load(graph.parent)
    loaded.table.insert(["new"], [2])
    kept, again = saved(loaded), saved(rewritten(loaded))
    theirs = tf.saved_model.load(again)
    for got in (
        theirs.signatures["serving_default"](tf.constant(WORDS)),
        *(sf.load(path).signatures["serving_default"](WORDS) for path in (kept, again)),
        *(serving.run(path, "serving_default", {"x": WORDS}) for path in (kept, again)),
    ):
        assert_array_equal(got["output_0"], [1, 2, -1])


def test_two_loads_of_one_model_stay_apart_inside_another(exported, saved, serving, tmp_path):
    path = exported(stateful_model(tmp_path / "vocab.txt"))
    outer = sf.Module()
    outer.a, outer.b = sf.load(path), sf.load(path)
    outer.b.mutable.insert(["new"], [99])

    @sf.function(input_signature=[sf.TensorSpec([None], "string")])
    def serve(x):
        return outer.a.serve(x)["ids"][1] + outer.b.serve(x)["ids"][1]

    again = saved(outer, signatures=serve)
    theirs = tf.saved_model.load(again)
    for got in (
        sf.load(again).signatures["serving_default"](WORDS),
        theirs.signatures["serving_default"](tf.constant(WORDS)),
        serving.run(again, "serving_default", {"x": WORDS}),
    ):
        assert_array_equal(got["output_0"], [20, 98, -2])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model = tf_keras.Sequential([tf_keras.layers.Dense(2, input_shape=[3])])
    model.compile(tf_keras.optimizers.legacy.Adam(), "mse")
    model.train_on_batch(X, X[:, :2])
    path = tmp_path_factory.mktemp("keras") / "model"
    model.save(path)
    return model, path


@both_ways
def test_keras_metadata_and_optimizer_slots_are_kept(trained, saved, change):
    model, path = trained
    loaded, want = sf.load(path), model.optimizer.get_slot(model.weights[0], "m").numpy()
    assert loaded.optimizer.get_slot_names() == ["m", "v"]
    assert_array_equal(loaded.optimizer.get_slot(loaded.variables[0], "m"), want)
    loaded.variables[1].assign_add([1, 1])
    again = saved(change(loaded))
    revived = tf_keras.models.load_model(again)
    assert isinstance(revived.layers[0], tf_keras.layers.Dense)
    assert_allclose(revived(X), model(X) + 1, rtol=1e-5)
    ours = sf.load(again)
    assert_array_equal(ours.optimizer.get_slot(ours.variables[0], "m"), want)
    assert set(sf.read_variables(path)) <= set(sf.read_variables(again))


def test_the_optimizer_can_be_left_out(trained, saved):
    model, path = trained
    again = saved(sf.load(path), include_optimizer=False)
    assert not [key for key in sf.read_variables(again) if "optimizer" in key.lower()]
    assert_allclose(tf_keras.models.load_model(again)(X), model(X), rtol=1e-5)
