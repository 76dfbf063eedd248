import numpy as np
import pytest
import tensorflow as tf

import savedflow as sf
from savedflow.engine.runtime.pruning import prune
from savedflow.engine.runtime.usage import variable_use
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.graph.ir import Output
from support.sessions import covering, decode, unknown, v1

raw, Dataset = tf.raw_ops, tf.data.Dataset
COMPARED = set()
covers = covering(COMPARED)

X = np.arange(10, dtype=np.float32).reshape(5, 2)
WORDS = ["a", "b\0", "", "a", "é"]


def flat(items):
    """The dataset's variant, and the attributes of an op that keeps its structure."""
    return items._variant_tensor, items._flat_structure


def rebuilt(variant, like):
    return tf.data.experimental.from_variant(variant, like.element_spec)


def same(twins, *datasets, sized=True):
    """Compares the elements, with their shapes and order, and the cardinalities."""

    def add(told, element):
        parts = tf.nest.flatten(element, expand_composites=True)
        texts = [
            tf.strings.reduce_join(p if p.dtype == tf.string else tf.as_string(p), separator=",")
            for part in parts
            for p in (tf.shape(part), tf.reshape(part, [-1]))
        ]
        return tf.strings.join([told, *texts], "|")

    twins.same([items.take(30).reduce("", add) for items in datasets])
    if sized:
        twins.same([items.cardinality() for items in datasets])


def pairs():
    return Dataset.from_tensor_slices((X, WORDS))


def of_each_size():
    """Known, empty, unknown and infinite."""
    five = Dataset.range(5)
    return five, Dataset.range(0), five.filter(lambda i: i != 1), five.repeat()


def uneven():
    return Dataset.range(6).map(lambda i: tf.range(i * 3 % 5) + 10 * i)


@covers(
    "TensorDataset TensorSliceDataset ListDataset RangeDataset RewriteDataset DatasetCardinality"
)
def test_sources(twins):
    same(twins, pairs(), Dataset.from_tensors((X, "a")), Dataset.from_tensor_slices(X[:0]))
    same(twins, Dataset.range(7, -3, -4, output_type=tf.float32), pairs().enumerate(3))
    same(twins, tf.data.experimental.from_list([(1, "a"), (2, "b")]))
    for bad in (Dataset.range(0, 1, 0), Dataset.from_tensor_slices((X, unknown([1])))):
        twins.both_fail(bad.cardinality())


def test_sparse_and_ragged_elements(twins):
    for value in (tf.sparse.from_dense(X), tf.ragged.constant([[1], [], [2, 3]])):
        items = Dataset.from_tensor_slices(value)
        same(twins, items, items.batch(2))


@covers("TakeDataset SkipDataset ShardDataset RepeatDataset UniqueDataset FilterDataset")
def test_picking(twins):
    five, *_ = sizes = of_each_size()
    same(twins, *(items.take(n) for items in sizes for n in (-1, 0, 2, 9)))
    same(twins, five.skip(-1), *(items.skip(n) for items in sizes for n in (2, 9)))
    same(twins, *(items.repeat(n) for items in sizes for n in (-1, 0, 2)))
    same(twins, *(items.shard(3, 1) for items in sizes), five.shard(3, 2))
    same(twins, Dataset.from_tensor_slices(WORDS).unique(), five.repeat(2).unique())
    twins.both_fail(five.shard(2, 2).cardinality())


@covers("ConcatenateDataset ZipDataset")
def test_joining(twins):
    sizes = of_each_size()
    same(twins, *(a.concatenate(b) for a in sizes for b in sizes))
    same(twins, *(Dataset.zip(a, b) for a in sizes for b in sizes), Dataset.zip(pairs(), sizes[2]))


@covers("BatchDatasetV2 ParallelBatchDataset UnbatchDataset")
def test_batches(twins):
    sources = [pairs(), *of_each_size()]
    same(twins, *(items.batch(2, drop) for items in sources for drop in (False, True)))
    same(twins, pairs().batch(2, True, num_parallel_calls=2))
    same(twins, pairs().batch(2).unbatch(), uneven().unbatch(), sized=False)
    twins.both_fail(uneven().batch(6).get_single_element())
    twins.both_fail(pairs().batch(unknown(0, tf.int64)).cardinality())
    with pytest.raises(UnsupportedError, match="unbatched"):
        twins.ours(pairs().batch(2).unbatch().take(3).cardinality())


