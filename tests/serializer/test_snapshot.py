import pytest

from savedflow.serializer.dtypes import DType
from savedflow.serializer.snapshot import byte_view, room_for


@pytest.mark.parametrize("dtype", [DType.float32, DType.bfloat16, DType.bool, DType.complex128])
def test_a_large_array_to_read_into_starts_on_a_cache_line(dtype):
    array = room_for((513, 1025), dtype)
    assert (array.shape, array.dtype, array.ctypes.data % 64) == ((513, 1025), dtype.numpy, 0)
    assert not byte_view(array).readonly


def test_room_for_many_strings_holds_no_stray_pointers():
    assert set(room_for((1 << 16,), DType.string)) == {None}
