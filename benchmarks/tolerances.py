"""Measure how far right and wrong models lie from their trainer's answers, to set the tolerances.

A right model is a Keras export on savedflow's runtime. A wrong one has the previous epoch's
weights, two layers swapped or its vocabulary shuffled. Each figure is a share of the spread.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.ops import gen_linalg_ops, gen_math_ops, gen_nn_ops

import savedflow as sf
from savedflow.releases.gates import closeness

ROWS = 32
POLICIES = {"float32": "float32", "float16": "mixed_float16", "bfloat16": "mixed_bfloat16"}


class Pair(NamedTuple):
    """What a version gave, and what the trainer had, each by output."""

    model: str
    trainer: str
    case: str
    right: bool
    found: dict
    recorded: dict

    def shares(self, rows):
        """The worst output's share, for each group of so many rows."""
        precision = "float32" if self.trainer == "tf32" else self.trainer
        return [
            max(
                closeness.difference(
                    self.found[name][at : at + rows], y[at : at + rows], precision
                )[1]
                for name, y in self.recorded.items()
            )
            for at in range(0, ROWS, rows)
        ]


@contextlib.contextmanager
def policy(library, precision):
    library.mixed_precision.set_global_policy(POLICIES[precision])
    try:
        yield
    finally:
        library.mixed_precision.set_global_policy("float32")


@contextlib.contextmanager
def tf32():
    """Eager products and convolutions keep ten bits of each operand's mantissa."""

    def rounded(x):
        if isinstance(x, list | tuple):
            return [rounded(each) for each in x]
        x = tf.convert_to_tensor(x)
        if x.dtype != tf.float32:
            return x
        return tf.bitcast((tf.bitcast(x, tf.int32) + 0x1000) & ~0x1FFF, tf.float32)

    def rounding(op, operands):
        return lambda *args, **named: op(*rounded(args[:operands]), *args[operands:], **named)

    products = [(gen_math_ops, name, 2) for name in ("mat_mul", "batch_mat_mul_v2")]
    products += [
        (gen_nn_ops, "conv2d", 2),
        (gen_nn_ops, "conv3d", 2),
        (gen_linalg_ops, "einsum", 1),
    ]
    with contextlib.ExitStack() as stack:
        for module, name, operands in products:
            op = rounding(getattr(module, name), operands)
            stack.enter_context(mock.patch.object(module, name, op))
        yield


def floats(outputs):
    arrays = {name: np.asarray(y) for name, y in outputs.items()}
    return {name: y.astype("float64") for name, y in arrays.items() if "float" in y.dtype.name}


def answers(model, x):
    return floats(model({name: tf.constant(value) for name, value in x.items()}, training=False))


def served(model, x):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        if any("random" in layer.name for layer in model.layers):  # Keras' export would augment
            specs = {name: tf.TensorSpec(rows.shape, rows.dtype, name) for name, rows in x.items()}
            call = tf.function(lambda rows: model(rows, training=False), input_signature=[specs])
            sf.save(model, folder, signatures=call, save_traces=False)
        else:
            model.export(folder)
        return floats(sf.load(folder).signatures["serving_default"](**x))


def copy_weights(source, target):
    for theirs, ours in zip(source.weights, target.weights, strict=True):
        if hasattr(ours, "assign"):
            ours.assign(theirs.numpy())


def right_pairs(name, library, build, model, x, precisions):
    """``model`` is in float32, and ``build`` makes another like it."""
    plain = served(model, x)
    yield Pair(name, "float32", "same policy", True, plain, answers(model, x))
    with tf32():
        rounded = answers(model, x)
    yield Pair(name, "tf32", "float32 template", True, plain, rounded)
    for precision in precisions:
        try:
            with policy(library, precision):
                mixed = build()
            copy_weights(model, mixed)
            recorded = answers(mixed, x)
        except (TypeError, ValueError, tf.errors.OpError) as error:
            print(
                f"Keras cannot run {name} in {precision}: {type(error).__name__}", file=sys.stderr
            )
            continue
        yield Pair(name, precision, "float32 template", True, plain, recorded)
        yield Pair(name, precision, "same policy", True, served(mixed, x), recorded)


