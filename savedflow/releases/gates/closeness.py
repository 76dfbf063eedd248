"""Whether two runs of one model differ by more than rounding explains.

The numbers come from ``benchmarks/tolerances.py``.
"""

import numpy as np

from savedflow.serializer.dtypes import Array, DType

# By the coarsest float that the model computes in: the difference that passes, as a share of
# the output's spread.
TOLERANCES = {"float32": 0.001, "float16": 0.008, "bfloat16": 0.05}
FEW = 8  # with fewer rows than this, a column's values say little about its size

_STEPS = {"float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_ROUNDINGS = 4
_RAREST_CLASS = 0.001
_MASK = 1e4  # the least that models subtract from a logit to rule it out


def disagreement(
    found: Array, recorded: Array, precision: str, allowed: float | None = None
) -> str | None:
    """How two outputs differ, if they do. It quotes no value."""
    if found.shape != recorded.shape:
        return f"it has the shape {list(found.shape)} instead of {list(recorded.shape)}"
    if (found.dtype == object) != (recorded.dtype == object):
        return f"it is {DType.of(found.dtype)} instead of {DType.of(recorded.dtype)}"
    if not found.size or ("float" not in found.dtype.name and found.dtype.kind != "c"):
        unequal = np.count_nonzero(found != recorded)
        return f"{unequal} of {found.size} values differ" if unequal else None
    gap, share = difference(found, recorded, precision)
    allowed = TOLERANCES[precision] if allowed is None else allowed
    if share <= allowed:
        return None
    if np.isinf(gap):
        return "only one of the two has NaN or infinity"
    hint = "; in mixed precision, record more rows if that is mere rounding"
    is_thin = precision != "float32" and recorded.size < FEW
    return (
        f"it is off by up to {gap:.3g}, which is {100 * share:.3g}% of its spread, and "
        f"{100 * allowed:.3g}% is allowed (--answers-tolerance){hint if is_thin else ''}"
    )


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
