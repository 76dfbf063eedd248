"""The string ops that can be made of ONNX's three: joining, splitting and matching."""

import functools
import re
import string
from collections.abc import Iterable

from savedflow.engine.runtime.kernels.regex import compiled
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.indexing import rows_needed
from savedflow.transforms.translation.sizes import END, arange, with_rank
from savedflow.transforms.translation.values import UntranslatableError, Value

_ESCAPED = rb"\\[!-/:-@\[-`{-~]"  # punctuation that stands for itself
_LITERAL = re.compile(rb"(?:%s|[^\\.^$*+?()\[\]{}|])+" % _ESCAPED)
_ASCII_SET = re.compile(rb"\[(?!\^)(?:%s|\\[dfnrstvw]|[^\\\]\x80-\xff])+\]|\\[dfnrstvw]" % _ESCAPED)


@rule("StringJoin")
def _join(g: Builder, inputs: list[Value], *, separator: bytes) -> Value:
    def joined(left: Value, right: Value) -> Value:
        return g.op("StringConcat", g.op("StringConcat", left, separator), right)

    return functools.reduce(joined, inputs)


@rule("StaticRegexFullMatch")
def _static_full_match(g: Builder, x: Value, *, pattern: bytes) -> Value:
    """Both standards use RE2."""
    return g.op("RegexFullMatch", x, pattern=pattern)


@rule("RegexFullMatch")
def _full_match(g: Builder, x: Value, pattern: Value) -> Value:
    return _static_full_match(g, x, pattern=pattern.fixed("pattern"))


@rule("AsString", picky=True)
def _as_string(g: Builder, x: Value, *, width: int) -> Value:
    if x.kind not in "iuO" or width > 0:
        raise UntranslatableError("ONNX writes only integers as TensorFlow does, and pads none")
    return g.cast(x, DType.string)


@rule("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong", picky=True)
def _hash_bucket(g: Builder, x: Value, *, num_buckets: int) -> Value:
    """A vocabulary often has one bucket for all unknown words, which needs no hash."""
    if num_buckets != 1:
        raise UntranslatableError("it hashes into several buckets, and ONNX has no hash function")
    return g.full(g.shape(x), 0, DType.int64)


def _replaced(g: Builder, x: Value, pairs: Iterable[tuple[bytes, bytes]], **limit: int) -> Value:
    """For one pair after another, each string is split at the old text and joined by the new."""
    texts = g.reshape(x, [-1])
    blank = g.full(g.shape(texts), b"", DType.string)
    for old, new in pairs:
        pieces, counts = g.ops("StringSplit", 2, texts, delimiter=old, **limit)
        append = functools.partial(_with_piece, g, pieces, counts, new)
        texts = flow.repeat(g, g.op("Gather", g.op("Shape", pieces), 1), blank, append)
    return g.op("Reshape", texts, g.shape(x), allowzero=1, shape=x.shape)


def _with_piece(
    g: Builder, pieces: Value, counts: Value, glue: bytes, column: Value, texts: Value
) -> Value:
    is_inner = g.op("Less", g.op("Add", column, 1), counts)
    follows = g.op("Where", is_inner, g.constant(glue, DType.string), b"")
    piece = g.op("StringConcat", g.op("Gather", pieces, column, axis=-1), follows)
    return g.op("StringConcat", texts, piece)


def _characters(text: bytes) -> list[bytes]:
    return [bytes([code]) for code in text]


@rule("StringLower", "StringUpper", picky=True)
def _recase(g: Builder, x: Value, *, encoding: bytes, node: Node) -> Value:
    """ONNX's own op depends on the locale, and changes letters beyond ASCII."""
    if encoding:
        raise UntranslatableError("it changes letters beyond ASCII")
    letters = _characters(string.ascii_lowercase.encode())
    is_upper = node.op == "StringUpper"
    return _replaced(g, x, ((c, c.upper()) if is_upper else (c.upper(), c) for c in letters))


@rule("StaticRegexReplace", picky=True)
def _static_replace(
    g: Builder, x: Value, *, pattern: bytes, rewrite: bytes, replace_global: bool
) -> Value:
    if b"\\" in rewrite:
        raise UntranslatableError("its replacement has an escape or a group")
    if _LITERAL.fullmatch(pattern):
        limit = {} if replace_global else {"maxsplit": 1}
        return _replaced(g, x, [(re.sub(rb"\\(.)", rb"\1", pattern), rewrite)], **limit)
    if _ASCII_SET.fullmatch(pattern) and replace_global:
        members = filter(compiled(pattern).fullmatch, _characters(bytes(range(128))))
        found = sorted(members, key=lambda member: member not in rewrite)
        if sum(member in rewrite for member in found) < 2:  # no replacement is replaced again
            return _replaced(g, x, ((member, rewrite) for member in found))
    raise UntranslatableError(
        "ONNX can replace only a plain text, or each of some ASCII characters"
    )


@rule("RegexReplace")
def _replace(
    g: Builder, x: Value, pattern: Value, rewrite: Value, *, replace_global: bool
) -> Value:
    texts = {"pattern": pattern.fixed("pattern"), "rewrite": rewrite.fixed("replacement")}
    return _static_replace(g, x, **texts, replace_global=replace_global)


def _split(
    g: Builder, x: Value, separators: list[bytes], *, skip_empty: bool, **limit: int
) -> tuple[Value, Value, Value]:
    """A first piece is put before each string and dropped, as onnxruntime finds none in ``""``."""
    (first, *others), x = separators, with_rank(g, x, 1)
    x = _replaced(g, x, ((other, first) for other in others)) if others else x
    pieces, counts = g.ops(
        "StringSplit", 2, g.op("StringConcat", first, x), delimiter=first, **limit
    )
    pieces = g.op("Slice", pieces, [1], [END], [1], shape=(None, None))
    if skip_empty:
        is_piece = g.op("Not", g.op("Equal", pieces, b""))
    else:
        last = g.op("Unsqueeze", g.op("Sub", counts, 1), [1])
        is_piece = g.op("Less", arange(g, g.size(pieces, 1)), last)
    places = g.op("Transpose", g.op("NonZero", is_piece), shape=(None, 2))
    columns = g.op("GatherND", g.op("CumSum", g.int64(is_piece), 1, exclusive=1), places)
    rows = g.op("Gather", places, [0], axis=1)
    indices = g.op("Concat", rows, g.op("Unsqueeze", columns, [1]), axis=1)
    shape = g.vector([g.size(x, 0), rows_needed(g, columns)])
    return indices, g.op("GatherND", pieces, places), shape


@rule("StringSplitV2")
def _split_v2(g: Builder, x: Value, sep: Value, *, maxsplit: int) -> tuple[Value, Value, Value]:
    separator, limit = sep.fixed("separator"), {"maxsplit": maxsplit + 1} if maxsplit >= 0 else {}
    if separator:
        return _split(g, x, [separator], skip_empty=False, **limit)
    if limit:
        raise UntranslatableError("it splits at only some of the white space")
    return _split(g, x, _characters(string.whitespace.encode()), skip_empty=True)


@rule("StringSplit")
def _split_at_any(
    g: Builder, x: Value, delimiter: Value, *, skip_empty: bool
) -> tuple[Value, Value, Value]:
    delimiters = delimiter.fixed("delimiter")
    if not (delimiters and delimiters.isascii()):
        raise UntranslatableError("it splits into bytes, and ONNX's strings are UTF-8")
    if not skip_empty:
        raise UntranslatableError("it keeps empty pieces, but none of an empty string")
    return _split(g, x, _characters(delimiters), skip_empty=True)
