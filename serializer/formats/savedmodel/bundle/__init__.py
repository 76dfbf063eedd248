"""TensorFlow's tensor bundle: an ``.index`` file that places tensors in ``.data`` shards."""

from savedflow.serializer.formats.savedmodel.bundle.index import Entry, encode_index, shard_suffix
from savedflow.serializer.formats.savedmodel.bundle.objects import encode_objects
from savedflow.serializer.formats.savedmodel.bundle.reader import read_bundle

__all__ = ["Entry", "encode_index", "encode_objects", "read_bundle", "shard_suffix"]
