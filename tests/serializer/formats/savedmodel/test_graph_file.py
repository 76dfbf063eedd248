import pytest

from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.graph_patches import GraphDraft, clear_devices
from savedflow.serializer.storage.files import MemoryFile

NAME = "saved_model.pb"


def stored(place, device="/gpu:0", **more):
    graph = {"node": [{"name": "a", "op": "NoOp", "device": device}]}
    message = SavedModel(meta_graphs=[{"graph_def": graph, **more}])
    return MemoryFile(place, message.SerializeToString())


def node_of(file):
    return graph_file.meta_graphs(file, NAME)[0].nodes["a"]


def test_only_files_with_the_same_bytes_share_a_decoded_graph():
    assert node_of(stored("template")) is node_of(stored("version"))
    assert node_of(stored("version", "/gpu:1")).device == "/gpu:1"


def test_a_fault_in_a_shared_graph_names_the_file_that_was_asked_for():
    for place in ("template", "version"):
        (meta,) = graph_file.meta_graphs(stored(place, asset_file_def=[{"filename": "/x"}]), NAME)
        with pytest.raises(CorruptModelError, match=f"^{place} is damaged"):
            _ = meta.assets


def test_a_patch_leaves_the_shared_graph_as_it_was():
    file = stored("template", "/gpu:2")
    graph_file.meta_graphs(file, NAME)
    assert clear_devices(GraphDraft(file, NAME).meta_graphs[0])
    assert node_of(file).device == "/gpu:2"
