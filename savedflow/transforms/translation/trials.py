"""What a translation is tried on: generated inputs, and a form of it that needs little memory."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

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
_WANTED = 2


class Trial(NamedTuple):
    origin: str
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]


def _candidates(
    specs: Mapping[str, TensorSpec], words: Sequence[bytes]
) -> Iterator[dict[str, Array]]:
    rng = np.random.default_rng(0)
    texts = np.array([*words, b"17", b"5"], object)
    has_integers = any(spec.type.numpy.kind in "iu" for spec in specs.values())
    ranks = (1, 2, 0, 3, 4) if any(spec.shape is None for spec in specs.values()) else (0,)
    bounds = _INTEGERS if has_integers else _INTEGERS[:1]
    for rank, (low, high), (batch, other) in itertools.product(ranks, bounds, _SIZES):
        made = {}
        for name, spec in specs.items():
            dims, dtype = (None,) * rank if spec.shape is None else spec.shape, spec.type.numpy
            shape = [(other if axis else batch) if n is None else n for axis, n in enumerate(dims)]
            if np.prod(shape) > 2**24 and None in dims[1:]:
                break
            if dtype.hasobject:
                made[name] = np.array(rng.choice(texts, shape), object)
            elif dtype.kind in "iub":
                made[name] = rng.integers(low, 2 if dtype.kind == "b" else high, shape).astype(
                    dtype
                )
            else:
                made[name] = rng.standard_normal(shape).astype(dtype)
        else:
            yield made


def _is_telling(outputs: Mapping[str, Array]) -> bool:
    floats = (array for array in outputs.values() if array.dtype.kind == "f")
    return any(a.size for a in outputs.values()) and not any(np.isnan(a).any() for a in floats)


def generated_trials(
    run: Callable[..., Mapping[str, Array]], specs: Mapping[str, TensorSpec], words: Sequence[bytes]
) -> list[Trial]:
    """The first that the model takes and answers with numbers. There may be none."""
    trials = []
    for signed in _candidates(specs, words):
        # Floats have both signs, unless the model takes only those from 0 to 1.
        shares = {k: np.asarray(v % 1, v.dtype) for k, v in signed.items() if v.dtype.kind in "fV"}
        for inputs in (signed, signed | shares)[: 1 + bool(shares)]:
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
