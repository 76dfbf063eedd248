"""A file of requests, in any of the forms that examples are taken in."""

import gzip
import zlib

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.serving.examples import Example, parse_numpy, parse_request
from savedflow.serializer.formats.serving.tfrecords import decode_records, starts_with_record
from savedflow.serializer.formats.serving.warmup import decode_warmup, is_logged_request
from savedflow.serializer.storage.location import Location

_GZIP = b"\x1f\x8b"


def read_requests(place: Location) -> list[Example]:
    """One or more. TFRecord files have no agreed suffix, so their first checksum tells them."""
    name, data, origin = place.name.lower(), place.read(), str(place)
    if name.endswith((".npy", ".npz")):
        return [parse_numpy(data, origin)]
    if data.startswith(_GZIP) and not starts_with_record(data):
        data = _expand(data, origin)
    named_so = name.endswith((".tfrecord", ".tfrecords")) or names.WARMUP.endswith(f"/{name}")
    if not (named_so or starts_with_record(data)):
        return [parse_request(data, origin)]
    if not (records := decode_records(data, origin)):
        raise InvalidArgumentError(f"{origin} is empty. Write one or more records to it.")
    if is_logged_request(records[0]):
        return decode_warmup(data, origin)
    return [Example(origin, records, by_rows=True, serialized=True)]


def _expand(data: bytes, origin: str) -> bytes:
    try:
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidArgumentError(
            f"{origin} is a damaged gzip file: {error}. Write it again."
        ) from error
