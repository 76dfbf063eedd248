"""Adding rows to a user's examples, so that the answers cover the newest tokens."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from savedflow.frameworks.keras_answering.vocabularies import (
    layers_with_vocabularies,
    read_vocabulary,
)
from savedflow.serializer.collecting import reachable
from savedflow.serializer.dtypes import Array

_LAST, _SPREAD = 4, 4  # tokens from the end of a vocabulary, and from all over it


def with_newest_tokens(model: Any, function: Any, given: Any) -> Any:
    """``function`` is the model's trace on ``given``. ``None`` if no row can be added.

    Each new row is the first one with a token in the input that leads to that token's layer.
    """
    inputs = tf.nest.flatten(given)
    if not all(isinstance(x, tf.Tensor) and x.shape.rank for x in inputs):
        return None
    if len({x.shape[0] for x in inputs}) > 1:
        return None
    rows = [[x.numpy()] for x in inputs]
    for at, tokens in _probes(model, function, len(inputs)):
        fitting = tokens.astype(rows[at][0].dtype) if inputs[at].dtype.is_integer else tokens
        if fitting.dtype == rows[at][0].dtype and np.array_equal(fitting, tokens):
            for parts in rows:
                parts.append(np.repeat(parts[0][:1], len(tokens), axis=0))
            rows[at][-1].T[...] = fitting
    if len(rows[0]) == 1:
        return None
    return tf.nest.pack_sequence_as(given, [tf.constant(np.concatenate(parts)) for parts in rows])


def _probes(model: Any, function: Any, count: int) -> Iterator[tuple[int, Array]]:
    """For each lookup layer that only one input reaches, its position and some tokens."""
    positions = {x.op.name: at for at, x in enumerate(function.inputs[:count])}
    handles = {id(outer): inner for outer, inner in function.graph.captures}
    for chain, layer in layers_with_vocabularies(model):
        table = getattr(layer, "lookup_table", None)
        if table is None or layer.invert or id(table.resource_handle) not in handles:
            continue
        users = handles[id(table.resource_handle)].consumers()
        behind = reachable(users, lambda op: [x.op for x in op.inputs])
        reached = [positions[op.name] for op in behind if op.name in positions]
        if (
            reached
            and len(reached) <= len(users)
            and len(tokens := read_vocabulary(layer, chain).tokens)
        ):
            spread = np.linspace(0, len(tokens), _SPREAD, endpoint=False, dtype=int)
            chosen = tokens[np.union1d(spread, np.arange(len(tokens))[-_LAST:])]
            yield from ((at, chosen) for at in sorted(reached))
