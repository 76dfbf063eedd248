"""Seeded sparse tensors, for the rows that compare kernels with TensorFlow's."""

import numpy as np

from support.tensors import i64, sample


def sparse(*shape, dtype="float32", seed=0, density=0.4, shuffled=False):
    """The indices, values and shape of a sparse tensor."""
    rng = np.random.default_rng([seed, *shape])
    indices = np.argwhere(rng.random(shape) < density)
    indices = rng.permutation(indices) if shuffled else indices
    return indices, sample(len(indices), dtype=dtype, seed=seed), i64(*shape)


def operands(prefix, tensor, shape="shape"):
    """A sparse tensor as the three arguments whose names start with ``prefix``."""
    return dict(zip((f"{prefix}indices", f"{prefix}values", prefix + shape), tensor, strict=True))
