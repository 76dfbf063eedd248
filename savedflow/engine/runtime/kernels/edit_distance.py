"""The Levenshtein distance between sequences that sparse tensors hold along their last axis."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.sparse import check_bounds, check_sparse
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.collecting import grouped
from savedflow.serializer.dtypes import Array


def _sequences(indices: Array, values: Array, shape: Array) -> dict[tuple[int, ...], list[Any]]:
    check_sparse(indices, values, shape)
    check_bounds(indices[:, :-1], shape[:-1])
    return grouped(zip(map(tuple, indices[:, :-1].tolist()), values.tolist(), strict=True))


def _distance(first: list[Any], second: list[Any]) -> int:
    costs = list(range(len(second) + 1))
    for row, a in enumerate(first, 1):
        above, costs = costs, [row]
        for column, b in enumerate(second):
            costs.append(min(above[column] + (a != b), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


@kernel("EditDistance")
def _edit_distance(
    hypothesis_indices: Array,
    hypothesis_values: Array,
    hypothesis_shape: Array,
    truth_indices: Array,
    truth_values: Array,
    truth_shape: Array,
    *,
    normalize: bool,
) -> Array:
    if len(truth_shape) < 2 or len(truth_shape) != len(hypothesis_shape):
        raise ValueError("the hypothesis and the truth must have one rank, of at least 2")
    guesses = _sequences(hypothesis_indices, hypothesis_values, hypothesis_shape)
    truths = _sequences(truth_indices, truth_values, truth_shape)
    result = np.zeros(np.maximum(hypothesis_shape, truth_shape)[:-1], np.float32)
    for place in guesses.keys() | truths.keys():
        truth = truths.get(place, [])
        result[place] = _distance(guesses.get(place, []), truth)
        if normalize:
            result[place] /= len(truth)
    return result
