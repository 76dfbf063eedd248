"""Whether two runs of one model differ by more than rounding explains."""

import numpy as np

from savedflow.serializer.dtypes import Array

# By the narrowest float that the model computes in: the difference that passes, as a share of
# the output's spread.
TOLERANCES = {"float32": 0.002, "float16": 0.02, "bfloat16": 0.1}

_STEPS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_ROUNDINGS = 4
_ROWS_FOR_COLUMNS = 8


def difference(found: Array, recorded: Array, precision: str) -> tuple[float, float]:
    """The worst difference of two float arrays: as it is, and as a share of the spread."""
    wide = np.complex128 if "c" in (found.dtype.kind, recorded.dtype.kind) else np.float64
    found, recorded = np.atleast_1d(found.astype(wide)), np.atleast_1d(recorded.astype(wide))
    with np.errstate(all="ignore"):
        equal = (found == recorded) | (np.isnan(found) & np.isnan(recorded))
        gaps = np.where(equal, 0.0, np.abs(found - recorded))
        gaps = np.where(np.isnan(gaps), np.inf, gaps)
        values = np.where(np.isfinite(recorded), recorded, 0.0)
        beyond = np.maximum(gaps - _ROUNDINGS * _STEPS[precision] * np.abs(values), 0.0)
        sizes = np.abs(values) if wide is np.complex128 else values
        shares = np.where(beyond > 0, beyond / _spread(sizes, precision), 0.0)
    worst = np.argmax(shares)
    return float(gaps.flat[worst]), float(shares.flat[worst])


def _spread(values: Array, precision: str) -> Array:
    """A column of small values, such as a rare class's probability, is held to its own size."""
    whole = np.ptp(values) or np.abs(values).max() or 1.0
    are_probabilities = values.min() >= 0 and values.max() <= 1
    if len(values) < _ROWS_FOR_COLUMNS and not are_probabilities:
        return np.asarray(whole)
    least = min(1.0, 10 * TOLERANCES[precision]) * whole
    return np.asarray(np.clip(np.abs(values).max(axis=0), least, whole))