@covers("PaddedBatchDatasetV2 GroupByWindowDataset")
def test_padded_batches(twins):
    words = uneven().map(lambda x: (tf.as_string(x), tf.as_string(tf.size(x))))
    same(twins, uneven().padded_batch(4), uneven().padded_batch(4, [5], np.int64(-1), True))
    same(twins, words.padded_batch(4, padding_values="?"))
    same(twins, uneven().bucket_by_sequence_length(tf.size, [1, 3], [3, 3, 2]))
    twins.both_fail(uneven().padded_batch(6, [2]).get_single_element())


@covers("WindowDataset FlatMapDataset")
def test_windows(twins):
    shapes = [(3, 1, 1), (2, 3, 1), (2, 1, 2), (3, 2, 2), (9, 1, 1)]
    windows = [Dataset.range(7).window(*s, drop) for s in shapes for drop in (False, True)]
    same(twins, *(items.flat_map(lambda window: window.batch(9)) for items in windows))
    twins.same([items.cardinality() for items in windows])
    same(twins, pairs().window(2).flat_map(lambda x, word: Dataset.zip(word, x).batch(2)))


@covers("MapDataset ParallelMapDataset ParallelMapDatasetV2 TakeWhileDataset ScanDataset")
def test_functions_with_captures(twins):
    k, five = tf.constant(3, tf.int64) + unknown(0, tf.int64), Dataset.range(5)
    mapped = five.map(lambda i: i * k)
    same(twins, mapped, pairs().map(lambda x, word: (word + "!", x), tf.data.AUTOTUNE))
    same(twins, five.repeat().take_while(lambda i: i < tf.reshape(k, [])))
    same(twins, five.scan(np.int64(1), lambda state, i: (state + i, (state * k, i))))
    function = mapped._map_func.function
    old = raw.ParallelMapDataset(
        input_dataset=flat(five)[0],
        other_arguments=function.captured_inputs,
        num_parallel_calls=2,
        f=function,
        **flat(mapped)[1],
    )
    same(twins, rebuilt(old, mapped))
    failing = five.map(lambda i: tf.gather([1], i, name="lookup"))
    twins.both_fail(failing.reduce(0, tf.add), match=r"^The node 'lookup' \(GatherV2\)")


@covers("InterleaveDataset " + " ".join(f"ParallelInterleaveDatasetV{n}" for n in (2, 3, 4)))
def test_interleaving(twins):
    shapes = [(1, 1), (2, 1), (3, 2), (2, 3), (9, 2)]
    rows = Dataset.from_tensor_slices
    made = [uneven().interleave(rows, *shape, calls) for shape in shapes for calls in (None, 1)]
    same(twins, *made)
    for op in (raw.ParallelInterleaveDatasetV2, raw.ParallelInterleaveDatasetV3):
        old = op(
            input_dataset=flat(uneven())[0],
            other_arguments=[],
            cycle_length=3,
            block_length=2,
            num_parallel_calls=2,
            f=made[0]._map_func.function,
            **flat(made[0])[1],
        )
        same(twins, rebuilt(old, made[0]))


TUNING = {
    "FinalizeDataset": {},
    "ModelDataset": {},
    "MaxIntraOpParallelismDataset": {"max_intra_op_parallelism": 1},
    "PrivateThreadPoolDataset": {"num_threads": 1},
    "OptimizeDataset": {"optimizations": ["noop_elimination"]},
    "OptimizeDatasetV2": {f"optimizations_{s}": [] for s in ("enabled", "disabled", "default")},
    "CacheDataset": {"filename": ""},
}


@covers(" ".join(TUNING) + " OptionsDataset PrefetchDataset")
def test_tuning_changes_nothing(twins):
    variant, structure = flat(pairs())
    tuned = [getattr(raw, op)(input_dataset=variant, **structure, **a) for op, a in TUNING.items()]
    same(twins, *(rebuilt(each, pairs()) for each in tuned))
    same(twins, pairs().prefetch(2).with_options(tf.data.Options()))


@covers("CacheDatasetV2 DummyMemoryCache ReduceDataset")
def test_a_cache_runs_its_source_once(twins):
    calls = tf.Variable(0)
    twins.same(calls.initializer)

    @tf.function(autograph=False)
    def total():
        counted = Dataset.range(3).map(lambda _: calls.assign_add(1))
        return counted.cache().repeat(2).reduce(0, tf.add)

    assert twins.same(total()) == [12]
    with pytest.raises(UnsupportedError, match="may write no file"):
        twins.ours(pairs().cache("file").cardinality())


@covers("DatasetToSingleElement")
def test_the_only_element(twins):
    twins.same(pairs().batch(9).get_single_element())
    for count in (0, 2):
        twins.both_fail(pairs().take(count).get_single_element())