def family_pairs(library, family, precisions):
    from support.keras_families import FAMILIES, build

    random, x = np.random.default_rng(0), {}
    for key, rows in FAMILIES[family].items():
        x[key] = rows[random.integers(len(rows), size=ROWS)]
        if rows.dtype.kind == "f":
            x[key] = x[key] + random.normal(0, 0.5, x[key].shape).astype("float32")
    library.utils.set_random_seed(0)
    name, model = f"{library.__name__} {family.__name__}", build(library, family)
    yield from right_pairs(name, library, lambda: build(library, family), model, x, precisions)


HEADS = {
    "regression": (1, None, "mse"),
    "rare clicks": (1, "sigmoid", "binary_crossentropy"),
    "classes": (10, "softmax", "sparse_categorical_crossentropy"),
}


def recommender(head):
    units, activation, _ = HEADS[head]
    item, x = keras.Input((), dtype="int32", name="item"), keras.Input((8,), name="x")
    hidden = keras.layers.Concatenate()([keras.layers.Embedding(50, 24, name="items")(item), x])
    for name in ("first", "second", "third"):
        hidden = keras.layers.Dense(32, "relu", name=name)(hidden)
    y = keras.layers.Dense(units, activation, dtype="float32")(hidden)
    return keras.Model({"item": item, "x": x}, {"y": y})


def trained_pairs(head, precisions):
    """Five epochs, so that the last one changes little."""
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    data = {"item": random.integers(50, size=8192, dtype="int32")}
    data["x"] = random.normal(size=(8192, 8)).astype("float32")
    scores = random.normal(size=(50, 10))[data["item"]] + data["x"] @ random.normal(0, 0.4, (8, 10))
    labels = {
        "regression": scores[:, 0],
        "rare clicks": 1.0 * (scores[:, 0] + random.logistic(size=8192) > 7),
        "classes": scores.argmax(1),
    }
    model, x = recommender(head), {key: rows[:ROWS] for key, rows in data.items()}
    model.compile(keras.optimizers.Adam(0.003), {"y": HEADS[head][2]})
    history = []
    keep = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: history.append(answers(model, x)))
    model.fit(data, {"y": labels[head]}, batch_size=128, epochs=5, verbose=0, callbacks=[keep])
    right = list(right_pairs(head, keras, lambda: recommender(head), model, x, precisions))
    wrong = {"previous epoch": history[-2]}
    wrong["shuffled vocabulary"] = answers(model, {**x, "item": (x["item"] + 7) % 50})
    second, third = model.get_layer("second"), model.get_layer("third")
    for layer, weights in [(second, third.get_weights()), (third, second.get_weights())]:
        layer.set_weights(weights)
    wrong["swapped layers"] = answers(model, x)
    yield from right
    for trainer, recorded in {pair.trainer: pair.recorded for pair in right}.items():
        yield from (Pair(head, trainer, case, False, y, recorded) for case, y in wrong.items())


def every_pair():
    import tf_keras

    from support.keras_families import FAMILIES

    mixed = ("float16", "bfloat16")
    for head in HEADS:
        yield from trained_pairs(head, mixed)
    for library in (keras, tf_keras):
        for family in FAMILIES:
            yield from family_pairs(library, family, mixed)


def table(pairs):
    """The worst share of each case, and how many groups of rows the tolerance misjudges.

    TF32 has as many bits as float16, and is given its tolerance.
    """
    cases = defaultdict(list)
    for pair in pairs:
        cases[pair.trainer, not pair.right, pair.case].append(pair)
    lines = [f"| Trainer | Case | 1 row | 2 rows | {ROWS} rows |", "|---" * 5 + "|"]
    for (trainer, wrong, case), group in sorted(cases.items()):
        allowed, cells = closeness.TOLERANCES["float16" if trainer == "tf32" else trainer], []
        for rows in (1, 2, ROWS):
            shares = np.concatenate([pair.shares(rows) for pair in group])
            worst = shares.min() if wrong else shares.max()
            misjudged = np.count_nonzero((shares > allowed) != wrong)
            cells.append(f"{worst:.2g} ({misjudged} of {len(shares)})")
        lines.append(f"| {trainer} | {case} | {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
    print(table(every_pair()))
