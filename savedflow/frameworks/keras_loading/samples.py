"""Made-up inputs that a saved function accepts.

Nothing records which values or sizes are valid, so ever more cautious guesses are tried in turn.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from savedflow.frameworks.keras_loading.traces import is_spec

_BATCH = 3
_SIZES = (8, 32, 1, 96, 224)  # for dimensions that the model leaves open
_MAX_ELEMENTS = 2**23
_CEILINGS = (None, 50, 6, 2, 1)  # None: numbers of either sign; the rest suit embeddings
_WORDS = ("the", "A", "quick brown", "Fox, it's 7!", "été", "")

# TensorFlow's refusals: of values at run time, and of shapes as a function is traced.
REFUSALS = (tf.errors.OpError, ValueError)


class Sampler:
    """``tokens`` are what the model's vocabularies know: strings and integers."""

    def __init__(self, tokens: Sequence[str | bytes | int] = ()) -> None:
        self._words = [token for token in tokens if not isinstance(token, int)] + list(_WORDS)
        self._numbers = [token for token in tokens if isinstance(token, int)]

    def accepted(self, specs: Any, run: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
        """Up to two samples in the structure of ``specs``, each with what ``run`` gives for it."""
        is_open = any(None in _dims(spec)[1:] for spec in filter(is_spec, tf.nest.flatten(specs)))
        for size in _SIZES if is_open else _SIZES[:1]:
            found = list(itertools.islice(self._of_size(specs, size, run), 2))
            if found:
                return iter(found)
        return iter(())

    def _of_size(self, specs: Any, size: int, run: Callable[[Any], Any]) -> Iterator[Any]:
        for ceiling in _CEILINGS:
            random = np.random.default_rng(0)
            try:
                flat = [self._sample(s, size, ceiling, random) for s in tf.nest.flatten(specs)]
                sample = tf.nest.pack_sequence_as(specs, flat)
                yield sample, run(sample)
            except REFUSALS:
                continue

    def _sample(self, spec: Any, size: int, ceiling: int | None, random: Any) -> Any:
        if not is_spec(spec):
            return spec
        shape = [
            (size if axis else _BATCH) if dim is None else dim
            for axis, dim in enumerate(_dims(spec))
        ]
        if np.prod(shape) > _MAX_ELEMENTS and _dims(spec)[0] is None:
            shape[0] = 1
        if np.prod(shape) > _MAX_ELEMENTS and None in _dims(spec)[1:]:
            raise ValueError(shape)
        if spec.dtype == tf.string:
            words = self._words if ceiling in _CEILINGS[:2] else list(map(str, range(ceiling or 1)))
            dense = tf.gather(words, random.integers(len(words), size=shape))
        else:
            dense = tf.cast(self._values(spec.dtype, shape, ceiling, random), spec.dtype)
        if isinstance(spec, tf.RaggedTensorSpec):
            return tf.RaggedTensor.from_tensor(
                dense, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype
            )
        return tf.sparse.from_dense(dense) if isinstance(spec, tf.SparseTensorSpec) else dense

    def _values(self, dtype: Any, shape: list[int], ceiling: int | None, random: Any) -> Any:
        if dtype.is_bool:
            values = random.random(shape) < 0.9
        elif ceiling is not None:
            values = random.integers(min(1, ceiling - 1), ceiling, shape)
        elif dtype.is_integer:
            values = random.choice(self._numbers + list(range(10)), shape)
        else:
            return random.normal(size=shape)
        values = np.array(values)
        if len(shape) > 1 and shape[1] > 2 and shape[0]:
            values[0, shape[1] // 2 :] = 0  # padding, so that masks matter
        return values


def _dims(spec: Any) -> list[int | None]:
    return [None] if spec.shape.rank is None else list(spec.shape.as_list())
