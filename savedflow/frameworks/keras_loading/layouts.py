"""Find the layers, weights and traces in a loaded model, where each writer puts them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from savedflow.frameworks import tensorflow_internals
from savedflow.frameworks.keras_loading.catalog import Catalog
from savedflow.frameworks.keras_loading.saved import SavedLayer, decode, distinct
from savedflow.frameworks.keras_loading.traces import Keras2Trace, Keras3Trace
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    VARIABLE_VALUE,
    pair_nodes,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.keras_metadata import KERAS_3_VERSION
from savedflow.serializer.snapshot import ArrayTensor

_KERAS2_MODELS = {"_tf_keras_model", "_tf_keras_network", "_tf_keras_sequential"}
_KERAS2_METRIC = "_tf_keras_metric"
_KERAS2_BOOKKEEPING = {
    "_random_generator",
    "_rng",
    "keras_api",
    "metrics",
    "non_trainable_variables",
    "optimizer",
    "signatures",
    "states",
    "trainable_variables",
    "variables",
}


def listed(node: Any, name: str) -> list[Any]:
    """The variables under an attribute, which may be absent, or a list or tuple at any depth."""
    value = getattr(node, name, None)
    if value is None:
        return []
    if isinstance(value, tf.Variable):
        return [value]
    if isinstance(value, list):
        return [item for item in tf.nest.flatten(value) if isinstance(item, tf.Variable)]
    return [v for child in tf.train.TrackableView.children(value) for v in listed(value, child)]


class ModelLayout:
    """``root`` is what ``tf.saved_model.load`` gave for the model in ``catalog``."""

    def __init__(self, catalog: Catalog, root: Any, tensors: Mapping[str, ArrayTensor]) -> None:
        self._tensors = tensors
        self._nodes, self._keras = catalog.graph.nodes, catalog.nodes
        self._objects = self._match_objects(root)
        self._layers: dict[int, SavedLayer] = {}
        self._enclosing: set[int] = set()  # a layer may keep a reference to its own model

    def _match_objects(self, root: Any) -> dict[int, Any]:
        objects, queue = {0: root}, [0]
        for parent in queue:
            if not isinstance(objects[parent], tensorflow_internals.Trackable):
                continue
            loaded = tf.train.TrackableView.children(objects[parent])
            for name, child in self._nodes[parent].children.items():
                if child not in objects and name in loaded:
                    objects[child] = loaded[name]
                    queue.append(child)
        return objects

    def layer(self, node_id: int) -> SavedLayer:
        if node_id not in self._layers:
            described = self._keras[node_id]
            keras2 = described.version < KERAS_3_VERSION
            saved = SavedLayer(decode(described.metadata), keras2, node=self._objects[node_id])
            self._layers[node_id] = saved
            self._enclosing.add(node_id)
            (self._read_keras2 if keras2 else self._read_keras3)(saved, node_id)
            self._enclosing.remove(node_id)
            inner = (weight for layer in saved.layers for weight in layer.all_weights())
            saved.weights = distinct(saved.weights, without=inner)
            saved.states = listed(getattr(saved.node, "keras_api", saved.node), "states")
        return self._layers[node_id]

    def slots(self) -> list[tuple[Any, str, Any]]:
        """The weight, name and value of each slot that the root's optimizer keeps the old way."""
        stored = read_checkpoint_graph(self._tensors)
        places = pair_nodes(self._nodes, stored)
        found = []
        for node in self._nodes:
            for weight, name, slot in node.slots:
                if weight in self._objects and slot in places:
                    key = stored[places[slot]].attributes[VARIABLE_VALUE].key
                    found.append((self._objects[weight], name, self._tensors[key].array))
        return found

    def _sublayers(self, node_ids: Iterable[int]) -> list[SavedLayer]:
        return [
            self.layer(node_id)
            for node_id in dict.fromkeys(node_ids)
            if node_id in self._keras
            and node_id in self._objects
            and node_id not in self._enclosing
            and self._keras[node_id].identifier != _KERAS2_METRIC
        ]

    def _read_keras3(self, saved: SavedLayer, node_id: int) -> None:
        children, node = self._nodes[node_id].children, saved.node
        names = (f"layer-{index}" for index in range(len(children)))
        saved.layers = self._sublayers(children[name] for name in names if name in children)
        saved.is_model = saved.entry.get("kind") in ("functional", "sequential", "model")
        saved.weights = listed(node, "weights")[: len(saved.entry.get("weights", ()))]
        saved.seeds = listed(node, "seeds")
        saved.table = getattr(node, "table", None)
        if getattr(getattr(node, "traced_call", None), "concrete_functions", None):
            saved.trace = Keras3Trace(node.traced_call)

    def _read_keras2(self, saved: SavedLayer, node_id: int) -> None:
        node = saved.node
        held = list(self._held_by(node_id, {node_id}))
        in_api = self._nodes[node_id].children.get("keras_api")
        ordered = None if in_api is None else self._nodes[in_api].children.get("layers")
        inner = [*(() if ordered is None else self._nodes[ordered].children.values()), *held]
        saved.layers = self._sublayers(inner)
        saved.is_model = self._keras[node_id].identifier in _KERAS2_MODELS
        saved.table = getattr(node, "lookup_table", None) or getattr(node, "_table", None)
        if saved.table is None:
            own = [v for i in held if isinstance(v := self._objects.get(i), tf.Variable)]
            order = {id(v): place for place, v in enumerate(listed(node, "variables"))}
            if order:
                saved.weights = sorted(
                    (v for v in own if id(v) in order), key=lambda v: order[id(v)]
                )
            else:
                saved.weights = sorted(own, key=lambda v: not v.trainable)
        function = getattr(getattr(node, "keras_api", None), Keras2Trace.FUNCTION, None)
        if getattr(function, "concrete_functions", None):
            saved.trace = Keras2Trace(function)

    def _held_by(self, node_id: int, seen: set[int]) -> Iterator[int]:
        """The nodes in a layer's attributes, looking into everything but other layers."""
        for name, child in self._nodes[node_id].children.items():
            if child in seen or (node_id in self._keras and name in _KERAS2_BOOKKEEPING):
                continue
            seen.add(child)
            yield child
            if child not in self._keras:
                yield from self._held_by(child, seen)
