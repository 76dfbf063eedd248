"""Between encoded strings and Unicode code points."""

import codecs
import functools
import itertools
import json
import sys
from dataclasses import dataclass
from importlib import resources

import numpy as np

from savedflow.engine.runtime.kernels.rows import each, flatten, row_splits, split_rows
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node

_BYTE_ORDER_MARKS = {
    "utf-16": (codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE),
    "utf-32": (codecs.BOM_UTF32_BE, codecs.BOM_UTF32_LE),
}


def _codec(name: bytes) -> str:
    try:
        "a".encode(name.decode())  # refuses the codecs that are not text encodings
    except LookupError:
        raise ValueError(f"the encoding {name.decode()!r} is unknown") from None
    return codecs.lookup(name.decode()).name


@dataclass(frozen=True)
class _Decoder:
    codec: str
    errors: bytes
    replacement: int
    replace_controls: bool

    def __call__(self, data: bytes) -> list[tuple[int, int]]:
        """Each code point, with the offset of its first byte."""
        codec, position = self.codec, 0
        found: list[tuple[int, int]] = []
        if marks := _BYTE_ORDER_MARKS.get(codec):  # without a mark, ICU reads big-endian
            codec += "-le" if data.startswith(marks[1]) else "-be"
            position = len(marks[0]) if data.startswith(marks) else 0
        while position < len(data):
            try:
                text, bad = data[position:].decode(codec), None
            except UnicodeDecodeError as error:
                if self.errors == b"strict":
                    raise ValueError(f"{data!r} is not valid {codec}") from error
                bad = (position + error.start, position + error.end)
                text = data[position : bad[0]].decode(codec)
            starts = itertools.accumulate((len(c.encode(codec)) for c in text), initial=position)
            found += zip(map(ord, text), starts, strict=False)
            if bad is None:
                break
            found.append((-1, bad[0]))
            position = bad[1]
        first_good = 0x20 if self.replace_controls else 0
        return [
            (point if point >= first_good else self.replacement, start)
            for point, start in found
            if point >= first_good or self.errors != b"ignore"
        ]


@kernel("UnicodeDecode", "UnicodeDecodeWithOffsets")
def _decode(
    x: Array,
    *,
    input_encoding: bytes,
    errors: bytes,
    replacement_char: int,
    replace_control_characters: bool,
    Tsplits: DType,
    node: Node,
) -> tuple[Array, ...]:
    decode = _Decoder(_codec(input_encoding), errors, replacement_char, replace_control_characters)
    rows = [decode(data) for data in x.flat]
    points, starts = flatten(rows, np.dtype((np.int64, 2))).T
    outputs = row_splits(rows, Tsplits.numpy), points.astype(np.int32)
    return outputs if node.op == "UnicodeDecode" else (*outputs, starts)


@kernel("UnicodeEncode")
def _encode(
    values: Array, splits: Array, *, output_encoding: bytes, errors: bytes, replacement_char: int
) -> Array:
    invalid = (values < 0) | (values > 0x10FFFF) | ((values >= 0xD800) & (values <= 0xDFFF))
    if errors == b"strict" and invalid.any():
        raise ValueError(f"{values[invalid][0]} is not a Unicode character")
    codec, substitute = (
        _codec(output_encoding),
        "" if errors == b"ignore" else chr(replacement_char),
    )
    characters = each(lambda p: substitute if p < 0 else chr(p), np.where(invalid, -1, values))
    return np.fromiter(("".join(r).encode(codec) for r in split_rows(characters, splits)), object)


@kernel("UnicodeTranscode")
def _transcode(
    x: Array,
    *,
    input_encoding: bytes,
    output_encoding: bytes,
    errors: bytes,
    replacement_char: int,
    replace_control_characters: bool,
) -> Array:
    decode = _Decoder(_codec(input_encoding), errors, replacement_char, replace_control_characters)
    codec = _codec(output_encoding)
    return each(lambda data: "".join(chr(point) for point, _ in decode(data)).encode(codec), x)


@functools.cache
def _script_runs() -> Array:
    """Where each run of characters of one script starts, and ICU's number for that script."""
    table = resources.files(__package__).joinpath("unicode_scripts.json")
    return np.array(json.loads(table.read_bytes()), np.int32)


@kernel("UnicodeScript")
def _script(points: Array) -> Array:
    starts, scripts = _script_runs()
    found = scripts[np.searchsorted(starts, points, "right") - 1]
    return np.where((points < 0) | (points > sys.maxunicode), np.int32(-1), found)
