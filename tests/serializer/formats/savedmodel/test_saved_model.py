"""The typed views, on real models and on damaged messages."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.savedmodel import checkpoint_graph as checkpoint
from savedflow.serializer.formats.savedmodel import object_graph as objects
from savedflow.serializer.formats.savedmodel.meta_graphs import read_meta_graphs
from savedflow.serializer.formats.savedmodel.stored_variables import (
    Restored,
    restored_tensors,
    stored_variables,
)
from savedflow.serializer.sources import open_source, require_model
from savedflow.serializer.storage.location import Location


def opened(corpus, name):
    snapshot = open_source(Location(corpus / name / "model"))
    return require_model(snapshot)[0], snapshot.tensors


def test_every_real_model_has_its_tags_signatures_and_keys(corpus):
    cases = {p.parent.name: json.loads(p.read_text()) for p in corpus.glob("*/expected.json")}
    models = {name: case for name, case in cases.items() if case["kind"].startswith("savedmodel")}
    assert len(models) > 30
    for name, case in models.items():
        meta, tensors = opened(corpus, name)
        assert list(meta.tags) == case["tag_sets"][0]
        assert (meta.object_graph is None) == (case["kind"] == "savedmodel-v1")
        for call in case["calls"]:
            assert set(call["outputs"]) <= set(meta.signatures[call["signature"]].outputs), name
        restored = {part.key for parts in restored_tensors(meta).values() for part in parts}
        assert restored == set(case["tensors"]) - {checkpoint.GRAPH_KEY}, name
        variables = stored_variables(meta, checkpoint.read_checkpoint_graph(tensors))
        others = restored - {variable.key for variable in variables}
        assert all(key.endswith(checkpoint.TABLE_PARTS) for key in others), name


def test_roles(corpus):
    meta, tensors = opened(corpus, "idaes-surrogate")
    variables = stored_variables(meta, checkpoint.read_checkpoint_graph(tensors))
    assert {variable.role for variable in variables} >= {"trainable", "optimizer", "metric"}
    for variable in variables:
        assert (variable.role == "optimizer") == ("optimizer" in variable.key.lower())
        assert (variable.role == "metric") == ("/metrics/" in variable.key)


def message():
    model = SavedModel()
    return model, model.meta_graphs.add()


@pytest.mark.parametrize("name", ["../secret", "/secret", "a/../../secret", "..\\secret"])
def test_an_asset_must_lie_inside_the_model(name):
    model, meta = message()
    meta.asset_file_def.add(filename=name)
    with pytest.raises(CorruptModelError, match="outside the model"):
        _ = read_meta_graphs(model, "model")[0].assets


@pytest.mark.parametrize("node", [-1, 1])
def test_a_link_must_lead_to_a_node(node):
    model, meta = message()
    meta.object_graph_def.nodes.add().children.add(node_id=node, local_name="x")
    with pytest.raises(CorruptModelError, match=f"refers to node {node}"):
        _ = read_meta_graphs(model, "model")[0].object_graph.nodes


IDS, NAMES = st.integers(0, 3), st.text(max_size=4)
SHAPES = st.none() | st.lists(st.none() | st.integers(0, 9), max_size=3).map(tuple)
KINDS = st.one_of(
    st.builds(objects.UserObject, NAMES, NAMES),
    st.builds(objects.AssetObject, IDS),
    st.builds(objects.VariableObject, st.sampled_from(DType), SHAPES, st.booleans(), NAMES),
    st.builds(objects.ConstantObject, NAMES),
    st.just(objects.ResourceObject()),
    st.builds(objects.FunctionObject, st.lists(NAMES).map(tuple), st.none()),
    st.builds(objects.ConcreteFunctionObject, NAMES, st.lists(NAMES).map(tuple), IDS),
)
SLOTS = st.lists(st.builds(objects.Slot, IDS, NAMES, IDS), max_size=2).map(tuple)
NODES = st.builds(objects.ObjectNode, KINDS, st.dictionaries(NAMES, IDS, max_size=3), SLOTS)


@given(st.lists(NODES, min_size=4, max_size=4))
def test_both_object_graphs_survive_writing(nodes):
    assert list(objects.ObjectGraph(objects.encode_object_graph(nodes, {}), "x").nodes) == nodes
    stored = tuple(checkpoint.CheckpointNode(node.children, node.slots) for node in nodes)
    tensors = {checkpoint.GRAPH_KEY: checkpoint.encode_checkpoint_graph(stored)}
    assert checkpoint.read_checkpoint_graph(tensors) == stored
    pairs = checkpoint.pair_nodes(nodes, stored)
    assert all(pairs[node] == node for node in objects.first_paths(nodes))


@pytest.mark.parametrize("spec", ["1p00 0,5", "4 6 0,2", "4 3,2", "4 1", "-"])
def test_a_damaged_partition_is_told_from_a_sound_one(spec):
    assert [Restored("w", text).is_sound for text in ("", "4 6 2,2:-", spec)] == [True, True, False]
