"""Whole NumPy models, each with batches to try it on."""

import runpy
import shutil
from pathlib import Path

import numpy as np

import savedflow as sf

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCES = ["What a WONDERFUL film!", "", "Dull, dull... and bad.", "Ça, c'est GREAT", "?!"]

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.normal(size=shape).astype("float32")


class Transformer(sf.Module):
    """One causal block. Its table of positions is a plain array, large enough to be stored."""

    def __init__(self):
        shapes = {"qkv": (16, 48), "out": (16, 16), "up": (16, 32), "down": (32, 16)}
        self.weights = {name: sf.Variable(floats(*shape) / 4) for name, shape in shapes.items()}
        self.positions = floats(128, 16)

    @sf.function
    def normalize(self, x):
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    @sf.function(input_signature=[sf.TensorSpec([None, None, 16])])
    def __call__(self, x):
        batch, steps, _ = x.shape
        x = x + np.asarray(self.positions, like=x)[:steps]
        heads = (self.normalize(x) @ self.weights["qkv"]).reshape(batch, steps, 3, 2, -1)
        q, k, v = heads.transpose(2, 0, 3, 1, 4)
        scores = q @ k.mT / q.shape[-1] ** 0.5
        scores = np.where(np.tri(steps, dtype=bool, like=x), scores, -np.inf)
        attention = np.exp(scores - scores.max(-1, keepdims=True))
        attention /= attention.sum(-1, keepdims=True)
        x += np.einsum("bhqk,bhkd->bqhd", attention, v).reshape(x.shape) @ self.weights["out"]
        hidden = np.maximum(self.normalize(x) @ self.weights["up"], 0)
        return {"y": x + hidden @ self.weights["down"]}


class Counter(sf.Module):
    """Any change in the order of its reads and writes changes the answer."""

    def __init__(self):
        self.count = sf.Variable(np.int64(1))

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")])
    def __call__(self, x):
        def step(_, item):
            sf.cond(item % 2, lambda: self._set(self.count * 3), lambda: self._set(self.count + 1))
            return None, self.count + 0

        before = self.count + 0
        self.count.assign_add(x.shape[0])
        _, seen = sf.scan(step, None, x)
        sf.while_loop(lambda _: self.count > 50, lambda _: self._set(self.count // 2), None)
        self.count.assign(self.count * 2)
        return {"before": before, "seen": seen, "after": self.count + 0}

    def _set(self, value):
        self.count.assign(value)


def example(name, sources):
    """The example's model, built from a copy in ``sources``."""
    shutil.copytree(EXAMPLES, sources, dirs_exist_ok=True)
    return runpy.run_path(str(sources / f"{name}.py"))["build"]()


MODELS = {
    "sentence_classifier": (
        lambda sources: example("sentence_classifier", sources),
        [{"sentences": np.array(batch, object)} for batch in (SENTENCES, SENTENCES[:1], [""])],
    ),
    "recurrent": (
        lambda sources: example("recurrent", sources),
        [{"series": floats(*shape, 3)} for shape in [(1, 1), (4, 7), (2, 0)]],
    ),
    "transformer": (
        lambda _: Transformer(),
        [{"x": floats(*shape, 16)} for shape in [(1, 1), (3, 5), (2, 9)]],
    ),
    "counter": (lambda _: Counter(), [{"x": np.arange(n)} for n in (1, 6, 3)]),
}


def saved(build, folder):
    """A model and where it is saved, with the files that it was made from deleted."""
    sources = folder / "sources"
    sources.mkdir()
    model = build(sources)
    sf.save(model, folder / "model", layout="savedmodel")
    shutil.rmtree(sources)
    return model, folder / "model"