@covers("Iterator IteratorV2 MakeIterator IteratorGetNext IteratorGetNextSync")
def test_an_iterator_keeps_its_place_between_calls(twins):
    variant, structure = flat(pairs().take(2))
    for op in (raw.Iterator, raw.IteratorV2):
        iterator = op(shared_name="", container="", **structure)
        start = raw.MakeIterator(dataset=variant, iterator=iterator)
        first = raw.IteratorGetNext(iterator=iterator, **structure)
        second = raw.IteratorGetNextSync(iterator=iterator, **structure)
        twins.both_fail(first, match="not been initialized")
        for step in (start, first, start, first, second):
            twins.same(step)
        twins.both_fail(first, match="no more elements")


@covers(
    "OneShotIterator IteratorToStringHandle IteratorFromStringHandle IteratorFromStringHandleV2"
)
def test_iterators_by_name(twins):
    name = v1.data.make_one_shot_iterator(Dataset.range(5)).string_handle()
    for op in (raw.IteratorFromStringHandle, raw.IteratorFromStringHandleV2):
        structure = flat(Dataset.range(5))[1]
        twins.same(raw.IteratorGetNext(iterator=op(string_handle=name, **structure), **structure))
        twins.both_fail(op(string_handle="absent").op)


@covers(
    "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 DeleteIterator "
    "IteratorGetNextAsOptional"
)
def test_anonymous_iterators_start_afresh(twins):
    variant, structure = flat(pairs().take(1))
    second, deleter = raw.AnonymousIteratorV2(**structure)
    first, third = raw.AnonymousIterator(**structure), raw.AnonymousIteratorV3(**structure)
    for iterator in (first, second, third):
        steps = [raw.MakeIterator(dataset=variant, iterator=iterator)]
        for _ in range(2):
            with tf.control_dependencies(steps):
                steps.append(raw.IteratorGetNextAsOptional(iterator=iterator, **structure))
        found = [raw.OptionalHasValue(optional=each) for each in steps[1:]]
        found += raw.OptionalGetValue(optional=steps[1], **structure)
        twins.same(found)
        twins.same(found)
    twins.same(raw.DeleteIterator(handle=second, deleter=deleter))


@covers("InitializeTableFromDataset")
def test_a_table_from_a_dataset(twins):
    items = Dataset.zip(Dataset.from_tensor_slices(WORDS[:3]), Dataset.range(3))
    table = tf.data.experimental.table_from_dataset(items, default_value=-1)
    twins.same(table.initializer)
    twins.same(table.lookup(tf.constant(WORDS)))


def test_captured_variables_are_told_apart_in_a_parallel_map(twins):
    read, written = tf.Variable(1, name="read"), tf.Variable(1, name="written")

    def copy(i):
        written.assign(read + 1, read_value=False)
        return i

    items = Dataset.range(2).map(copy, 2)
    total = items.cardinality()
    library, nodes = decode(twins.session.graph)
    twins.ours(read.initializer)
    use = variable_use(
        library, prune(twins.executor.library, nodes, [], [Output.parse(total.name)])
    )
    assert (use.reads, use.writes) == ({"read"}, {"written"})


class Looper(tf.Module):
    def __init__(self):
        self.w, self.kept = tf.Variable([2.0, 3.0]), Dataset.from_tensor_slices(X).skip(3)
        self.numbers = numbers = Dataset.zip(Dataset.range(9), Dataset.range(10, 19))
        self.table = tf.data.experimental.table_from_dataset(
            numbers, default_value=-1, key_dtype=tf.int64
        )

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def __call__(self, x):
        items = Dataset.from_tensor_slices(x).map(lambda row: row * self.w, 2).batch(2)
        rows, total = (
            tf.TensorArray(tf.float32, tf.cast(len(items), tf.int32), infer_shape=False),
            0.0,
        )
        for number, batch in items.enumerate():
            rows = rows.write(tf.cast(number, tf.int32), batch)
        for batch in iter(items.prefetch(1)):
            total += tf.reduce_sum(batch)
            if total > 20:
                break
        total += self.kept.reduce(0.0, lambda total, row: total + row[0])
        return {"rows": rows.concat(), "total": total, "ids": self.table[tf.cast(x, tf.int64)]}


def test_a_saved_model_that_loops_over_datasets(tmp_path):
    tf.saved_model.save(model := Looper(), str(tmp_path / "model"))
    sf.publish(tmp_path / "model", tmp_path / "base", durable=False)
    ours = sf.load(tmp_path / "base").signatures["serving_default"]
    for x in (X, X[:1]):
        np.testing.assert_equal(ours(x=x), {name: v.numpy() for name, v in model(x).items()})
