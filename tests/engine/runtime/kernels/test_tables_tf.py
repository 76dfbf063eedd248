import pickle

import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime.cells import TableCell
from savedflow.engine.runtime.large_tables import LARGE
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError
from support.sessions import covering, unknown, v1

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)

TYPES = {"key_dtype": tf.string, "value_dtype": tf.int64}
KEYS, VALUES, MISSING = [b"a", b"", "é".encode()], np.int64([3, 1, 2]), np.int64(-1)


def op(name, table):
    """The op's first version takes a reference, and its second a resource."""
    function = getattr(raw, name + "V2" * (table.dtype == tf.resource))
    return lambda **arguments: function(table_handle=table, **arguments)


def same_entries(twins, table, key=tf.string, value=tf.int64):
    exported = op("LookupTableExport", table)(Tkeys=key, Tvalues=value)
    ours, theirs = (
        dict(zip(keys.tolist(), values.tolist(), strict=True))
        for keys, values in (twins.ours(exported), twins.theirs(exported))
    )
    assert ours == theirs


@covers(
    "HashTable HashTableV2 InitializeTable InitializeTableV2 LookupTableFind LookupTableFindV2 "
    "LookupTableSize LookupTableSizeV2 LookupTableExport LookupTableExportV2"
)
def test_static_tables(twins):
    for table in (raw.HashTable(**TYPES), raw.HashTableV2(**TYPES)):
        find = op("LookupTableFind", table)(keys=[["a", "z"], ["é", ""]], default_value=MISSING)
        twins.both_fail(find, match="not initialized")
        twins.same(op("InitializeTable", table)(keys=KEYS, values=VALUES))
        twins.same([find, op("LookupTableSize", table)()])
        same_entries(twins, table)
        twins.both_fail(op("InitializeTable", table)(keys=["q"], values=VALUES[:1]))
    clash = op("InitializeTable", raw.HashTableV2(**TYPES))(keys=["a", "a"], values=VALUES[:2])
    twins.both_fail(clash, match="two values")


@covers(
    "MutableHashTable MutableHashTableV2 MutableHashTableOfTensors MutableHashTableOfTensorsV2 "
    "LookupTableInsert LookupTableInsertV2 LookupTableRemoveV2 LookupTableImport "
    "LookupTableImportV2"
)
def test_mutable_tables(twins):
    wide = np.stack([VALUES, -VALUES], 1)
    for table, values in [
        (raw.MutableHashTable(**TYPES), VALUES),
        (raw.MutableHashTableV2(**TYPES), VALUES),
        (raw.MutableHashTableOfTensors(value_shape=[2], **TYPES), wide),
        (raw.MutableHashTableOfTensorsV2(value_shape=[2], **TYPES), wide),
    ]:
        find = op("LookupTableFind", table)
        found = [
            find(keys=["a", "z", "b"], default_value=unknown(each)) for each in (values[0], values)
        ]
        twins.same([found, find(keys="a", default_value=values[0])])
        twins.same(op("LookupTableInsert", table)(keys=["a", "b", "a"], values=values * 5))
        twins.same(found)
        twins.same(op("LookupTableImport", table)(keys=KEYS, values=values))
        if table.dtype == tf.resource:
            twins.same(op("LookupTableRemove", table)(keys=["a", "z"]))
        same_entries(twins, table)


@covers(
    "AnonymousHashTable AnonymousMutableHashTable AnonymousMutableHashTableOfTensors "
    "AnonymousMutableDenseHashTable"
)
def test_anonymous_tables_last_for_one_run(twins):
    dense = raw.AnonymousMutableDenseHashTable(
        empty_key="<e>", deleted_key="<d>", value_dtype=tf.int64, initial_num_buckets=4
    )
    key = v1.placeholder(tf.string, [1])
    for table, fill, value in [
        (raw.AnonymousHashTable(**TYPES), "LookupTableImport", VALUES[:1]),
        (raw.AnonymousMutableHashTable(**TYPES), "LookupTableInsert", VALUES[:1]),
        (
            raw.AnonymousMutableHashTableOfTensors(value_shape=[3], **TYPES),
            "LookupTableInsert",
            VALUES[None],
        ),
        (dense, "LookupTableInsert", VALUES[:1]),
    ]:
        with tf.control_dependencies([op(fill, table)(keys=key, values=value)]):
            found = op("LookupTableFind", table)(keys=["a", "b"], default_value=value[0] * 0)
        twins.same(found, {key: ["a"]})
        twins.same(found, {key: ["b"]})


