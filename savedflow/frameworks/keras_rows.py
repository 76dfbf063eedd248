"""Keras 2's treatment of a batch that uses one row of an embedding several times.

It added up that row's gradients before it squared them. Keras 3 squares each by itself, and so
takes another step with Adam, RMSprop and Adagrad. The optimizer keeps its class and its config.
"""

import functools
from typing import Any

import tensorflow as tf


def sum_repeated_rows(optimizer: Any) -> None:
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    vars(inner)["update_step"] = functools.partial(_summed_step, inner)


def sums_repeated_rows(optimizer: Any) -> bool:
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    return getattr(inner.update_step, "func", None) is _summed_step


def _summed_step(optimizer: Any, gradient: Any, variable: Any, learning_rate: Any) -> Any:
    if isinstance(gradient, tf.IndexedSlices):
        rows, places = tf.unique(gradient.indices)
        sums = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
        gradient = tf.IndexedSlices(sums, rows, gradient.dense_shape)
    return type(optimizer).update_step(optimizer, gradient, variable, learning_rate)
