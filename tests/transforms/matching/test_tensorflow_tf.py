"""Checkpoints of tf.Module and of TF1's Saver."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from savedflow.serializer.errors import InvalidArgumentError

v1 = tf.compat.v1
X = np.array([[1, 2], [3, -1]], "float32")
WORDS = np.array([b"a", b"b", b"c"], object)


class Layer(tf.Module):
    def __init__(self, size=2):
        self.w = tf.Variable(tf.random.normal([2, size]))


class Scorer(tf.Module):
    def __init__(self):
        self.stack = [Layer() for _ in range(12)]
        self.alias = self.stack[3].w
        self.heads = {"a/b": Layer(), "c.d": Layer()}

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        for layer in [*self.stack, *self.heads.values()]:
            x = tf.tanh(x @ layer.w) + x
        return x


def save(model, path):
    tf.saved_model.save(model, path, signatures=model.__call__)
    return path


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return save(Scorer(), str(tmp_path_factory.mktemp("module")))


def trained():
    model, optimizer = Scorer(), tf_keras.optimizers.legacy.Adam(0.1)
    optimizer.minimize(lambda: tf.reduce_sum(model(X)), model.trainable_variables)
    return model, optimizer


def test_the_model_is_found_at_any_depth(desk, template):
    model, optimizer = trained()
    state = tf.train.Checkpoint(
        nets={"main": [model]},
        first=model.stack[5].w,  # shortens that variable's key
        opt=optimizer,
        random=tf.random.Generator.from_seed(1),
        data=iter(tf.data.Dataset.range(3)),
    )
    match = desk.serves(state.save(desk.path("c")), template, X, model(X))
    assert (match.root, match.step) == ("nets/main/0", 1)
    assert {item.purpose for item in match.leftovers} == {"optimizer", "counter", "seed", "state"}
    desk.serves(tf.train.Checkpoint(model).write(desk.path("top")), template, X, model(X))


def test_two_candidates_need_a_root(desk, template):
    online, target = Scorer(), Scorer()
    source = tf.train.Checkpoint(online=online, target=target).save(desk.path("c"))
    desk.refuses(source, template, "(?s)'online' or 'target'.*--root")
    desk.serves(source, template, X, target(X), root="target")
    with pytest.raises(InvalidArgumentError, match="online, target"):
        desk.publish(source, template, root="teacher")


def test_a_template_that_is_only_part_of_the_model_is_refused(desk, template):
    body = Scorer()
    source = tf.train.Checkpoint(body=body, head=Layer(5)).save(desk.path("c"))
    desk.refuses(source, template, "unused: head/w")
    desk.serves(source, template, X, body(X), root="body")


@pytest.mark.parametrize("dense", [False, True])
def test_a_mutable_table_may_grow(desk, dense):
    class Prices(tf.Module):
        def __init__(self):
            tables = tf.lookup.experimental
            if dense:
                self.table = tables.DenseHashTable(tf.string, tf.float32, -1.0, "", "$", 4)
            else:
                self.table = tables.MutableHashTable(tf.string, tf.float32, -1.0)
            self.scale = tf.Variable(1.0)

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def __call__(self, x):
            return self.table.lookup(x) * self.scale

    old, new = Prices(), Prices()
    old.table.insert(["c"], [9.0])
    template = save(old, desk.path("t"))
    new.table.insert(list("abxyz"), [1.0, 2.0, 3.0, 4.0, 5.0])
    new.scale.assign(2.0)
    desk.serves(tf.train.Checkpoint(model=new).save(desk.path("c")), template, WORDS, [2, 4, -2])
    bare = tf.train.Checkpoint(scale=new.scale).save(desk.path("bare"))
    desk.refuses(bare, template, "missing: table-keys, table-values")
    desk.serves(bare, template, WORDS, [-2, -2, 18], keep=["table"])
    desk.refuses(desk.path("c-1"), template, "do not pair up", keep=["table-keys"])


def test_a_variable_that_was_copied_into_the_graph_is_compared(desk):
    class Centered(tf.Module):
        def __init__(self, center):
            self.center = tf.Variable(center, trainable=False)
            self.best = tf.Variable(center[0], trainable=False)
            self.w, self.copy = tf.Variable(2.0), tf.constant(center)

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def __call__(self, x):
            return (x - self.copy) * self.w

    template, same = save(Centered([1.0, 2.0]), desk.path("t")), Centered([1.0, 2.0])
    same.best.assign(0.1)
    same.w.assign(3.0)
    desk.serves(tf.train.Checkpoint(same).save(desk.path("a")), template, X, same(X))
    other = tf.train.Checkpoint(Centered([1.0, 5.0])).save(desk.path("b"))
    desk.refuses(other, template, "stale: center")


def graph_model(folder, *, resource, steps, whole=False):
    """Returns the checkpoint, the export, and the answers of the weights and their averages.

    A ``whole`` model has no partitions, and its export restores the averages.
    """
    with tf.Graph().as_default(), v1.Session() as session:
        with v1.variable_scope("net", use_resource=resource):
            x = v1.placeholder(tf.float32, [None, 2])
            partitioner = None if whole else v1.fixed_size_partitioner(2)
            parts = v1.get_variable("a", [2, 2], partitioner=partitioner)
            second, third = v1.get_variable("b", [2, 2]), v1.get_variable("c", [2, 2])
        y = tf.tanh(x @ tf.convert_to_tensor(parts)) @ second @ third
        step = v1.train.AdamOptimizer(0.1).minimize(y, v1.train.get_or_create_global_step())
        ema = v1.train.ExponentialMovingAverage(0.5)
        update = ema.apply(v1.trainable_variables())
        for variables in (v1.trainable_variables(), v1.global_variables()):
            session.run(v1.variables_initializer(variables))
        for op in [step, update] * steps:
            session.run(op, {x: X})
        checkpoint = v1.train.Saver().save(session, str(folder / "model.ckpt"))
        builder = v1.saved_model.Builder(str(folder / "export"))
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        saver = v1.train.Saver(ema.variables_to_restore()) if whole else None
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, saver=saver)
        builder.save()
        last = session.run(y, {x: X})
        session.run([v.assign(ema.average(v)) for v in v1.trainable_variables()])
        return checkpoint, folder / "export", last, session.run(y, {x: X})


@pytest.mark.parametrize("resource", [False, True])
def test_a_saver_checkpoint_with_partitions_and_averages(desk, resource):
    template = graph_model(desk.folder / "old", resource=resource, steps=0)[1]
    source, _, last, averaged = graph_model(desk.folder / "new", resource=resource, steps=3)
    assert desk.serves(source, template, {"x": X}, last).step == 3
    desk.serves(source, template, {"x": X}, averaged, moving_averages=True)


def test_a_template_whose_saver_restores_averages(desk):
    template = graph_model(desk.folder / "old", resource=False, steps=0, whole=True)[1]
    source, _, _, averaged = graph_model(desk.folder / "new", resource=False, steps=3, whole=True)
    desk.serves(source, template, {"x": X}, averaged)
