"""Bundles against TensorFlow, in both directions."""

import itertools
import pickle

import numpy as np
import pytest
import tensorflow as tf

from savedflow.protos import tensor_pb2
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError
from support.sources import assert_holds, open_bundle, value, write_bundle

DTYPES = [dtype for dtype in DType if dtype not in (DType.resource, DType.variant)]
SHAPES = [(), (0,), (2, 0, 3), (5,), (3, 2, 2)]


def sample(dtype, shape):
    numbers = np.random.default_rng(0).integers(0, 100, shape)
    if dtype is DType.string:
        items = [b"\0\xffab" * int(number) for number in np.ravel(numbers)]
        return np.array(items, object).reshape(shape)
    return np.asarray(numbers % 2 if dtype is DType.bool else numbers).astype(dtype.numpy)


def constant(dtype, array):
    if dtype is DType.string or not dtype.name.startswith("q"):
        return tf.constant(array, tf.as_dtype(dtype.value))
    return tf.bitcast(array, tf.as_dtype(dtype.value))


def save(prefix, names, tensors, slices=None):
    slices = slices or [""] * len(names)
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=slices, tensors=tensors)


def restore(prefix, names, dtypes):
    return tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=dtypes
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_in_both_directions(dtype, tmp_path):
    arrays = {f"t{shape}": sample(dtype, shape) for shape in SHAPES}
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    save(theirs, list(arrays), [constant(dtype, array) for array in arrays.values()])
    tensors = open_bundle(theirs)
    assert tensors.keys() == arrays.keys()
    for key, array in arrays.items():
        assert tensors[key].dtype is dtype
        assert_holds(tensors[key], array)

    write_bundle(ours, arrays, 2, dict.fromkeys(arrays, dtype))
    restored = restore(ours, list(arrays), [dtype.value] * len(arrays))
    for key, tensor in zip(arrays, restored, strict=True):
        array = np.asarray(tensor.numpy(), object if dtype is DType.string else None)
        assert_holds(tensors[key], array.view(dtype.numpy))


def test_tensorflow_finds_every_key_of_a_large_index(tmp_path):
    arrays = {f"層/{number}": np.array(number) for number in range(2500)}
    write_bundle(tmp_path / "c", arrays, 3)
    reader = tf.train.load_checkpoint(str(tmp_path / "c"))
    assert {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()} == arrays


def test_an_iterators_variants_survive_as_opaque_bytes(tmp_path):
    dataset = tf.data.Dataset.range(10).shuffle(5, seed=1)
    iterator = iter(dataset)
    next(iterator)
    tensors = open_bundle(tf.train.Checkpoint(it=iterator).write(str(tmp_path / "theirs")))
    (variant,) = (tensor for tensor in tensors.values() if tensor.dtype is DType.variant)
    assert tensor_pb2.VariantTensorDataProto.FromString(value(variant).flat[0]).type_name

    arrays = {key: value(tensor) for key, tensor in tensors.items()}
    write_bundle(tmp_path / "ours", arrays, 1, {key: t.dtype for key, t in tensors.items()})
    resumed = iter(dataset)
    tf.train.Checkpoint(it=resumed).read(str(tmp_path / "ours")).assert_consumed()
    assert list(map(int, resumed)) == list(map(int, iterator))


def save_partitioned(prefix, array, cuts):
    """One shard for each part. An axis without cuts is written as "whole"."""
    spans = [list(itertools.pairwise(edges)) if edges else [None] for edges in cuts]
    prefixes = []
    for box in itertools.product(*spans):
        extents = ":".join(f"{span[0]},{span[1] - span[0]}" if span else "-" for span in box)
        part = array[tuple(slice(*span) if span else slice(None) for span in box)]
        prefixes.append(f"{prefix}-part{len(prefixes)}")
        save(prefixes[-1], ["é/w"], [part], [f"{' '.join(map(str, array.shape))} {extents}"])
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes, destination_prefix=prefix, delete_old_dirs=False
    )


@pytest.mark.parametrize("dtype", [DType.float32, DType.float16, DType.string], ids=str)
@pytest.mark.parametrize(
    ("shape", "cuts"),
    [
        ((7, 3), [(0, 2, 5, 7), None]),
        ((4, 5), [None, (0, 1, 5)]),
        ((4, 3, 5), [(0, 3, 4), (0, 3), (0, 2, 5)]),
        ((9000,), [(0, 63, 64, 8191, 8192, 9000)]),
    ],
)
def test_partitioned_variables_read_as_one_tensor(dtype, shape, cuts, tmp_path):
    array, prefix = sample(dtype, shape), str(tmp_path / "c")
    save_partitioned(prefix, array, cuts)
    tensors = pickle.loads(pickle.dumps(open_bundle(prefix)))
    assert tensors.keys() == tf.train.load_checkpoint(prefix).get_variable_to_shape_map().keys()
    assert_holds(tensors["é/w"], array)


def test_reading_one_row_of_a_part_finds_damage_in_another(tmp_path):
    save_partitioned(str(tmp_path / "c"), np.ones((8, 2)), [(0, 4, 8), None])
    shard = tmp_path / "c.data-00000-of-00002"
    shard.write_bytes(shard.read_bytes()[:-1] + b"\0")
    with pytest.raises(CorruptModelError, match=f"{shard.name}.*checksum"):
        open_bundle(tmp_path / "c")["é/w"].read(0, 1)
