"""A damaged graph is refused with one of our errors, when it is loaded or called."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import savedflow as sf
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.errors import CorruptModelError


@pytest.fixture
def damaged(saved):
    """Saves a small model, and lets ``change`` edit its meta graph."""

    def damage(change):
        model = sf.Module()
        model.w = sf.Variable(2.0)
        model.f = sf.function(lambda x: x * model.w, input_signature=[sf.TensorSpec([])])
        folder = Path(saved(model, signatures=model.f))
        proto = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        change(proto.meta_graphs[0])
        (folder / "saved_model.pb").write_bytes(proto.SerializeToString())
        shutil.rmtree(folder / "assets.extra")  # with the checksums, which would notice first
        return folder

    return damage


@pytest.mark.parametrize("target", ["w", "f"])
@pytest.mark.parametrize("whole", [True, False], ids=["the map", "one of them"])
def test_signatures_that_are_something_else(damaged, target, whole):
    def change(meta):
        nodes = meta.object_graph_def.nodes
        children = {child.local_name: child for child in nodes[0].children}
        edge = children["signatures"]
        (edge if whole else nodes[edge.node_id].children[0]).node_id = children[target].node_id

    with pytest.raises(CorruptModelError, match="its signatures"):
        sf.load(damaged(change))


@pytest.mark.parametrize("remove", [True, False], ids=["absent", "blank"])
@pytest.mark.parametrize(("op", "attr"), [("Placeholder", "dtype"), ("VarHandleOp", "shape")])
def test_a_top_level_node_without_its_attribute(damaged, op, attr, remove):
    def change(meta):
        meta.ClearField("object_graph_def")
        for node in meta.graph_def.node:
            if node.op == op:
                node.attr.pop(attr) if remove else node.attr[attr].Clear()

    with pytest.raises(CorruptModelError, match=op):
        sf.load(damaged(change)).signatures["serving_default"](np.float32(1))
