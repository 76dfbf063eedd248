"""What a translation is tried on: generated inputs, and a form of it that needs little memory."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import ExecutionError, InvalidArgumentError
from savedflow.serializer.formats.onnx.models import with_inputs_for
from savedflow.serializer.formats.tensors.deferred import defer
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import Snapshot

# For unknown sizes: the batch's, and any other axis's. A model may need equal or large ones.
_SIZES = ((2, 7), (1, 12), (2, 64), (1, 224), (2, 2), (3, 3), (1, 1), (1, 4096))
_INTEGERS = ((0, 8), (0, 2), (1, 2))  # ids may be few, and a length may have to be positive
_TEXTS = (b"17", b"5")  # a model may read them as numbers
_WANTED = 2


class Trial(NamedTuple):
    origin: str
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]


def _random(
    rng: np.random.Generator, spec: TensorSpec, shape: list[int], bounds: tuple[int, int]
) -> Array:
    dtype = spec.type.numpy
    if dtype.hasobject:
        return np.array(rng.choice(np.array(_TEXTS, object), shape), object)
    if dtype.kind in "iub":
        return rng.integers(bounds[0], 2 if dtype.kind == "b" else bounds[1], shape).astype(dtype)
    return rng.standard_normal(shape).astype(dtype)


def _candidates(
    rng: np.random.Generator, specs: Mapping[str, TensorSpec]
) -> Iterator[dict[str, Array]]:
    has_integers = any(spec.type.numpy.kind in "iu" for spec in specs.values())
    ranks = (1, 2, 0, 3, 4) if any(spec.shape is None for spec in specs.values()) else (0,)
    ranges = _INTEGERS if has_integers else _INTEGERS[:1]
    for rank, bounds, (batch, other) in itertools.product(ranks, ranges, _SIZES):
        made = {}
        for name, spec in specs.items():
            dims = (None,) * rank if spec.shape is None else spec.shape
            shape = [(other if axis else batch) if n is None else n for axis, n in enumerate(dims)]
            if np.prod(shape) > 2**24 and None in dims[1:]:
                break
            made[name] = _random(rng, spec, shape, bounds)
        else:
            yield made


def _variants(
    rng: np.random.Generator, drawn: dict[str, Array], keys: Mapping[str, Sequence[Any]]
) -> Iterator[dict[str, Array]]:
    """A model may take only floats from 0 to 1, or only the keys that its tables know."""
    shares = {k: np.asarray(x % 1, x.dtype) for k, x in drawn.items() if x.dtype.kind == "f"}
    for step in (2, 1, 0) if any(keys.values()) else (0,):  # every other item, all, or none
        inputs = dict(drawn)
        for name in (name for name in drawn if step and keys[name]):
            x = inputs[name] = drawn[name].copy()
            x.flat[::step] = rng.choice(np.array(keys[name], object), x.size)
        yield from (inputs, inputs | shares)[: 1 + bool(shares)]


def _is_telling(outputs: Mapping[str, Array]) -> bool:
    floats = (array for array in outputs.values() if array.dtype.kind == "f")
    return any(a.size for a in outputs.values()) and not any(np.isnan(a).any() for a in floats)


def generated_trials(
    run: Callable[..., Mapping[str, Array]],
    specs: Mapping[str, TensorSpec],
    keys: Mapping[str, Sequence[Any]],
) -> list[Trial]:
    """The first that the model takes and answers with numbers. There may be none."""
    trials, rng = [], np.random.default_rng(0)
    for drawn in _candidates(rng, specs):
        for inputs in _variants(rng, drawn, keys):
            with contextlib.suppress(ExecutionError, InvalidArgumentError):
                if _is_telling(outputs := run(**inputs)):
                    trials.append(Trial("a generated input", inputs, outputs))
                    break
        if len(trials) == _WANTED:
            break
    return trials


def with_weights_fed(snapshot: Snapshot) -> tuple[Snapshot, dict[str, Array]]:
    """The model with its large weights as inputs, and their values.

    onnxruntime copies an initializer up to three times while it loads, and an input not at all.
    """
    plain = {k: t for k, t in snapshot.tensors.items() if t.dtype.numpy.isbuiltin == 1}
    large = defer(plain)
    return with_inputs_for(snapshot, large), {name: t.array for name, t in large.items()}
