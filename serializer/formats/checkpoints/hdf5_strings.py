"""Checks the lengths of HDF5's strings, which the library allocates before it looks for them.

A string is stored as a length, its heap's address and an index. h5py cannot show these, so the
library is taught a conversion to plain bits that changes nothing, and is called directly.
"""

import atexit
import ctypes
import sys
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from h5py._objects import phil  # the lock that h5py holds for every call of the library

from savedflow.serializer.formats.checkpoints.hdf5_heaps import check_length
from savedflow.serializer.storage.files import File

_HARMLESS_BYTES = 1 << 20  # the library itself finds a smaller claim false
_SOFT, _NAME = 1, b"savedflow"
_Id = ctypes.c_int64
_library = ctypes.CDLL("hdf5.dll" if sys.platform == "win32" else h5py.h5t.__file__)
_unchanged = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)

with phil:
    _text = h5py.h5t.py_create(h5py.string_dtype(), logical=True)
    _library.H5Tregister(_SOFT, _NAME, _Id(_text.id), _Id(h5py.h5t.STD_B8LE.id), _unchanged)
# Otherwise the library calls it once more, after Python has ended.
atexit.register(_library.H5Tunregister, _SOFT, _NAME, _Id(-1), _Id(-1), _unchanged)


def check_attribute(attribute: Any, file: File) -> None:
    def read(bits: _Id, out: Any) -> Any:
        return _library.H5Aread(_Id(attribute.id), bits, out)

    _check(attribute, attribute.get_space(), read, file)


def check_rows(dataset: Any, first: tuple[int, ...], shape: tuple[int, ...], file: File) -> None:
    """Checks the values of that ``shape`` which begin at the index ``first``."""
    space = dataset.get_space()
    if rank := dataset.rank:
        space.select_hyperslab((first + (0,) * rank)[:rank], ((1,) * rank + shape)[-rank:])
    flat = h5py.h5s.create_simple((space.get_select_npoints(),))

    def read(bits: _Id, out: Any) -> Any:
        return _library.H5Dread(_Id(dataset.id), bits, _Id(flat.id), _Id(space.id), _Id(0), out)

    _check(dataset, space, read, file)


def _check(holder: Any, space: Any, read: Callable[[_Id, Any], int], file: File) -> None:
    kind = holder.get_type()
    if kind.get_class() != h5py.h5t.STRING or not kind.is_variable_str():
        return
    width = h5py.h5i.get_file_id(holder).get_create_plist().get_sizes()[0]
    fields = [("length", "<u4"), ("heap", f"V{width}"), ("index", "<u4")]
    stored = np.zeros(space.get_select_npoints(), fields)
    bits = h5py.h5t.STD_B8LE.copy()
    bits.set_size(stored.itemsize)
    with phil:
        if read(_Id(bits.id), ctypes.c_void_p(stored.ctypes.data)) < 0:
            raise file.damaged("its strings cannot be read")
    for length, heap, _ in stored[stored["length"] > _HARMLESS_BYTES].tolist():
        check_length(file, int.from_bytes(heap, "little"), length)
