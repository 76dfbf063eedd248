"""TensorFlow's checkpoints: a tensor bundle on its own."""

from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile, own_name
from savedflow.serializer.formats.savedmodel.bundle.reader import read_bundle
from savedflow.serializer.storage.files import File


def open_bundle(index: File, sibling: Sibling) -> WeightFile:
    prefix = own_name(index).removesuffix(".index")
    return WeightFile(read_bundle(index, lambda suffix: sibling(prefix + suffix)))
