"""Decoders for connectionist temporal classification, as speech and OCR models end with."""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from savedflow.engine.runtime.kernels.activations import log_softmax
from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    require_indices,
    require_rank,
    require_shape,
)
from savedflow.engine.runtime.kernels.rows import sparse_rows
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_Labels = tuple[int, ...]


class _Odds(NamedTuple):
    """A prefix's log probability: in all, by paths that end in a blank, and by the others."""

    total: float
    blank: float
    label: float


def _sequences(inputs: Array, lengths: Array) -> list[Array]:
    require_rank(inputs, 3, "inputs")
    if not inputs.size:
        raise ValueError(f"inputs must not be empty, but have shape {list(inputs.shape)}")
    require_shape(lengths, inputs.shape[1:2], "sequence_length")
    require_indices(lengths, len(inputs) + 1, "sequence_length")
    return [inputs[:length, row] for row, length in enumerate(lengths)]


def _merged(labels: _Labels, merge: bool) -> _Labels:
    return tuple(label for label, _ in itertools.groupby(labels)) if merge else labels


@kernel("CTCGreedyDecoder")
def _greedy(
    inputs: Array, lengths: Array, *, merge_repeated: bool, blank_index: int
) -> tuple[Array, ...]:
    sequences = _sequences(inputs, lengths)
    blank = axis_of(blank_index, inputs.shape[2])
    paths = [_merged(tuple(logits.argmax(1).tolist()), merge_repeated) for logits in sequences]
    rows = [tuple(label for label in path if label != blank) for path in paths]
    return *sparse_rows(rows, np.int64), np.array([[-logits.max(1).sum()] for logits in sequences])


def _before(label: int, prefix: _Labels, odds: _Odds) -> float:
    """The odds of the paths that ``label`` extends; a repeat needs a blank in between."""
    return odds.blank if prefix[-1:] == (label,) else odds.total


def _unextended(beam: dict[_Labels, _Odds], prefix: _Labels, logs: list[float]) -> _Odds:
    label, blank = beam[prefix].label, beam[prefix].total + logs[-1]
    if prefix:
        parent, last = prefix[:-1], prefix[-1]
        if parent in beam:
            label = np.logaddexp(label, _before(last, parent, beam[parent]))
        label += logs[last]
    return _Odds(np.logaddexp(blank, label), blank, label)


def _advanced(beam: dict[_Labels, _Odds], logs: list[float], width: int) -> dict[_Labels, _Odds]:
    """The beam one step later, best first. It is pruned in TensorFlow's order, which matters."""
    kept = {prefix: _unextended(beam, prefix, logs) for prefix in beam}
    worst_first = sorted((odds.total, prefix) for prefix, odds in kept.items())
    rejected = set()

    def bar() -> float:
        return worst_first[0][0] if len(kept) == width else -np.inf

    for prefix, odds in beam.items():
        if prefix in rejected or odds.total <= bar():
            continue
        for label, log in enumerate(logs[:-1]):
            if (child := (*prefix, label)) in kept:
                continue
            total = log + _before(label, prefix, odds)
            if total <= bar():
                rejected.add(child)
                continue
            if len(kept) == width:
                del kept[heapq.heappop(worst_first)[1]]
            kept[child] = _Odds(total, -np.inf, total)
            heapq.heappush(worst_first, (total, child))
    return {prefix: kept[prefix] for _, prefix in sorted(worst_first, reverse=True)}


@kernel("CTCBeamSearchDecoder")
def _beam_search(
    inputs: Array, lengths: Array, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> tuple[list[Array], list[Array], list[Array], Array]:
    best, scores = [], []
    for logits in _sequences(inputs, lengths):
        beam: dict[_Labels, _Odds] = {(): _Odds(0, 0, -np.inf)}
        for logs in log_softmax(logits).tolist():
            beam = _advanced(beam, logs, beam_width)
        if len(beam) < top_paths:
            raise ValueError(f"top_paths is {top_paths}, but the beam holds only {len(beam)}")
        best.append([_merged(prefix, merge_repeated) for prefix in list(beam)[:top_paths]])
        scores.append([odds.total for odds in beam.values()][:top_paths])
    paths = [sparse_rows(rows, np.int64) for rows in zip(*best, strict=True)]
    indices, values, shapes = map(list, zip(*paths, strict=True))
    return indices, values, shapes, np.array(scores, inputs.dtype)
