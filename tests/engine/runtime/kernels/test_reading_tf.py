import numpy as np
import pytest
import tensorflow as tf

from savedflow.serializer.errors import ExecutionError
from support.sessions import covering

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)


@covers("ReadFile")
def test_only_assets_are_read(twins, tmp_path):
    asset, other = tmp_path / "mon modèle.txt", tmp_path / "other.txt"
    asset.write_bytes(b"\xef\xbb\xbfa\r\n\0")
    other.write_text("not an asset")
    twins.executor.allow(asset)
    twins.same(raw.ReadFile(filename=str(asset)))
    for path in (other, asset / ".." / "other.txt"):
        with pytest.raises(ExecutionError, match="not one of the model's assets"):
            twins.ours(raw.ReadFile(filename=str(path)))


@covers("RestoreV2")
def test_restoring(twins, tmp_path):
    prefix = str(tmp_path / "ckpt")
    values = [np.arange(12.0).reshape(4, 3), tf.constant([b"a", b""]), np.int32(7)]
    twins.theirs(
        raw.SaveV2(
            prefix=prefix, tensor_names=["m", "s", "n"], shape_and_slices=[""] * 3, tensors=values
        )
    )

    def restore(name, part, dtype=tf.float64):
        return raw.RestoreV2(
            prefix=prefix, tensor_names=[name], shape_and_slices=[part], dtypes=[dtype]
        )

    twins.same([restore("s", "", tf.string), restore("n", "", tf.int32)])
    twins.same([restore("m", part) for part in ("", "4 3 1,2:-", "4 3 -:2,1", "4 3 0,4:0,3")])
    twins.both_fail(restore("absent", ""), match="no tensor 'absent'")
    twins.both_fail(restore("m", "", tf.float32), match="float64 in the checkpoint")
    twins.both_fail(restore("m", "5 3 0,2:-"), match="shape")
