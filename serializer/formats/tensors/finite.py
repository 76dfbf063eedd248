"""Finding NaN and infinity."""

import numpy as np

from savedflow.serializer.dtypes import Array


def count_not_finite(array: Array) -> int:
    if "float" not in array.dtype.name and array.dtype.kind != "c":
        return 0
    return int(array.size - np.count_nonzero(np.isfinite(array)))
