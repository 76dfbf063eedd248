"""Whether two runs of one model differ by more than rounding explains.

The numbers come from ``benchmarks/tolerances.py``.
"""

import numpy as np

from savedflow.serializer.dtypes import Array

# By the coarsest float that the model computes in: the difference that passes, as a share of
# the output's spread.
TOLERANCES = {"float32": 0.001, "float16": 0.008, "bfloat16": 0.05}
FEW = 8  # with fewer rows than this, a column's values say little about its size

_STEPS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_ROUNDINGS = 4
_RAREST_CLASS = 0.001
_MASK = 1e4  # the least that models subtract from a logit to rule it out


def difference(found: Array, recorded: Array, precision: str) -> tuple[float, float]:
    """The worst difference of two float arrays: as it is, and as a share of the spread."""
    wide = np.complex128 if "c" in (found.dtype.kind, recorded.dtype.kind) else np.float64
    found, recorded = np.atleast_1d(found.astype(wide)), np.atleast_1d(recorded.astype(wide))
    with np.errstate(all="ignore"):
        equal = (found == recorded) | (np.isnan(found) & np.isnan(recorded))
        gaps = np.where(equal, 0.0, np.abs(found - recorded))
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        values = np.where(np.isfinite(recorded), recorded, 0.0)
        values = np.abs(values) if wide is np.complex128 else values
        beyond = np.maximum(gaps - _rounding(values, precision), 0.0)
        shares = np.where(beyond > 0, beyond / _spread(values, precision), 0.0)
    worst = np.argmax(shares)
    return float(gaps.flat[worst]), float(shares.flat[worst])


def _are_probabilities(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _rounding(values: Array, precision: str) -> Array:
    """A few steps of the float. A probability also carries the rounding of its logit."""
    sizes = np.abs(values)
    if _are_probabilities(values):
        sizes = sizes * np.maximum(1, -np.log(np.where(sizes > 0, sizes, 1)) / 2)
    return np.asarray(_ROUNDINGS * _STEPS[precision] * sizes)


def _spread(values: Array, precision: str) -> Array:
    """The range of the values, or less for a column of small ones, such as a rare class."""
    sizes = np.abs(values)
    ordinary = sizes[sizes < _MASK]
    masked = sizes >= max(_MASK, 100 * ordinary.max()) if ordinary.size else sizes < 0
    rest = values[~masked]
    whole = spread = np.ptp(rest) or np.abs(rest).max() or 1.0
    if _are_probabilities(values) or len(values) >= FEW:
        are_classes = _are_probabilities(values) and np.allclose(values.sum(-1), 1, atol=0.01)
        least = _RAREST_CLASS if are_classes else 10 * TOLERANCES[precision]
        spread = np.clip(np.where(masked, 0, sizes).max(axis=0), least * whole, whole)
    return np.where(masked, sizes, spread)
