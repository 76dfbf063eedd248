"""Text functions for arrays and traced values. Text is an object array of UTF-8 ``bytes``."""

from pathlib import Path
from typing import Any

import numpy as np

from savedflow.engine.tracing.builder import is_tracing
from savedflow.engine.tracing.engine import op, ops, tensor
from savedflow.engine.tracing.state import conform
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError
from savedflow.serializer.graph.specs import TensorSpec


def _text(x: Any) -> Any:
    converted = conform(TensorSpec(None, DType.string), x, "The text")
    return tensor(converted) if is_tracing() else converted


def _each(name: str, x: Any, **attrs: Any) -> Any:
    x = _text(x)
    return op(name, x, shape=x.value.dims if is_tracing() else None, **attrs)


def _checked(pattern: str | bytes) -> str | bytes:
    """Refuse a bad pattern now, and not when the saved model first runs."""
    from savedflow.engine.runtime.kernels.regex import compiled

    try:
        compiled(pattern.encode() if isinstance(pattern, str) else pattern)
    except ValueError as error:
        raise InvalidArgumentError(f"{error}. Patterns are written in RE2's syntax.") from None
    return pattern


def lower(x: Any) -> Any:
    """Each string in lower case, in any script."""
    return _each("StringLower", x, encoding="utf-8")


def upper(x: Any) -> Any:
    """Each string in upper case, in any script."""
    return _each("StringUpper", x, encoding="utf-8")


def strip(x: Any) -> Any:
    """Each string without the ASCII whitespace at its ends."""
    return _each("StringStrip", x)


def length(x: Any) -> Any:
    """The number of characters in each string, as int64."""
    return _each("StringLength", x, unit="UTF8_CHAR").astype(np.int64)


def replace(x: Any, pattern: str | bytes, replacement: str | bytes) -> Any:
    r"""Replace every match of an RE2 pattern. ``\1`` in the replacement is the first group."""
    return _each("StaticRegexReplace", x, pattern=_checked(pattern), rewrite=replacement)


def matches(x: Any, pattern: str | bytes) -> Any:
    """Whether each whole string matches an RE2 pattern."""
    return _each("StaticRegexFullMatch", x, pattern=_checked(pattern))


def to_number(x: Any, dtype: Any = "float32") -> Any:
    """Parse each string as a number. One that is not a number is an error."""
    if DType.of(dtype) not in (DType.float32, DType.float64, DType.int32, DType.int64):
        raise InvalidArgumentError(f"Text parses as float32, float64, int32 or int64, not {dtype}.")
    return _each("StringToNumber", x, out_type=DType.of(dtype))


def hash_bucket(x: Any, buckets: int) -> Any:
    """A stable int64 from 0 to ``buckets - 1`` for each string, as TensorFlow's fast hash gives."""
    if buckets < 1:
        raise InvalidArgumentError(f"There must be at least one bucket, not {buckets}.")
    return _each("StringToHashBucketFast", x, num_buckets=int(buckets))


def split(x: Any, separator: str | bytes | None = None, *, width: int | None = None) -> Any:
    """Split at ``separator``, or at runs of whitespace, along a new last axis.

    Rows are padded with ``b""`` to the longest, or padded and cut to ``width``.
    """
    if separator in ("", b"") or (width is not None and width < 0):
        raise InvalidArgumentError("The separator cannot be empty, nor the width negative.")
    x = _text(x)
    flat = x.reshape(-1)
    shapes = [(None, 2), (None,), (2,)]
    places, words, size = ops("StringSplitV2", flat, separator or b"", shapes=shapes)
    columns = size[1] if width is None else width
    kept = places[:, 1] < columns
    dense = np.stack([size[0], np.int64(0) + columns])
    rows = op("SparseToDense", places[kept], dense, words[kept], b"", shape=(None, width))
    return rows.reshape((*x.shape, columns))


def join(x: Any, separator: str | bytes = "", *, axis: int = -1) -> Any:
    """Join the strings along ``axis``."""
    x = np.moveaxis(_text(x), axis, -1)
    return op("ReduceJoin", x, np.int32(x.ndim - 1), shape=x.shape[:-1], separator=separator)


def read_file(asset: Any) -> Any:
    """The content of an ``Asset``, as one string."""
    if not hasattr(asset, "read_value"):
        raise InvalidArgumentError(
            f"{asset!r} is not an Asset, so it would not be saved with the model. "
            "Wrap the path in sf.Asset."
        )
    path = _text(asset)
    if is_tracing():
        return op("ReadFile", path, shape=())
    file = Path(path.item().decode(errors="surrogateescape"))
    try:
        return np.array(file.read_bytes(), object)
    except FileNotFoundError:
        raise NotFoundError(f"The asset {file} no longer exists. Restore the file.") from None
