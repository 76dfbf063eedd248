"""Where each variable is in the Zarr group, as the group's attributes record it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from savedflow.serializer import limits
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.names import ARCHIVE_VARIABLES
from savedflow.serializer.formats.tensors.ranges import checked_shape
from savedflow.serializer.options import Compression
from savedflow.serializer.storage.files import File

GROUP_PATH = f"{ARCHIVE_VARIABLES}/zarr.json"


class ArrayPlace(NamedTuple):
    """All of ``array``, or with no ``chunk_rows`` the ``size`` bytes from ``offset`` in it."""

    dtype: DType
    shape: tuple[int, ...]
    array: str
    chunk_rows: int = 0
    offset: int = 0
    size: int = 0


def metadata_path(array: str) -> str:
    return f"{ARCHIVE_VARIABLES}/{array}/zarr.json"


def chunk_path(array: str, number: int, rank: int) -> str:
    return f"{ARCHIVE_VARIABLES}/{array}/c.{number}" + ".0" * (rank - 1)


def encode_places(places: Mapping[str, ArrayPlace], compression: Compression) -> dict[str, Any]:
    variables = {}
    for key, place in sorted(places.items()):
        entry = {"dtype": place.dtype.name, "shape": place.shape, "array": place.array}
        if place.chunk_rows:
            variables[key] = entry | {"chunk_rows": place.chunk_rows}
        else:
            variables[key] = entry | {"offset": place.offset, "size": place.size}
    return {"compression": compression, "variables": variables}


def read_places(group: File) -> tuple[dict[str, ArrayPlace], Compression]:
    limits.check_limit(group.size, limits.MAX_JSON_BYTES, group.name, "bytes")
    try:
        attributes = json.loads(group.read())["attributes"]
        compression, variables = attributes["compression"], attributes["variables"]
        limits.check_limit(len(variables), limits.MAX_TENSORS, group.name, "tensors")
        places = {key: _place(group, key, entry) for key, entry in variables.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise group.damaged(f"its list of variables cannot be read ({error!r})") from error
    if compression not in (None, "zstd"):
        raise UnsupportedError(
            f"{group.name} uses the compression {compression!r}. Upgrade savedflow."
        )
    return places, compression


def _place(group: File, key: str, entry: Mapping[str, Any]) -> ArrayPlace:
    numbers = [entry.get(name, 0) for name in ("chunk_rows", "offset", "size")]
    if not all(type(number) is int and number >= 0 for number in numbers):
        raise ValueError(f"the place of {key!r} is not made of counts")
    shape = checked_shape(entry["shape"], group, key)
    return ArrayPlace(DType[entry["dtype"]], shape, str(entry["array"]), *numbers)
