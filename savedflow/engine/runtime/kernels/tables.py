"""Making, filling and querying lookup tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.cells import TableCell, content, handle
from savedflow.engine.runtime.dense_tables import DenseTableCell
from savedflow.engine.runtime.environment import Environment
from savedflow.engine.runtime.kernels.hashing import murmur
from savedflow.engine.runtime.kernels.operands import require_rank, scalar
from savedflow.engine.runtime.kernels.string_codecs import parse_number
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node, Shape

_SCALAR = Shape(())
_LINE_NUMBER, _WHOLE_LINE = -1, -2


def _dims(shape: Shape) -> tuple[int, ...]:
    return tuple(size or 0 for size in shape.dims or ())


@kernel(
    "AnonymousHashTable",
    "AnonymousMutableHashTable",
    "AnonymousMutableHashTableOfTensors",
    "HashTable",
    "HashTableV2",
    "MutableHashTable",
    "MutableHashTableOfTensors",
    "MutableHashTableOfTensorsV2",
    "MutableHashTableV2",
)
def _table(
    *,
    key_dtype: DType,
    value_dtype: DType,
    value_shape: Shape = _SCALAR,
    node: Node,
    scope: str,
    environment: Environment,
) -> Array:
    def make(name: str) -> TableCell:
        mutable, shape = "Mutable" in node.op, _dims(value_shape)
        return TableCell(key_dtype, value_dtype, mutable=mutable, value_shape=shape, name=name)

    return handle(environment.shared(environment.tables, node, scope, make))


@kernel("AnonymousMutableDenseHashTable", "MutableDenseHashTableV2")
def _dense_table(
    empty_key: Array,
    deleted_key: Array,
    *,
    value_dtype: DType,
    value_shape: Shape,
    initial_num_buckets: int,
    max_load_factor: float,
    node: Node,
    scope: str,
    environment: Environment,
) -> Array:
    def make(name: str) -> TableCell:
        return DenseTableCell(
            empty_key,
            deleted_key,
            value_dtype,
            value_shape=_dims(value_shape),
            buckets=initial_num_buckets,
            max_load=max_load_factor,
            hash_text=murmur,
            name=name,
        )

    return handle(environment.shared(environment.tables, node, scope, make))


@kernel("LookupTableFind", "LookupTableFindV2")
def _find(table: Array, keys: Array, default: Array) -> Array:
    return content(table, TableCell).find(keys, default)


@kernel("LookupTableInsert", "LookupTableInsertV2")
def _insert(table: Array, keys: Array, values: Array) -> None:
    content(table, TableCell).insert(keys, values)


@kernel("LookupTableRemoveV2")
def _remove(table: Array, keys: Array) -> None:
    content(table, TableCell).remove(keys)


@kernel("LookupTableSize", "LookupTableSizeV2")
def _size(table: Array) -> Array:
    return np.array(len(content(table, TableCell)), np.int64)


@kernel("LookupTableExport", "LookupTableExportV2")
def _export(table: Array) -> tuple[Array, Array]:
    return content(table, TableCell).export()


@kernel("LookupTableImport", "LookupTableImportV2")
def _import(table: Array, keys: Array, values: Array) -> None:
    content(table, TableCell).load(keys, values)


@kernel("InitializeTable", "InitializeTableV2")
def _initialize(table: Array, keys: Array, values: Array) -> None:
    require_rank(keys, 1, "keys")
    _import(table, keys, values)


def _lines(text: bytes, wanted: int) -> list[bytes]:
    """As TensorFlow reads them: one carriage return may end a line; a byte-order mark stays."""
    lines = [line.removesuffix(b"\r") for line in text.split(b"\n")]
    if not lines[-1]:
        lines.pop()
    if len(lines) < max(wanted, 1):
        raise ValueError(f"it has {len(lines)} lines, and needs at least {max(wanted, 1)}")
    if wanted >= 0:
        del lines[wanted:]
    if b"" in lines:
        raise ValueError(f"line {lines.index(b'') + 1} is empty")
    return lines


def _column(
    lines: Sequence[bytes], index: int, dtype: DType, delimiter: bytes, offset: int
) -> Array:
    if index == _LINE_NUMBER:
        return np.arange(len(lines), dtype=np.int64) + offset
    items: list[object] = []
    for number, line in enumerate(lines, 1):
        fields = [line] if index == _WHOLE_LINE else line.split(delimiter)[index:]
        if not fields:
            raise ValueError(f"line {number} has fewer than {index + 1} columns")
        items.append(fields[0] if dtype is DType.string else parse_number(fields[0], dtype.numpy))
    column = np.array(items, dtype.numpy)
    return column + offset if dtype is DType.int32 else column  # no other type is shifted


def file_columns(
    text: bytes, key_dtype: DType, value_dtype: DType, attrs: Mapping[str, Any]
) -> tuple[Array, Array]:
    """The keys and values that an op with these attributes reads from a file."""
    lines, layout = _lines(text, attrs["vocab_size"]), (attrs["delimiter"], attrs["offset"])
    keys = _column(lines, attrs["key_index"], key_dtype, *layout)
    return keys, _column(lines, attrs["value_index"], value_dtype, *layout)


@kernel("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
def _initialize_from_file(
    table: Array,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: bytes,
    offset: int,
    environment: Environment,
) -> None:
    cell, name = content(table, TableCell), scalar(filename, "filename")
    if cell.initialized:  # tables that share a name and a file are filled once
        return
    text = environment.read_file(name)
    attrs = {"key_index": key_index, "value_index": value_index, "vocab_size": vocab_size}
    layout = {"delimiter": delimiter, "offset": offset}
    try:
        cell.load(*file_columns(text, cell.key_dtype, cell.value_dtype, attrs | layout))
    except ValueError as error:
        raise ValueError(f"cannot use {name.decode(errors='replace')!r}: {error}") from error
