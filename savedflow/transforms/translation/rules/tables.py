"""Lookup tables, with the entries that they have once the model is loaded."""

import numpy as np

from savedflow.engine.runtime.cells import TableCell
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import ExecutionError
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule(
    "HashTable",
    "HashTableV2",
    "MutableDenseHashTableV2",
    "MutableHashTable",
    "MutableHashTableOfTensors",
    "MutableHashTableOfTensorsV2",
    "MutableHashTableV2",
)
def _table(g: Translator, *special_keys: Value, node: Node) -> Value:
    try:
        return Value(DType.resource, (), held=g.state.executor.table(node))
    except ExecutionError as error:  # a dense table exists only once it has run
        raise UntranslatableError("it is not filled when the model is loaded") from error


def _cell(table: Value) -> TableCell:
    if not isinstance(table.held, TableCell) or not table.held.initialized:
        raise UntranslatableError("its table is not filled when the model is loaded")
    return table.held


@rule("LookupTableSize", "LookupTableSizeV2")
def _size(g: Builder, table: Value) -> Value:
    return g.constant(len(_cell(table)))


@rule("LookupTableFind", "LookupTableFindV2")
def _find(g: Translator, table: Value, keys: Value, default: Value) -> Value:
    """The keys give row numbers, and the default is the last row."""
    cell = _cell(table)
    if cell.key_shape or keys.kind not in "iO":
        raise UntranslatableError("its keys are not single integers or strings")
    if default.shape != cell.value_shape:
        raise UntranslatableError("it has a default for each key")
    g.state.tables.append((cell, keys))
    known, values = TableCell.export(cell)  # a dense table's own export has its empty buckets
    if not len(known):
        rows = g.full(g.shape(keys), -1, DType.int64)
    else:
        is_text = keys.dtype is DType.string
        rows = g.op(
            "LabelEncoder",
            keys if is_text else g.int64(keys),
            shape=keys.shape,
            values_int64s=np.arange(len(known)).tolist(),
            default_int64=-1,
            **{"keys_strings" if is_text else "keys_int64s": known.tolist()},
        )
    return g.op("Gather", g.op("Concat", values, g.op("Unsqueeze", default, [0]), axis=0), rows)
