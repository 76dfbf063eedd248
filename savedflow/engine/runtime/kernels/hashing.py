"""Hash buckets, fingerprints and feature crosses. Each must agree with TensorFlow bit for bit."""

import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.farmhash import fingerprints
from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.kernels.rows import (
    flatten,
    row_splits,
    sparse_rows,
    split_rows,
    splits_from_rows,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_MASK = 2**64 - 1
_MULTIPLIER = 0xC6A4A7935BD1E995
_MURMUR_SEED = 0xDECAFCAFFE

_Hash = Callable[[Sequence[bytes]], Array]
_Column = list[list[Any]]  # one input's features, for each example of the batch


def _one_by_one(function: Callable[[bytes], int]) -> _Hash:
    return lambda items: np.fromiter(map(function, items), np.uint64, len(items))


def _siphash(key: Sequence[int]) -> _Hash:
    from siphash24 import siphash24

    if len(key) != 2:
        raise ValueError(f"the key must be two integers, not {list(key)}")
    secret = struct.pack("<2q", *key)
    return _one_by_one(lambda data: int.from_bytes(siphash24(data, key=secret).digest(), "little"))


def _mix(value: int) -> int:
    value = value * _MULTIPLIER & _MASK
    return value ^ value >> 47


def murmur(data: bytes) -> int:
    """MurmurHash64A, as in TensorFlow's ``Hash64``."""
    state = _MURMUR_SEED ^ len(data) * _MULTIPLIER
    for start in range(0, len(data), 8):
        word = int.from_bytes(data[start : start + 8], "little")
        whole = start + 8 <= len(data)
        state = (state ^ (_mix(word) * _MULTIPLIER if whole else word)) * _MULTIPLIER & _MASK
    state &= _MASK
    return _mix(state ^ state >> 47)


def _chain(first: int, second: int) -> int:
    """TensorFlow's ``FingerprintCat64``."""
    return _mix(_mix(first ^ _MULTIPLIER ^ _mix(second) * _MULTIPLIER))


def _hashes(x: Array, function: _Hash) -> Array:
    return function(x.ravel().tolist()).reshape(x.shape)


def _buckets(x: Array, function: _Hash, count: int) -> Array:
    return (_hashes(x, function) % np.uint64(count)).astype(np.int64)


@kernel("StringToHashBucket")
def _hash_bucket(x: Array, *, num_buckets: int) -> Array:
    return _buckets(x, _one_by_one(murmur), num_buckets)


@kernel("StringToHashBucketFast")
def _hash_bucket_fast(x: Array, *, num_buckets: int) -> Array:
    return _buckets(x, fingerprints, num_buckets)


@kernel("StringToHashBucketStrong")
def _hash_bucket_strong(x: Array, *, num_buckets: int, key: Sequence[int]) -> Array:
    return _buckets(x, _siphash(key), num_buckets)


@kernel("Fingerprint")
def _fingerprint(data: Array, method: Array) -> Array:
    if scalar(method, "the method") != b"farmhash64" or not data.ndim:
        raise ValueError("fingerprints need the method 'farmhash64' and data with a batch axis")
    if data.dtype == object:
        data = _hashes(data, fingerprints).astype("<u8")
        if data.ndim == 1:
            return data.view(np.uint8).reshape(-1, 8)
    prints = fingerprints([data[i : i + 1].tobytes() for i in range(len(data))]).astype("<u8")
    return prints.view(np.uint8).reshape(-1, 8)


def _sparse_column(indices: Array, values: Array, shape: Array) -> _Column:
    if shape.shape != (2,) or indices.shape != (len(values), 2):
        raise ValueError(f"sparse inputs must be matrices, not of shape {shape.tolist()}")
    return split_rows(values, splits_from_rows(indices[:, 0], shape[0]))


def _dense_column(x: Array) -> _Column:
    if x.ndim != 2:
        raise ValueError(f"dense inputs must be matrices, not of shape {x.shape}")
    column: _Column = x.tolist()
    return column


def _columns(*inputs: list[Array]) -> list[_Column]:
    *sparse, dense = inputs
    return [*map(_sparse_column, *sparse), *map(_dense_column, dense)]


def _converted(columns: Iterable[_Column], convert: Callable[[Any], Any]) -> list[_Column]:
    return [[list(map(convert, row)) for row in column] for column in columns]


def _cross(columns: Sequence[_Column], combine: Callable[[tuple[Any, ...]], Any]) -> _Column:
    if len(sizes := set(map(len, columns))) > 1:
        raise ValueError(f"the inputs have different batch sizes: {sorted(sizes)}")
    return [list(map(combine, itertools.product(*row))) for row in zip(*columns, strict=True)]


def _cross_text(columns: Iterable[_Column], separator: bytes) -> _Column:
    texts = _converted(columns, lambda f: f if isinstance(f, bytes) else b"%d" % f)
    return _cross(texts, separator.join)


def _cross_hashes(columns: list[_Column], function: _Hash, buckets: int, *key: int) -> _Column:
    texts = [f for column in columns for row in column for f in row if isinstance(f, bytes)]
    known = dict(zip(texts, function(texts).tolist(), strict=True))
    hashes = _converted(columns, lambda f: known[f] if isinstance(f, bytes) else f)
    modulus = buckets or 2**63 - 1
    return _cross(hashes, lambda row: (functools.reduce(_chain, key + row) & _MASK) % modulus)


def _cross_either(columns: list[_Column], hashed: bool, buckets: int, key: int) -> _Column:
    if hashed:
        return _cross_hashes(columns, fingerprints, buckets, key)
    return _cross_text(columns, b"_X_")


@kernel("SparseCross")
def _sparse_cross(
    *inputs: list[Array], hashed_output: bool, num_buckets: int, hash_key: int
) -> tuple[Array, Array, Array]:
    rows = _cross_either(_columns(*inputs), hashed_output, num_buckets, hash_key)
    return sparse_rows(rows, np.int64 if hashed_output else object)


@kernel("SparseCrossV2")
def _sparse_cross_v2(
    indices: list[Array], values: list[Array], shapes: list[Array], dense: list[Array], sep: Array
) -> tuple[Array, Array, Array]:
    columns = _columns(indices, values, shapes, dense)
    return sparse_rows(_cross_text(columns, scalar(sep, "the separator")))


@kernel("SparseCrossHashed")
def _sparse_cross_hashed(
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    num_buckets: Array,
    strong_hash: Array,
    salt: Array,
) -> tuple[Array, Array, Array]:
    function = _siphash(salt.tolist()) if strong_hash else fingerprints
    columns = _columns(indices, values, shapes, dense)
    # TensorFlow hashes an integer's low four bytes, but leaves dense ones alone under FarmHash.
    hashed = len(columns) if strong_hash else len(values)
    columns[:hashed] = _converted(
        columns[:hashed], lambda f: f if isinstance(f, bytes) else struct.pack("<q", f)[:4]
    )
    return sparse_rows(_cross_hashes(columns, function, int(num_buckets)), np.int64)


@kernel("RaggedCross")
def _ragged_cross(
    ragged_values: list[Array],
    ragged_splits: list[Array],
    indices: list[Array],
    values: list[Array],
    shapes: list[Array],
    dense: list[Array],
    *,
    input_order: bytes,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_values_type: DType,
    out_row_splits_type: DType,
) -> tuple[Array, Array]:
    sources = {
        "R": map(split_rows, ragged_values, ragged_splits),
        "S": map(_sparse_column, indices, values, shapes),
        "D": map(_dense_column, dense),
    }
    columns = [next(sources[kind]) for kind in input_order.decode()]
    rows = _cross_either(columns, hashed_output, num_buckets, hash_key)
    return flatten(rows, out_values_type.numpy), row_splits(rows, out_row_splits_type.numpy)
