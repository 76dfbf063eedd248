"""Between strings and numbers: text, raw bytes, CSV, Base64 and compression."""

import base64
import contextlib
import math
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.kernels.rows import each
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_INTEGER = re.compile(rb"\s*[-+]?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[-+]?0[xX]")
_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")
_WINDOW_BITS = {b"ZLIB": zlib.MAX_WBITS, b"GZIP": zlib.MAX_WBITS + 16}


@kernel("AsString")
def _as_string(
    x: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: bytes
) -> Array:
    fractional = "float" in x.dtype.name or x.dtype.kind == "c"
    if (scientific and shortest) or (not fractional and (scientific or shortest or precision >= 0)):
        raise ValueError(f"these precision, scientific and shortest do not suit {x.dtype}")
    if fill not in (b"", b" ", b"+", b"-", b"0", b"#"):
        raise ValueError(f"the fill {fill!r} is not supported")
    if x.dtype == bool:
        return each(lambda flag: b"true" if flag else b"false", x)
    form = b"%" + fill + (b"%d" % width if width > 0 else b"")
    if not fractional:
        return each((form + (b"s" if x.dtype == object else b"d")).__mod__, x)
    form += b".%d" % precision if precision >= 0 else b""
    form += b"g" if shortest else b"e" if scientific else b"f"

    def real(value: float) -> bytes:
        return (form if math.isfinite(value) else form.replace(b"%0", b"%")) % value

    if x.dtype.kind == "c":
        return each(lambda z: b"(%s,%s)" % (real(z.real), real(z.imag)), x)
    return each(real, x.astype(np.float64))


def parse_number(text: bytes, dtype: np.dtype[Any]) -> int | float:
    """Python's own parsers take more than TensorFlow's do, such as ``1_000``."""
    with contextlib.suppress(ValueError, OverflowError):
        if dtype.kind == "f" and b"_" not in text:
            return float.fromhex(text.decode()) if _HEXADECIMAL.match(text) else float(text)
        if dtype.kind != "f" and _INTEGER.fullmatch(text):
            limits = np.iinfo(dtype)
            if limits.min <= (number := int(text)) <= limits.max:
                return number
    raise ValueError(f"{text!r} is not a valid {dtype}")


@kernel("StringToNumber")
def _to_number(x: Array, *, out_type: DType) -> Array:
    return each(lambda text: parse_number(text, out_type.numpy), x, out_type.numpy)


@kernel("EncodeBase64")
def _encode_base64(x: Array, *, pad: bool) -> Array:
    return each(lambda data: base64.urlsafe_b64encode(data).rstrip(b"" if pad else b"="), x)


@kernel("DecodeBase64")
def _decode_base64(x: Array) -> Array:
    def decode(text: bytes) -> bytes:
        if not _BASE64.fullmatch(text):
            raise ValueError("the input is not web-safe Base64, which has - and _ for + and /")
        return base64.urlsafe_b64decode(text + b"==")

    return each(decode, x)


@kernel("DecodeCompressed")
def _decompress(x: Array, *, compression_type: bytes) -> Array:
    if not compression_type:
        return x
    try:
        return each(lambda data: zlib.decompress(data, _WINDOW_BITS[compression_type]), x)
    except zlib.error as error:
        raise ValueError(f"the input is not {compression_type.decode()} data: {error}") from error


@kernel("DecodeRaw")
def _decode_raw(x: Array, *, out_type: DType, little_endian: bool) -> Array:
    if len(sizes := set(map(len, x.flat))) > 1:
        raise ValueError(f"the strings must be of one length, not {sorted(sizes)}")
    values = np.frombuffer(b"".join(x.flat), out_type.numpy)
    count, rest = divmod(max(sizes, default=0), values.itemsize)
    if rest:
        raise ValueError(f"{max(sizes)} bytes are not a whole number of {out_type} values")
    return (values if little_endian else values.byteswap()).reshape(*x.shape, count)


@kernel("DecodePaddedRaw")
def _decode_padded_raw(x: Array, length: Array, *, out_type: DType, little_endian: bool) -> Array:
    size = scalar(length, "fixed_length")
    if size <= 0:
        raise ValueError(f"fixed_length must be positive, not {size}")
    padded = each(lambda data: data[:size].ljust(size, b"\0"), x)
    values = _decode_raw(padded, out_type=out_type, little_endian=little_endian)
    return values.reshape(*x.shape, size // values.itemsize)


def _fields(record: bytes, delimiter: bytes, quoting: bool) -> list[bytes]:
    """Stricter than the ``csv`` module, which reads a stray quote as text."""
    stop = re.escape(delimiter)
    quoted, plain = (rb'"((?:[^"]|"")*)"', b'"') if quoting else (rb"(?!)()", b"")
    field = re.compile(rb"[\r\n]*(?:%s|([^%s%s\r\n]*))(%s|\Z)" % (quoted, stop, plain, stop))
    fields, position, more = [], 0, bool(record)
    while more:
        if not (match := field.match(record, position)):
            raise ValueError(f"{record!r} has a misplaced quote or line break")
        if match[0] and not match[0].strip(b"\r\n"):
            break
        fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
        position, more = match.end(), bool(match[3])
    return fields


@kernel("DecodeCSV")
def _decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    field_delim: bytes,
    use_quote_delim: bool,
    na_value: bytes,
    select_cols: Sequence[int],
) -> list[Array]:
    columns = [np.empty(records.size, default.dtype) for default in defaults]
    for number, record in enumerate(records.flat):
        fields = _fields(record, field_delim, use_quote_delim)
        if select_cols:
            fields = [fields[i] for i in select_cols if i < len(fields)]
        if len(fields) != len(defaults):
            raise ValueError(f"record {number} has {len(fields)} fields, not {len(defaults)}")
        for place, (text, default, column) in enumerate(
            zip(fields, defaults, columns, strict=True)
        ):
            if text and text != na_value:
                column[number] = (
                    text if column.dtype == object else parse_number(text, column.dtype)
                )
            elif default.size:
                column[number] = default.item()
            else:
                raise ValueError(f"record {number} lacks field {place}, which has no default")
    return [column.reshape(records.shape) for column in columns]