@covers("MutableDenseHashTableV2")
@pytest.mark.parametrize("value_shape", [(), (2,)])
@pytest.mark.parametrize(
    "keys",
    [
        np.int64([0, -1, 5, 21, -7, 37, 2**40, 6, 13]),
        np.array([b"e", b"d", b"", b"a long key", b"b", b"c", b"12345678", b"x"], object),
        np.int64([[0, 0], [-1, 0], [0, 1], [1, 0], [-5, 9], [2**50, 3], [7, 7]]),
    ],
    ids=["integers", "strings", "vectors"],
)
def test_dense_tables_exchange_buckets_with_tensorflow(twins, keys, value_shape):
    empty, deleted, keys = tf.constant(keys[0]), tf.constant(keys[1]), keys[2:]
    values = np.random.default_rng(0).random((len(keys), *value_shape), np.float32)
    table = raw.MutableDenseHashTableV2(
        empty_key=empty,
        deleted_key=deleted,
        value_dtype=tf.float32,
        value_shape=value_shape,
        initial_num_buckets=4,
    )
    find = op("LookupTableFind", table)
    state = [find(keys=keys, default_value=(values * 0)[0]), op("LookupTableSize", table)()]
    exported = op("LookupTableExport", table)(Tkeys=empty.dtype, Tvalues=tf.float32)
    twins.same(exported)
    twins.same(op("LookupTableInsert", table)(keys=keys, values=values))
    twins.same(op("LookupTableRemove", table)(keys=keys[1:2]))
    twins.both_fail(find(keys=empty[None], default_value=values[0]), match="reserves")
    before = twins.same(state)
    assert len(twins.executor.table(twins.nodes[table.op.name])) == len(keys) - 1
    ours, theirs = twins.ours(exported), twins.theirs(exported)
    twins.theirs(op("LookupTableImport", table)(keys=unknown(ours[0]), values=unknown(ours[1])))
    twins.ours(op("LookupTableImport", table)(keys=unknown(theirs[0]), values=unknown(theirs[1])))
    np.testing.assert_array_equal(twins.same(state)[0], before[0])


def from_file(twins, path, text, key=tf.string, value=tf.int64, make=raw.HashTableV2, **attrs):
    path.write_bytes(text)
    twins.executor.allow(path)
    table = make(key_dtype=key, value_dtype=value)
    attrs = {"key_index": -2, "value_index": -1} | attrs
    return table, op("InitializeTableFromTextFile", table)(filename=str(path), **attrs)


COLUMNS = {"key_index": 0, "value_index": 1}


@covers("InitializeTableFromTextFile InitializeTableFromTextFileV2")
def test_text_files_are_read_byte_for_byte(twins, tmp_path):
    for text, options in [
        (b"a\nb\n", {"make": raw.HashTable}),
        (b"\xef\xbb\xbfa\r\nb c \r\n\xff\x0b\x0c\x85\r\n \nx\ty", {}),
        (b"a\rb\nc\r\r\n\r", {}),
        (b"a\nb\r", {}),
        (b"a\nb\nc\n\n", {"vocab_size": 2, "offset": 5}),
        (b"a\0b\nc\n", {"key": tf.int64, "value": tf.string, "key_index": -1, "value_index": -2}),
        (b"a, 7 ,x\n,-8\n", {"delimiter": ",", "offset": 2, **COLUMNS}),
        (b"a\t7\n", {"value": tf.int32, "offset": 2, **COLUMNS}),
        (b"1\t0.5\n2\t1e3\n1\t.5\n", {"key": tf.int64, "value": tf.float32, **COLUMNS}),
        (b"12\n-3\n", {"key": tf.int64}),
    ]:
        table, fill = from_file(twins, tmp_path / "vocabulaire é.txt", text, **options)
        twins.same(fill)
        twins.same(fill)
        same_entries(twins, table, options.get("key", tf.string), options.get("value", tf.int64))


def test_bad_text_files_are_refused_by_name(twins, tmp_path):
    for text, options in [
        (b"", {}),
        (b"a\n\nb\n", {}),
        (b"a\n\r\n", {}),
        (b"a\na\n", {}),
        (b"a\n", {"vocab_size": 2}),
        (b"a\t1\nb\n", COLUMNS),
        (b"a\t1.5\n", COLUMNS),
    ]:
        twins.both_fail(from_file(twins, tmp_path / "v.txt", text, **options)[1], match=r"v\.txt")


@pytest.mark.parametrize("dtype", [DType.string, DType.int64])
def test_a_large_table_finds_what_tensorflow_finds(dtype):
    numbers = np.random.default_rng(0).permutation(3 * LARGE) - LARGE
    asked = numbers if dtype is DType.int64 else numbers.astype("S").astype(object)
    keys, values = asked[:LARGE], np.arange(LARGE)
    cell = TableCell(dtype, DType.int64)
    cell.load(keys, values)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), -1)
    for each in (cell, pickle.loads(pickle.dumps(cell))):
        assert np.array_equal(each.find(asked, np.array(-1)), table.lookup(tf.constant(asked)))
    assert len(cell) == LARGE
    assert np.array_equal(cell.export()[0], keys)
    with pytest.raises(InvalidArgumentError, match="two values for the key"):
        TableCell(dtype, DType.int64).load(np.append(keys, keys[:1]), np.arange(LARGE + 1))
