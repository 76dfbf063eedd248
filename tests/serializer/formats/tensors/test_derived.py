import pickle

import numpy as np
import pytest

from savedflow import CorruptModelError
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.tensors.checksums import crc32c
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.snapshot import ArrayTensor

VALUES = np.arange(12, dtype=np.float32).reshape(4, 3)


def stored(values):
    tensor = ArrayTensor(values, origin="weights.bin")
    tensor.crc32c = crc32c(VALUES.tobytes())
    return tensor


@pytest.mark.parametrize("by_rows", [False, True])
def test_rows_are_computed_also_after_pickling(by_rows):
    inputs = {"a": stored(VALUES), "b": ArrayTensor(VALUES + 1)}
    derived = DerivedTensor(np.multiply, inputs, DType.float32, (4, 3), by_rows=by_rows)
    np.testing.assert_array_equal(derived.read(1, 3), (VALUES * (VALUES + 1))[1:3])
    copy = pickle.loads(pickle.dumps(derived))
    np.testing.assert_array_equal(read_tensor("c", copy), VALUES * (VALUES + 1))


@pytest.mark.parametrize("by_rows", [False, True])
def test_damage_in_other_rows_of_an_input_is_found_before_any_row_is_given(by_rows):
    damaged = VALUES.copy()
    damaged[3, 0] = -1
    inputs = {"a": stored(damaged)}
    derived = DerivedTensor(np.negative, inputs, DType.float32, (4, 3), by_rows=by_rows)
    with pytest.raises(CorruptModelError, match=r"weights\.bin"):
        derived.read(0, 1)
