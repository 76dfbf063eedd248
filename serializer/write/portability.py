"""Which batches another machine can write, and whether a given machine can."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.location import Location
from savedflow.serializer.version import VERSION
from savedflow.serializer.write.plans import Batch


class _Inspector(pickle.Pickler):
    """Sees all that would travel with a batch, whatever kinds of tensor it has."""

    def reducer_override(self, value: object) -> Any:
        private = isinstance(value, Location) and "memory://" in value.url
        if private or isinstance(value, np.ndarray | MemoryFile):
            raise pickle.PicklingError("it exists only in this process")
        return NotImplemented


def is_portable(batch: Batch) -> bool:
    """Whether the batch holds no values, and names no storage that only this process has."""
    try:
        _Inspector(io.BytesIO()).dump(batch)
    except (pickle.PicklingError, TypeError, AttributeError):  # how pickle refuses
        return False
    return True


def check_machine(version: str, sizes: Mapping[Location, int]) -> None:
    """Run on another machine: it must write what the caller would, and see the same files."""
    if version != VERSION:
        raise InvalidArgumentError(
            f"A worker has savedflow {VERSION}, not {version}. Install the same version on all."
        )
    for place, size in sizes.items():
        if getattr(place.stat(), "size", None) != size:
            raise InvalidArgumentError(
                f"A worker cannot see {place}. Workers read and write storage themselves, so "
                "use a bucket, or a path that all of them mount, or run without Dask."
            )
