"""Tensors as text, as ``tf.print`` and the messages of assertions show them."""

import re
from typing import Any

from savedflow.engine.runtime.kernels.precision import widen
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_NEEDS_ESCAPE = re.compile(rb"""[\0-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}
_DIGITS = {"float32": (6, 9), "float64": (15, 17)}  # the second if the first loses anything


def _escape(match: re.Match[bytes]) -> bytes:
    return b"\\" + _ESCAPES.get(match[0], b"%03o" % ord(match[0]))


def _element(x: Array) -> bytes:
    value: Any = x.item()
    if isinstance(value, bytes):
        return b'"%s"' % _NEEDS_ESCAPE.sub(_escape, value)
    if isinstance(value, int):
        return b"%d" % value
    if x.dtype.name not in _DIGITS:
        return b"?"
    short, long = (b"%.*g" % (digits, value) for digits in _DIGITS[x.dtype.name])
    return short if x.dtype.type(float(short)) == x else long


def _summary(x: Array, edge: int, depth: int = 1) -> bytes:
    """Only ``edge`` items are shown at each end of an axis, unless it is negative."""
    if not x.ndim:
        return _element(x)
    places: list[int | None] = list(range(len(x)))
    if 0 <= 2 * edge < len(x):
        places[edge : len(x) - edge] = [None]
    gap = b"\n" * (x.ndim - 1) + b" " * (depth if x.ndim > 1 else 1)
    return b"[%s]" % gap.join(
        b"..." if place is None else _summary(x[place, ...], edge, depth + 1) for place in places
    )


@kernel("StringFormat")
def _format(inputs: list[Array], *, template: bytes, placeholder: bytes, summarize: int) -> bytes:
    first, *rest = template.split(placeholder)
    if len(rest) != len(inputs):
        raise ValueError(f"the template has {len(rest)} placeholders for {len(inputs)} tensors")
    texts = (_summary(widen(x), summarize) if x.size else b"[]" for x in inputs)
    return first + b"".join(text + after for text, after in zip(texts, rest, strict=True))
