"""Splitting, joining and slicing strings."""

import itertools
import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import axis_of, require_shape, scalar
from savedflow.engine.runtime.kernels.rows import (
    each,
    flatten,
    row_splits,
    sparse_rows,
    split_rows,
    splits_from_rows,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_CHARACTER_START = re.compile(rb"[^\x80-\xbf]")


def _split_each(x: Array, split: Callable[[bytes], list[bytes]]) -> tuple[Array, Array, Array]:
    if x.ndim != 1:
        raise ValueError(f"the input must be a vector, but has shape {x.shape}")
    return sparse_rows([split(text) for text in x.tolist()])


@kernel("StringSplit")
def _split_at_any(x: Array, delimiter: Array, *, skip_empty: bool) -> tuple[Array, Array, Array]:
    delimiters = scalar(delimiter, "the delimiter")
    if not delimiters:
        return _split_each(x, lambda text: [text[i : i + 1] for i in range(len(text))])
    pattern = re.compile(b"[%s]" % re.escape(delimiters))
    return _split_each(
        x, lambda text: [part for part in pattern.split(text) if part or (text and not skip_empty)]
    )


@kernel("StringSplitV2")
def _split(x: Array, sep: Array, *, maxsplit: int) -> tuple[Array, Array, Array]:
    separator = scalar(sep, "the separator") or None

    def split(text: bytes) -> list[bytes]:
        parts = text.split(separator, maxsplit) if maxsplit else [text]
        # Unlike Python, TensorFlow keeps an empty remainder after the last allowed split.
        return [*parts, b""] if separator is None and len(parts) == maxsplit else parts

    return _split_each(x, split)


def _join_last_axis(x: Array, separator: bytes) -> Array:
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).tolist()
    return np.fromiter(map(separator.join, rows), object).reshape(x.shape[:-1])


@kernel("StringJoin")
def _join(inputs: list[Array], *, separator: bytes) -> Array:
    if len(shapes := {x.shape for x in inputs if x.ndim}) > 1:
        raise ValueError(f"inputs must be scalars or have one shape, not {sorted(shapes)}")
    return _join_last_axis(np.stack(np.broadcast_arrays(*inputs), -1), separator)


@kernel("ReduceJoin")
def _reduce_join(x: Array, indices: Array, *, keep_dims: bool, separator: bytes) -> Array:
    axes = tuple(axis_of(index, x.ndim) for index in indices.ravel().tolist())
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {list(axes)} hold one twice")
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    moved = x.transpose(*kept, *reversed(axes))
    shape = (*moved.shape[: len(kept)], math.prod(moved.shape[len(kept) :]))
    joined = _join_last_axis(moved.reshape(shape), separator)
    return np.expand_dims(joined, axes) if keep_dims else joined


@kernel("StringLength")
def _length(x: Array, *, unit: bytes) -> Array:
    if unit == b"BYTE":
        return each(len, x, np.int32)
    return each(lambda text: len(_CHARACTER_START.findall(text)), x, np.int32)


@kernel("Substr")
def _substring(x: Array, position: Array, length: Array, *, unit: bytes) -> Array:
    if position.shape != length.shape:
        raise ValueError(f"pos has shape {position.shape}, but len has shape {length.shape}")

    def cut(text: bytes, start: int, count: int) -> bytes:
        edges: Sequence[int] = range(len(text) + 1)
        if unit != b"BYTE":
            edges = [*(match.start() for match in _CHARACTER_START.finditer(text)), len(text)]
        size = len(edges) - 1
        if abs(start) > size or (unit != b"BYTE" and max(start, count) < 0):
            raise ValueError(f"position {start} is out of range for the string {text!r}")
        start += size if start < 0 else 0
        if count < 0:
            return text[edges[start] :] if unit == b"BYTE" else b""
        return text[edges[start] : edges[min(start + count, size)]]

    triples = np.broadcast(x, position.astype(object), length.astype(object))
    return np.fromiter((cut(*triple) for triple in triples), object).reshape(triples.shape)


def _recased(x: Array, change: Callable[[str], str]) -> Array:
    """TensorFlow hands ICU a C string, so the text ends at a zero byte."""
    return each(lambda text: change(text.partition(b"\0")[0].decode(errors="replace")).encode(), x)


@kernel("StringLower")
def _lower(x: Array, *, encoding: bytes) -> Array:
    return _recased(x, str.lower) if encoding else each(bytes.lower, x)


@kernel("StringUpper")
def _upper(x: Array, *, encoding: bytes) -> Array:
    return _recased(x, str.upper) if encoding else each(bytes.upper, x)


@kernel("StringStrip")
def _strip(x: Array) -> Array:
    return each(bytes.strip, x)


@kernel("StringNGrams")
def _ngrams(
    data: Array,
    splits: Array,
    *,
    separator: bytes,
    ngram_widths: Sequence[int],
    left_pad: bytes,
    right_pad: bytes,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Array, Array]:
    if min(ngram_widths, default=1) < 1:
        raise ValueError(f"ngram_widths must be positive, not {list(ngram_widths)}")
    if not data.size:
        return data, np.zeros_like(splits)

    def of_width(tokens: list[bytes], width: int) -> list[bytes]:
        pad = width - 1 if pad_width < 0 else min(pad_width, width - 1)
        padded = [left_pad] * pad + tokens + [right_pad] * pad
        return [separator.join(padded[i : i + width]) for i in range(len(padded) - width + 1)]

    def of_row(tokens: list[bytes]) -> list[bytes]:
        grams = [gram for width in ngram_widths for gram in of_width(tokens, width)]
        if grams or not tokens or not preserve_short_sequences:
            return grams
        if pad_width < 0:
            raise ValueError("pad_width must not be negative when short sequences are preserved")
        return of_width(tokens, len(tokens) + 2 * pad_width)

    rows = [of_row(tokens) for tokens in split_rows(data, splits)]
    return flatten(rows), row_splits(rows, splits.dtype)


@kernel("UnsortedSegmentJoin")
def _segment_join(x: Array, ids: Array, num_segments: Array, *, separator: bytes) -> Array:
    require_shape(ids, x.shape[: ids.ndim], "segment_ids")
    segments, inner = scalar(num_segments, "num_segments"), x.shape[ids.ndim :]
    splits = splits_from_rows(ids.ravel(), segments)
    ordered = x.reshape(ids.size, math.prod(inner))[np.argsort(ids, axis=None, kind="stable")]

    def join(parts: list[bytes]) -> bytes:
        """TensorFlow puts no separator after leading empty strings."""
        return separator.join(itertools.dropwhile(lambda part: not part, parts))

    joined = flatten(map(join, split_rows(column, splits)) for column in ordered.T)
    return joined.reshape(ordered.shape[1], segments).T.reshape(segments, *inner)
