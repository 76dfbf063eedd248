"""Calling a signature of a model that TensorFlow has loaded, with arrays in and out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.extras import require


def call_signature(model: Any, key: str, inputs: Mapping[str, Array]) -> dict[str, list[Array]]:
    """Each output's dense parts, by name."""
    tf = require("tensorflow", "tensorflow", "Running a signature in TensorFlow")
    tensors = {
        name: tf.constant(value, tf.string if value.dtype == object else None)
        for name, value in inputs.items()
    }
    return {
        name: [
            np.asarray(part.numpy(), object if part.dtype == tf.string else None)
            for part in tf.nest.flatten(value, expand_composites=True)
        ]
        for name, value in model.signatures[key](**tensors).items()
    }
